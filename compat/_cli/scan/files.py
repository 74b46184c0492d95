"""Giving one file to the rules."""

from __future__ import annotations

import platform
import tokenize
from bisect import bisect_right
from typing import Iterator, NamedTuple

from ..releases.ranges import Range
from . import codes, documents, fixes
from .ignores import Ignore, ignores_in
from .rules import base, releases
from .rules.base import File, Hit
from .source import Source
from .uses import uses_in


class Finding(NamedTuple):
    path: str
    line: int
    column: int
    code: str
    severity: str
    message: str


class Failure(NamedTuple):
    path: str
    message: str


class Settings(NamedTuple):
    listed: frozenset[str] = frozenset(codes.CODES)
    ranges: dict[str, Range] = {}  # noqa: RUF012
    rewrites: bool = False


class Report(NamedTuple):
    findings: list[Finding]
    at_import: list[Finding]  # those of them that stop the module from importing
    ruled_out: dict[str, int]  # for each framework, the releases that lack a name that it uses
    needs_a_range: bool  # it uses a name that some release lacks, of a framework with no range
    rewrite: fixes.Rewrite | None


def scan_file(path: str, settings: Settings = Settings()) -> list[Finding] | Failure:  # noqa: B008
    report = report_on(path, settings)
    return report if isinstance(report, Failure) else report.findings


def report_on(path: str, settings: Settings, *, asks_for_range: bool = False) -> Report | Failure:
    try:
        return _report(path, settings, asks_for_range)
    except OSError as error:
        return Failure(path, str(error.strerror))
    except (SyntaxError, tokenize.TokenError) as error:
        return Failure(path, f"Python {platform.python_version()} cannot parse it: {error}")
    except (ValueError, LookupError) as error:
        return Failure(path, str(error))
    except RecursionError:
        return Failure(path, "it nests too deeply")
    except MemoryError as error:
        if "stack" in str(error):  # from Python 3.12, the parser says so
            return Failure(path, "it nests too deeply")
        return Failure(path, "Python ran out of memory on it")


def _report(path: str, settings: Settings, asks_for_range: bool) -> Report:
    document = documents.read(path)
    text = document.text
    source = Source(text, documents.parsed(text, path), path)
    file = base.prepared(source, settings.ranges)
    ignores = ignores_in(text)

    hits = [(code, hit) for code, hit in _hits(file) if not _is_ignored(ignores, code, hit)]
    ruled_out = dict.fromkeys(settings.ranges, 0)
    for exposed in releases.exposed_uses(file) if settings.ranges else []:
        found = [(c, hit) for c, rule in codes.NAME_RULES.items() for hit in rule(file, exposed)]
        kept = [(code, hit) for code, hit in found if not _is_ignored(ignores, code, hit)]
        hits += kept
        if kept or not found:
            ruled_out[exposed.use.name.framework] |= exposed.releases
    hits = _without_lesser([(code, hit) for code, hit in hits if code in settings.listed])

    findings = {_finding(source, document, code, hit): hit for code, hit in hits}
    in_order = sorted(findings, key=lambda each: (findings[each].node.lineno, each))
    rewrite = None
    if settings.rewrites and not documents.is_notebook(path):
        rewrite = fixes.rewritten(source, [hit for _, hit in hits])
    needs_a_range = asks_for_range and not settings.ranges and bool(uses_in(source))
    at_import = [each for each in in_order if findings[each].at_import]
    return Report(in_order, at_import, ruled_out, needs_a_range, rewrite)


def _hits(file: File) -> Iterator[tuple[str, Hit]]:
    for code, rule in codes.RULES.items():
        for hit in rule(file):
            allowed = file.ranges.get(hit.package)
            if allowed and hit.errs_on:
                versions = releases.allowed_versions(allowed, [hit.message])
                if not any(map(hit.errs_on, versions)):
                    message = f"this is wrong only outside {allowed}: {hit.message}"
                    yield codes.OUTSIDE_THE_RANGE, hit._replace(message=message, fix="")
                    continue
            yield code, hit


def _is_ignored(ignores: list[Ignore], code: str, hit: Hit) -> bool:
    first = last = hit.node.lineno
    if not hasattr(hit.node, "body"):  # an `if` is not silenced from inside its branches
        last = getattr(hit.node, "end_lineno", first)
    return any(ignore.covers(code, first, last) for ignore in ignores)


def _without_lesser(hits: list[tuple[str, Hit]]) -> list[tuple[str, Hit]]:
    """No suggestion on a line with a fault, and only the last that a line's gate gets."""
    faulty = {hit.node.lineno for code, hit in hits if codes.severity(code) == "fault"}
    faults = [(code, hit) for code, hit in hits if codes.severity(code) == "fault"]
    suggestions = {
        hit.node: (code, hit)
        for code, hit in hits
        if codes.severity(code) != "fault" and hit.node.lineno not in faulty
    }
    return faults + list(suggestions.values())


def _finding(source: Source, document: documents.Document, code: str, hit: Hit) -> Finding:
    line, message = hit.node.lineno, hit.message
    column = len(source.lines[line - 1]) - len(source.rest_of_line(hit.node)) + 1
    if document.cells:
        start, number = document.cells[bisect_right(document.cells, (line + 1, 0)) - 1]
        line, message = line - start + 1, f"in cell {number}: {message}"
    return Finding(source.path, line, column, code, codes.severity(code), message)
