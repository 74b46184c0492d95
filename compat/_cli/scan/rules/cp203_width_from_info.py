"""CP203: a width that is taken from `finfo` or `iinfo`."""

from __future__ import annotations

import ast
from typing import Iterator

from ...trees import last_name, literal
from .file import File, Hit
from .rule import SUGGESTION, FileRule


def check(file: File) -> Iterator[Hit]:
    for division in file.notes.nodes[ast.BinOp]:
        bits = division.left
        if isinstance(bits, ast.BinOp):  # as in `count * bits // 8`
            bits = bits.right
        info = last_name(getattr(bits, "value", None))
        if (
            info in ("finfo", "iinfo")
            and last_name(bits) == "bits"
            and literal(division.right) == 8
        ):
            difference = f"It differs for complex dtypes, and takes those that {info} refuses"
            yield Hit(division, f"compat.element_size(dtype) says this. {difference}")


RULE = FileRule("CP203", SUGGESTION, check)
