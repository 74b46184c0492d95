"""`tensor-compat matrix`: which environments cover a range of releases."""

from __future__ import annotations

import sys
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from ..._errors import CompatValueError
from . import index
from .ranges import PLATFORMS, Range, meets, why_unknown

_FACTORS = {"torch": "torch", "onnxruntime": "ort"}  # in an environment's name


class Wheel(NamedTuple):
    """One release of one distribution, on the Pythons that the project allows it on."""

    framework: str
    distribution: str
    version: str
    pythons: list[str]  # the best last
    pins: list[str]


class Row(NamedTuple):
    """One test environment."""

    python: str
    wheels: list[Wheel]

    @property
    def name(self) -> str:
        factors = [_FACTORS[wheel.framework] + wheel.version for wheel in self.wheels]
        return "-".join([f"py{index.minor_of(self.python).replace('.', '')}", *factors])

    @property
    def requirements(self) -> list[str]:
        exact = [f"{wheel.distribution}=={wheel.version}" for wheel in self.wheels]
        return [*exact, *dict.fromkeys(pin for wheel in self.wheels for pin in wheel.pins)]


def rows(ranges: dict[str, Range], requires_python: str, *, ends: bool) -> list[Row]:
    lists = [_wheels(ranges[name], requires_python) for name in _FACTORS if name in ranges]
    if ends:
        lists = [wheels[:1] + wheels[1:][-1:] for wheels in lists]
    if len(lists) == 1:
        return [_row([wheel]) for wheel in lists[0]]
    return [_row(pair) for pair in _paired(*lists)]


def _wheels(allowed: Range, requires_python: str) -> list[Wheel]:
    """The newest allowed patch of each minor release."""
    if not allowed.releases:
        raise CompatValueError(why_unknown(allowed))
    wheels, left_out = [], []
    minors = allowed.releases.minors()
    for release in index.releases(allowed.framework):
        if release.minor in minors:
            wheel = _newest_patch(allowed, release, requires_python)
            wheels += [wheel] if wheel else []
            left_out += [] if wheel else [release.minor]
    reason = f"a wheel for Python {requires_python or 3} on Linux that the project allows"
    if not wheels:
        raise CompatValueError(f"no release that meets {allowed} has {reason}")
    if left_out:
        print(f"Left out, for want of {reason}: {allowed.framework}", *left_out, file=sys.stderr)
    return wheels


def _newest_patch(allowed: Range, release: index.Release, requires_python: str) -> Wheel | None:
    builds = {allowed.framework: release.wheels, **release.builds}
    for distribution in dict.fromkeys(
        line.distribution for lines in allowed.lists for line in lines
    ):
        for version, with_wheels in reversed(list(builds.get(distribution, {}).items())):
            pythons = [_allowed_python(minor, requires_python) for minor in with_wheels]
            pythons = [p for p in pythons if p and _is_asked_for(allowed, distribution, version, p)]
            # The sort is stable, so the newest Python that torch.compile works on comes last.
            pythons.sort(key=lambda python: index.minor_of(python) not in release.cannot_compile)
            if pythons:
                return Wheel(allowed.framework, distribution, version, pythons, release.pins)
    return None


def _allowed_python(minor: str, requires_python: str) -> str:
    """The minor version, or one patch if the project allows no later one, or "" for none at all."""
    alternatives = list(map(SpecifierSet, requires_python.split("||")))

    def is_allowed(version: str) -> bool:
        return any(version in alternative for alternative in alternatives)

    if is_allowed(f"{minor}.99"):
        return minor
    patches = list(filter(is_allowed, (f"{minor}.{patch}" for patch in range(99))))
    return patches[-1] if patches else ""


def _is_asked_for(allowed: Range, distribution: str, version: str, python: str) -> bool:
    """Whether some list of requirements installs this release on this Python."""
    for lines in allowed.lists:
        applying = [line for line in lines if line.applies(PLATFORMS[0], python)]
        own = [line for line in applying if line.distribution == distribution]
        if own and allowed.allows(version) and all(meets(version, line.specifier) for line in own):
            return True
    return False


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
    shared = [python for python in wheels[0].pythons if python in wheels[-1].pythons]
    return Row(shared[-1], wheels)
