"""CP305: a submodule that is used as an attribute, and that nothing imports."""

from __future__ import annotations

from typing import Iterator

from ..meaning.problems import Trouble
from .exposure import Exposure, Verdict


def check(exposure: Exposure) -> Iterator[Verdict]:
    problem = exposure.problem
    if problem.trouble is Trouble.NOT_LOADED:
        releases = problem.releases
        if not exposure.allowed.has_lower_bound:  # as in CP301, nobody has promised old releases
            releases &= (exposure.allowed.releases - releases).after_last()
        failing = exposure.exposed(releases)
        if failing:
            framework = problem.name.framework
            cause = f"is not loaded by `import {framework}` in {problem.releases}"
            yield Verdict(
                f"{problem.text} {cause}, and {exposure.allows(failing)}",
                f"add `import {problem.text}`",
            )
