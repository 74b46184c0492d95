"""Laying out what a scan found."""

from __future__ import annotations

import difflib
import json
import os
import re
from collections import Counter
from pathlib import PurePath
from typing import Iterator, NamedTuple

from ...releases.release_set import every_release
from ..rules.rule import FAULT, SUGGESTION
from . import decisions
from .findings import Extent, Failure, Finding, Limit, Outcome, Span

_SITES_SHOWN = 3  # of one name, in text
_AFTER_A_FIX = "The package now needs tensor-compat."
_ABOUT_A_BASELINE = "To accept today's faults and fail only on new ones, use --write-baseline."
_ALONE = "Dependencies were not checked: --deps does that."


def as_json(outcome: Outcome) -> str:
    findings = [
        {
            "path": finding.path,
            "line": finding.place.line,
            "column": finding.place.column,
            "code": finding.code,
            "severity": finding.severity,
            "message": finding.message,
            "in_package": finding.in_package,
        }
        for finding in outcome.findings
    ]
    ranges = [_as_record(extent, outcome.findings) for extent in outcome.extents]
    errors = [{"path": failure.path, "message": failure.message} for failure in outcome.failures]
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
    for finding in findings:
        key = _repeat_key(finding)
        shown[key] += 1
        more = totals[key] - _SITES_SHOWN if key else 0
        if shown[key] <= _SITES_SHOWN or more <= 1:
            line, column, _ = finding.place
            yield _inert(f"{finding.path}:{line}:{column}: {finding.code} {finding.message}")
        if shown[key] == _SITES_SHOWN and more > 1:
            yield _inert(
                f"    and {more:,} more of {finding.code} {finding.name}: --format json lists all"
            )
    yield from (
        _inert(f"{failure.path}: not {failure.verb}: {failure.message}") for failure in failures
    )


def _repeat_key(finding: Finding) -> tuple[str, str] | None:
    """None for a finding that is always shown. Beside a baseline, any may be the new one."""
    return (finding.code, finding.name) if finding.is_about_a_use and not finding.among else None


def as_annotations(findings: list[Finding], failures: list[Failure]) -> Iterator[str]:
    for finding in findings:
        level = "error" if finding.severity == FAULT else "notice"
        place, message = f"line={finding.place.line},col={finding.place.column},", finding.message
        if finding.place.cell:  # the line in a cell is no line of the file
            place, message = "", f"line {finding.place.line} {message}"
        yield _annotation(level, finding.path, f"{place}title={finding.code}", message)
    for failure in failures:
        yield _annotation("error", failure.path, f"title=not {failure.verb}", failure.message)


def _annotation(level: str, path: str, properties: str, message: str) -> str:
    file = _escaped(path.replace(os.sep, "/"), "%\r\n:,")
    return f"::{level} file={file},{properties}::{_escaped(message)}"


def _escaped(text: str, special: str = "%\r\n") -> str:
    return _printable(
        text.translate({ord(character): f"%{ord(character):02X}" for character in special})
    )


class Wording(NamedTuple):
    """What the command's flags decide about the summary."""

    style: str
    with_suggestions: bool
    with_deps: bool
    is_a_diff: bool
    is_of_some_files: bool  # the paths are only a part of a package


def summary(outcome: Outcome, wording: Wording) -> Iterator[str]:
    yield _tallies(outcome, wording)
    if outcome.fixed:
        yield _AFTER_A_FIX
    for note in outcome.notes:
        if wording.style == "github":
            yield f"::warning title=tensor-compat::{_escaped(note)}"
        else:
            yield _printable(note)
    declared = [extent for extent in outcome.extents if extent.allowed.source]
    if not any(finding.is_a_fault for finding in outcome.findings):
        if declared:
            ranges = [f"{extent.allowed}, from {extent.allowed.source}" for extent in declared]
            checked = f"Checked against {', and '.join(ranges)}."
            yield _printable(checked if wording.with_deps else f"{checked} {_ALONE}")
        return
    for extent in declared:
        yield from map(_printable, _about(extent, wording))
    if declared and not wording.with_deps:
        yield _ALONE
    for extent in declared:
        yield from _decisions(extent, outcome.findings)
    yield from _next_step(outcome)


