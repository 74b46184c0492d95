"""Trying a condition on a grid of major and minor versions."""

from __future__ import annotations

import ast
from itertools import islice
from typing import Callable, Iterator, NamedTuple, Optional

from ..meaning.values import Form, Gate
from ..meaning.versions import numbers
from . import conditions
from .file import File

Answer = Callable[[str], Optional[bool]]  # for a version
RANKS = {False: 0, None: 1, True: 2}  # None, from a test of something else, lies between
NEAREST = 12  # how many tests around a condition are read, so that a long chain takes linear time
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


def reached(file: File, node: ast.AST, package: str) -> Callable[[str], bool]:
    """Whether the branches around a node, and the exits just before them, let a version through."""
    needed: list[tuple[ast.expr, bool]] = []
    for parent in islice(file.ancestors(node), NEAREST):
        if isinstance(parent, (ast.If, ast.IfExp)) and node is not parent.test:
            is_in_body = node is parent.body or (isinstance(parent, ast.If) and node in parent.body)
            needed.append((parent.test, is_in_body))
        for before in islice(_earlier(file, node), NEAREST):
            if isinstance(before, ast.Assert):
                needed.append((before.test, True))
            elif isinstance(before, ast.If) and isinstance(
                before.body[-1], (ast.Return, ast.Raise)
            ):
                needed.append((before.test, False))
        node = parent

    def is_reached(version: str) -> bool:
        answers = (
            (conditions.answer(file, test, package, version), is_true) for test, is_true in needed
        )
        return all(answer in (is_true, None) for answer, is_true in answers)

    return is_reached


def _earlier(file: File, statement: ast.AST) -> Iterator[ast.AST]:
    while statement in file.reading.preceding:
        statement = file.reading.preceding[statement]
        yield statement
