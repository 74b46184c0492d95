"""CP301: an allowed release is too old for a name, a keyword or a way to call."""

from __future__ import annotations

from typing import Iterator

from ..meaning.problems import ProblemKind
from .exposure import Exposure, Verdict
from .rule import FAULT, UseRule


def check(exposure: Exposure) -> Iterator[Verdict]:
    problem = exposure.problem
    if problem.kind is not ProblemKind.MISSING or not exposure.allowed.has_lower_bound:
        return
    early = exposure.exposed(problem.releases & problem.fine_on.before_first())
    if not (early and problem.fine_on):
        return
    cause = f"is new in {problem.fine_on.minors()[0]}, {exposure.fails(early)}"
    shape = exposure.access.shape
    if shape and shape.is_decorator and problem.text != str(problem.name):
        yield Verdict(f"@{problem.name} with no parentheses {cause}", "add ()", (early,))
    else:
        yield Verdict(f"{problem.text} {cause}", exposure.mend(), (early,))


RULE = UseRule("CP301", FAULT, check)
