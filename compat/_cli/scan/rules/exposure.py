"""What a rule about a use of a framework is given, and what it gives."""

from __future__ import annotations

from typing import Callable, NamedTuple

from ...releases.mends import Lack, mend
from ...releases.ranges import Range
from ...releases.release_set import ReleaseSet
from ..meaning.problems import Access, Action, Problem


class Exposure(NamedTuple):
    """One way in which a use may go wrong, in a project whose files have been linked."""

    problem: Problem
    access: Access
    allowed: Range
    # Those of some releases on which the line runs, with nothing to guard it. This may read files.
    runs_on: Callable[[ReleaseSet], ReleaseSet]
    absent: ReleaseSet  # every release on which the use fails in this way, allowed or not
    has_compat: Callable[[], bool]  # whether the project imports compat already

    def exposed(self, releases: ReleaseSet) -> ReleaseSet:
        """Those of the releases that the project allows, and on which the line runs."""
        return self.runs_on(releases & self.allowed.releases)

    def fails(self, releases: ReleaseSet) -> str:
        return f"so this fails on {self.allowed.framework} {releases}"

    def mend(self) -> str:
        """What to do about a name, a keyword or a way to call that some releases lack."""
        problem = self.problem
        is_the_name = problem.text == str(problem.name)
        is_imported = self.access.action is Action.IMPORT
        lack = Lack(
            problem.name, problem.fine_on, self.absent, is_the_name, problem.keyword, is_imported
        )
        allowed = self.allowed.releases
        if not self.allowed.has_lower_bound:  # it has promised no old release, and may run on some
            allowed = (allowed | problem.fine_on) - problem.fine_on.before_first()
        return mend(lack, allowed, has_compat=self.has_compat())


class Verdict(NamedTuple):
    cause: str
    advice: str
    # It stands for as long as the project allows some release from each of these.
    needs: tuple[ReleaseSet, ...]
