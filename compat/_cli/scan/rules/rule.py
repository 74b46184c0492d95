"""The record that each rule's file ends with."""

from __future__ import annotations

from typing import Callable, Iterable, NamedTuple

from .exposure import Exposure, Verdict
from .file import File, Hit

FAULT, SUGGESTION = "fault", "suggestion"


class FileRule(NamedTuple):
    """It sees one file's tree, before that is dropped."""

    code: str
    severity: str
    check: Callable[[File], Iterable[Hit]]


class UseRule(NamedTuple):
    """It sees one use of a framework, after the files have been linked."""

    code: str
    severity: str
    check: Callable[[Exposure], Iterable[Verdict]]
