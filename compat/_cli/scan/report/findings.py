"""What a scan found. The facts come first, and the message is made from them last."""

from __future__ import annotations

from typing import NamedTuple

from ...releases.ranges import Range
from ...releases.release_set import ReleaseSet
from ..rules.codes import severity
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
    name: str  # what it is about, such as "torch.amp.custom_fwd". The baseline counts by this
    cause: str
    advice: str = ""
    at_import: bool = False
    chain: tuple[str, ...] = ()  # for a dependency: the project's file, and the imports that follow
    edit: Edit | None = None  # its fix, if that is certain

    @property
    def severity(self) -> str:
        return severity(self.code)

    @property
    def message(self) -> str:
        message = f"in cell {self.place.cell}: " if self.place.cell else ""
        message += f"{self.cause}: {self.advice}" if self.advice else self.cause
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


class Extent(NamedTuple):
    """The releases of one framework that the code's names allow, beside the declared range."""

    allowed: Range
    releases: ReleaseSet
    oldest: Limit | None  # the use that sets each end
    newest: Limit | None


class Outcome(NamedTuple):
    findings: list[Finding]
    failures: list[Failure]
    files: int  # that were scanned
    extents: list[Extent]
    notes: list[str]  # what was not checked, or not as the project declares
    skipped: int = 0  # notebooks in other languages
    fixed: int = 0
    baselined: int = 0
    can_go: int = 0  # findings in the baseline that are gone
