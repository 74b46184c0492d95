"""CP204: a table of widths that is right today."""

from __future__ import annotations

from typing import Iterator

from .file import File, Hit
from .rule import SUGGESTION, FileRule
from .widths import tables


def check(file: File) -> Iterator[Hit]:
    for table in tables(file):
        if table.is_all_read and not table.wrong and len(table.entries) > 1:
            yield Hit(table.node, f"{table.call} has these widths, and the missing ones")


RULE = FileRule("CP204", SUGGESTION, check)
