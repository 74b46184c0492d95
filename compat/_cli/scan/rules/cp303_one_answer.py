"""CP303: a gate that has one answer over the whole declared range."""

from __future__ import annotations

import ast
from typing import Iterator

from ...trees import last_name
from ..meaning import guesses
from ..meaning.values import Form, Gate, Marker
from .advice import allowed_versions
from .conditions import leaves, whole_condition
from .file import File, Hit
from .rule import SUGGESTION, FileRule


def check(file: File) -> Iterator[Hit]:
    roots = {
        _whole_gate(file, node, gate): gate.package
        for node, gate in file.gates()
        if gate.package in file.ranges and not _is_enforced(file, node)
    }
    for root, package in roots.items():
        bounds = [gate.bound for _, gate in leaves(file, root) if gate]
        versions = allowed_versions(file.ranges[package], bounds)
        builds = (version + label for version in versions for label in ("", "+cu121"))
        answers = (file.answer(root, package, build) for build in builds)
        first = next(answers, None)
        if first is not None and all(answer is first for answer in answers):
            cause = f"this is always {str(first).lower()} for {file.ranges[package]}, so it can go"
            yield Hit(root, cause, name=package)


def _is_enforced(file: File, node: ast.expr) -> bool:
    """Whether this is a gate that raises, as `compat.require` does, and does not answer."""
    is_statement = isinstance(file.parent(node), ast.Expr) and type(file.value(node)) is not Marker
    return last_name(node) == "require" or (is_statement and guesses.demands(last_name(node)))


def _whole_gate(file: File, node: ast.expr, gate: Gate) -> ast.expr:
    """A test of the major or the minor is only a part of the condition around it."""
    is_a_part = gate.subject.form in (Form.MAJOR, Form.MINOR)
    return whole_condition(file, node) if is_a_part else node


RULE = FileRule("CP303", SUGGESTION, check)
