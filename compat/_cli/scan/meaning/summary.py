"""All that the linker needs to know of one file: its summary, and its uses of the frameworks.

    from .flags import NEW         # an Import
    def _wrap(f):                  # a Unit
        torch.amp.custom_fwd(f)    # a Use, inside that unit
    NEW and _wrap(g)               # a Reference to the unit, under the guard NEW

These are plain data with no syntax tree, so they can pass between processes and be cached.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import FrozenSet, Iterator, NamedTuple

from ...releases.history import Name
from ...releases.release_set import ReleaseSet
from ..syntax.documents import Place
from .guards import ALWAYS, Guard
from .imports import with_its_packages
from .problems import Access
from .values import Defined, Foreign, Module, Value

MODULE_UNIT = 0
Caught = FrozenSet[type]  # the errors that the handlers around a line recover from
NOTHING_CAUGHT: Caught = frozenset()  # one object for all lines, as an empty set takes 200 bytes


class Context(NamedTuple):
    """Where a line runs, and under what conditions."""

    unit: int  # the function that the line is in, or the module itself
    guard: Guard  # counted from the start of that unit
    caught: Caught


class Use(NamedTuple):
    """A use of something that is, or may turn out to be, a framework's."""

    owner: Value
    access: Access
    context: Context
    place: Place
    ignored: tuple[str, ...]  # the prefixes of the codes that a comment silences here
    may_fail_on: ReleaseSet  # every release, unless the file alone tells what the owner is


class Import(NamedTuple):
    module: Value  # a Module, a framework's Name, or a Foreign
    name: str  # what `from module import name` takes, which may be a submodule; otherwise ""
    context: Context
    line: int


class Patch(NamedTuple):
    """An assignment to a framework's name, such as `F.rms_norm = own_rms_norm`."""

    name: Name
    line: int
    may_be_skipped: Guard  # where the unit may end without having assigned it


class TopLevelCall(NamedTuple):
    """A call of one of the project's functions that runs as a module loads, and may patch."""

    callee: Value
    guard: Guard
    line: int


class Reference(NamedTuple):
    """A mention of what may be one of the project's functions or classes."""

    is_attribute: bool  # as in `x._name`, and not a bare `_name`
    receiver: Defined | None  # for `self._name`, the class of `self`
    is_call: bool  # otherwise the function is passed on, and runs later
    context: Context


@dataclass
class Unit:
    """The module itself, a function or a class. A class's body runs with the code around it."""

    name: str
    parent: int
    defined_when: Guard  # where the definition runs, and no marker skips it
    is_private: bool = False  # only the project's own references lead to it
    is_class: bool = False
    finishes: Guard = ALWAYS  # false on the releases where a gate makes it raise on purpose
    is_lazy: bool = False  # a generator or a coroutine, whose body runs after the call has returned
    tests_arguments: bool = False  # its guards or its result may depend on what it is passed
    result: Value = None  # of a function
    is_property: bool = False
    takes_self: bool = False
    parameters: tuple[str, ...] = ()  # with "**" if it takes any keyword
    bases: tuple[Value, ...] = ()
    members: dict[str, Value] = field(default_factory=dict)  # a module's names, or a class's
    attributes: dict[str, Value] = field(default_factory=dict)  # what methods assign to `self`
    patches: tuple[Patch, ...] = ()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Through the constructor, objects share their attributes' names, which saves memory."""
        return Unit, tuple(vars(self).values())


@dataclass
class ModuleSummary:
    path: str  # absolute
    units: list[Unit] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    references: dict[str, list[Reference]] = field(default_factory=dict)  # by name
    # The attributes that the file assigns on anything but `self`, and the switches that it sets.
    stored: set[str] = field(default_factory=set)
    calls: list[TopLevelCall] = field(default_factory=list)
    # For each top-level name whose definition may read a version: what that definition mentions.
    # An attribute has a dot before it, as in ".base_version".
    mentions: dict[str, frozenset[str]] = field(default_factory=dict)
    unlisted: set[str] = field(
        default_factory=set
    )  # imported modules that the index cannot see into
    is_script: bool = False  # it tests `__name__`, so it may be run and not imported
    failing_imports: dict[type, ReleaseSet] = field(default_factory=dict)  # of the top level
    touched: set[Name] = field(default_factory=set)  # such as torch._dynamo, which loads on demand


# The linker finds summaries by their keys. A key is one of these letters and then a word, so
# "R_wrap" is a key of each file that refers to `_wrap`.
REFERS_TO, DEFINES, PATCHES, IMPORTS, LOADS = "RDPIL"


def keys_of(summary: ModuleSummary) -> Iterator[str]:
    yield from (REFERS_TO + name for name in summary.references)
    yield from (DEFINES + name for name in summary.stored)
    for unit in summary.units:
        yield from (PATCHES + patch.name.parts[-1] for patch in unit.patches)
        if unit.is_class:
            yield from (DEFINES + name for name in (*unit.members, *unit.attributes))
    yield from (LOADS + dotted for dotted in frameworks_imported_by(summary))
    for statement in summary.imports:
        module = statement.module
        if type(module) is Foreign and module.path.partition(".")[0] == "compat":
            yield IMPORTS + "compat"
        else:
            yield from (IMPORTS + base for base in bases_loaded_by(statement))


def frameworks_imported_by(summary: ModuleSummary) -> list[str]:
    """The dotted names of what the file imports from a framework."""
    own = [statement for statement in summary.imports if type(statement.module) is Name]
    return [f"{statement.module}.{statement.name}".rstrip(".*") for statement in own]


def bases_loaded_by(statement: Import) -> list[str]:
    """The project's modules and packages that an import may load."""
    if type(statement.module) is not Module:
        return []
    named = [statement.module.base + os.sep + statement.name] if statement.name else []
    return named + with_its_packages(statement.module.base)
