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
    if not allowed.has_lower_bound:  # a first floor starts the checks of old releases
        return []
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
        finding.needs
        for finding in findings
        if finding.is_a_fault and finding.needs and finding.needs[0] & own
    )
    steps: list[Step] = []
    cured_so_far = 0
    for minor, releases in left.items():
        ended = [needs for needs in faults if not all(on & releases for on in needs)]
        # A call that changes its meaning needs releases on both sides. It ends with either side,
        # but its cure is an argument. So it is counted, and is never the reason for a step.
        cured = sum(faults[needs] for needs in ended if len(needs) == 1)
        if cured > cured_so_far:
            steps.append(Step(minor, sum(faults[needs] for needs in ended)))
            cured_so_far = cured
    return steps


def that_matter(steps: list[Step]) -> list[Step]:
    """The few that gain most over the step before, in their order."""
    gains = {step: step.ends - before for step, before in zip(steps, [0, *(s.ends for s in steps)])}
    return sorted(sorted(steps, key=lambda step: -gains[step])[:_STEPS_SHOWN], key=steps.index)
