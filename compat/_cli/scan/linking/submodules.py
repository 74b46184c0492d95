"""Which of a framework's submodules the imports of a project load.

    import torch
    torch.distributed.fsdp.wrap    # fails, unless some import has loaded torch.distributed.fsdp

An import anywhere in the project counts, and so does one of torch's own modules that imports it.
"""

from __future__ import annotations

from ...releases.history import Name, Targets, load, not_loaded
from ...releases.release_set import EVERYTHING, NOTHING, ReleaseSet
from ..meaning.summary import ModuleSummary, frameworks_imported_by
from .project import ProjectSummaries, home


class Submodules:
    def __init__(self, project: ProjectSummaries) -> None:
        self._project = project
        self._by_file: dict[str, Targets] = {}
        self._by_home: dict[tuple[str, str], Targets] = {}  # and by framework

    def unloaded(self, summary: ModuleSummary, module: Name, wanted: ReleaseSet) -> ReleaseSet:
        """The wanted releases on which no import loads the module, even by way of another."""
        key = str(module)
        # The cheapest test comes first: the file's own imports. Those of the whole project are
        # worked out once for all its files.
        if any(f"{dotted}.".startswith(f"{key}.") for dotted in frameworks_imported_by(summary)):
            return NOTHING
        wanted -= self._imported(summary.path, module.framework).get(key, NOTHING)
        return wanted and wanted - self._loaded_on_demand(summary).get(key, NOTHING)

    def _imported(self, near: str, framework: str) -> Targets:
        key = home(near), framework
        if key not in self._by_home:
            loaded = self._by_home[key] = {}
            for dotted in self._project.imported_names(near, framework):
                load(dotted, loaded)
        return self._by_home[key]

    def _loaded_on_demand(self, summary: ModuleSummary) -> Targets:
        """Reading an attribute such as torch._dynamo loads it."""
        if summary.path not in self._by_file:
            loaded = self._by_file[summary.path] = {}
            for name in summary.touched:
                load(str(name), loaded, EVERYTHING - not_loaded(name))
        return self._by_file[summary.path]
