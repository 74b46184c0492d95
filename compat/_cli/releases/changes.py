"""Reading changes.toml: what changed its meaning, where no name or signature shows that."""

from __future__ import annotations

import pkgutil
from functools import lru_cache
from typing import NamedTuple, Sequence

from packaging.version import Version

from ..toml import parse_toml
from .history import Name, history, named
from .release_set import NOTHING, ReleaseSet, where
from .signatures import keyword_history


class Change(NamedTuple):
    """One row. The top of changes.toml says what each field means."""

    name: str
    release: str
    code: str
    effect: str
    advice: str
    link: str
    use: str = "call"
    without: str = ""
    passed_as: Sequence[str] = ()
    switch: str = ""
    until: str = ""
    unless_inside: str = ""
    given: dict[str, object] = {}  # noqa: RUF012
    omitted_or: dict[str, object] = {}  # noqa: RUF012
    unless: dict[str, str] = {}  # noqa: RUF012

    @property
    def releases(self) -> ReleaseSet:
        """The releases that have the new behaviour."""
        framework = named(self.name).framework
        later = _from_release_on(framework, self.until) if self.until else NOTHING
        return _from_release_on(framework, self.release) - later

    def advice_for(self, running_on: ReleaseSet) -> str:
        """The advice, with the floor that it needs if the call also runs on older releases."""
        if self.use != "call" or not self.without:
            return self.advice
        name = named(self.name)
        takes_it, _ = keyword_history(name, self.without)
        if not running_on & takes_it.before_first():
            return self.advice
        floor = f"{name.framework}>={takes_it.minors()[0]}"
        return f"{self.advice}, and require {floor}, where that keyword is new"


@lru_cache(maxsize=None)
def changes() -> list[Change]:
    rows = parse_toml(pkgutil.get_data(__name__, "changes.toml") or b"")["change"]
    return [Change(**row) for row in rows]


@lru_cache(maxsize=None)
def last_names() -> frozenset[str]:
    """The last part of each row's name, for a quick look at whether a call may have a row."""
    return frozenset(row.name.rpartition(".")[2] for row in changes())


@lru_cache(maxsize=None)
def switches() -> frozenset[str]:
    return frozenset(row.switch for row in changes() if row.switch)


@lru_cache(maxsize=None)
def blocks() -> frozenset[str]:
    return frozenset(row.unless_inside for row in changes() if row.unless_inside)


@lru_cache(maxsize=None)
def changes_of(name: Name, use: str) -> list[Change]:
    """The rows about this name, under any of its aliases, and in any class that inherits it."""
    rows = [row for row in changes() if row.use == use and row.name.endswith(f".{name.parts[-1]}")]
    targets = history(name).targets.keys() - {""}
    return [row for row in rows if targets & history(named(row.name)).targets.keys()]


@lru_cache(maxsize=None)
def stand_ins(callee: Name) -> list[tuple[Change, str]]:
    """The rows about objects that are passed to this class, each with the parameter's name."""
    rows = [row for row in changes() if row.passed_as]
    rows = [row for row in rows if row.passed_as[0].endswith(f".{callee.parts[-1]}")]
    targets = history(callee).targets.keys()
    rows = [row for row in rows if targets & history(named(row.passed_as[0])).targets.keys()]
    return [(row, row.passed_as[1]) for row in rows]


@lru_cache(maxsize=None)
def _from_release_on(framework: str, release: str) -> ReleaseSet:
    return where(framework, lambda version: Version(version) >= Version(release))
