"""Parsing Python, and the small questions about its trees that all the tools ask."""

from __future__ import annotations

import ast
import importlib.util
import re
import symtable
import sys
import warnings
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# By name, since each Python has only some of these classes.
_LITERALS = ("Constant", "NameConstant", "Num", "Str", "UnaryOp", "Tuple", "List")


def decode_python(data: bytes) -> str:
    # Python ends a line at a lone CR too, but its search for a `coding` line does not.
    return importlib.util.decode_source(re.sub(rb"\r\n?", b"\n", data))


def parse_quietly(text: str, path: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the file's own warnings, such as for a bad escape
        if sys.version_info < (3, 11) and len(text) > 40_000:
            # Up to Python 3.10 ast.parse crashes on a chain of 20,000 operators, while this raises.
            symtable.symtable(text, path, "exec")
        return ast.parse(text, path)


def last_name(node: ast.AST | None) -> str:
    """The c of `c`, `a.b.c` and `a.b.c()`."""
    if isinstance(node, ast.Call):
        node = node.func
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def literal(node: ast.AST | None) -> Any:
    """The value of a constant, or of a tuple or list of constants. Otherwise None."""
    kind = type(node).__name__
    if kind == "Index":  # up to Python 3.8, this wraps a subscript
        return literal(vars(node)["value"])
    if kind not in _LITERALS:
        return None
    try:
        return ast.literal_eval(node)  # type: ignore[arg-type]
    except (ValueError, TypeError):
        return None
