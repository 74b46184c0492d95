"""Reading a Python file or a notebook into one text and its tree."""

from __future__ import annotations

import ast
import hashlib
import json
import os
import re
import stat
from bisect import bisect_right
from pathlib import Path
from typing import Any, NamedTuple

from ...trees import decode_python, parse_quietly

_MAX_BYTES = 10_000_000
_MAX_NOTEBOOK_BYTES = 100_000_000  # most of a notebook is its pictures
# IPython's own lines: a magic or a shell command, perhaps assigned, or a request for help.
_IPYTHON = re.compile(r"(?m)^([ \t]*)(?:(?:[\w, ]+=[ \t]*)?[%!](?:.*\\\n)*.*|\?.*|[\w.]+\?\??)$")
_TIMED = re.compile(r"(?m)^([ \t]*)(%time(?:it)? +)(?=\w)")
_RUNS_AS_PYTHON = re.compile(r"\s*%%(time|timeit|capture|prun|debug)\b")


class NotPython(Exception):
    """The file is a notebook in another language."""


class Place(NamedTuple):
    """Where something is in a file. Lines and columns count from 1, and columns in characters."""

    line: int  # in a notebook, from the start of the cell
    column: int
    cell: int = 0  # 0 outside a notebook


class Document(NamedTuple):
    path: str
    text: str
    lines: list[str]
    tree: ast.Module
    cells: list[tuple[int, int]]  # in a notebook, each code cell's first line and its number
    digest: bytes  # of the file's bytes, to tell later whether the file has changed

    def rest_of_line(self, node: ast.expr | ast.stmt) -> str:
        # ast counts columns in UTF-8 bytes.
        return self.lines[node.lineno - 1].encode()[node.col_offset :].decode(errors="ignore")

    def place(self, node: ast.expr | ast.stmt) -> Place:
        line = node.lineno
        column = len(self.lines[line - 1]) - len(self.rest_of_line(node)) + 1
        if not self.cells:
            return Place(line, column)
        start, number = self.cells[bisect_right(self.cells, (line + 1, 0)) - 1]
        return Place(line - start + 1, column, number)


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def read_bytes(path: str) -> bytes:
    status = os.stat(path)
    limit = _MAX_NOTEBOOK_BYTES if is_notebook(path) else _MAX_BYTES
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would never end
        raise ValueError("it is not a regular file")
    if status.st_size > limit:
        raise ValueError(f"it is over {limit // 10**6} MB")
    return Path(path).read_bytes()


def read(path: str) -> Document:
    data = read_bytes(path)
    if is_notebook(path):
        try:
            text, cells = _joined_cells(json.loads(data))
        except (AttributeError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise ValueError(f"it is not a notebook of format 4 ({error!r})") from None
    else:
        text, cells = decode_python(data), []
    return Document(path, text, text.split("\n"), parse_quietly(text, path), cells, digest_of(data))


def _joined_cells(notebook: Any) -> tuple[str, list[tuple[int, int]]]:
    metadata = notebook.get("metadata", {})
    language = metadata.get("language_info", {}).get("name", "python")
    if not metadata.get("kernelspec", {}).get("language", language).lower().startswith("python"):
        raise NotPython
    lines: list[str] = []
    cells = []
    for number, cell in enumerate(notebook["cells"], start=1):
        if cell["cell_type"] == "code":
            cells.append((len(lines) + 1, number))
            text = re.sub(r"\r\n?", "\n", "".join(cell["source"]))
            lines += _as_python(text, number).split("\n")
    return "\n".join(lines), cells


def _as_python(cell: str, number: int) -> str:
    """The cell, with IPython's own lines made harmless, and every other line where it was."""
    if cell.lstrip().startswith("%%") and not _RUNS_AS_PYTHON.match(cell):
        return ""  # the cell is in another language
    try:
        parse_quietly(cell, "")
    except SyntaxError:
        # A statement that is timed stays where it is, so that its columns are right.
        cell = _TIMED.sub(lambda found: found[1] + "0;".ljust(len(found[2])), cell)
        cell = _IPYTHON.sub(lambda found: f"{found[1]}pass" + "\n" * found[0].count("\n"), cell)
        parse_quietly(cell, f"cell {number}")
    return cell
