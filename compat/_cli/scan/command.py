"""Run the scan, and print each finding as it comes."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from typing import Iterator

from .files import Failure, Finding, python_files, scan_file


def run(paths: list[str], suggest: bool, style: str) -> int:
    """The exit status: 2 if anything went unscanned, else 1 with a fault, else 0."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    counts: Counter[str] = Counter()
    failures = []
    if style == "json":
        print('{"findings": [', end="")
    for result in _results(paths, counts):
        if isinstance(result, Failure):
            failures.append(result)
        elif suggest or result.severity == "fault":
            if style == "json":
                is_first = not counts["fault"] + counts["suggestion"]
                print("" if is_first else ",", json.dumps(result._asdict()), sep="\n", end="")
            else:
                print(_annotation(result) if style == "github" else _line(result))
            counts[result.severity] += 1
    if style == "json":
        print(f'], "errors": {json.dumps([failure._asdict() for failure in failures])}}}')
    else:
        for failure in failures:
            print(_annotation(failure) if style == "github" else _line(failure))
        found = " and ".join(_count(counts[s], s) for s in ("fault", "suggestion")[: 1 + suggest])
        unscanned = f"; {len(failures)} not scanned" if failures else ""
        print(f"{found} in {_count(counts['file'], 'file')}{unscanned}")
    return 2 if failures else int(counts["fault"] > 0)


def _results(paths: list[str], counts: Counter[str]) -> Iterator[Finding | Failure]:
    for root in dict.fromkeys(paths):
        path = None
        for path in python_files(root):
            _show_progress(f"{_count(counts['file'], 'file')} scanned")
            found = path if isinstance(path, Failure) else scan_file(os.path.normpath(path))
            _show_progress("")
            counts["file"] += not isinstance(found, Failure)
            yield from [found] if isinstance(found, Failure) else found
        if path is None:
            yield Failure(root, "it holds no Python file")


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text:24}\r", end="", file=sys.stderr, flush=True)


def _count(number: int, noun: str) -> str:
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
