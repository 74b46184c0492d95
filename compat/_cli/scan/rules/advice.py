"""Versions to try a gate on, and the call of ours that says what a gate means."""

from __future__ import annotations

import re
from itertools import product
from typing import Iterable

from ...._errors import CompatError
from ...._versions.names import FRAMEWORKS, canonical
from ...releases import index
from ..gates import Gate, numbers, our_answer
from ..versions import parse


def samples(bounds: Iterable[str]) -> list[str]:
    """Final releases on each side of every number in the bounds, in order."""
    near: list[set[int]] = [set(), {0, 9, 10, 99}, {0, 1}]
    for bound in bounds:
        for numbers_here, number in zip(near, numbers(bound)):
            numbers_here.update(each for each in (number - 1, number, number + 1) if each >= 0)
    return [".".join(map(str, each)) for each in product(*map(sorted, near))]


def possible(package: str, bounds: Iterable[str]) -> list[str]:
    """`samples`, but for a framework the past ones are its real releases."""
    found = samples(bounds)
    if package not in FRAMEWORKS:
        return found
    known = [version for release in index.releases(package) for version in release.wheels]
    major, minor, patch = numbers(known[-1])
    future = [f"{major}.{minor}.{patch + 1}", *(f"{major}.{n}.0" for n in range(minor + 1, 100))]
    future += [f"{major + 1}.0.0", f"{major + 1}.10.0"]
    future += [version for version in found if parse(version) > parse(known[-1])]
    return sorted({*known, *future}, key=parse)


def call_for(package: str, sign: str, bound: str) -> str:
    if not package:
        subject, arguments = "compat.parse_version(...)", ""
    else:
        subject, arguments = "compat", f'"{package}", '
    if sign == ">=":
        return f'{subject}.at_least({arguments}"{bound}")'
    if sign == "<":
        return f'not {subject}.at_least({arguments}"{bound}")'
    return f'{subject}.matches({arguments}"{sign}{bound}")'


def equivalent_call(gate: Gate) -> str:
    """Our call that answers as the gate does on every final release, or "" if there is none."""
    *start, last = numbers(gate.bound)
    following = ".".join(map(str, [*start, last + 1]))
    candidates = [(gate.sign, gate.bound), (">=", following), ("<", following)]
    candidates += [(">=", gate.bound), ("<", gate.bound)]
    candidates += [("==", f"{gate.bound}.*"), ("!=", f"{gate.bound}.*")]
    versions = samples([gate.bound])
    if gate.package == "torch.cuda":  # it has no patch number
        versions = [version for version in versions if version.endswith(".0")]
    answers = [gate.answer(version) for version in versions]
    for sign, bound in candidates:
        try:
            if answers == [our_answer(version, sign + bound) for version in versions]:
                return call_for(gate.package, sign, bound)
        except ValueError:  # that is no specifier
            continue
    return ""


def can_rewrite(gate: Gate) -> bool:
    """Whether the gate is surely about an installed package, and is the whole of its node."""
    try:
        canonical(gate.package)
    except CompatError:
        return False
    is_whole = len(getattr(gate.node, "ops", [])) == 1
    return is_whole and gate.held.is_certain and bool(re.fullmatch(r"\d+(\.\d+)*", gate.bound))
