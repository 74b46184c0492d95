"""CP306: a name that an allowed release has deprecated."""

from __future__ import annotations

from typing import Iterator

from ..meaning.problems import ProblemKind
from .exposure import Exposure, Verdict
from .rule import SUGGESTION, UseRule


def check(exposure: Exposure) -> Iterator[Verdict]:
    problem = exposure.problem
    if problem.kind is ProblemKind.DEPRECATED:
        warning = exposure.exposed(problem.releases)
        if warning:
            cause = f"{problem.text} is deprecated from {problem.releases.minors()[0]}"
            yield Verdict(cause, "its warning names the replacement", (warning,))


RULE = UseRule("CP306", SUGGESTION, check)
