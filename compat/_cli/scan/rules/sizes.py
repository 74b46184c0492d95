"""Sizes that are worked out by hand."""

from __future__ import annotations

import ast
from typing import Iterator

from ..source import last_name, literal
from .base import File, Hit

_FACTORIES = ("tensor", "empty", "zeros", "ones")


def elements_times_size(file: File) -> Iterator[Hit]:
    for width in file.source.calls.get("element_size", []):
        product = file.source.parents[width]
        if isinstance(product, ast.BinOp) and isinstance(product.op, ast.Mult):
            count = product.left if product.right is width else product.right
            if last_name(count) in ("numel", "nelement") and _owner(count) == _owner(width) != "":
                difference = (
                    "It differs for sparse, packed and wrapped tensors, where it counts the data"
                )
                yield Hit(product, f"compat.byte_size(tensor) says this. {difference}")


def tensor_made_for_its_size(file: File) -> Iterator[Hit]:
    for call in file.source.calls.get("element_size", []):
        made = getattr(call.func, "value", None)
        if isinstance(made, ast.Call) and last_name(made) in _FACTORIES:
            yield Hit(call, "compat.element_size(dtype) makes no tensor")


def width_from_info(file: File) -> Iterator[Hit]:
    for node in file.source.all(ast.BinOp):
        if isinstance(node.op, (ast.FloorDiv, ast.Div)) and literal(node.right) == 8:
            bits = (
                node.left.right if isinstance(node.left, ast.BinOp) else node.left
            )  # count * bits
            info = last_name(getattr(bits, "value", None))
            if info in ("finfo", "iinfo") and last_name(bits) == "bits":
                difference = f"It differs for complex dtypes, and takes those that {info} refuses"
                yield Hit(node, f"compat.element_size(dtype) says this. {difference}")


def _owner(call: ast.expr) -> str:
    is_method = isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
    return ast.dump(vars(call)["func"].value) if is_method else ""
