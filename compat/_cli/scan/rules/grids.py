"""Trying a condition on a grid of major and minor versions."""

from __future__ import annotations

from typing import Callable, NamedTuple, Optional

from ..meaning.values import Form, Gate
from ..meaning.versions import numbers

Answer = Callable[[str], Optional[bool]]  # for a version
RANKS = {False: 0, None: 1, True: 2}  # None, from a test of something else, lies between
_LAST_MINOR = 999


class Grid(NamedTuple):
    """A condition's answers, by major and then by minor, for the majors that can reach it."""

    minors: list[int]
    rows: dict[int, list[int]]

    def turn(self, major: int) -> int:
        """The first minor at which a row's answer changes, or 0."""
        row = self.rows.get(major, [])
        return next((minor for minor, rank in zip(self.minors, row) if rank != row[0]), 0)


def grid(answer: Answer, is_reached: Callable[[str], bool], gates: list[Gate]) -> Grid:
    majors, minors = {1, 2}, {0, _LAST_MINOR}
    for gate in gates:
        major, minor = [*numbers(gate.bound), 0, 0][:2]
        if gate.subject.form is Form.MINOR:
            major, minor = 1, major
        majors.update(range(max(major - 2, 1), major + 4))
        minors.update((minor, minor + 1))
    rows = {}
    for major in sorted(majors):
        versions = [f"{major}.{minor}.0" for minor in sorted(minors)]
        if any(map(is_reached, versions)):
            rows[major] = [RANKS[answer(version)] for version in versions]
    return Grid(sorted(minors), rows)
