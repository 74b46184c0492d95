"""Where the project itself makes up for what a release lacks.

    # pkg/__init__.py                      # pkg/backports.py
    from . import backports, model         if not hasattr(F, "rms_norm"):
                                               F.rms_norm = own_rms_norm

Here every use of `F.rms_norm` in `pkg/model.py` is fine, since the assignment surely runs first. To
know that, this file follows the order in which Python loads the project's modules. An assignment in
a file that nothing imports, or in a function that nothing calls, supplies nothing.
"""

from __future__ import annotations

import os
from typing import Iterator, Union

from ...releases.history import CALL, Name, derives, history
from ...releases.release_set import EVERYTHING, NOTHING, ReleaseSet, union
from ..meaning import imports
from ..meaning.problems import Problem
from ..meaning.summary import (
    MODULE_UNIT,
    PATCHES,
    Import,
    ModuleSummary,
    Patch,
    TopLevelCall,
    Use,
    bases_loaded_by,
)
from ..meaning.values import Defined, Pending, Super
from .linker import Linker

_Step = Union[Import, TopLevelCall, Patch]  # what the top level of a module does, line by line


class Supplies:
    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._project = linker.project
        self._patches: dict[tuple[Defined, int], list[tuple[Name, ReleaseSet]]] = {}

    def supplied_on(self, near: str, use: Use, problem: Problem) -> ReleaseSet:
        """The releases on which the project's own code keeps a use in this file from failing."""
        classes, name = self._linker.classes, problem.name
        if problem.change:  # an environment variable may undo the change
            switch = problem.change.switch
            if switch and classes.is_stored_anywhere(near, switch):
                return EVERYTHING
            return NOTHING
        may_be_inherited = _may_be_of_a_subclass(use, problem)
        if may_be_inherited and classes.has_a_subclass_with(near, name.first(-1), name.parts[-1]):
            return EVERYTHING
        if not any(self._project.files_with(near, PATCHES, part) for part in _new_parts(name)):
            return NOTHING
        start = Defined(near, use.context.unit), use.place.line
        if start not in self._patches:
            self._patches[start] = list(self._patches_before(*start))
        return union(on for patched, on in self._patches[start] if _covers(patched, name))

    def _patches_before(self, unit: Defined, line: int) -> Iterator[tuple[Name, ReleaseSet]]:
        """What is assigned by the time that a line of a module or of a function first runs.

        A function runs when a top level calls it, or else once its file and packages have loaded.
        """
        path = unit.path
        loaded: dict[str, ReleaseSet] = {}
        # Importing the file loads its packages first. The last entry is the next to run.
        modules = [path, *_packages_around(path)]
        stack: list[tuple[str, ReleaseSet, _Step | None]]
        stack = [(start, EVERYTHING, None) for start in modules]
        while stack:
            file, releases, step = stack.pop()
            summary = self._project.summary(file)
            if summary is None:
                continue
            if step is None:  # the module starts to load
                releases -= loaded.get(file, NOTHING)
                loaded[file] = loaded.get(file, NOTHING) | releases
                steps = _steps_of(summary) if releases else []
                if unit == Defined(file, MODULE_UNIT):
                    stack, steps = [], [earlier for earlier in steps if earlier.line < line]
                stack += [(file, releases, later) for later in reversed(steps)]
            elif isinstance(step, Import):
                releases &= self._linker.may_hold(step.context.guard, file)
                stack += [(imports.file_of(base), releases, None) for base in bases_loaded_by(step)]
            elif isinstance(step, Patch):
                yield self._where_assigned(step, file, releases)
            else:
                releases &= self._linker.may_hold(step.guard, file)
                callee = self._linker.value(step.callee, file)
                if callee == unit:
                    return
                if type(callee) is Defined:
                    for patch in self._linker.classes.unit(callee).patches:
                        yield self._where_assigned(patch, callee.path, releases)

    def _where_assigned(self, patch: Patch, file: str, on: ReleaseSet) -> tuple[Name, ReleaseSet]:
        return patch.name, on - self._linker.may_hold(patch.may_be_skipped, file)


def _may_be_of_a_subclass(use: Use, problem: Problem) -> bool:
    """Whether a missing attribute is read from an object, which a subclass may have given it."""
    is_of_super = type(use.owner) is Pending and type(use.owner.arguments[0]) is Super
    return CALL in problem.name.parts and problem.error is AttributeError and not is_of_super


def _new_parts(name: Name) -> list[str]:
    """The parts that an assignment may supply: the last, and any module that some release lacks."""
    counts = range(2, len(name.parts))
    lacking = [name.parts[count - 1] for count in counts if history(name.first(count)).absent]
    return [part for part in [*lacking, name.parts[-1]] if part != CALL]


def _covers(patched: Name, name: Name) -> bool:
    """Whether assigning one name supplies the other. A class's attribute serves its instances."""
    if CALL not in name.parts:
        return name.parts[: len(patched.parts)] == patched.parts
    return patched.parts[-1] == name.parts[-1] and derives(name.first(-1), patched.first(-1))


def _packages_around(path: str) -> list[str]:
    """The `__init__.py` of each, from the innermost."""
    bases = imports.with_its_packages(os.path.dirname(imports.base_of(path)))
    return [imports.file_of(base) for base in bases if imports.top_package(base)]


def _steps_of(summary: ModuleSummary) -> list[_Step]:
    at_the_top = [
        statement for statement in summary.imports if statement.context.unit == MODULE_UNIT
    ]
    steps: list[_Step] = [*at_the_top, *summary.calls, *summary.units[MODULE_UNIT].patches]
    return sorted(steps, key=lambda step: step.line)
