"""What a Python function's code shows: that it is a stub, is deprecated, or sets attributes."""

from __future__ import annotations

import ast
import dis
import importlib
import inspect
import textwrap
import types
from pathlib import Path
from typing import Any, Iterator

# A function that names one of these may set an attribute whose name is a string.
_SETTERS = {"setattr", "__setattr__", "register_buffer", "register_parameter", "add_module"}


def is_stub(function: Any) -> bool:
    """Whether the function is kept only to raise an error that says it was removed."""
    if type(function) is not types.FunctionType:
        return False
    if _mentions(function, "removed"):
        body = _body(function)
        returns = [node for each in body for node in ast.walk(each) if type(node) is ast.Return]
        return bool(body) and isinstance(body[-1], ast.Raise) and not returns
    return _forwards_to_a_stub(function)


def _forwards_to_a_stub(function: Any) -> bool:
    """Tensor's removed methods import a stub from torch._linalg_utils, and return its result."""
    if not any(name.endswith("_linalg_utils") for name in function.__code__.co_names):
        return False
    for statement in _body(function):
        if isinstance(statement, ast.ImportFrom):
            path = "." * statement.level + str(statement.module)
            module = importlib.import_module(path, function.__globals__["__package__"])
            return all(is_stub(getattr(module, alias.name)) for alias in statement.names)
    return False


def is_deprecated(value: Any) -> bool:
    """By a `@deprecated` decorator, or by a warning that every call gives."""
    if "__deprecated__" in getattr(value, "__dict__", {}):
        return True
    if inspect.isclass(value):
        return is_deprecated(vars(value).get("__init__"))
    if type(value) is not types.FunctionType or not _mentions(value, "deprecated"):
        return False
    for statement in _body(value):
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            is_warning = getattr(statement.value.func, "attr", "") == "warn"
            if is_warning and "deprecated" in ast.dump(statement):
                return True
        elif any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            break
    return False


def instance_attributes(kind: type) -> set[str]:
    """The attributes that a class declares for its instances, or that its own methods set."""
    try:
        names = set(inspect.get_annotations(kind))
    except (AttributeError, NameError):  # before Python 3.10, or one cannot be evaluated
        names = set(vars(kind).get("__annotations__", ()))
    for member in vars(kind).values():
        if type(member) is types.FunctionType:
            names.update(_set_on_self(inspect.unwrap(member)))
    return names


def set_beside(kind: type, endings: tuple[str, ...]) -> set[str]:
    """The attributes that the files in the class's folder set on variables with such names."""
    trees = [
        ast.parse(path.read_bytes()) for path in Path(inspect.getfile(kind)).parent.glob("*.py")
    ]
    return {
        node.attr
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and getattr(node.value, "id", "").endswith(endings)
    }


def _set_on_self(function: Any) -> Iterator[str]:
    code = getattr(function, "__code__", None)
    if code is None:
        return
    if _SETTERS.intersection(code.co_names):
        yield from (each for each in code.co_consts if type(each) is str and each.isidentifier())
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for before, step in zip(steps, steps[1:]):
        # From Python 3.13 one instruction may load two variables.
        loaded = before.argval if isinstance(before.argval, tuple) else (before.argval,)
        if step.opname == "STORE_ATTR" and loaded[-1:] == ("self",):
            yield step.argval


def _mentions(function: Any, word: str) -> bool:
    texts = [each for each in function.__code__.co_consts if isinstance(each, str)]
    docstring = function.__doc__
    return any(word in text for text in texts if text is not docstring)


def definition_of(function: Any) -> ast.FunctionDef | None:
    """None for a function that has no source, and for a lambda."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body[0]
    except (OSError, SyntaxError, TypeError, AttributeError):
        return None
    return definition if isinstance(definition, ast.FunctionDef) else None


def strings_in(definition: ast.FunctionDef) -> list[str]:
    """Python 3.7 keeps a string's text in `s`, and later ones in `value`."""
    held = [vars(node).get("s", vars(node).get("value")) for node in ast.walk(definition)]
    return [text for text in held if isinstance(text, str)]


def _body(function: Any) -> list[ast.stmt]:
    definition = definition_of(function)
    return [] if definition is None else definition.body
