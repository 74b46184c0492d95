"""CP205: a hand-written gate that is right."""

from __future__ import annotations

import ast
from typing import Iterator

from ...._versions.names import FRAMEWORKS
from ..meaning.values import Form, Kind
from .advice import can_rewrite, equivalent_call
from .conditions import leaves, whole_condition
from .cp101_text_order import is_ordered_as_text
from .cp105_labels import helpers_behind, is_parsed, sees_the_label
from .file import File, Hit
from .rule import SUGGESTION, FileRule


def check(file: File) -> Iterator[Hit]:
    for node, gate in file.gates():
        form = gate.subject.form
        is_ordering = gate.kind is Kind.COMPARISON and gate.sign not in ("==", "!=")
        is_in_parts = is_ordering and form in (Form.PARTS, Form.NAMED, Form.MAJOR)
        if not (gate.bound and gate.package and (is_in_parts or is_parsed(gate))):
            continue
        if is_ordered_as_text(gate) or sees_the_label(node, gate):
            continue
        call = (
            "" if form is Form.MAJOR and _is_beside_a_minor(file, node) else equivalent_call(gate)
        )
        if not call:
            continue
        difference = (
            "It can differ on a nightly, a release candidate or a container build, "
            "which counts as its own release"
        )
        # Another package's metadata may have more numbers than its __version__ has.
        is_same_version = gate.package in FRAMEWORKS or "at_least" in call
        yield Hit(
            node,
            f"{call} says this. {difference}",
            name=gate.package,
            fix=call if can_rewrite(node, gate) and is_same_version else "",
            helpers=helpers_behind(file, node, gate),
            cleared_by=frozenset(["compat"]),
        )


def _is_beside_a_minor(file: File, node: ast.expr) -> bool:
    gates = [gate for _, gate in leaves(file, whole_condition(file, node)) if gate]
    return any(gate.subject.form is Form.MINOR for gate in gates)


RULE = FileRule("CP205", SUGGESTION, check)
