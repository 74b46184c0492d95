"""On which releases a line can run, given who imports its module and who calls its function.

    if torch.__version__ >= "2.4":
        from . import modern    # so all of modern.py runs only from 2.4, if nothing else imports it

A user may start at a script, at a module that nothing in the project imports, and at a public
function of a module that has loaded. The releases spread from there along the call graph.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from ...releases.release_set import EVERYTHING, NOTHING, ReleaseSet
from ..meaning import imports
from ..meaning.summary import MODULE_UNIT, Context
from ..meaning.values import Defined
from .callers import AnyNamed, Callee, Callers, Site
from .fixpoint import Fixpoint, Sources
from .linker import Linker


class Entered(NamedTuple):
    """A node of the graph: the unit runs, and none of its callers catches the error.

    With None for the error, the node stands for the unit running at all.
    """

    callee: Callee
    error: type | None


class Reach:
    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._unit = linker.classes.unit
        self._callers = Callers(linker)
        self._entered = Fixpoint(self._callers_of)
        # These two graphs ignore guards. They find modules and functions that only refer to each
        # other. Something that the scan cannot see must start those, so they count as unguarded.
        self._is_imported = Fixpoint(self._import_edges)
        self._is_called = Fixpoint(self._call_edges)

    def runs_on(
        self, path: str, context: Context, wanted: ReleaseSet, error: type | None
    ) -> ReleaseSet:
        """Those of the wanted releases on which the line runs, with no handler for the error."""
        if not wanted or error in context.caught:
            return NOTHING
        wanted &= self._linker.may_hold(context.guard, path)
        return wanted and wanted & self._entered[Entered(Defined(path, context.unit), error)]

    def _callers_of(self, node: Entered) -> Sources[Entered]:
        callee, error = node
        if isinstance(callee, AnyNamed):
            return NOTHING, self._from_callers(callee, error, EVERYTHING)
        if callee.unit == MODULE_UNIT:
            return self._importers_of(callee.path, error)
        unit, parent = self._unit(callee), Defined(callee.path, self._unit(callee).parent)
        defined_on = self._linker.may_hold(unit.defined_when, callee.path)
        raised = None if unit.is_lazy or unit.is_class else error
        if unit.is_private and self._is_used(callee):
            return NOTHING, self._from_callers(callee, raised, defined_on)
        # A user can call this only once its module has loaded and its object has been made, and so
        # after any check of the version there. The project's own calls may come before the check.
        checked = self._passes_the_checks(callee)
        early = self._from_callers(callee, raised, defined_on) if EVERYTHING - checked else []
        return NOTHING, [(Entered(parent, None), defined_on & checked), *early]

    def _importers_of(self, path: str, error: type | None) -> Sources[Entered]:
        is_a_start = self._is_surely_a_start(path) or not self._is_imported[path]
        own = self._packages_allow(path, "") if is_a_start else NOTHING
        if own == EVERYTHING:
            return own, []
        edges = []
        for site in self._callers.importers(path):
            edges += self._from_site(site, error, self._packages_allow(path, site.path))
        return own, edges

    def _from_callers(
        self, callee: Callee, error: type | None, defined_on: ReleaseSet
    ) -> list[tuple[Entered, ReleaseSet]]:
        sites, names = self._callers.of(callee)
        edges = [edge for site in sites for edge in self._from_site(site, error, defined_on)]
        return edges + [(Entered(name, error), defined_on) for name in names]

    def _from_site(
        self, site: Site, error: type | None, allowed: ReleaseSet
    ) -> list[tuple[Entered, ReleaseSet]]:
        error = error if site.is_call else None
        if error in site.context.caught:
            return []
        releases = allowed & self._linker.may_hold(site.context.guard, site.path)
        return [(Entered(Defined(site.path, site.context.unit), error), releases)]

    def _passes_the_checks(self, defined: Defined) -> ReleaseSet:
        """Where neither its module nor, for a method, its class's constructor refuses to run."""
        unit = self._unit(defined)
        parent = self._unit(Defined(defined.path, unit.parent))
        if unit.parent == MODULE_UNIT:
            is_at_once = unit.name in ("<main>", "<lambda>")  # these run as the module does
            if is_at_once:
                return EVERYTHING
            return self._finishes(Defined(defined.path, MODULE_UNIT))
        constructor = parent.members.get("__init__")
        needs_an_instance = unit.takes_self and unit.parameters[:1] != ("cls",)
        # Python calls a method such as __setattr__, and torch calls private ones, even while the
        # constructor is running. So its check does not protect those.
        if not needs_an_instance or unit.name.startswith("_") or type(constructor) is not Defined:
            return EVERYTHING
        return self._finishes(constructor)

    def _finishes(self, defined: Defined) -> ReleaseSet:
        """Where the code gets to its end. If it never does, that is no check of the release."""
        return self._linker.may_hold(self._unit(defined).finishes, defined.path) or EVERYTHING

    def _packages_allow(self, path: str, importer: str) -> ReleaseSet:
        """The releases on which every package around the file agrees to load.

        A package that also contains the importer is left out. It may still be loading, and so may
        not yet have got to its check of the version.
        """
        allowed = EVERYTHING
        package = os.path.dirname(imports.base_of(path))
        while imports.top_package(package) and not imports.is_within(importer, package):
            summary = self._linker.project.summary(imports.file_of(package))
            if summary is not None:
                allowed &= self._finishes(Defined(summary.path, MODULE_UNIT))
            package = os.path.dirname(package)
        return allowed

    def _is_surely_a_start(self, path: str) -> bool:
        summary, base = self._linker.project.summary(path), imports.base_of(path)
        is_script = summary is not None and summary.is_script
        return is_script or base == imports.top_package(base) or not self._callers.importers(path)

    def _import_edges(self, path: str) -> Sources[str]:
        if self._is_surely_a_start(path):
            return EVERYTHING, []
        return NOTHING, [(site.path, EVERYTHING) for site in self._callers.importers(path)]

    def _is_used(self, callee: Callee) -> bool:
        return any(self._callers.of(callee)) and bool(self._is_called[callee])

    def _call_edges(self, callee: Callee) -> Sources[Callee]:
        if isinstance(callee, Defined) and not self._unit(callee).is_private:
            return EVERYTHING, []
        sites, names = self._callers.of(callee)
        callers: list[Callee] = [Defined(site.path, site.context.unit) for site in sites]
        own = NOTHING if sites or names else EVERYTHING
        return own, [(caller, EVERYTHING) for caller in (*callers, *names)]
