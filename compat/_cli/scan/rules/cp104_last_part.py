"""CP104: code that takes every version to be three plain numbers."""

from __future__ import annotations

import ast
from typing import Iterator

from ...trees import last_name, literal
from ..meaning.values import Form, Installed, Suffix
from .advice import call_for
from .file import File, Hit
from .rule import FAULT, FileRule


def check(file: File) -> Iterator[Hit]:
    for call in file.calls("int") + file.calls("map"):
        version = _converted(file, call) if call.args else None
        if version and _may_have_a_suffix(version) and not _expects_that(file, call):
            sample = (
                "6.2.41133-dd7f95766" if version.package == "torch.hip" else "2.5.0a0+git1a2b3c"
            )
            cause = f'int() fails on the last part of "{sample}"'
            yield Hit(call, cause, call_for(version.package, ">=", "X.Y"), version.package)
    for call in file.calls("len"):
        version = file.version(call.args[0]) if call.args else None
        if version and version.form is Form.PARTS and _may_have_a_suffix(version):
            yield from _counted_parts(file, call, version)


def _may_have_a_suffix(version: Installed) -> bool:
    return bool(version.package) and not version.is_number and version.suffix is not Suffix.NOTHING


def _expects_that(file: File, node: ast.expr) -> bool:
    """Inside `try` or behind isdigit(), the author expects such a version."""
    above = [getattr(ancestor, "test", ancestor) for ancestor in file.ancestors(node)]
    return any(
        isinstance(ancestor, ast.Try) or last_name(ancestor).startswith("isd") for ancestor in above
    )


def _converted(file: File, call: ast.Call) -> Installed | None:
    """The version whose last part this call gives to int(), if it does."""
    argument = call.args[-1]
    wanted = Form.PATCH
    if last_name(call) == "map":
        wanted = Form.PARTS
        if last_name(call.args[0]) != "int":
            return None
    elif call in file.notes.looped_over:
        over = file.notes.looped_over[call]
        if isinstance(argument, ast.Name) and argument.id == last_name(over.target):
            if over.ifs:
                return None
            argument, wanted = over.iter, Form.PARTS
    version = file.version(argument)
    return version if version and version.form is wanted else None


def _counted_parts(file: File, call: ast.Call, parts: Installed) -> Iterator[Hit]:
    """`assert len(version.split(".")) == 3`, or an `if` that raises for any other count."""
    test = file.parent(call)
    if not isinstance(test, ast.Compare) or literal(test.comparators[0]) != 3:
        return
    statement, is_equal = file.parent(test), isinstance(test.ops[0], ast.Eq)
    raises = isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Raise)
    is_demanded = isinstance(statement, ast.Assert) if is_equal else raises
    is_demanded = is_demanded and isinstance(test.ops[0], (ast.Eq, ast.NotEq))
    nightly = "2.5.0.dev20240801+cu121"
    if is_demanded and len(parts.term.given(nightly)) != 3 and not _expects_that(file, test):
        advice = f'compat.require("{parts.package}").release'
        yield Hit(test, f'a nightly such as "{nightly}" has more parts', advice, parts.package)


RULE = FileRule("CP104", FAULT, check)
