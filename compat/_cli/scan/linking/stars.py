"""Which of a module's star imports provides a name.

    from .flags import *               # which may itself have star imports
    from torch.distributed import *

A name that the module does not bind itself is looked for in these, the nearest first.
"""

from __future__ import annotations

from ...releases.history import Name, history
from ..meaning import imports
from ..meaning.summary import MODULE_UNIT
from ..meaning.values import Module, Value
from .project import ProjectSummaries


class Stars:
    def __init__(self, project: ProjectSummaries) -> None:
        self._project = project
        self._imported: dict[Module, list[Value]] = {}
        self._tables: dict[Module, tuple[dict[str, Module], list[Value]]] = {}
        self._sources: dict[tuple[Module, str], Value] = {}

    def source(self, start: Module, name: str) -> Value:
        """The module that binds the name, which may be a framework's. The nearest one counts."""
        came_from: dict[Module, Module | None] = {start: None}
        queue = [start]
        for module in queue:
            found = self._sources.get((module, name))
            if not found and (module, name) in self._sources:  # searched before, in vain
                continue
            names, further = self._table(module)
            frameworks = [source for source in further if type(source) is Name]
            found = found or names.get(name) or _with_name(frameworks, name)
            if found:
                on_the_way: Module | None = module
                while on_the_way is not None:
                    self._sources[on_the_way, name] = found
                    on_the_way = came_from[on_the_way]
                return self._sources[start, name]
            for inner in further:
                if type(inner) is Module and inner not in came_from:
                    came_from[inner] = module
                    queue.append(inner)
        self._sources.update(((module, name), None) for module in queue)
        return None

    def _table(self, module: Module) -> tuple[dict[str, Module], list[Value]]:
        """The names that the starred modules bind, and the modules that may have more."""
        if module not in self._tables:
            names: dict[str, Module] = {}
            further: list[Value] = []
            for inner in self._stars_of(module):
                if type(inner) is Module:
                    summary = self._project.summary(imports.file_of(inner.base))
                    names.update(
                        dict.fromkeys(summary.units[MODULE_UNIT].members if summary else (), inner)
                    )
                if type(inner) is Name or (type(inner) is Module and self._stars_of(inner)):
                    further.insert(0, inner)  # a later import replaces an earlier one's name
            self._tables[module] = names, further
        return self._tables[module]

    def _stars_of(self, module: Module) -> list[Value]:
        if module not in self._imported:
            summary = self._project.summary(imports.file_of(module.base))
            statements = summary.imports if summary else []
            self._imported[module] = [
                statement.module for statement in statements if statement.name == "*"
            ]
        return self._imported[module]


def _with_name(modules: list[Name], name: str) -> Value:
    """Of those that ever have the name, the one that most releases have it in."""
    having = [module for module in modules if history(module.then(name)).present]
    return max(having, key=lambda module: len(history(module.then(name)).present), default=None)
