"""CP304: a call that raises or does something else, within the range."""

from __future__ import annotations

from typing import Iterator

from ..meaning.problems import Trouble
from .exposure import Exposure, Verdict


def check(exposure: Exposure) -> Iterator[Verdict]:
    problem = exposure.problem
    is_checked = problem.trouble is Trouble.MOVED and exposure.allowed.has_lower_bound
    if is_checked and _spans_the_change(exposure):
        cause = f"{problem.text} {problem.detail}, and {exposure.allowed} allows both"
        yield Verdict(cause, "pass it by keyword")
    yield from by_row(exposure, "CP304")


def by_row(exposure: Exposure, code: str) -> Iterator[Verdict]:
    """For the rows of changes.toml that have this code."""
    problem, row = exposure.problem, exposure.problem.change
    if (
        problem.trouble is Trouble.CHANGED
        and row
        and row.code == code
        and _spans_the_change(exposure)
    ):
        cause = (
            f"changes in {row.release}, which {exposure.allowed} spans. From then on, {row.effect}"
        )
        yield Verdict(f"{problem.text} {cause}", row.advice)


def _spans_the_change(exposure: Exposure) -> bool:
    """Whether the line runs both before and after. Otherwise its author has seen one meaning."""
    before, after = exposure.problem.fine_on, exposure.problem.releases
    return bool(
        before & exposure.allowed.releases and exposure.exposed(after) and exposure.exposed(before)
    )
