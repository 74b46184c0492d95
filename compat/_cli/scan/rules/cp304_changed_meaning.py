"""CP304: a call that raises or does something else, within the range."""

from __future__ import annotations

from typing import Iterator

from ...releases.release_set import ReleaseSet
from ..meaning.problems import ProblemKind
from .exposure import Exposure, Verdict
from .rule import FAULT, UseRule


def check(exposure: Exposure) -> Iterator[Verdict]:
    problem = exposure.problem
    if problem.kind is ProblemKind.MOVED and exposure.allowed.has_lower_bound:
        sides = _both_sides(exposure)
        if sides:
            cause = f"{problem.text} {problem.detail}, and the project allows both"
            yield Verdict(cause, "pass it by keyword", sides)
    yield from by_row(exposure, "CP304")


def by_row(exposure: Exposure, code: str) -> Iterator[Verdict]:
    """For the rows of changes.toml that have this code."""
    problem, row = exposure.problem, exposure.problem.change
    if problem.kind is ProblemKind.CHANGED and row and row.code == code:
        sides = _both_sides(exposure)
        if sides:
            cause = f"changes in {row.release}, and the project allows releases on both sides"
            when = f"Until {row.until}" if row.until else "From then on"
            advice = row.advice_for(sides[0])
            yield Verdict(f"{problem.text} {cause}. {when}, {row.effect}", advice, sides)


def _both_sides(exposure: Exposure) -> tuple[ReleaseSet, ...]:
    """Where the line runs before and after. With only one side, its author has seen its meaning."""
    before, after = exposure.problem.fine_on, exposure.problem.releases
    if not before & exposure.allowed.releases:
        return ()
    sides = exposure.exposed(before), exposure.exposed(after)
    return sides if all(sides) else ()


RULE = UseRule("CP304", FAULT, check)
