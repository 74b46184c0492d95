"""The call graph: which lines import a module, and which may call a function.

    self._wrap()      # may call `_wrap` of this class, of its ancestors or of its subclasses
    other._wrap()     # the class is unknown, so it may call any `_wrap` in the project

Where the graph is in doubt it has too many edges, so that no line seems better guarded than it is.
"""

from __future__ import annotations

from typing import NamedTuple, Union

from ..meaning import guards, imports
from ..meaning.summary import (
    IMPORTS,
    MODULE_UNIT,
    REFERS_TO,
    Context,
    ModuleSummary,
    Reference,
    bases_loaded_by,
)
from ..meaning.values import Defined
from .linker import Linker
from .project import home, is_test


class Site(NamedTuple):
    """A line that leads to a unit."""

    path: str
    context: Context
    is_call: bool  # otherwise the unit runs later, and no handler around the line gets its errors


class AnyNamed(NamedTuple):
    """One node for every function of some name, which any mention of that name may call.

    An edge from each mention to each function would take quadratic time in a project where
    every file has its own `_init_weights`.
    """

    home: str
    with_tests: bool
    name: str
    is_method: bool


Callee = Union[Defined, AnyNamed]


class _Mentions:
    """All mentions of one name in a project, by what they may mean."""

    def __init__(self) -> None:
        self.of_a_method: list[Site] = []  # on an object of any class
        self.of_a_function: list[Site] = []  # of any module
        self.by_receiver: dict[Defined, list[Site]] = {}
        self.by_ancestor: dict[object, list[Site]] = {}  # of the receiver


class Callers:
    def __init__(self, linker: Linker) -> None:
        self._project = linker.project
        self._classes = linker.classes
        self._imports: dict[str, dict[str, list[Site]]] = {}  # by importer, and then by module
        self._mentions: dict[tuple[str, bool, str], _Mentions] = {}
        self._local: dict[tuple[str, str], dict[int, list[Site]]] = {}

    def importers(self, path: str) -> list[Site]:
        """The lines that import a module.

        For a package, its own modules do not count, since it has started to load before they run.
        """
        base = imports.base_of(path)
        summaries = self._project.summaries_with(path, IMPORTS, base)
        outside = [s for s in summaries if s.path != path and not imports.is_within(s.path, base)]
        return [site for summary in outside for site in self._imports_of(summary).get(base, [])]

    def _imports_of(self, summary: ModuleSummary) -> dict[str, list[Site]]:
        if summary.path not in self._imports:
            by_base = self._imports[summary.path] = {}
            for statement in summary.imports:
                # An import that never runs, as under TYPE_CHECKING, is no use at all.
                if not guards.is_never(statement.context.guard):
                    site = Site(summary.path, statement.context, True)
                    for base in bases_loaded_by(statement):
                        by_base.setdefault(base, []).append(site)
        return self._imports[summary.path]

    def of(self, callee: Callee) -> tuple[list[Site], list[AnyNamed]]:
        """The lines that may call a function or a class, and the shared nodes of further ones."""
        if isinstance(callee, AnyNamed):
            mentions = self._mentions[callee[:3]]
            return mentions.of_a_method if callee.is_method else mentions.of_a_function, []
        unit = self._classes.unit(callee)
        parent = Defined(callee.path, unit.parent)
        is_method = self._classes.unit(parent).is_class
        sites = self._in_its_file(callee.path, unit.name).get(
            MODULE_UNIT if is_method else unit.parent, []
        )
        if unit.parent != MODULE_UNIT and not is_method:
            return sites, []
        mentions = self._mentions_of(callee.path, unit.name)
        if is_method:  # the receiver may be of this class, of a subclass or of an ancestor
            sites = sites + mentions.by_ancestor.get(parent, [])
            for ancestor in self._classes.lineage(parent)[1:]:
                sites += mentions.by_receiver.get(ancestor, []) if type(ancestor) is Defined else []
        others = mentions.of_a_method if is_method else mentions.of_a_function
        anywhere = AnyNamed(home(callee.path), is_test(callee.path), unit.name, is_method)
        return sites, [anywhere] if others else []

    def _in_its_file(self, path: str, name: str) -> dict[int, list[Site]]:
        """The mentions of a name as a plain variable, listed under each unit around them."""
        if (path, name) not in self._local:
            summary = self._project.summary(path)
            assert summary is not None  # a unit came from it
            by_unit = self._local[path, name] = {}
            for reference, site in _sites(summary, name):
                around = [] if reference.is_attribute else [reference.context.unit]
                for unit in around:
                    by_unit.setdefault(unit, []).append(site)
                    around += [summary.units[unit].parent] if unit != MODULE_UNIT else []
        return self._local[path, name]

    def _mentions_of(self, near: str, name: str) -> _Mentions:
        key = home(near), is_test(near), name
        if key not in self._mentions:
            mentions = _Mentions()
            for summary in self._project.summaries_with(near, REFERS_TO, name):
                is_imported = any(statement.name in (name, "*") for statement in summary.imports)
                for reference, site in _sites(summary, name):
                    if reference.is_attribute:
                        self._add_attribute(mentions, name, reference.receiver, site)
                    elif is_imported:
                        mentions.of_a_function.append(site)
            self._mentions[key] = mentions
        return self._mentions[key]

    def _add_attribute(
        self, mentions: _Mentions, name: str, receiver: Defined | None, site: Site
    ) -> None:
        lineage = self._classes.lineage(receiver) if receiver else []
        if receiver and any(
            type(kind) is Defined and self._classes.has(kind, name) for kind in lineage
        ):
            mentions.by_receiver.setdefault(receiver, []).append(site)
            for ancestor in lineage:
                mentions.by_ancestor.setdefault(ancestor, []).append(site)
            return
        mentions.of_a_method.append(site)  # a mixin may get it from any class that it is mixed with
        if receiver is None:
            mentions.of_a_function.append(site)


def _sites(summary: ModuleSummary, name: str) -> list[tuple[Reference, Site]]:
    references = summary.references.get(name, [])
    running = [
        reference for reference in references if not guards.is_never(reference.context.guard)
    ]
    return [
        (reference, Site(summary.path, reference.context, reference.is_call))
        for reference in running
    ]
