"""The project's classes: their ancestors, and which of them has an attribute.

    class Base(torch.nn.Module): ...
    class Net(Base):
        def go(self):
            self.compile()

Neither `Net` nor `Base` defines `compile`, so Python finds it in torch's class. The call is then a
use of `Module.compile`, which the index can judge.
"""

from __future__ import annotations

from typing import Any, Callable

from ...releases.history import Name, derives, history
from ..meaning import operations
from ..meaning.summary import DEFINES, ModuleSummary, Unit
from ..meaning.values import (
    Choice,
    Defined,
    Foreign,
    Super,
    Value,
    each_option,
    is_ambiguous,
    settled,
)
from .project import ProjectSummaries, home, is_test

_ADD_NOTHING = ("abc.", "builtins.", "typing")  # bases from these have no attribute of interest


class Classes:
    def __init__(self, project: ProjectSummaries, resolve: Callable[[Value], Value]) -> None:
        self._project = project
        self._resolve = resolve
        self._lineages: dict[Defined, list[Value]] = {}
        self._descendants: dict[tuple[str, bool, str], dict[Value, list[Defined]]] = {}
        self._is_defined: dict[tuple[str, str, tuple[str, ...]], bool] = {}
        self._is_stored: dict[tuple[str, bool, str], bool] = {}

    def unit(self, defined: Defined) -> Unit:
        summary = self._project.summary(defined.path)
        assert summary is not None  # the value came from that summary
        return summary.units[defined.unit]

    def lineage(self, kind: Defined) -> list[Value]:
        """The class and its ancestors, nearest first. None stands for a base that is unknown."""
        if kind not in self._lineages:
            self._lineages[kind] = [kind]  # this ends a circle
            found: list[Value] = [kind]
            for base in self.unit(kind).bases:
                base = _as_a_base(self._resolve(base))
                found += self.lineage(base) if type(base) is Defined else [base]
            # A base that several classes share comes after all of them.
            self._lineages[kind] = list(dict.fromkeys(reversed(found)))[::-1]
        return self._lineages[kind]

    def holder(self, owner: Any, name: str) -> Value:
        """The class in which Python finds the attribute, or None if that is unknown.

        If that is a framework's class and the owner is an object, the answer is an instance of it.
        """
        kind = owner if type(owner) is Defined else owner.kind
        lineage = self.lineage(kind)
        # An abstract class is mixed into others. Its `super()` may then be any of their bases.
        if type(owner) is Super and Foreign("abc.ABC") in lineage:
            return None
        for base in lineage[type(owner) is Super :]:
            if type(base) is Defined:
                if self.has(base, name):
                    return base
            elif type(base) is Name or type(base) is Choice:
                holder = _having(base, name, is_on_the_class=type(owner) is Defined)
                if holder is not None:
                    return holder
            elif not (type(base) is Foreign and base.path.startswith(_ADD_NOTHING)):
                return None  # a class that the scan cannot see may have anything
        return None

    def has(self, kind: Defined, name: str) -> bool:
        unit = self.unit(kind)
        return name in unit.members or name in unit.attributes

    def overriding(self, kind: Defined, name: str) -> list[Defined]:
        """The subclasses that have an attribute of this name themselves."""
        key = home(kind.path), is_test(kind.path), name
        if key not in self._descendants:
            by_ancestor: dict[Value, list[Defined]] = {}
            for summary in self._project.summaries_with(kind.path, DEFINES, name):
                for place, unit in enumerate(summary.units):
                    if unit.is_class and (name in unit.members or name in unit.attributes):
                        subclass = Defined(summary.path, place)
                        for ancestor in self.lineage(subclass)[1:]:
                            by_ancestor.setdefault(ancestor, []).append(subclass)
            self._descendants[key] = by_ancestor
        return self._descendants[key].get(kind, [])

    def has_a_subclass_with(self, near: str, base: Name, name: str) -> bool:
        """Whether the project derives a class from the framework's, and gives it this attribute."""
        for summary in self._project.summaries_with(near, DEFINES, name):
            for place, unit in enumerate(summary.units):
                if unit.is_class and (name in unit.members or name in unit.attributes):
                    ancestors = self.lineage(Defined(summary.path, place))
                    if any(type(kind) is Name and derives(kind, base) for kind in ancestors):
                        return True
        return False

    def is_stored_anywhere(self, near: str, name: str) -> bool:
        """Whether some file assigns this attribute on an object other than `self`."""
        key = home(near), is_test(near), name
        if key not in self._is_stored:
            summaries = self._project.summaries_with(near, DEFINES, name)
            self._is_stored[key] = any(name in summary.stored for summary in summaries)
        return self._is_stored[key]

    def defines(self, near: str, name: str, keywords: tuple[str, ...] = ()) -> bool:
        """Whether the project gives some object this attribute, or such a method these keywords."""
        key = home(near), name, keywords
        if key not in self._is_defined:
            paths = self._project.files_with(near, DEFINES, name)
            summaries = filter(None, map(self._project.summary, paths))
            takes = (_takes(summary, name, keywords) for summary in summaries)
            self._is_defined[key] = any(takes) if keywords else bool(paths)
        return self._is_defined[key]


def _as_a_base(value: Value) -> Value:
    """One class, or a choice among the framework's classes, as a compatibility import gives."""
    if is_ambiguous(value):
        return each_option(value, lambda option: option if type(option) is Name else None)
    value = settled(value)
    if type(value) in (Defined, Name, Foreign):
        return value
    return None


def _having(base: Value, name: str, *, is_on_the_class: bool) -> Value:
    """The framework's class or its instance, if some release gives it this attribute."""
    if type(base) is Choice:
        return each_option(
            base, lambda option: _having(option, name, is_on_the_class=is_on_the_class)
        )
    holder = base if is_on_the_class or base is None else operations.call(base, "", ())
    if type(holder) is Name and history(holder.then(name)).present:
        return holder
    return None


def _takes(summary: ModuleSummary, name: str, keywords: tuple[str, ...]) -> bool:
    methods = [unit for unit in summary.units if unit.name == name and unit.takes_self]
    return any("**" in unit.parameters or {*keywords} <= {*unit.parameters} for unit in methods)
