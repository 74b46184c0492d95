"""Find the files, and give each to the rules."""

from __future__ import annotations

import ast
import importlib.util
import os
import re
import stat
import symtable
import sys
import warnings
from typing import Iterator, NamedTuple

from . import gate_rules, size_rules
from .source import Source

_MAX_BYTES = 10_000_000
_IGNORE = re.compile(r"#\s*compat:\s*ignore\b\s*(?:\[([^\]]*)\]?)?", re.IGNORECASE)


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


def python_files(path: str) -> Iterator[str | Failure]:
    """The path itself if it is no folder, whatever its name."""
    if not os.path.isdir(path):
        yield path
        return
    errors: list[OSError] = []
    for folder, folders, names in os.walk(path, onerror=errors.append):
        folders[:] = sorted(name for name in folders if not _is_skipped(folder, name))
        yield from (os.path.join(folder, n) for n in sorted(names) if n.lower().endswith(".py"))
    yield from (Failure(error.filename, str(error.strerror)) for error in errors)


def _is_skipped(parent: str, name: str) -> bool:
    marks = (os.path.join(parent, name, mark) for mark in ("pyvenv.cfg", "conda-meta"))
    return name.startswith(".") or name == "site-packages" or any(map(os.path.exists, marks))


def scan_file(path: str) -> list[Finding] | Failure:
    try:
        return _findings(path, _read(path))
    except OSError as error:
        return Failure(path, str(error.strerror))
    except (SyntaxError, ValueError, LookupError) as error:
        return Failure(path, str(error))
    except (RecursionError, MemoryError):
        return Failure(path, "it nests too deeply")


def _read(path: str) -> Source:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would never end
        raise ValueError("it is not a regular file")
    if status.st_size > _MAX_BYTES:
        raise ValueError("it is over 10 MB")
    with open(path, "rb") as file:
        text = importlib.util.decode_source(file.read())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the file's own, such as for a bad escape
        if sys.version_info < (3, 11) and len(text) > 40_000:
            # There ast.parse crashes on a chain of 20,000 operators, while this raises.
            symtable.symtable(text, path, "exec")
        return Source(text, ast.parse(text, path))


def _findings(path: str, source: Source) -> list[Finding]:
    findings = set()
    for node, code, message in (*gate_rules.check(source), *size_rules.check(source)):
        line = source.lines[node.lineno - 1]
        ignore = _IGNORE.search(line)
        if not ignore or (
            ignore[1] is not None and code not in re.findall(r"\w+", ignore[1].upper())
        ):
            column = len(line) - len(source.rest_of_line(node)) + 1
            severity = "fault" if code.startswith("CP1") else "suggestion"
            findings.add(Finding(path, node.lineno, column, code, severity, message))
    faulty = {finding.line for finding in findings if finding.severity == "fault"}
    return sorted(f for f in findings if f.severity == "fault" or f.line not in faulty)
