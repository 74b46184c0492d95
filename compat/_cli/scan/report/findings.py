"""What a scan found. The facts come first, and the message is made from them last."""

from __future__ import annotations

from typing import NamedTuple

from ...releases.ranges import Range
from ...releases.release_set import ReleaseSet
from ..rules.rule import FAULT
from ..syntax.documents import Place


class Edit(NamedTuple):
    """New text for a span. Lines count from 1, and columns in characters from 0."""

    start: tuple[int, int]
    end: tuple[int, int]
    text: str


class Finding(NamedTuple):
    path: str  # as it is shown
    place: Place
    code: str
    severity: str
    name: str  # what it is about, such as "torch.amp.custom_fwd". The baseline counts by this
    cause: str
    advice: str = ""
    at_import: bool = False
    chain: tuple[str, ...] = ()  # for a dependency: the project's file, and the imports that follow
    edit: Edit | None = None  # its fix, if that is certain
    needs: tuple[ReleaseSet, ...] = ()  # it stands while some release of each set is allowed
    in_package: bool = True  # and not in its tests, examples, benchmarks, docs or scripts
    # A baseline holds no lines, so past its count any of the findings may be the new one. Each
    # then has that count and their number here, and as many as it accepts are no faults.
    among: tuple[int, int] | None = None
    is_accepted: bool = False

    @property
    def is_about_a_use(self) -> bool:
        """Whether it is about a use of a framework's name, and not about a gate or a width."""
        return self.code.startswith("CP3") and bool(self.needs)

    @property
    def is_a_fault(self) -> bool:
        return self.severity == FAULT and not self.is_accepted

    @property
    def message(self) -> str:
        message = f"in cell {self.place.cell}: " if self.place.cell else ""
        message += f"{self.cause}: {self.advice}" if self.advice else self.cause
        if self.among:
            message += " (the baseline accepts {} of the {} in this file)".format(*self.among)
        if self.chain:
            return f"{message} (runs at import: {' -> '.join(self.chain)})"
        return message + " (runs at import)" * self.at_import


class Failure(NamedTuple):
    """A path that could not be scanned, or fixed."""

    path: str
    message: str
    verb: str = "scanned"


class Limit(NamedTuple):
    """A use that keeps the code from running on some releases."""

    releases: ReleaseSet
    path: str
    place: Place
    name: str


class Span(NamedTuple):
    """The releases that the names in some files allow, and the use that sets each end."""

    releases: ReleaseSet
    oldest: Limit | None
    newest: Limit | None


class Extent(NamedTuple):
    """What the code allows of one framework, beside the declared range."""

    allowed: Range
    package: Span | None  # None if no such file was scanned
    rest: Span | None  # the tests, examples, benchmarks, docs and scripts


class Outcome(NamedTuple):
    findings: list[Finding]
    failures: list[Failure]
    files: int  # that were scanned
    extents: list[Extent]
    notes: list[str]  # what was not checked, or not as the project declares
    skipped: int = 0  # notebooks in other languages
    fixed: int = 0
    baselined: int = 0
    stale: int = 0  # findings in the baseline that are gone
    fixable: int = 0  # the faults that --fix would rewrite
    has_baseline: bool = False
