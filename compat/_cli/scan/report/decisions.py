"""What a higher floor, or a lower ceiling, would buy."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ...releases import index
from ...releases.ranges import Range
from ...releases.release_set import ReleaseSet, every_release, where
from .findings import Finding

_STEPS_SHOWN = 3


class Step(NamedTuple):
    release: str  # the oldest that a floor allows, or the first that a ceiling leaves out
    ends: int  # how many of today's faults


def floors(allowed: Range, findings: list[Finding]) -> list[Step]:
    """Each floor that ends more faults than the one below it."""
    older = _older_than_each(allowed)
    return _steps(allowed, findings, {minor: allowed.releases - older[minor] for minor in older})


def ceilings(allowed: Range, findings: list[Finding]) -> list[Step]:
    """The same from the top."""
    older = _older_than_each(allowed)
    left = {minor: allowed.releases & older[minor] for minor in reversed(list(older))}
    return _steps(allowed, findings, left)


def _older_than_each(allowed: Range) -> dict[str, ReleaseSet]:
    def older_than(minor: str) -> ReleaseSet:
        return where(
            allowed.framework, lambda version: index.minor_of(version) == minor
        ).before_first()

    return {minor: older_than(minor) for minor in allowed.releases.minors()[1:]}


def _steps(allowed: Range, findings: list[Finding], left: dict[str, ReleaseSet]) -> list[Step]:
    own = every_release(allowed.framework)
    faults = Counter(
        each.needs for each in findings if each.is_a_fault and each.needs and each.needs[0] & own
    )
    steps: list[Step] = []
    for minor, releases in left.items():
        ends = sum(
            count for needs, count in faults.items() if not all(on & releases for on in needs)
        )
        if ends > (steps[-1].ends if steps else 0):
            steps.append(Step(minor, ends))
    return steps


def that_matter(steps: list[Step]) -> list[Step]:
    """The few that gain most over the step before, in their order."""
    gains = {step: step.ends - before for step, before in zip(steps, [0, *(s.ends for s in steps)])}
    return sorted(sorted(steps, key=lambda step: -gains[step])[:_STEPS_SHOWN], key=steps.index)
