"""The first pass: read one file, give its tree to the rules, and keep only plain data."""

from __future__ import annotations

import platform
import sys
import tokenize
from typing import Iterator, NamedTuple

from ...._versions.names import FRAMEWORKS
from ...releases.ranges import Range
from ...releases.release_set import every_release, where
from ..linking.project import Packed, packed
from ..meaning.imports import Target
from ..meaning.statements import read_module
from ..meaning.values import Value
from ..report.edits import Editor
from ..report.findings import Failure, Finding
from ..report.fixes import Plan
from ..rules import codes
from ..rules.advice import CUDA_RELEASES, allowed_versions
from ..rules.file import File, Hit
from ..rules.rule import FAULT, SUGGESTION, FileRule
from ..syntax import documents

# What reading a file that is damaged, or is not Python, may raise.
_OF_THE_FILE = (
    tokenize.TokenError,
    LookupError,
    MemoryError,
    OSError,
    RecursionError,
    SyntaxError,
    ValueError,
)


class Job(NamedTuple):
    """One file to scan, with the settings of its project."""

    path: str
    listed: frozenset[str]  # the codes to report
    ranges: dict[str, Range]  # those that are declared
    suggests: bool = False  # whether to list a faulty gate that is wrong only on a release to come
    hidden: frozenset[str] = frozenset()  # the codes that `per-file-ignores` takes from this file


class Candidate(NamedTuple):
    """A finding, unless one of the project's helpers behind it has one of these words in it."""

    finding: Finding
    helpers: tuple[Value, ...]
    cleared_by: frozenset[str]


class Scanned(NamedTuple):
    summary: Packed
    candidates: list[Candidate]
    # The code and the name of each hit that another range would make a fault.
    outside_the_range: list[tuple[str, str]]
    plan: Plan | None
    # Besides the job, it depends only on these.
    digest: bytes
    targets: dict[tuple[str, int], Target]


def first_pass(job: Job) -> Scanned | Failure | None:
    """None for a notebook in another language."""
    try:
        try:
            document = documents.read(job.path)
        except documents.NotPython:
            return None
        except _OF_THE_FILE as error:
            return Failure(job.path, _explained(error))
        return _scanned(job, document)
    except Exception as error:
        return failure_of(job.path, error)


def failure_of(path: str, error: Exception) -> Failure:
    """An error of our own must neither stop the scan, nor pass for a finding."""
    if isinstance(error, (MemoryError, RecursionError, tokenize.TokenError)):
        return Failure(path, _explained(error))
    return Failure(path, f"the scan itself failed, which is a fault in tensor-compat: {error!r}")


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


def _scanned(job: Job, document: documents.Document) -> Scanned:
    reading = read_module(document)
    file = File(reading, job.ranges)
    hits, outside = [], []
    for rule, hit in _hits(file, job):
        code, severity, hit = _graded(rule, hit, job.ranges.get(hit.name))
        if severity != rule.severity and hit.name in job.ranges:
            outside.append((rule.code, hit.name))
        is_wanted = code in job.listed and (severity == FAULT or job.suggests)
        if is_wanted and not code.startswith(reading.ignores.at(hit.node)):
            hits.append((code, severity, hit))
    # Python 3.7 does not tell where an expression ends.
    is_editable = sys.version_info >= (3, 8) and not documents.is_notebook(job.path)
    editor = Editor(file) if is_editable and any(hit.fix for *_, hit in hits) else None
    candidates = []
    for code, severity, hit in hits:
        advice = hit.advice and f"use {hit.advice}"
        edit = editor.edit_for(hit) if editor and hit.fix else None
        finding = Finding(
            "", document.place(hit.node), code, severity, hit.name, hit.cause, advice, edit=edit
        )
        if severity == FAULT and hit.errs_on and hit.name in job.ranges:
            finding = finding._replace(needs=(where(hit.name, hit.errs_on),))
        candidates.append(Candidate(finding, hit.helpers, hit.cleared_by))
    plan = Plan(document.digest, *editor.import_edit()) if editor else None
    for_linking = packed(reading.summary, reading.uses)
    return Scanned(for_linking, candidates, outside, plan, document.digest, reading.targets)


def _hits(file: File, job: Job) -> Iterator[tuple[FileRule, Hit]]:
    for rule in codes.FILE_RULES:
        may_be_demoted = codes.OUTSIDE_THE_RANGE.code in job.listed and rule.severity == FAULT
        if rule.code in job.listed or may_be_demoted:
            yield from ((rule, hit) for hit in rule.check(file))


def _graded(rule: FileRule, hit: Hit, allowed: Range | None) -> tuple[str, str, Hit]:
    """A fault is wrong on a release that exists and is allowed. Anything less is a suggestion."""
    if hit.errs_on and hit.name == "torch.cuda" and not any(map(hit.errs_on, CUDA_RELEASES)):
        return rule.code, SUGGESTION, hit
    if hit.errs_on is None or hit.name not in FRAMEWORKS:
        return rule.code, rule.severity, hit
    if any(map(hit.errs_on, allowed.releases if allowed else every_release(hit.name))):
        return rule.code, rule.severity, hit
    if allowed and not any(map(hit.errs_on, allowed_versions(allowed, hit.bounds))):
        cause = f"this is wrong only outside {allowed}: {hit.cause}"
        return codes.OUTSIDE_THE_RANGE.code, SUGGESTION, hit._replace(cause=cause, fix="")
    return rule.code, SUGGESTION, hit
