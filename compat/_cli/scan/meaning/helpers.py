"""Telling which of a file's own functions may be helpers that read or test a version.

    def installed():
        return parse(torch.__version__)

Such a function is read as soon as it is called, so that the rules about gates see what it gives.
Its syntax tree decides that, and never its name, its comments or its docstring.
"""

from __future__ import annotations

import ast
import re
from itertools import islice
from typing import Iterator

from ...trees import literal
from ..syntax.scopes import statements_in
from . import operations
from .reading import Reading
from .values import Defined, Foreign, Installed

_MAX_STATEMENTS = 30  # a longer function is not taken for a helper
_MAX_STATEMENTS_OF_A_PROBE = 5
_WORD = re.compile(r"\w+")


def is_short(definition: ast.stmt, most: int = _MAX_STATEMENTS) -> bool:
    """By its statements, so that comments, a docstring and the layout play no part."""
    if len(getattr(definition, "body", ())) > most:  # which saves going through most functions
        return False
    statements = statements_in([definition], with_definitions=True)
    real = (statement for statement in statements if not _is_a_docstring(statement))
    return next(islice(real, most, None), None) is None


def may_test_its_arguments(reading: Reading, unit: int) -> bool:
    """Whether a function's answer may be a gate or a probe on what it is passed.

    Following arguments is slow, so it is done only for a function that reads a version, and for any
    that is as small as `def has(module, name): return hasattr(module, name)`.
    """
    definition = reading.deferred.functions[unit]
    return is_short(definition, _MAX_STATEMENTS_OF_A_PROBE) or gives_a_version(reading, unit)


def _is_a_docstring(statement: ast.AST) -> bool:
    return type(statement) is ast.Expr and isinstance(literal(statement.value), str)


def gives_a_version(reading: Reading, unit: int) -> bool:
    """Whether a short function of this file reads a version, itself or through another one."""
    functions, answers = reading.deferred.functions, reading.deferred.gives_a_version
    if unit in functions and unit not in answers:
        answers[unit] = False  # this ends a circle of calls
        answers[unit] = reads_a_version(reading, functions[unit])
    return answers.get(unit, False)


def reads_a_version(reading: Reading, definition: ast.stmt) -> bool:
    """Whether a short function or an assignment mentions a version, or what leads to one."""
    if not reading.mentions_versions:
        return False
    # Walking a tree is slow, and its text has every name that it has. So the text rules most
    # definitions out. Python 3.7 does not say where one ends, and gets the rest of the file.
    lines = reading.document.lines[definition.lineno - 1 : getattr(definition, "end_lineno", None)]
    text = "\n".join(lines)
    words = set(_WORD.findall(text))
    bound = filter(reading.at.scope.look_up, words)
    if "version" not in text.lower() and not any(_leads_to_a_version(reading, w) for w in bound):
        return False
    if not is_short(definition):
        return False
    return any(
        "version" in name.lower() if name[0] == "." else _leads_to_a_version(reading, name)
        for name in mentioned_in(definition)
    )


def mentioned_in(definition: ast.stmt) -> Iterator[str]:
    """Each variable that the code names, and each attribute with a dot before it."""
    for node in ast.walk(definition):
        if type(node) is ast.Attribute:
            yield f".{node.attr}"
        elif type(node) is ast.Name:
            yield node.id


def _leads_to_a_version(reading: Reading, variable: str) -> bool:
    binding = reading.at.scope.look_up(variable)
    if binding is None:
        return False
    value = binding.value
    if type(value) is Defined:
        return gives_a_version(reading, value.unit)
    if type(value) is Foreign:
        return "version" in value.path.lower() or value.path.startswith("compat")
    return type(operations.version_in(value)) is Installed
