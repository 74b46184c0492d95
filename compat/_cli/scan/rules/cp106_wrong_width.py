"""CP106: a dtype that gets the wrong width."""

from __future__ import annotations

from typing import Iterator

from .file import File, Hit
from .rule import FAULT, FileRule
from .widths import number, tables


def check(file: File) -> Iterator[Hit]:
    for table in tables(file):
        units = "bytes" if table.unit == 8 else "bits"
        for dtype, result, bare_case in table.wrong:
            cause = "a dtype on its own is always true, so " if bare_case else ""
            cause += (
                f"{dtype.name} gets {number(result):g} {units}, not {dtype.bits() // table.unit}"
            )
            yield Hit(bare_case or result, cause, table.call, dtype.name)


RULE = FileRule("CP106", FAULT, check)
