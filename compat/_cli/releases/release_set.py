"""Sets of releases, which are the unit of every answer that the range check gives."""

from __future__ import annotations

from functools import lru_cache
from itertools import groupby
from typing import Callable, Iterable, Iterator

from ..._versions.names import FRAMEWORKS
from . import index

# Code for one of these runs only where torch, or a vendor's plug-in, has that device. A set has one
# more member for each: "a machine without the device". A test of the device then guards a line
# just as a test of the version does.
DEVICES = ("mps", "xpu", "mtia", "hpu")


class ReleaseSet:
    """Some patch releases, of torch, of onnxruntime or of both. It is immutable."""

    __slots__ = ("_bits",)

    def __init__(self, bits: int) -> None:
        self._bits = bits  # bit N stands for the Nth of `_members()`; a negative int has all others

    def __and__(self, other: ReleaseSet) -> ReleaseSet:
        return ReleaseSet(self._bits & other._bits)

    def __or__(self, other: ReleaseSet) -> ReleaseSet:
        return ReleaseSet(self._bits | other._bits)

    def __sub__(self, other: ReleaseSet) -> ReleaseSet:
        return ReleaseSet(self._bits & ~other._bits)

    def __bool__(self) -> bool:
        return self._bits != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReleaseSet) and self._bits == other._bits

    def __hash__(self) -> int:
        return hash(self._bits)

    def __reduce__(self) -> tuple[Callable[[int], ReleaseSet], tuple[int]]:
        return _shared, (self._bits,)

    def __len__(self) -> int:
        return bin(self._bits).count("1")

    def __iter__(self) -> Iterator[str]:
        """The versions, oldest first."""
        return (version for bit, (_, version) in enumerate(_members()) if self._bits >> bit & 1)

    def minors(self) -> list[str]:
        """The minor releases that have a patch in the set, oldest first."""
        return list(_minors(self))

    def before_first(self) -> ReleaseSet:
        """Everything older than the set's oldest release."""
        return ReleaseSet((self._bits & -self._bits) - 1)

    def after_last(self) -> ReleaseSet:
        """Everything newer than the set's newest release."""
        return ReleaseSet(-1 << self._bits.bit_length())

    def first(self) -> ReleaseSet:
        """The set's oldest release alone."""
        return ReleaseSet(self._bits & -self._bits)

    def last(self) -> ReleaseSet:
        """The set's newest release alone."""
        return ReleaseSet(1 << self._bits.bit_length() >> 1)

    def __str__(self) -> str:
        """Such as "1.0 to 1.4 and 2.1", for a set of one framework's releases."""
        return _as_text(self._bits)


@lru_cache(maxsize=None)
def _minors(releases: ReleaseSet) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(index.minor_of, releases)))


@lru_cache(maxsize=None)
def _as_text(bits: int) -> str:
    runs = []
    for is_inside, run in groupby(enumerate(_members()), lambda at: bits >> at[0] & 1):
        minors = [index.minor_of(version) for _, (_, version) in run]
        if is_inside:
            runs.append(" to ".join(dict.fromkeys([minors[0], minors[-1]])))
    return " and ".join(runs)


@lru_cache(maxsize=None)
def _shared(bits: int) -> ReleaseSet:
    """One object for equal sets. The scan's processes send back 100,000 copies of a few hundred."""
    return ReleaseSet(bits)


NOTHING = ReleaseSet(0)
EVERYTHING = ReleaseSet(-1)
# A handler is idle if only releases outside the project's range raise the error that it is for.
# Such a handler takes this member out of its guard, which tells later that a line is inside one.
OUTSIDE_IDLE_HANDLERS = ReleaseSet(1 << len(DEVICES))


@lru_cache(maxsize=None)
def _members() -> list[tuple[str, str]]:
    """What each bit stands for, as (framework, version)."""
    members = [("without", thing) for thing in (*DEVICES, "an idle handler")]
    for framework in FRAMEWORKS:
        members += [
            (framework, patch) for release in index.releases(framework) for patch in release.wheels
        ]
    return members


def union(sets: Iterable[ReleaseSet]) -> ReleaseSet:
    bits = 0
    for releases in sets:
        bits |= releases._bits
    return ReleaseSet(bits)


def where(framework: str, holds: Callable[[str], object]) -> ReleaseSet:
    """The framework's releases for whose version the function gives a true value."""
    own = ((bit, version) for bit, (name, version) in enumerate(_members()) if name == framework)
    return ReleaseSet(sum(1 << bit for bit, version in own if holds(version)))


@lru_cache(maxsize=None)
def every_release(framework: str) -> ReleaseSet:
    return where(framework, bool)


def machine_without(device: str) -> ReleaseSet:
    return ReleaseSet(1 << DEVICES.index(device))


@lru_cache(maxsize=None)
def from_mask(framework: str, mask: int) -> ReleaseSet:
    """Every patch of the minor releases in one of the index's masks."""
    minors = {
        release.minor for bit, release in enumerate(index.releases(framework)) if mask >> bit & 1
    }
    return where(framework, lambda version: index.minor_of(version) in minors)
