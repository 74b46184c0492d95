"""CP306: a name that an allowed release has deprecated."""

from __future__ import annotations

from typing import Iterator

from ..meaning.problems import Trouble
from .exposure import Exposure, Verdict


def check(exposure: Exposure) -> Iterator[Verdict]:
    problem = exposure.problem
    if problem.trouble is Trouble.DEPRECATED:
        warning = exposure.exposed(problem.releases)
        if warning:
            cause = (
                f"is deprecated from {problem.releases.minors()[0]}, and {exposure.allows(warning)}"
            )
            yield Verdict(f"{problem.text} {cause}", "its warning names the replacement")
