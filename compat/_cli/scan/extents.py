"""Which releases the code's names allow, and the use that sets each end."""

from __future__ import annotations

from typing import Callable, NamedTuple

from ..releases.ranges import Range
from ..releases.release_set import ReleaseSet, every_release
from .meaning.problems import Problem
from .report.findings import Extent, Limit, Span
from .rules import cp301_too_new, cp302_removed

Exposed = Callable[[ReleaseSet], ReleaseSet]  # those of some releases on which a use runs unguarded


class _Uses(NamedTuple):
    too_new: list[tuple[Limit, Exposed]]
    removed: list[tuple[Limit, Exposed]]


class Extents:
    def __init__(self, declared: list[Range]) -> None:
        self._parts: set[bool] = set()  # whether in the package, for each file that was scanned
        self._uses: dict[Range, dict[bool, _Uses]] = {allowed: {} for allowed in declared}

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
        uses = self._uses.setdefault(allowed, {}).setdefault(in_package, _Uses([], []))
        early = problem.releases & problem.fine_on.before_first()
        for rule, releases, listed in (
            (cp301_too_new.RULE, early, uses.too_new),
            (cp302_removed.RULE, problem.releases - early, uses.removed),
        ):
            if releases and not rule.code.startswith(silenced):
                listed.append((limit._replace(releases=releases), exposed))

    def worked_out(self) -> list[Extent]:
        return [
            Extent(allowed, *(self._span(allowed, part) for part in (True, False)))
            for allowed in self._uses
        ]

    def _span(self, allowed: Range, in_package: bool) -> Span | None:
        if in_package not in self._parts:
            return None
        uses = self._uses[allowed].get(in_package, _Uses([], []))
        everything = every_release(allowed.framework)
        (new_enough, too_new), (old_enough, removed) = (_left(everything, each) for each in uses)
        below = everything & new_enough.before_first()
        above = everything & old_enough.after_last()
        oldest = next((limit for limit in too_new if limit.releases & below.last()), None)
        newest = next((limit for limit in removed if limit.releases & above.first()), None)
        return Span(new_enough & old_enough, oldest, newest)


def _left(
    releases: ReleaseSet, uses: list[tuple[Limit, Exposed]]
) -> tuple[ReleaseSet, list[Limit]]:
    """The releases that no use rules out, and the uses that rule out the others."""
    deciding = []
    # The widest first. Most of the others then rule out nothing new, and need no search.
    for limit, exposed in sorted(uses, key=lambda use: -len(use[0].releases)):
        ruled_out = limit.releases & releases and exposed(limit.releases & releases)
        if ruled_out:
            releases -= ruled_out
            deciding.append(limit._replace(releases=ruled_out))
    return releases, deciding
