"""What a rule about a use of a framework is given, and what it gives."""

from __future__ import annotations

from typing import Callable, NamedTuple

from ...releases.ranges import Range
from ...releases.release_set import ReleaseSet
from ...releases.since import gate_for
from ..meaning.problems import Problem


class Exposure(NamedTuple):
    """One way in which a use may go wrong, in a project whose files have been linked."""

    problem: Problem
    allowed: Range
    # Those of some releases on which the line runs, with nothing to guard it. This may read files.
    runs_on: Callable[[ReleaseSet], ReleaseSet]
    absent: ReleaseSet  # every release on which the name cannot be used, allowed or not

    def exposed(self, releases: ReleaseSet) -> ReleaseSet:
        """Those of the releases that the project allows, and on which the line runs."""
        return self.runs_on(releases & self.allowed.releases)

    def allows(self, releases: ReleaseSet) -> str:
        """The words for why the first of the releases matters."""
        first = releases.minors()[0]
        return f"{self.allowed} allows {first}" if self.allowed.source else f"the newest is {first}"

    def gate(self) -> str:
        """What to do about a name that some releases lack."""
        framework, fine_on = self.allowed.framework, self.problem.fine_on
        if self.allowed.source and not fine_on & self.allowed.releases:
            return f"no allowed release has it, only {framework} {fine_on}"
        return f"gate it with {gate_for(framework, fine_on, self.absent)}"


class Verdict(NamedTuple):
    cause: str
    advice: str
