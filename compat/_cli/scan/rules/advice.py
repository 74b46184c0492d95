"""Versions to try a gate on, and the call of compat that says what a gate means."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from itertools import product
from typing import Iterable

from ...._errors import CompatError
from ...._versions.names import FRAMEWORKS, canonical
from ...releases.ranges import Range
from ...releases.release_set import every_release
from ...trees import literal
from ..meaning.gates import our_answer
from ..meaning.values import Gate
from ..meaning.versions import numbers, parse

# The releases of CUDA, as the number of minor releases in each major one, from 8.0 to 13.5.
_CUDA_SERIES = {8: 1, 9: 3, 10: 3, 11: 9, 12: 10, 13: 6}
CUDA_RELEASES = [
    f"{major}.{minor}.0" for major, minors in _CUDA_SERIES.items() for minor in range(minors)
]


def samples(bounds: Iterable[str]) -> list[str]:
    """Final releases on each side of every number in the bounds, in order."""
    near: list[set[int]] = [set(), {0, 9, 10, 99}, {0, 1}]
    for bound in bounds:
        for numbers_here, number in zip(near, numbers(bound)):
            numbers_here.update(
                nearby for nearby in (number - 1, number, number + 1) if nearby >= 0
            )
    return [".".join(map(str, parts)) for parts in product(*map(sorted, near))]


def possible(package: str, bounds: Iterable[str]) -> list[str]:
    """`samples`, but for a framework the past ones are its real releases."""
    found = samples(bounds)
    if package not in FRAMEWORKS:
        return found
    known = list(every_release(package))
    major, minor, patch = numbers(known[-1])
    future = [f"{major}.{minor}.{patch + 1}", *(f"{major}.{n}.0" for n in range(minor + 1, 100))]
    future += [f"{major + 1}.0.0", f"{major + 1}.10.0"]
    future += [version for version in found if parse(version) > parse(known[-1])]
    return sorted({*known, *future}, key=parse)


def allowed_versions(allowed: Range, bounds: Iterable[str]) -> list[str]:
    """The releases in the range, and the future ones near the bounds that it leaves room for."""
    edges = re.findall(r"\d[\d.]*", " ".join(bounds))
    newest = parse(list(every_release(allowed.framework))[-1])
    later = [
        version for version in samples(edges) if parse(version) > newest and allowed.allows(version)
    ]
    return [*_allowed_versions(allowed), *later]


@lru_cache(maxsize=None)
def _allowed_versions(allowed: Range) -> list[str]:
    edges = re.findall(r"\d[\d.]*", " ".join(allowed.alternatives))
    return list(filter(allowed.allows, possible(allowed.framework, edges)))


def call_for(package: str, sign: str, bound: str) -> str:
    """The call of compat for `package <sign> bound`, as a message gives it and --fix writes it."""
    subject, arguments = "compat", [f'"{package}"']
    if not package:
        subject, arguments = "compat.parse_version(...)", []
    is_a_floor = sign in (">=", "<")
    arguments.append(f'"{bound}"' if is_a_floor else f'"{sign}{bound}"')
    # By default a framework's nightly passes every gate, which the old gate did not let it.
    if package in FRAMEWORKS:
        arguments.append('policy="base"')
    call = f"{subject}.{'at_least' if is_a_floor else 'matches'}({', '.join(arguments)})"
    return f"not {call}" if sign == "<" else call


def equivalent_call(gate: Gate) -> str:
    """Our call that answers as the gate does on every final release, or "" if there is none."""
    *start, last = numbers(gate.bound)
    following = ".".join(map(str, [*start, last + 1]))
    candidates = [(gate.sign, gate.bound), (">=", following), ("<", following)]
    candidates += [(">=", gate.bound), ("<", gate.bound)]
    candidates += [("==", f"{gate.bound}.*"), ("!=", f"{gate.bound}.*")]
    versions = samples([gate.bound])
    if gate.package == "torch.cuda":  # CUDA's version has no patch number
        versions = [version for version in versions if version.endswith(".0")]
    answers = [gate.answer(version) for version in versions]
    for sign, bound in candidates:
        try:
            if answers == [our_answer(version, sign + bound) for version in versions]:
                return call_for(gate.package, sign, bound)
        except ValueError:  # that is no specifier
            continue
    return ""


def can_rewrite(node: ast.expr, gate: Gate) -> bool:
    """Whether the gate is surely about an installed package, and is the whole of its node."""
    try:
        canonical(gate.package)
    except CompatError:
        return False
    if isinstance(node, ast.Compare):
        # A bound that has a name is meant to be changed in one place, so it is not copied.
        sides = [node.left, *node.comparators]
        bounds = [
            side.args[0] if isinstance(side, ast.Call) and side.args else side for side in sides
        ]
        if len(sides) > 2 or all(literal(bound) is None for bound in bounds):
            return False
    return gate.subject.is_certain and bool(re.fullmatch(r"\d+(\.\d+)*", gate.bound))


def agrees_nearby(gate: Gate, spec: str) -> bool:
    """Whether a faulty gate answers as the specifier does, where no number has other digits.

    If it does, the fault is the only difference, and the specifier is what the author meant.
    """
    bound = numbers(gate.bound)
    nearby = [
        version
        for version in samples([gate.bound])
        if all(len(str(mine)) == len(str(its)) for mine, its in zip(numbers(version), [*bound, 0]))
    ]
    if spec.startswith(("==", "!=")):  # "2.1" is also found inside "1.2.1", which is that fault
        nearby = [version for version in nearby if version.endswith(".0")]
    return all(gate.answer(version) is our_answer(version, spec) for version in nearby)
