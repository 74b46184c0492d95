"""CP202: a tensor that is made only for its element size."""

from __future__ import annotations

import ast
from typing import Iterator

from ...trees import last_name
from .file import File, Hit
from .rule import SUGGESTION, FileRule


def check(file: File) -> Iterator[Hit]:
    for call in file.calls("element_size"):
        made = getattr(call.func, "value", None)
        if isinstance(made, ast.Call) and last_name(made) in ("tensor", "empty", "zeros", "ones"):
            yield Hit(call, "compat.element_size(dtype) makes no tensor")


RULE = FileRule("CP202", SUGGESTION, check)
