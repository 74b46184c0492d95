"""CP101: versions that are ordered as text."""

from __future__ import annotations

from typing import Callable, Iterator

from ..meaning.gates import SIGNS
from ..meaning.values import Constant, Form, Gate, Installed, Kind
from ..meaning.versions import numbers
from .advice import agrees_nearby, call_for, can_rewrite
from .file import File, Hit
from .rule import FAULT, FileRule


def check(file: File) -> Iterator[Hit]:
    for node, gate in file.gates():
        if is_ordered_as_text(gate):
            shown = gate.bound or "2.9"
            bound = "X.Y" if gate.subject.form is Form.MINOR else gate.bound or "X.Y"
            call = call_for(gate.package, gate.sign, bound)
            is_certain = (
                can_rewrite(node, gate) and gate.sign in (">=", "<") and bound == gate.bound
            )
            yield Hit(
                node,
                f'strings sort by character, so "{_missorted(shown)}" '
                f'is on the wrong side of "{shown}"',
                call,
                gate.package,
                fix=call if is_certain and agrees_nearby(gate, gate.sign + bound) else "",
                errs_on=errs_on(gate),
                bounds=(shown,),
            )


def is_ordered_as_text(gate: Gate) -> bool:
    subject, other = gate.subject, gate.other
    if gate.kind is not Kind.COMPARISON or gate.sign in ("==", "!=") or subject.is_number:
        return False
    if type(other) is Installed:
        return subject.form is other.form is Form.TEXT
    value = other.value if type(other) is Constant and not other.is_parsed else None
    if isinstance(value, (list, tuple)) and value:
        value = value[0]
    is_text = subject.form in (Form.TEXT, Form.PARTS, Form.MAJOR, Form.MINOR)
    is_version = bool(subject.package) or (subject.form is Form.TEXT and "." in gate.bound)
    return is_text and is_version and bool(gate.bound) and isinstance(value, str)


def _missorted(bound: str) -> str:
    """A part with more or fewer digits than the bound's sorts on the wrong side."""
    major, *rest = numbers(bound)
    tried = [f"{major}.{n}" for n in (10, 9) if rest] + [f"{n}.0" for n in (9, 10, 100)]
    wrong = (
        version for version in tried if (version >= bound) != (numbers(version) >= numbers(bound))
    )
    return next(wrong, f"{bound}rc1")


def errs_on(gate: Gate) -> Callable[[str], bool] | None:
    """Whether the gate's answer for a version is not that of comparing the numbers."""
    if not gate.bound or gate.subject.form is Form.MINOR:
        return None
    bound, holds = numbers(gate.bound), SIGNS[gate.sign]

    def errs(version: str) -> bool:
        exactly, as_a_series = numbers(version), numbers(version)[: len(bound)]
        return gate.answer(version) not in (holds(exactly, bound), holds(as_a_series, bound))

    return errs


RULE = FileRule("CP101", FAULT, check)
