"""Which of a framework's submodules the imports of a project load."""

from __future__ import annotations

from ...releases.history import Name, Places, load, not_loaded
from ...releases.release_set import EVERYTHING, NOTHING, ReleaseSet
from ..meaning.summary import ModuleSummary, frameworks_imported_by
from .project import Project, home


class Submodules:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._by_file: dict[str, Places] = {}
        self._by_home: dict[tuple[str, str], Places] = {}  # and by framework

    def unloaded(self, summary: ModuleSummary, module: Name, wanted: ReleaseSet) -> ReleaseSet:
        """The wanted releases on which no import loads the module, even by way of another."""
        key = str(module)
        # The quickest answers first: this one needs no other file, and the next is shared by all.
        if any(f"{dotted}.".startswith(f"{key}.") for dotted in frameworks_imported_by(summary)):
            return NOTHING
        wanted -= self._imported(summary.path, module.framework).get(key, NOTHING)
        return wanted and wanted - self._loaded_on_demand(summary).get(key, NOTHING)

    def _imported(self, near: str, framework: str) -> Places:
        key = home(near), framework
        if key not in self._by_home:
            loaded = self._by_home[key] = {}
            for dotted in self._project.imported_names(near, framework):
                load(dotted, loaded)
        return self._by_home[key]

    def _loaded_on_demand(self, summary: ModuleSummary) -> Places:
        """Reading an attribute such as torch._dynamo loads it."""
        if summary.path not in self._by_file:
            loaded = self._by_file[summary.path] = {}
            for name in summary.touched:
                load(str(name), loaded, EVERYTHING - not_loaded(name))
        return self._by_file[summary.path]
