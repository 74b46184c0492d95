"""CP201: a byte size that is worked out by hand."""

from __future__ import annotations

import ast
from typing import Iterator

from ...trees import last_name
from .file import File, Hit
from .rule import SUGGESTION, FileRule


def check(file: File) -> Iterator[Hit]:
    for width in file.calls("element_size"):
        product = file.parent(width)
        if isinstance(product, ast.BinOp) and isinstance(product.op, ast.Mult):
            count = product.left if product.right is width else product.right
            if last_name(count) in ("numel", "nelement") and _owner(count) == _owner(width) != "":
                difference = (
                    "It differs for sparse, packed and wrapped tensors, where it counts the data"
                )
                yield Hit(product, f"compat.byte_size(tensor) says this. {difference}")


def _owner(call: ast.expr) -> str:
    """The object whose method is called, as a text that is equal for equal code."""
    is_method = isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
    return ast.dump(vars(call)["func"].value) if is_method else ""


RULE = FileRule("CP201", SUGGESTION, check)
