"""CP305: a submodule that is used as an attribute, and that nothing loads as one."""

from __future__ import annotations

from typing import Iterator

from ..meaning.problems import ProblemKind
from .exposure import Exposure, Verdict
from .rule import FAULT, UseRule


def check(exposure: Exposure) -> Iterator[Verdict]:
    problem = exposure.problem
    if problem.kind not in (ProblemKind.NOT_LOADED, ProblemKind.DELETED):
        return
    releases = problem.releases
    if not exposure.allowed.has_lower_bound:  # as in CP301, nobody has promised old releases
        releases &= (exposure.allowed.releases - releases).after_last()
    failing = exposure.exposed(releases)
    if failing:
        cause = f"is not loaded by `import {problem.name.framework}`"
        advice = f"add `import {problem.text}`"
        if problem.kind is ProblemKind.DELETED:
            cause = f"is deleted by {problem.name.first(-1)} once it has loaded"
            advice = f"write `from {problem.text} import ...`"
        yield Verdict(f"{problem.text} {cause}, {exposure.fails(failing)}", advice, (failing,))


RULE = UseRule("CP305", FAULT, check)
