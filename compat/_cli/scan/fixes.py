"""Rewriting gates in a file's bytes, and leaving every other byte as it was."""

from __future__ import annotations

import ast
import io
import os
import re
import tokenize
from typing import NamedTuple

from .definitions import import_root
from .rules.base import Hit
from .source import Source

_IMPORTS = (ast.Import, ast.ImportFrom)


class Rewrite(NamedTuple):
    before: bytes
    after: bytes
    gates: int


def rewritten(source: Source, hits: list[Hit]) -> Rewrite | None:
    hits = _without_overlaps([hit for hit in hits if hit.fix and _can_replace(source, hit.node)])
    if not hits or _is_the_name_taken(source):
        return None
    with open(source.path, "rb") as file:
        before = file.read()
    encoding, _ = tokenize.detect_encoding(io.BytesIO(before.replace(b"\r", b"\n")).readline)
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", before.decode(encoding))
    for hit in reversed(hits):
        (first, start), (last, end) = _span(hit.node)
        head = lines[first - 1].encode()[:start].decode()  # ast counts in UTF-8 bytes
        tail = lines[last - 1].encode()[end:].decode()
        space = " " * head[-1:].isalnum()  # as in `if"2.1" in version`
        lines[first - 1 : last] = [head + space + hit.fix + tail]
    if not _is_imported_before(source, hits[0].node):
        line_end = re.search(r"\r\n?|\n", before.decode(encoding))
        lines.insert(
            _line_for_import(source), "import compat" + (line_end[0] if line_end else "\n")
        )
    return Rewrite(before, "".join(lines).encode(encoding), len(hits))


def _span(node: ast.expr | ast.stmt) -> tuple[tuple[int, int], tuple[int, int]]:
    return (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)


def _can_replace(source: Source, node: ast.expr | ast.stmt) -> bool:
    """Not with a comment inside, which would be lost, nor in an f-string, whose quotes matter."""
    (first, _), (last, _) = _span(node)
    has_comment = any("#" in line for line in source.lines[first - 1 : last - 1])
    above = {type(each).__name__ for each in source.ancestors(node)}
    return not has_comment and above.isdisjoint(("JoinedStr", "TemplateStr"))


def _without_overlaps(hits: list[Hit]) -> list[Hit]:
    """In order. Of two that overlap, the outer one stays."""
    kept: list[Hit] = []
    by_end = sorted(hits, key=lambda hit: _span(hit.node)[1], reverse=True)
    for hit in sorted(by_end, key=lambda hit: _span(hit.node)[0]):
        if not kept or _span(hit.node)[0] >= _span(kept[-1].node)[1]:
            kept.append(hit)
    return kept


def _is_ours(source: Source, binder: ast.AST) -> bool:
    return (
        isinstance(binder, ast.alias)
        and source.imported_by(binder).path.split(".")[0] == "compat"
        and not binder.asname
    )


def _is_the_name_taken(source: Source) -> bool:
    """By something in the file, or by a module of the project's own."""
    own = os.path.join(import_root(source.path), "compat")
    if os.path.isfile(f"{own}.py"):
        return True
    if os.path.isfile(f"{own}/__init__.py") and not os.path.isdir(f"{own}/_versions"):
        return True
    return any(name == "compat" and not _is_ours(source, each) for name, each in source.bindings())


def _is_imported_before(source: Source, node: ast.AST) -> bool:
    statements = [source.statement(each) for each in source.global_binders("compat")]
    return any(
        each in source.tree.body and source.place(each) < source.place(node) for each in statements
    )


def _line_for_import(source: Source) -> int:
    """After the docstring and the first imports, or else just before the first statement."""
    body = source.tree.body
    first = body[0]
    line = min(each.lineno for each in [first, *getattr(first, "decorator_list", [])]) - 1
    has_docstring = ast.get_docstring(source.tree) is not None
    for statement, following in zip(body, body[1:]):
        if not (isinstance(statement, _IMPORTS) or (has_docstring and statement is first)):
            break
        if following.lineno > _span(statement)[1][0]:  # not `import a; b()`
            line = _span(statement)[1][0]
    return line
