"""The parameters of any callable, in the index's notation, and the class of its result.

A builtin has no signature. pybind11 writes one into the docstring, and torch's own builtins keep
theirs as strings in libtorch_python.so. A builtin's overloads are merged into one signature that
takes whatever any of them takes.
"""

from __future__ import annotations

import ast
import ctypes
import inspect
import re
import sys
import types
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterable, Iterator, NamedTuple

import keywords

BUILTINS = (types.BuiltinFunctionType, types.MethodDescriptorType)
TAKES_ANYTHING = "(*_,**"
# The calling conventions of CPython's methodobject.h.
_METH_KEYWORDS, _METH_NOARGS, _METH_O = 0x2, 0x4, 0x8
_PARSER_STRING = re.compile(rb"\0(\w+)\(((?:[\w:*][ -~]*)?)\)(?:\|\w+)?(?=\0)")
_PARSER_ONLY_NAMES = ("input", "out", "requires_grad")  # which no schema has
_TENSOR_BASES = ("Tensor", "TensorBase", "_TensorBase")


class Overload(NamedTuple):
    positional: list[str]
    keyword_only: list[str]
    required: int  # how many of the positional ones have no default
    takes_more: bool = False  # any number of positional arguments


def of_function(function: Any) -> str | None:
    """The signature of a Python function or class."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    with_defaults = _with_defaults(function)
    words: list[str] = []
    has_star = False
    for each in parameters:
        is_optional = each.default is not each.empty or each.name in with_defaults
        optional = "=" if is_optional else ""
        if each.kind is each.VAR_POSITIONAL:
            words.append("*_")
            has_star = True
        elif each.kind is each.VAR_KEYWORD:
            words.append(_any_keyword(function, {other.name for other in parameters}))
        elif each.kind is each.KEYWORD_ONLY and not has_star:
            words += ["*", each.name + optional]
            has_star = True
        else:
            words.append(each.name + optional)
    positional_only = sum(each.kind is each.POSITIONAL_ONLY for each in parameters)
    if positional_only:
        words.insert(positional_only, "/")
    return "(" + ",".join(words)


def _any_keyword(function: Any, named: set[str]) -> str:
    """The word for `**kwargs`, with the keywords that it understands if those are known."""
    understood = keywords.understood_by(function)
    return "**" if understood is None else "**:" + ":".join(sorted(understood - named))


def _with_defaults(function: Any) -> tuple[str, ...]:
    """inspect misses a default that is its own `empty`, as fx.Graph.placeholder has."""
    function = inspect.unwrap(function)
    if not inspect.isfunction(function) or not function.__defaults__:
        return ()
    code = function.__code__
    return code.co_varnames[: code.co_argcount][-len(function.__defaults__) :]


def of_builtin(builtin: Any) -> str | None:
    """The signature of a function that is written in C++, if anything tells it."""
    if is_pybind(builtin):
        return _from_docstring(builtin)
    first = []
    if isinstance(builtin, types.MethodDescriptorType):
        if builtin.__objclass__.__name__ not in _TENSOR_BASES:
            return None
        builtin, first = builtin.__get__(sys.modules["torch"].zeros(1)), ["self"]
    flags = ctypes.pythonapi.PyCFunction_GetFlags(ctypes.py_object(builtin))
    if flags & _METH_NOARGS:
        return "(" + ",".join(first)
    if flags & _METH_O:
        return "(" + ",".join([*first, "_"])
    overloads = _overloads_of(builtin.__name__) if flags & _METH_KEYWORDS else []
    return _merged(first, overloads) if overloads else None


def _overloads_of(name: str) -> list[Overload]:
    """The linker stores "sin(...)" as the end of "asin(...)", so longer names may hold some too.

    Such a string counts if the operator's schemas know all of its parameters.
    """
    if "torch" not in sys.modules:
        return []
    overloads = list(_parser_overloads().get(name, []))
    known = {*_PARSER_ONLY_NAMES, *_schema_parameters().get(name, [])}
    for longer, candidates in _parser_overloads().items():
        if longer.endswith(name) and longer != name and name in _schema_parameters():
            overloads += [
                each for each in candidates if known.issuperset(each.positional + each.keyword_only)
            ]
    return overloads


@lru_cache(maxsize=None)
def _schema_parameters() -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for schema in getattr(sys.modules["torch"]._C, "_jit_get_all_schemas", list)():
        found[schema.name.partition("aten::")[2]].update(each.name for each in schema.arguments)
    return found


def is_pybind(builtin: Any) -> bool:
    record = type(getattr(builtin, "__self__", None)).__name__
    return record == "PyCapsule" or "pybind11" in record


def _merged(first: list[str], overloads: list[Overload]) -> str:
    """Overloads order their parameters apart, so positions get no names, and names no position."""
    fewest = min(overload.required for overload in overloads)
    most = max(len(overload.positional) for overload in overloads)
    positions = ["_"] * fewest + ["_="] * (most - fewest)
    star = "*_" if any(overload.takes_more for overload in overloads) else "*"
    words = {name: f"{name}=" for overload in overloads for name in overload.keyword_only}
    words.update({name: f"{name}=_" for overload in overloads for name in overload.positional})
    by_name = [words[name] for name in sorted(words) if not re.fullmatch(r"arg\d+|self", name)]
    return "(" + ",".join([*first, *positions, star, *by_name])


@lru_cache(maxsize=None)
def _parser_overloads() -> dict[str, list[Overload]]:
    """From strings such as "zeros(IntArrayRef size, *, Tensor out=None)"."""
    found: dict[str, list[Overload]] = defaultdict(list)
    library = Path(sys.modules["torch"].__path__[0], "lib", "libtorch_python.so")
    for match in _PARSER_STRING.finditer(library.read_bytes()):
        texts = list(_split(match[2].decode()))
        parameters = [text.partition("=")[0].split() for text in texts]
        if all(words == ["*"] or len(words) > 1 for words in parameters):
            names = [words[-1] for words in parameters]
            star = names.index("*") if "*" in names else len(names)
            # The parser lets a leading list of integers be spread out, as in zeros(2, 3).
            takes_more = bool(star) and "Int" in parameters[0][0]
            required = sum("=" not in text for text in texts[:star])
            overload = Overload(names[:star], names[star + 1 :], required, takes_more)
            found[match[1].decode()].append(overload)
    return found


def _from_docstring(builtin: Any) -> str | None:
    overloads = []
    is_method = False
    for text, _ in _pybind_lines(builtin):
        names = [re.split("[:=]", each)[0].strip() for each in _split(text)]
        if any(name.startswith("*") and name != "*" for name in names):
            return None
        is_method = names[:1] == ["self"]
        names = [name for name in names if name not in ("self", "/")]
        star = names.index("*") if "*" in names else len(names)
        optional = [re.split("[:=]", part)[0].strip() for part in _split(text) if "=" in part]
        required = len([name for name in names[:star] if name not in optional])
        overloads.append(Overload(names[:star], names[star + 1 :], required))
        if not all(name == "*" or name.isidentifier() for name in names):
            return None
    return _merged(["self"] * is_method, overloads) if overloads else None


def _pybind_lines(builtin: Any) -> list[tuple[str, str]]:
    """The parameters and the result of each overload in a docstring."""
    text = builtin.__doc__ or ""
    start = r"(?m)^\d+\. " if "Overloaded function." in text else r"\A"
    return re.findall(rf"{start}{re.escape(builtin.__name__)}\((.*)\) -> (.*)", text)


def _split(parameters: str) -> Iterator[str]:
    """At the commas that are outside all brackets."""
    depth = start = 0
    for place, character in enumerate(parameters.replace("->", "--") + ","):
        depth += (character in "([{<") - (character in ")]}>")
        if character == "," and depth == 0:
            if parameters[start:place].strip():
                yield parameters[start:place].strip()
            start = place + 1


def result_of(function: Any) -> object:
    """The class that the function is declared to return, "self" for its receiver's, or None."""
    if not isinstance(function, BUILTINS):
        try:
            declared = function.__annotations__.get("return")
        except Exception:  # from Python 3.14 this evaluates the annotations
            return None
        return _evaluated(declared, getattr(inspect.unwrap(function), "__globals__", {}))
    if is_pybind(function):
        results = {result for _, result in _pybind_lines(function)}
        return _evaluated(results.pop(), sys.modules) if len(results) == 1 else None
    is_method = isinstance(function, types.MethodDescriptorType)
    if is_method and function.__objclass__.__name__ not in _TENSOR_BASES:
        return None
    if _stub_results().get((is_method, function.__name__)) == {"Tensor"}:
        return sys.modules["torch"].Tensor
    return None


