"""`--deps`: following imports into the packages that are installed beside the tool.

    import gpytorch    # imports linear_operator, whose top level uses a name that torch removed

Only what runs at import is followed. Each module is found on disk, and none is run.
"""

from __future__ import annotations

import os
from collections import deque
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Iterable, Iterator, NamedTuple

from ...disk import remembered
from ...releases.release_set import NOTHING, ReleaseSet
from ..meaning import imports
from ..meaning.summary import MODULE_UNIT, Caught, Import, ModuleSummary
from ..meaning.values import Foreign, Module
from .linker import Linker
from .reach import Reach

_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Loaded(NamedTuple):
    """One way in which the project comes to import a dependency's module."""

    summary: ModuleSummary
    releases: ReleaseSet
    caught: Caught  # by the handlers along the way
    chain: tuple[str, ...]  # the project's file, and then each module in turn


def loaded_modules(
    own: dict[str, ModuleSummary], wanted: ReleaseSet, linker: Linker, reach: Reach
) -> Iterator[Loaded]:
    """Each module by its shortest chain. `own` has the scanned files, by the path to show."""
    queue: deque[Loaded] = deque()
    seen: dict[tuple[str, Caught], ReleaseSet] = {}

    def follow(
        statement: Import, releases: ReleaseSet, caught: Caught, chain: tuple[str, ...]
    ) -> None:
        for name, path in _files_of(statement):
            new = (
                releases
                - seen.get((path, caught), NOTHING)
                - seen.get((path, frozenset()), NOTHING)
            )
            summary = linker.project.summary(path) if new else None
            if summary is not None and summary.path not in own_paths:
                seen[path, caught] = seen.get((path, caught), NOTHING) | new
                queue.append(Loaded(summary, new, caught, (*chain, name)))

    own_paths = {summary.path for summary in own.values()}
    for shown, summary in own.items():
        for statement in summary.imports:
            if type(statement.module) is Foreign and any(_files_of(statement)):
                releases = reach.runs_on(summary.path, statement.context, wanted, None)
                follow(statement, releases, statement.context.caught, (shown,))
    while queue:
        loaded = queue.popleft()
        yield loaded
        for statement in loaded.summary.imports:
            if statement.context.unit == MODULE_UNIT:
                releases = loaded.releases & linker.may_hold(
                    statement.context.guard, loaded.summary.path
                )
                follow(statement, releases, loaded.caught | statement.context.caught, loaded.chain)


def not_installed(own: Iterable[ModuleSummary]) -> list[str]:
    """The top-level packages that these files import, and that cannot be followed."""
    modules = [statement.module for summary in own for statement in summary.imports]
    names = {module.path.partition(".")[0] for module in modules if type(module) is Foreign}
    return sorted(name for name in names if not is_installed(name))


def is_installed(package: str) -> bool:
    return _spec(package) is not None


def _files_of(statement: Import) -> Iterator[tuple[str, str]]:
    """The dotted name and the source of each module that an import loads, outermost first."""
    module = statement.module
    base = module.base if type(module) is Module else ""
    if type(module) is Foreign:
        top, *inner = module.path.split(".")
        base = _installed(top) and os.path.join(_installed(top), *inner)
    if not base:
        return
    top_package = imports.top_package(base) or imports.top_package(os.path.dirname(base)) or base
    root = os.path.dirname(top_package)
    parts = [*os.path.relpath(base, root).split(os.sep), statement.name]
    for count in range(1, len(parts) + bool(statement.name)):
        path = imports.file_of(os.path.join(root, *parts[:count]))
        if path:
            yield ".".join(parts[:count]), path


@remembered
def _installed(name: str) -> str:
    """Where a top-level package is, without ".py"."""
    spec = _spec(name)
    if spec is None or name == "compat":
        return ""
    base = next(iter(spec.submodule_search_locations or []), imports.base_of(spec.origin or ""))
    if os.path.dirname(base) in (_STANDARD_LIBRARY, ""):
        return ""
    return base


def _spec(name: str) -> ModuleSpec | None:
    """Finding a top-level package runs none of its code."""
    try:
        return find_spec(name)
    except (ImportError, ValueError):
        return None
