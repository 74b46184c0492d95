"""`tensor-compat matrix`: test environments that install, for a range of releases."""

from __future__ import annotations

import json
import sys
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from ..._errors import CompatValueError
from . import index
from .ranges import Range

_FACTORS = {"torch": "torch", "onnxruntime": "ort"}  # in an environment's name
_TOX = """\
[tox]
# virtualenv no longer makes environments for old Pythons. uv does.
requires = tox-uv
env_list =
{names}

[testenv]
commands = pytest {{posargs}}
"""


class Wheel(NamedTuple):
    framework: str
    version: str
    pythons: list[str]
    pins: list[str]


class Row(NamedTuple):
    name: str
    python: str
    requirements: list[str]


def rows(ranges: dict[str, Range], requires_python: str, *, ends: bool) -> list[Row]:
    lists = [_wheels(ranges[name], requires_python) for name in _FACTORS if name in ranges]
    if ends:
        lists = [each[:1] + each[1:][-1:] for each in lists]
    if len(lists) == 1:
        return [_row([wheel]) for wheel in lists[0]]
    return [_row(pair) for pair in _paired(*lists)]


def rendered(found: list[Row], style: str) -> str:
    records = [row._asdict() for row in found]
    if style == "json":
        return json.dumps(records, indent=2)
    if style == "github":  # on one line, as $GITHUB_OUTPUT takes it
        return json.dumps({"include": records})
    sections = [_TOX.format(names=_indented([row.name for row in found]))]
    for row in found:
        deps = _indented(["pytest", *row.requirements])
        sections.append(f"[testenv:{row.name}]\ndeps =\n{deps}\n")
    return "\n".join(sections).rstrip()


def _indented(lines: list[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _wheels(allowed: Range, requires_python: str) -> list[Wheel]:
    """The newest allowed patch of each minor release."""
    wheels, left_out = [], []
    for release in index.releases(allowed.framework):
        patches = [
            Wheel(allowed.framework, version, _within(release.wheels[version], requires_python), [])
            for version in allowed.patches(release)
        ]
        usable = [wheel for wheel in patches if wheel.pythons]
        if usable:
            wheels.append(usable[-1]._replace(pins=release.pins))
        elif patches:
            left_out.append(release.minor)
    reason = f"a wheel for Python {requires_python}"
    if not wheels:
        raise CompatValueError(f"no release that meets {allowed} has {reason}")
    if left_out:
        print(f"Left out, for want of {reason}: {allowed.framework}", *left_out, file=sys.stderr)
    return wheels


def _within(pythons: list[str], requires_python: str) -> list[str]:
    allowed = SpecifierSet(requires_python)
    return [each for each in pythons if f"{each}.0" in allowed or f"{each}.99" in allowed]


def _paired(firsts: list[Wheel], seconds: list[Wheel]) -> list[list[Wheel]]:
    """Old with old and new with new, so that each appears. One with no partner stands alone."""
    longer, shorter = sorted([firsts, seconds], key=len, reverse=True)
    pairs = [_with_partner(wheel, longer, shorter) for wheel in longer]
    for wheel in shorter:
        if not any(wheel in pair for pair in pairs):
            pairs.append(_with_partner(wheel, shorter, longer))
    return [sorted(pair, key=lambda wheel: wheel not in firsts) for pair in pairs]


def _with_partner(wheel: Wheel, own: list[Wheel], others: list[Wheel]) -> list[Wheel]:
    """The partner is the one at the nearest place in its own list that shares a Python."""
    place = own.index(wheel) / max(len(own) - 1, 1) * (len(others) - 1)
    possible = [other for other in others if set(other.pythons) & set(wheel.pythons)]
    return [wheel, *sorted(possible, key=lambda other: abs(others.index(other) - place))[:1]]


def _row(wheels: list[Wheel]) -> Row:
    shared = [each for each in wheels[0].pythons if each in wheels[-1].pythons]
    factors = [f"py{shared[-1].replace('.', '')}"]
    factors += [_FACTORS[wheel.framework] + wheel.version for wheel in wheels]
    requirements = [f"{wheel.framework}=={wheel.version}" for wheel in wheels]
    requirements += dict.fromkeys(pin for wheel in wheels for pin in wheel.pins)
    return Row("-".join(factors), shared[-1], requirements)
