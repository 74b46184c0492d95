"""Reading a Python file or a notebook, and parsing it."""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import re
import stat
import symtable
import sys
import warnings
from typing import Any, NamedTuple

_MAX_BYTES = 10_000_000
_MAX_NOTEBOOK_BYTES = 100_000_000  # most of a notebook is its pictures
# IPython's own lines: a magic or a shell command, perhaps assigned, or a request for help.
_IPYTHON = re.compile(r"(?m)^([ \t]*)(?:(?:[\w, ]+=[ \t]*)?[%!](?:.*\\\n)*.*|\?.*|[\w.]+\?\??)$")
_TIMED = re.compile(r"(?m)^([ \t]*)(%time(?:it)? +)(?=\w)")
_RUNS_AS_PYTHON = re.compile(r"\s*%%(time|timeit|capture|prun|debug)\b")


class Document(NamedTuple):
    text: str
    cells: list[tuple[int, int]]  # in a notebook, each code cell's first line and its number


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def read(path: str) -> Document:
    status = os.stat(path)
    limit = _MAX_NOTEBOOK_BYTES if is_notebook(path) else _MAX_BYTES
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would never end
        raise ValueError("it is not a regular file")
    if status.st_size > limit:
        raise ValueError(f"it is over {limit // 10**6} MB")
    with open(path, "rb") as file:
        data = file.read()
    if not is_notebook(path):
        # Python ends a line at a lone CR too, but its search for a `coding` line does not.
        return Document(importlib.util.decode_source(re.sub(rb"\r\n?", b"\n", data)), [])
    try:
        return _joined_cells(json.loads(data))
    except (AttributeError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"it is not a notebook of format 4 ({error!r})") from None


def parsed(text: str, path: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the file's own, such as for a bad escape
        if sys.version_info < (3, 11) and len(text) > 40_000:
            # There ast.parse crashes on a chain of 20,000 operators, while this raises.
            symtable.symtable(text, path, "exec")
        return ast.parse(text, path)


def _joined_cells(notebook: Any) -> Document:
    language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
    lines: list[str] = []
    cells = []
    for number, cell in enumerate(notebook["cells"], start=1):
        if cell["cell_type"] == "code" and language.lower().startswith("python"):
            cells.append((len(lines) + 1, number))
            text = re.sub(r"\r\n?", "\n", "".join(cell["source"]))
            lines += _as_python(text, number).split("\n")
    return Document("\n".join(lines), cells)


def _as_python(cell: str, number: int) -> str:
    if cell.lstrip().startswith("%%") and not _RUNS_AS_PYTHON.match(cell):
        return ""  # it is in another language
    try:
        parsed(cell, "")
    except SyntaxError:
        # A statement that is timed stays where it is, so that its columns are right.
        cell = _TIMED.sub(lambda found: found[1] + "0;".ljust(len(found[2])), cell)
        cell = _IPYTHON.sub(lambda found: f"{found[1]}pass" + "\n" * found[0].count("\n"), cell)
        parsed(cell, f"cell {number}")
    return cell
