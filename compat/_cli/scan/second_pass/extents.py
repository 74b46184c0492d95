"""Which releases the code's names allow, and the use that sets each end."""

from __future__ import annotations

from typing import Callable

from ...._versions.names import FRAMEWORKS
from ...releases.ranges import Range
from ...releases.release_set import ReleaseSet, every_release, union
from ..meaning.problems import Problem
from ..report.findings import Extent, Limit, Span
from ..rules import cp301_too_new, cp302_removed

Exposed = Callable[[ReleaseSet], ReleaseSet]  # those of some releases on which a use runs unguarded


class _End:
    """The releases that the uses on one side leave, and the uses that rule out the others."""

    def __init__(self, framework: str) -> None:
        self.left = every_release(framework)
        self._deciding: list[Limit] = []

    def add(self, limit: Limit, releases: ReleaseSet, exposed: Exposed) -> None:
        # Most uses rule out nothing new, and so need no search for their guards.
        ruled_out = releases & self.left and exposed(releases & self.left)
        if ruled_out:
            self.left -= ruled_out
            self._deciding.append(limit._replace(releases=ruled_out))

    def ruling_out(self, release: ReleaseSet) -> Limit | None:
        return next((limit for limit in self._deciding if limit.releases & release), None)


class Extents:
    def __init__(self, declared: list[Range]) -> None:
        self._ranges = {allowed.framework: allowed for allowed in declared}
        self._parts: set[bool] = set()  # whether in the package, for each file that was scanned
        self._ends: dict[tuple[str, bool], tuple[_End, _End]] = {}

    def add_file(self, in_package: bool) -> None:
        self._parts.add(in_package)

    def add_use(
        self,
        allowed: Range,
        in_package: bool,
        limit: Limit,
        problem: Problem,
        silenced: tuple[str, ...],
        exposed: Exposed,
    ) -> None:
        """A line whose finding is silenced sets no end."""
        self._ranges[allowed.framework] = allowed
        old_end, new_end = self._ends_of(allowed.framework, in_package)
        early = problem.releases & problem.fine_on.before_first()
        if not cp301_too_new.RULE.code.startswith(silenced):
            old_end.add(limit, early, exposed)
        if not cp302_removed.RULE.code.startswith(silenced):
            new_end.add(limit, problem.releases - early, exposed)

    def new_enough(self, in_package: bool) -> ReleaseSet:
        """The releases that are too old for none of the uses so far."""
        return union(self._ends_of(framework, in_package)[0].left for framework in FRAMEWORKS)

    def worked_out(self) -> list[Extent]:
        return [
            Extent(allowed, *(self._span(framework, part) for part in (True, False)))
            for framework, allowed in self._ranges.items()
        ]

    def _ends_of(self, framework: str, in_package: bool) -> tuple[_End, _End]:
        if (framework, in_package) not in self._ends:
            self._ends[framework, in_package] = _End(framework), _End(framework)
        return self._ends[framework, in_package]

    def _span(self, framework: str, in_package: bool) -> Span | None:
        if in_package not in self._parts:
            return None
        old_end, new_end = self._ends_of(framework, in_package)
        below = every_release(framework) & old_end.left.before_first()
        above = every_release(framework) & new_end.left.after_last()
        oldest, newest = old_end.ruling_out(below.last()), new_end.ruling_out(above.first())
        return Span(old_end.left & new_end.left, oldest, newest)