def _evaluated(annotation: Any, names: Any) -> object:
    if getattr(annotation, "_name", None) == "Self" or str(annotation) in ("Self", "~T"):
        return "self"
    if not isinstance(annotation, str):
        return annotation if inspect.isclass(annotation) else None
    first, *rest = annotation.strip("'\"").split(".")
    found = names.get(first)
    for name in rest:
        found = getattr(found, "__dict__", {}).get(name)  # getattr would load a lazy module
    return found if inspect.isclass(found) else None


@lru_cache(maxsize=None)
def _stub_results() -> dict[tuple[bool, str], set[str]]:
    """What torch's .pyi files say that each overload returns, by (is a method, name)."""
    results: dict[tuple[bool, str], set[str]] = defaultdict(set)
    if "torch" not in sys.modules:
        return results
    root = Path(sys.modules["torch"].__path__[0])
    for path in [*root.glob("__init__.pyi"), *root.glob("_C/*.pyi")]:
        try:
            body = ast.parse(path.read_bytes()).body
        except SyntaxError:
            continue
        methods = [
            statement
            for each in body
            if isinstance(each, ast.ClassDef) and each.name in _TENSOR_BASES
            for statement in each.body
        ]
        for is_method, statements in ((False, body), (True, methods)):
            for function in _functions(statements):
                results[is_method, function.name].add(getattr(function.returns, "id", ""))
    return results


def _functions(statements: Iterable[ast.stmt]) -> list[ast.FunctionDef]:
    return [each for each in statements if isinstance(each, ast.FunctionDef)]
