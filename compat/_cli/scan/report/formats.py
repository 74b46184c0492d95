"""Laying out what a scan found."""

from __future__ import annotations

import difflib
import json
import os
import re
from collections import Counter
from pathlib import PurePath
from typing import Iterator

from ...releases.release_set import every_release
from ..rules.rule import FAULT, SUGGESTION
from . import decisions
from .findings import Extent, Failure, Finding, Limit, Outcome, Span

_SITES_SHOWN = 3  # of one name, in text
_AFTER_A_FIX = "The package now needs tensor-compat."
_ALONE = "That is for this code alone: --deps also checks what it imports."


def as_json(outcome: Outcome) -> str:
    findings = [
        {
            "path": each.path,
            "line": each.place.line,
            "column": each.place.column,
            "code": each.code,
            "severity": each.severity,
            "message": each.message,
            "in_package": each.in_package,
        }
        for each in outcome.findings
    ]
    ranges = [_as_record(extent, outcome.findings) for extent in outcome.extents]
    errors = [{"path": each.path, "message": each.message} for each in outcome.failures]
    whole = {"findings": findings, "errors": errors, "ranges": ranges, "notes": outcome.notes}
    return json.dumps(whole, indent=2)


def _as_record(extent: Extent, findings: list[Finding]) -> dict[str, object]:
    allowed, package, rest = extent
    everywhere = every_release(allowed.framework)
    for span in filter(None, (package, rest)):
        everywhere &= span.releases
    return {
        "declared": str(allowed) if allowed.source else None,
        "source": allowed.source or None,
        "releases": everywhere.minors(),
        "package": package and package.releases.minors(),
        "rest": rest and rest.releases.minors(),
        "floors": [step._asdict() for step in decisions.floors(allowed, findings)],
        "ceilings": [step._asdict() for step in decisions.ceilings(allowed, findings)],
    }


def as_text(findings: list[Finding], failures: list[Failure]) -> Iterator[str]:
    """One name may have a thousand sites, which would hide everything else."""
    totals = Counter(map(_repeat_key, findings))
    shown: Counter[object] = Counter()
    for each in findings:
        key = _repeat_key(each)
        shown[key] += 1
        more = totals[key] - _SITES_SHOWN if key else 0
        if shown[key] <= _SITES_SHOWN or more <= 1:
            yield _inert(
                f"{each.path}:{each.place.line}:{each.place.column}: {each.code} {each.message}"
            )
        if shown[key] == _SITES_SHOWN and more > 1:
            yield _inert(
                f"    and {more:,} more of {each.code} {each.name}: --format json lists all"
            )
    yield from (_inert(f"{each.path}: not {each.verb}: {each.message}") for each in failures)


def _repeat_key(finding: Finding) -> tuple[str, str] | None:
    """None for a finding that is always shown. Beside a baseline, any may be the new one."""
    return (finding.code, finding.name) if finding.needs and not finding.among else None


def as_annotations(findings: list[Finding], failures: list[Failure]) -> Iterator[str]:
    for each in findings:
        level = "error" if each.severity == FAULT else "notice"
        place, message = f"line={each.place.line},col={each.place.column},", each.message
        if each.place.cell:  # the line in a cell is no line of the file
            place, message = "", f"line {each.place.line} {message}"
        yield _annotation(level, each.path, f"{place}title={each.code}", message)
    for failure in failures:
        yield _annotation("error", failure.path, f"title=not {failure.verb}", failure.message)


def _annotation(level: str, path: str, properties: str, message: str) -> str:
    file = _escaped(path.replace(os.sep, "/"), "%\r\n:,")
    return f"::{level} file={file},{properties}::{_escaped(message)}"


def _escaped(text: str, special: str = "%\r\n") -> str:
    return _printable(text.translate({ord(each): f"%{ord(each):02X}" for each in special}))


