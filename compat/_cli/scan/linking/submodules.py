"""Which of a framework's submodules the imports of a project load."""

from __future__ import annotations

from ...releases.history import Name, Places, load, not_loaded
from ...releases.release_set import EVERYTHING, NOTHING, ReleaseSet
from ..meaning.summary import ModuleSummary
from .project import Project, home


class Submodules:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._by_file: dict[str, Places] = {}
        self._by_home: dict[tuple[str, str], Places] = {}  # and by framework

    def unloaded(self, summary: ModuleSummary, module: Name, wanted: ReleaseSet) -> ReleaseSet:
        """The wanted releases on which no import loads the module, even by way of another."""
        wanted -= self._in_file(summary).get(str(module), NOTHING)
        return wanted and wanted - self._in_home(summary.path, module.framework).get(
            str(module), NOTHING
        )

    def _in_file(self, summary: ModuleSummary) -> Places:
        if summary.path not in self._by_file:
            loaded = self._by_file[summary.path] = {}
            for statement in summary.imports:
                if type(statement.module) is Name:
                    load(f"{statement.module}.{statement.name}".rstrip(".*"), loaded)
            for name in summary.touched:  # reading the attribute may load it
                load(str(name), loaded, EVERYTHING - not_loaded(name))
        return self._by_file[summary.path]

    def _in_home(self, near: str, framework: str) -> Places:
        key = home(near), framework
        if key not in self._by_home:
            loaded = self._by_home[key] = {}
            for dotted in self._project.imported_names(near, framework):
                load(dotted, loaded)
        return self._by_home[key]
