"""Which of a framework's submodules the imports of a project load."""

from __future__ import annotations

from itertools import chain

from ...releases.history import Name, Places, load
from ...releases.release_set import NOTHING, ReleaseSet
from .modules import Modules


class Submodules:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._loaded: dict[str, Places] = {}  # by home, as far as its files have been counted
        self._counted: set[str] = set()  # those files
        self._exhausted: set[tuple[str, str]] = set()  # a home and a framework with no file left

    def loaded_on(self, path: str, module: Name, wanted: ReleaseSet) -> ReleaseSet:
        """Where some import in the file's project loads the module, itself or by way of another.

        The search stops once it has found all the wanted releases.
        """
        home, key = self._modules.home(path), str(module)
        loaded = self._loaded.setdefault(home, {})
        if (home, module.framework) in self._exhausted:
            return loaded.get(key, NOTHING)
        direct = self._modules.matching(path, module.parts[-1], r"(import|from) [^\n]*\b{}\b")
        others = self._modules.matching(path, module.framework, r"(import|from)\s+{}\b")
        for summary in chain(direct, others):
            for each in summary.imports if summary.path not in self._counted else ():
                if type(each.module) is Name:
                    load(f"{each.module}.{each.name}".rstrip(".*"), loaded)
            self._counted.add(summary.path)
            if not wanted - loaded.get(key, NOTHING):
                break
        else:
            self._exhausted.add((home, module.framework))
        return loaded.get(key, NOTHING)
