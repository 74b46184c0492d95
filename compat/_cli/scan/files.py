"""The first pass: read one file, give its tree to the rules, and keep only plain data."""

from __future__ import annotations

import platform
import tokenize
from typing import Iterator, NamedTuple

from ..releases.ranges import Range
from .meaning.modules import READING_ERRORS
from .meaning.statements import read_module
from .meaning.summary import ModuleSummary
from .meaning.values import Value
from .report.edits import Editor
from .report.findings import Failure, Finding
from .report.fixes import Plan
from .rules import codes
from .rules.advice import allowed_versions
from .rules.file import File, Hit
from .syntax import documents


class Job(NamedTuple):
    """One file to scan, with the settings of its project."""

    path: str
    listed: frozenset[str]  # the codes to report
    ranges: dict[str, Range]  # those that are declared
    rewrites: bool = False


class Candidate(NamedTuple):
    """A finding, unless one of the project's helpers behind it has one of these words in it."""

    finding: Finding
    helpers: tuple[Value, ...]
    cleared_by: frozenset[str]


class Scanned(NamedTuple):
    summary: ModuleSummary
    candidates: list[Candidate]
    plan: Plan | None


def first_pass(job: Job) -> Scanned | Failure | None:
    """None for a notebook in another language."""
    try:
        return _scanned(job)
    except documents.NotPython:
        return None
    except READING_ERRORS as error:
        return Failure(job.path, _explained(error))


def _explained(error: BaseException) -> str:
    if isinstance(error, OSError):
        return str(error.strerror)
    if isinstance(error, (SyntaxError, tokenize.TokenError)):
        return f"Python {platform.python_version()} cannot parse it: {error}"
    # From Python 3.12, the parser's MemoryError says when the cause is its stack.
    if isinstance(error, RecursionError) or (
        isinstance(error, MemoryError) and "stack" in str(error)
    ):
        return "it nests too deeply"
    return "Python ran out of memory on it" if isinstance(error, MemoryError) else str(error)


def _scanned(job: Job) -> Scanned:
    document = documents.read(job.path)
    reading = read_module(document)
    file = File(reading, job.ranges)
    hits = [(code, hit) for code, hit in _hits(file, job.listed) if code in job.listed]
    hits = [(code, hit) for code, hit in hits if not code.startswith(reading.ignores.at(hit.node))]
    is_fixed = job.rewrites and not documents.is_notebook(job.path)
    editor = Editor(file) if is_fixed and any(hit.fix for _, hit in hits) else None
    candidates = []
    for code, hit in hits:
        advice = hit.advice and f"use {hit.advice}"
        edit = editor.edit_for(hit) if editor and hit.fix else None
        place = document.place(hit.node)
        finding = Finding(job.path, place, code, hit.name, hit.cause, advice, edit=edit)
        candidates.append(Candidate(finding, hit.helpers, hit.cleared_by))
    plan = Plan(document.digest, *editor.import_edit()) if editor else None
    return Scanned(reading.summary, candidates, plan)


def _hits(file: File, listed: frozenset[str]) -> Iterator[tuple[str, Hit]]:
    for code, rule in codes.FILE_RULES.items():
        may_be_demoted = codes.OUTSIDE_THE_RANGE in listed and codes.severity(code) == "fault"
        for hit in rule(file) if code in listed or may_be_demoted else ():
            allowed = file.ranges.get(hit.name)
            if (
                allowed
                and hit.errs_on
                and not any(map(hit.errs_on, allowed_versions(allowed, hit.bounds)))
            ):
                cause = f"this is wrong only outside {allowed}: {hit.cause}"
                yield codes.OUTSIDE_THE_RANGE, hit._replace(cause=cause, fix="")
            else:
                yield code, hit