def _tallies(outcome: Outcome, wording: Wording) -> str:
    line = count(sum(finding.is_a_fault for finding in outcome.findings), "fault")
    if wording.with_suggestions:
        suggestions = sum(finding.severity == SUGGESTION for finding in outcome.findings)
        line += f" and {count(suggestions, 'suggestion')}"
    failed = Counter(failure.verb for failure in outcome.failures)
    tallies = [
        (failed["scanned"], "not scanned"),
        (outcome.skipped, "skipped, as not Python"),
        (outcome.fixed, "can be fixed" if wording.is_a_diff else "fixed"),
        (failed["fixed"], "not fixed"),
        (outcome.baselined, "in the baseline"),
        (outcome.stale, "in the baseline can go"),
    ]
    counted = [f"{number} {words}" for number, words in tallies if number]
    return "; ".join([f"{line} in {count(outcome.files, 'file')}", *counted])


def _about(extent: Extent, wording: Wording) -> Iterator[str]:
    allowed, package, rest = extent
    yield f"The project declares {allowed}, in {allowed.source}."
    if wording.is_of_some_files:
        spans = [span for span in (package, rest) if span]
        if spans:
            yield _span("the scanned code uses", _shared_by(spans), allowed.framework)
        return
    if package:
        yield _span("the package uses", package, allowed.framework)
    if rest and (package is None or package.releases - rest.releases):
        yield _span("the tests, examples and scripts use", rest, allowed.framework)


def _shared_by(spans: list[Span]) -> Span:
    """The releases that all the spans have, with the use that sets each end."""
    releases = spans[0].releases & spans[-1].releases
    starts_last = max(spans, key=lambda span: len(span.releases.before_first()))
    ends_first = min(spans, key=lambda span: len(span.releases.last().before_first()))
    return Span(releases, starts_last.oldest, ends_first.newest)


def _span(who_uses: str, span: Span, framework: str) -> str:
    sentences = [f"Everything that {who_uses} is in {framework} {span.releases}."]
    if not span.releases:
        sentences = [f"No release of {framework} has everything that {who_uses}."]
    for end, limit in (("oldest", span.oldest), ("newest", span.newest)):
        if limit:
            sentences.append(f"The {end} is set by {_site(limit)}.")
    return " ".join(sentences)


def _decisions(extent: Extent, findings: list[Finding]) -> Iterator[str]:
    framework = extent.allowed.framework
    for sign, find_steps in ((">=", decisions.floors), ("<", decisions.ceilings)):
        clauses = [
            f"{framework}{sign}{step.release} would fix {count(step.ends, 'fault')}"
            for step in decisions.that_matter(find_steps(extent.allowed, findings))
        ]
        if clauses:
            yield f"Requiring {', '.join(clauses)}."


def _next_step(outcome: Outcome) -> Iterator[str]:
    sentences = []
    if outcome.fixable:
        sentences.append(f"Run again with --fix to rewrite {count(outcome.fixable, 'gate')}.")
    if not outcome.has_baseline:
        sentences.append(_ABOUT_A_BASELINE)
    if sentences:
        yield " ".join(sentences)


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
    if not text.isprintable():
        text = "".join(
            character if character.isprintable() else ascii(character)[1:-1] for character in text
        )
    return text.replace("##[", "##\\x5b")  # GitHub's older commands count anywhere in a line


def _inert(line: str) -> str:
    """GitHub runs a line that starts with "::", even after spaces. "./" keeps the path right."""
    return _printable(f"./{line}" if line.lstrip().startswith("::") else line)
