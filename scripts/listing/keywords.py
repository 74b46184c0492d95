"""Which keywords a function's `**kwargs` can make use of.

A signature with `**kwargs` seems to take anything. But torch 1.12's `load(f, **pickle_load_args)`
hands `weights_only=True` to pickle, which raises. So this reads the body, and follows `**kwargs`
into the framework's other functions, as `nn.GRU` passes its own on to `RNNBase`.
"""

from __future__ import annotations

import ast
import inspect
import sys
import types
from typing import Any

import bodies

_MAX_DEPTH = 6  # of calls that pass the keywords on


def understood_by(function: Any, depth: int = 0) -> set[str] | None:
    """The keywords that the framework's own code reads. None if it may take or ignore any other."""
    if type(function) is not types.FunctionType or hasattr(function, "__wrapped__"):
        return None  # a decorator may read keywords of its own
    definition = bodies.definition_of(function)
    if definition is None or depth > _MAX_DEPTH:
        return None
    given = definition.args
    named = {parameter.arg for parameter in [*given.args, *given.kwonlyargs]}
    if given.kwarg is None:
        return named
    name = given.kwarg.arg
    if _is_handed_on_whole(definition, name):
        return None
    forwards = [call for call in ast.walk(definition) if _is_unpacked_in(call, name)]
    if not forwards and not _refuses_what_is_left(definition, name):
        return None
    # Any string in the body may be a key, as in `kwargs.pop("preserve_rng_state")`.
    named |= {text for text in bodies.strings_in(definition) if text.isidentifier()}
    for call in forwards:
        if _is_the_callers_code(call, definition):
            continue
        further = understood_by(_callee_of(call, function), depth + 1)
        if further is None:
            return None
        named |= further
    return named


def _is_named(node: object, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _is_unpacked_in(node: ast.AST, name: str) -> bool:
    """Whether this is a call with `**name`."""
    keywords = node.keywords if isinstance(node, ast.Call) else []
    return any(keyword.arg is None and _is_named(keyword.value, name) for keyword in keywords)


def _is_handed_on_whole(definition: ast.FunctionDef, name: str) -> bool:
    """Whether the dict is stored, or given to other code, which may then read any key of it."""
    errors = [node for node in ast.walk(definition) if isinstance(node, ast.Raise)]
    in_errors = {inner for error in errors for inner in ast.walk(error)}
    for parent in set(ast.walk(definition)) - in_errors:
        has_it = any(_is_named(child, name) for child in ast.iter_child_nodes(parent))
        if has_it and not _only_looks(parent):
            return True
    return False


def _only_looks(parent: ast.AST) -> bool:
    """Whether an expression reads keys by name, tests for some, or unpacks them all."""
    if isinstance(parent, ast.Attribute):
        return parent.attr in ("get", "pop", "keys", "setdefault")
    if isinstance(parent, ast.Call):
        return _is_named(parent.func, "len")
    if isinstance(parent, ast.keyword):
        return parent.arg is None
    tests = (ast.If, ast.Assert, ast.BoolOp, ast.UnaryOp, ast.Compare)
    return isinstance(parent, (ast.Subscript, *tests))


def _refuses_what_is_left(definition: ast.FunctionDef, name: str) -> bool:
    """As in `if kwargs: raise ValueError(...)`."""
    for statement in definition.body:
        if isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Raise):
            test = statement.test
            if _is_named(test, name) or any(_is_a_length(node, name) for node in ast.walk(test)):
                return True
    return False


def _is_a_length(node: ast.AST, name: str) -> bool:
    is_len = isinstance(node, ast.Call) and _is_named(node.func, "len")
    return is_len and _is_named(node.args[0], name)


def _is_the_callers_code(call: Any, definition: ast.FunctionDef) -> bool:
    """Whether the callee came as an argument, as `function` and `pickle_module.Unpickler` do."""
    callee = call.func
    for node in ast.walk(definition):  # a local subclass stands for its base
        if isinstance(node, ast.ClassDef) and _is_named(callee, node.name) and node.bases:
            callee = node.bases[0]
    owner = callee.value if isinstance(callee, ast.Attribute) else callee
    is_a_method = owner is not callee and not getattr(owner, "id", "").endswith("_module")
    parameters = {parameter.arg for parameter in definition.args.args} - {"self", "cls"}
    return not is_a_method and getattr(owner, "id", None) in parameters


def _callee_of(call: Any, caller: Any) -> object:
    """The function that a global name or `super()` leads to, or None."""
    callee = call.func
    found = None
    if isinstance(callee, ast.Name):
        found = caller.__globals__.get(callee.id)
    elif _is_named(getattr(getattr(callee, "value", None), "func", None), "super"):
        kind = getattr(sys.modules[caller.__module__], caller.__qualname__.split(".")[0], None)
        if inspect.isclass(kind) and len(kind.__bases__) == 1:
            found = getattr(kind.__bases__[0], callee.attr, None)
    return found.__init__ if inspect.isclass(found) else found
