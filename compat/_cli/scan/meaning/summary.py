"""All that the linker needs to know of one file. It is plain data, with no tree."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import FrozenSet, NamedTuple

from ..syntax.documents import Place
from .guards import ALWAYS, Guard
from .problems import Access
from .values import Defined, Value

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


class Import(NamedTuple):
    module: Value  # a Module, a framework's Name, or a Foreign
    name: str  # what `from module import name` takes, which may be a submodule; otherwise ""
    context: Context


class Reference(NamedTuple):
    """A mention of a private or nested function or class."""

    is_attribute: bool  # as in `x._name`, and not a bare `_name`
    receiver: Defined | None  # for `self._name`, the class of `self`
    context: Context


@dataclass
class Unit:
    """The module itself, a function or a class. A class's body runs with the code around it."""

    name: str
    parent: int
    defined_when: Guard  # where the definition runs, and no marker skips it
    is_private: bool = False  # only the project's own references lead to it
    is_class: bool = False
    finishes: Guard = ALWAYS  # where running it comes to an end, and does not raise
    result: Value = None  # of a function
    is_property: bool = False
    takes_self: bool = False
    parameters: tuple[str, ...] = ()  # with "**" if it takes any keyword
    bases: tuple[Value, ...] = ()
    members: dict[str, Value] = field(default_factory=dict)  # a module's names, or a class's
    attributes: dict[str, Value] = field(default_factory=dict)  # what methods assign to `self`


@dataclass
class ModuleSummary:
    path: str  # absolute
    units: list[Unit] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    imports: list[Import] = field(default_factory=list)
    references: dict[str, list[Reference]] = field(default_factory=dict)  # by name
    # The attributes that the file assigns on anything but `self`, and the switches that it sets.
    stored: set[str] = field(default_factory=set)
    patched: set[str] = field(default_factory=set)  # the framework's names that the file assigns
    # For each top-level name that is about versions, the words in its definition.
    words: dict[str, frozenset[str]] = field(default_factory=dict)
    is_script: bool = False  # it tests `__name__`, so it may be run and not imported
