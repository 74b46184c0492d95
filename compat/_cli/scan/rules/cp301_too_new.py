"""CP301: an allowed release is too old for a name, a keyword or a way to call."""

from __future__ import annotations

from typing import Iterator

from ..meaning.problems import Trouble
from .exposure import Exposure, Verdict


def check(exposure: Exposure) -> Iterator[Verdict]:
    problem = exposure.problem
    if problem.trouble is not Trouble.MISSING or not exposure.allowed.has_lower_bound:
        return
    early = exposure.exposed(problem.releases & problem.fine_on.before_first())
    if early and problem.fine_on:
        cause = f"is new in {problem.fine_on.minors()[0]}, and {exposure.allows(early)}"
        yield Verdict(f"{problem.text} {cause}", exposure.gate())
