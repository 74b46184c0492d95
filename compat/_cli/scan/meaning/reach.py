"""On which releases a line can run, given who imports its module and who calls its function.

The search goes backwards, from the line to the places where a user may start: a module that nothing
in the project imports, and a public function of a module that has loaded.
"""

from __future__ import annotations

import os
from collections import deque
from typing import Iterator, NamedTuple

from ...releases.history import Name
from ...releases.release_set import EVERYTHING, NOTHING, ReleaseSet, union
from . import guards, imports
from .linking import Linker
from .problems import problems
from .summary import MODULE_UNIT, Caught, Context, ModuleSummary, Reference
from .values import Defined, Module


class Edge(NamedTuple):
    """One way to get to a unit."""

    source: Defined
    releases: ReleaseSet  # on which the source leads on to the unit
    # The errors that the source recovers from. None if the unit runs later than the source does,
    # so that no handler further up gets its errors either.
    caught: Caught | None


class Reach:
    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._modules = linker.modules
        self._edges: dict[Defined, list[Edge]] = {}
        self._unread: dict[Defined, Iterator[Edge]] = {}
        self._has_users: dict[Defined, bool] = {}
        self._answers: dict[tuple[Defined, ReleaseSet, type | None], ReleaseSet] = {}
        self._allowed_by_packages: dict[str, ReleaseSet] = {}  # by file

    def runs_on(
        self, path: str, context: Context, wanted: ReleaseSet, error: type | None
    ) -> ReleaseSet:
        """Those of the wanted releases on which the line runs, with no handler for the error."""
        if error in context.caught:
            return NOTHING
        wanted &= self._linker.may_hold(context.guard, path) if wanted else NOTHING
        key = Defined(path, context.unit), wanted, error
        if key not in self._answers:
            self._answers[key] = self._reached(*key)
        return self._answers[key]

    def _reached(self, start: Defined, wanted: ReleaseSet, error: type | None) -> ReleaseSet:
        """The open ways take turns, so that a short one is found before a long one is read."""
        found = NOTHING
        tried: dict[tuple[Defined, type | None], ReleaseSet] = {}
        first = Edge(start, self._packages_allow(start.path), frozenset())
        ways = deque([(iter([first]), wanted, error)])
        while ways:
            edges, releases, raised = ways.popleft()
            edge = next(edges, None) if releases - found else None
            if edge is None:
                continue
            ways.append((edges, releases, raised))
            if edge.caught is not None and raised in edge.caught:
                continue
            unit, raised = edge.source, None if edge.caught is None else raised
            new = (releases & edge.releases) - found - tried.get((unit, raised), NOTHING)
            if not new:
                continue
            tried[unit, raised] = tried.get((unit, raised), NOTHING) | new
            if unit.unit == MODULE_UNIT and self._is_a_start(unit):
                found |= new
            else:
                ways.append((self._ways_to(unit), new, raised))
        return found

    def _is_a_start(self, module: Defined) -> bool:
        summary = self._summary(module.path)
        base = imports.base_of(module.path)
        return summary.is_script or base == imports.top_package(base) or not self._is_used(module)

    def _is_used(self, unit: Defined) -> bool:
        """Whether anything leads here, but for a circle of units that nothing else leads to."""
        if unit not in self._has_users:
            seen, pending = {unit}, deque([self._uses_of(unit)])
            self._has_users[unit] = False
            while pending and not self._has_users[unit]:
                pending.rotate()  # the open ways take turns here too
                edge = next(pending[-1], None)
                if edge is None:
                    pending.pop()
                elif edge.source not in seen:
                    seen.add(edge.source)
                    source = self._around(edge.source, is_module=unit.unit == MODULE_UNIT)
                    if source is None or next(self._uses_of(source), None) is None:
                        self._has_users[unit] = source != unit
                    elif source == edge.source or source not in seen:
                        seen.add(source)
                        pending.append(self._uses_of(source))
        return self._has_users[unit]

    def _around(self, unit: Defined, *, is_module: bool) -> Defined | None:
        """The unit whose uses decide whether this one is used. None if a user may start at it."""
        if is_module:
            base = imports.base_of(unit.path)
            is_start = self._summary(unit.path).is_script or base == imports.top_package(base)
            return None if is_start else Defined(unit.path, MODULE_UNIT)
        return unit if self._linker.unit(unit).is_private else None

    def _ways_to(self, defined: Defined) -> Iterator[Edge]:
        unit = self._linker.unit(defined)
        if defined.unit == MODULE_UNIT:
            yield from self._uses_of(defined)
            return
        allowed = self._linker.may_hold(unit.defined_when, defined.path) & self._constructed(
            defined
        )
        parent = Defined(defined.path, unit.parent)
        if unit.is_private and self._is_used(defined):
            for edge in self._uses_of(defined):
                yield edge._replace(releases=edge.releases & allowed)
            return
        if unit.parent == MODULE_UNIT and unit.name != "<main>":
            allowed &= self._linker.may_hold(self._linker.unit(parent).finishes, defined.path)
        yield Edge(parent, allowed, None)

    def _constructed(self, method: Defined) -> ReleaseSet:
        """A method runs only where the constructor of its class does not raise."""
        unit = self._linker.unit(method)
        constructor = self._linker.unit(Defined(method.path, unit.parent)).members.get("__init__")
        if not unit.takes_self or type(constructor) is not Defined or constructor == method:
            return EVERYTHING
        if unit.is_private or unit.parameters[:1] == ("cls",):  # these may run before it has ended
            return EVERYTHING
        return (
            self._linker.may_hold(self._linker.unit(constructor).finishes, method.path)
            or EVERYTHING
        )

    def _packages_allow(self, path: str) -> ReleaseSet:
        """Where no package around the file refuses to load, as `compat.require` there would."""
        if path in self._allowed_by_packages:
            return self._allowed_by_packages[path]
        allowed = EVERYTHING
        for package in _packages_around(imports.base_of(path)):
            summary = self._modules.summary(imports.file_of(package))
            if summary is not None:
                # A package that fails by mistake has a finding of its own, which hides no other.
                finishes = self._linker.may_hold(summary.units[MODULE_UNIT].finishes, summary.path)
                allowed &= finishes | _mistakes(summary) if allowed - finishes else allowed
        self._allowed_by_packages[path] = allowed
        return allowed

    def _uses_of(self, unit: Defined) -> Iterator[Edge]:
        """The imports of a module or the references to a private unit, found only as needed."""
        if unit not in self._edges:
            self._edges[unit] = []
            is_module = unit.unit == MODULE_UNIT
            self._unread[unit] = self._importers(unit.path) if is_module else self._referrers(unit)
        known, place = self._edges[unit], 0
        while True:
            if place == len(known):
                edge = next(self._unread[unit], None)
                if edge is None:
                    return
                known.append(edge)
            yield known[place]
            place += 1

    def _importers(self, path: str) -> Iterator[Edge]:
        base = imports.base_of(path)
        for summary in self._modules.deciding(path, self._modules.importing(path)):
            if not imports.is_within(summary.path, base) and summary.path != path:
                for each in summary.imports:
                    package = each.module.base if type(each.module) is Module else ""
                    if imports.is_within(package + os.sep + each.name, base):
                        yield from self._edge(summary, each.context)

    def _referrers(self, defined: Defined) -> Iterator[Edge]:
        unit = self._linker.unit(defined)
        parent = self._linker.unit(Defined(defined.path, unit.parent))
        is_nested = unit.parent != MODULE_UNIT and not parent.is_class
        mentioning = self._modules.matching(defined.path, unit.name)
        anywhere = self._modules.deciding(defined.path, mentioning)
        for summary in [self._summary(defined.path)] if is_nested else anywhere:
            for reference in summary.references.get(unit.name, []):
                if self._may_mean(reference, summary, defined):
                    yield from self._edge(summary, reference.context)

    def _may_mean(self, reference: Reference, summary: ModuleSummary, defined: Defined) -> bool:
        """Whether a mention of the unit's name may be one of the unit."""
        unit = self._linker.unit(defined)
        parent = Defined(defined.path, unit.parent)
        if self._linker.unit(parent).is_class:
            if reference.receiver is None:
                return reference.is_attribute or summary.path == defined.path
            lineage = self._linker.lineage
            return parent in lineage(reference.receiver) or reference.receiver in lineage(parent)
        if unit.parent != MODULE_UNIT:
            inside = reference.context.unit
            while inside not in (unit.parent, MODULE_UNIT):
                inside = summary.units[inside].parent
            return inside == unit.parent and not reference.is_attribute
        if reference.is_attribute:
            return reference.receiver is None
        return summary.path == defined.path or any(
            each.name in (unit.name, "*") for each in summary.imports
        )

    def _edge(self, summary: ModuleSummary, context: Context) -> Iterator[Edge]:
        """None for a line that never runs, as under TYPE_CHECKING. It is no use at all."""
        if not guards.is_never(context.guard):
            releases = self._linker.may_hold(context.guard, summary.path)
            yield Edge(Defined(summary.path, context.unit), releases, context.caught)

    def _summary(self, path: str) -> ModuleSummary:
        summary = self._modules.summary(path)
        assert summary is not None  # a unit came from it
        return summary


def _packages_around(base: str) -> Iterator[str]:
    parent = os.path.dirname(base)
    if imports.top_package(parent):
        yield parent
        yield from _packages_around(parent)


def _mistakes(summary: ModuleSummary) -> ReleaseSet:
    """Where one of the module's own top-level uses raises."""
    uses = [use for use in summary.uses if use.context.unit == MODULE_UNIT]
    found = [
        each for use in uses if type(use.owner) is Name for each in problems(use.owner, use.access)
    ]
    return union(each.releases for each in found if each.error)
