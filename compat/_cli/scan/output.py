"""Laying out what a scan found."""

from __future__ import annotations

import difflib
import json
import os
from typing import Iterator, NamedTuple

from ..releases import index
from ..releases.ranges import Range, described
from .files import Failure, Finding
from .fixes import Rewrite

_NO_RANGE = (
    'Names were not checked against releases. Give a range with --requires "torch>=2.1", '
    "or in pyproject.toml."
)
_NIGHTLIES = (
    "A rewritten gate may answer differently on a nightly, a release candidate or a container "
    "build. The package now needs tensor-compat."
)


class Outcome(NamedTuple):
    findings: list[Finding]
    failures: list[Failure]
    files: int
    ruled_out: dict[Range, int]  # the releases that lack a name that the code uses
    needs_a_range: bool
    rewrites: dict[str, Rewrite]


def as_json(outcome: Outcome) -> str:
    ranges = [
        {
            "declared": str(allowed),
            "releases": [each.minor for each in index.selected(allowed.framework, ~ruled_out)],
        }
        for allowed, ruled_out in outcome.ruled_out.items()
    ]
    findings = ",".join(f"\n{json.dumps(each._asdict())}" for each in outcome.findings)
    errors = json.dumps([each._asdict() for each in outcome.failures])
    return f'{{"findings": [{findings}], "errors": {errors}, "ranges": {json.dumps(ranges)}}}'


def as_lines(results: list[Finding | Failure], style: str) -> Iterator[str]:
    return map(_annotation if style == "github" else _line, results)


def summary(outcome: Outcome, *, with_suggestions: bool, verb: str) -> Iterator[str]:
    severities = [each.severity for each in outcome.findings]
    line = count(severities.count("fault"), "fault")
    if with_suggestions:
        line += f" and {count(severities.count('suggestion'), 'suggestion')}"
    line += f" in {count(outcome.files, 'file')}"
    if outcome.failures:
        line += f"; {len(outcome.failures)} not scanned"
    if outcome.rewrites:
        yield f"{line}; {sum(each.gates for each in outcome.rewrites.values())} {verb}"
        yield _NIGHTLIES
    else:
        yield line
    if outcome.needs_a_range:
        yield _NO_RANGE
    for allowed, ruled_out in outcome.ruled_out.items():
        releases = described(allowed.framework, ~ruled_out)
        what = (
            f"{allowed.framework} {releases}" if releases else f"no release of {allowed.framework}"
        )
        yield f"The code's names allow {what}. The project declares {allowed}."


def as_diff(path: str, rewrite: Rewrite) -> Iterator[bytes]:
    """In the file's own bytes, so that `patch -p0` takes it."""
    name = os.fsencode(_printable(path))
    old, new = (side.splitlines(keepends=True) for side in (rewrite.before, rewrite.after))
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, name, name):
        yield line if line.endswith((b"\n", b"\r")) else line + b"\n\\ No newline at end of file\n"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _printable(text: str) -> str:
    """So that a file's name or text can't move the cursor or start a line of its own."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _line(result: Finding | Failure) -> str:
    if isinstance(result, Failure):
        return _printable(f"{result.path}: not scanned: {result.message}")
    return _printable("{path}:{line}:{column}: {code} {message}".format(**result._asdict()))


def _annotation(result: Finding | Failure) -> str:
    def escaped(text: str, special: str) -> str:
        return _printable(text.translate({ord(each): f"%{ord(each):02X}" for each in special}))

    level, place = "error", "title=not scanned"
    if isinstance(result, Finding):
        level = "error" if result.severity == "fault" else "notice"
        place = f"line={result.line},col={result.column},title={result.code}"
    path, message = escaped(result.path, "%\r\n:,"), escaped(result.message, "%\r\n")
    return f"::{level} file={path},{place}::{message}"