def summary(
    outcome: Outcome, style: str, *, with_suggestions: bool, with_deps: bool, verb: str
) -> Iterator[str]:
    line = count(sum(finding.is_a_fault for finding in outcome.findings), "fault")
    if with_suggestions:
        suggestions = sum(finding.severity == SUGGESTION for finding in outcome.findings)
        line += f" and {count(suggestions, 'suggestion')}"
    failed = Counter(each.verb for each in outcome.failures)
    tallies = [
        (failed["scanned"], "not scanned"),
        (outcome.skipped, "skipped, as not Python"),
        (outcome.fixed, verb),
        (failed["fixed"], "not fixed"),
        (outcome.baselined, "in the baseline"),
        (outcome.can_go, "in the baseline can go"),
    ]
    counted = [f"{number} {words}" for number, words in tallies if number]
    yield "; ".join([f"{line} in {count(outcome.files, 'file')}", *counted])
    if outcome.fixed:
        yield _AFTER_A_FIX
    for note in outcome.notes:
        is_annotation = style == "github"
        yield (
            f"::warning title=tensor-compat::{_escaped(note)}"
            if is_annotation
            else _printable(note)
        )
    declared = [extent for extent in outcome.extents if extent.allowed.source]
    for extent in declared:
        yield from map(_printable, _about(extent))
    if declared and not with_deps:
        yield _ALONE
    for extent in declared:
        yield from _decisions(extent, outcome.findings)


def _about(extent: Extent) -> Iterator[str]:
    allowed, package, rest = extent
    yield f"The project declares {allowed}, in {allowed.source}."
    if package:
        yield f"The package's names allow {_span(package, allowed.framework)}"
    if rest and (package is None or package.releases - rest.releases):
        yield f"Its tests, examples and scripts allow {_span(rest, allowed.framework)}"


def _span(span: Span, framework: str) -> str:
    what = f"{framework} {span.releases}." if span.releases else f"no release of {framework}."
    ends = [("oldest", span.oldest), ("newest", span.newest)]
    return " ".join([what, *(f"The {end} is set by {_site(at)}." for end, at in ends if at)])


def _decisions(extent: Extent, findings: list[Finding]) -> Iterator[str]:
    framework = extent.allowed.framework
    for sign, steps in ((">=", decisions.floors), ("<", decisions.ceilings)):
        clauses = [
            f"{framework}{sign}{release} ends {ends if place else count(ends, 'fault')}"
            for place, (release, ends) in enumerate(
                decisions.that_matter(steps(extent.allowed, findings))
            )
        ]
        if clauses:
            yield f"Requiring {', '.join(clauses)}."


def _site(limit: Limit) -> str:
    cell = f" of cell {limit.place.cell}" if limit.place.cell else ""
    return f"{limit.name} at {limit.path}:{limit.place.line}{cell}"


def as_diff(path: str, before: bytes, after: bytes) -> Iterator[bytes]:
    """In the file's own bytes, so that `patch -p0` takes it."""
    name = os.fsencode(PurePath(path).as_posix())
    if not path.isprintable() or '"' in path or path != path.strip():  # patch reads C's escapes
        escaped = re.sub(rb"[^ !#-[\]-~]", lambda found: b"\\%03o" % found[0][0], name)
        name = b'"' + escaped + b'"'
    elif b" " in name:  # without a tab after it, patch ends the name at its first space
        name += b"\t"
    old, new = (re.findall(rb"[^\n]*\n|[^\n]+", side) for side in (before, after))
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, name, name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _printable(text: str) -> str:
    """So that a file's name or text can't move the cursor, start a line, or command a CI runner."""
    text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return text.replace("##[", "##\\x5b")  # GitHub's older commands count anywhere in a line


def _inert(line: str) -> str:
    """GitHub runs a line that starts with "::", even after spaces. "./" keeps the path right."""
    return _printable(f"./{line}" if line.lstrip().startswith("::") else line)
