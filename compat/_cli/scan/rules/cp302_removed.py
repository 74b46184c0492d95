"""CP302: an allowed release has removed a name, a keyword or a way to call.

A keyword that the function never had counts too.
"""

from __future__ import annotations

from typing import Iterator

from ..meaning.problems import ProblemKind
from .exposure import Exposure, Verdict
from .rule import FAULT, UseRule


def check(exposure: Exposure) -> Iterator[Verdict]:
    problem = exposure.problem
    if problem.kind is ProblemKind.OVERRIDE and problem.change:
        failing = exposure.exposed(problem.releases)
        if failing:
            cause = f"fails from {problem.change.release}, as {problem.change.effect}"
            yield Verdict(f"{problem.text} {cause}", problem.change.advice, (failing,))
    if problem.kind is not ProblemKind.MISSING:
        return
    if not problem.fine_on:
        failing = exposure.exposed(problem.releases)
        if failing and problem.keyword:
            cause = f"{problem.text} is in no release, {exposure.fails(failing)}"
            yield Verdict(cause, exposure.mend(), (failing,))
        return
    late = exposure.exposed(problem.releases - problem.fine_on.before_first())
    if late:
        gone = exposure.absent - problem.fine_on.before_first()
        change = f"was removed in {gone.minors()[0]}"
        if gone - problem.fine_on.after_last():  # it came back
            change = f"is missing from {gone}"
        yield Verdict(f"{problem.text} {change}, {exposure.fails(late)}", exposure.mend(), (late,))


RULE = UseRule("CP302", FAULT, check)
