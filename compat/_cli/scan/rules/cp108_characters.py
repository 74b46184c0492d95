"""CP108: a version that is matched by its characters, so that 2.1 is found in 2.10."""

from __future__ import annotations

import ast
from typing import Iterator

from ..meaning.values import Constant, Form, Gate, Kind
from ..meaning.versions import TEXTS, numbers
from .advice import agrees_nearby, call_for, can_rewrite, possible
from .file import File, Hit
from .rule import FAULT, FileRule


def check(file: File) -> Iterator[Hit]:
    for node, gate in file.gates():
        is_equality = gate.kind is Kind.COMPARISON and gate.sign in ("==", "!=")
        is_text = gate.subject.form in (*TEXTS, Form.NAMED) and not gate.subject.is_number
        is_match = is_equality or gate.kind is Kind.SEARCH
        if is_text and is_match and gate.package and "." in gate.bound:
            yield from _matches_too_much(node, gate)
    for node in file.notes.nodes[ast.Subscript]:
        version = file.version(node.value)
        is_third = file.value(node.slice) in (Constant(2), Constant(slice(2, 3)))
        is_text = version is not None and version.form in TEXTS
        if (
            version
            and is_third
            and is_text
            and version.package not in ("", "torch.cuda", "torch.hip")
        ):
            yield Hit(
                node,
                'one character is not the minor version: that of "2.13.0" is "1"',
                f'compat.require("{version.package}").release',
                version.package,
                errs_on=lambda version: numbers(version)[1] > 9,
            )


def _matches_too_much(node: ast.expr, gate: Gate) -> Iterator[Hit]:
    """A test that should pick out some series, and picks out a version outside them too."""
    wanted = gate.other.value if type(gate.other) is Constant and not gate.other.is_parsed else None
    texts = [wanted] if isinstance(wanted, str) else wanted
    if not isinstance(texts, (tuple, list)) or not all(isinstance(text, str) for text in texts):
        return
    series = [numbers(text) for text in texts]
    is_positive = gate.sign in ("==", "in")

    def errs_on(version: str) -> bool:
        is_meant = any(numbers(version)[: len(parts)] == parts for parts in series)
        return gate.answer(version) is is_positive and not is_meant

    longer = [
        f"{parts[0]}.{parts[1]}0" for parts in series if len(parts) == 2 and 0 < parts[1] < 10
    ]
    wrong = [
        candidate
        for candidate in possible(gate.package, [gate.bound, *longer])
        if errs_on(candidate)
    ]
    wrong.sort(key=lambda version: not version.startswith(gate.bound))  # the plainest first
    if wrong:
        sign, series_bound = "==" if is_positive else "!=", f"{gate.bound}.*"
        advice = call_for(gate.package, sign, series_bound)
        is_certain = len(series) == 1 and len(series[0]) == 2 and can_rewrite(node, gate)
        fix = advice if is_certain and agrees_nearby(gate, sign + series_bound) else ""
        cause = f'it matches characters, so "{wrong[0]}" counts as {gate.bound}'
        yield Hit(node, cause, advice, gate.package, fix, errs_on, (gate.bound, wrong[0]))


RULE = FileRule("CP108", FAULT, check)
