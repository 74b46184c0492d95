"""The gates that a condition is made of."""

from __future__ import annotations

import ast
from typing import Iterator

from ..meaning.values import Gate
from .file import File


def whole_condition(file: File, node: ast.expr) -> ast.expr:
    """The outermost `and`, `or` or `not` that the node is a part of."""
    parent = file.parent(node)
    while isinstance(parent, (ast.BoolOp, ast.UnaryOp)):
        node, parent = parent, file.parent(parent)
    return node


def leaves(file: File, root: ast.expr) -> Iterator[tuple[ast.expr, Gate | None]]:
    """The gates that a condition is made of, through flags. None is a test of something else."""
    pending, seen = [root], set()
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            operands = _operands(file, node)
            pending += reversed(operands)
            if not operands:
                yield from ((node, gate) for gate in file.notes.gates.get(node, (None,)))


def _operands(file: File, node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BoolOp):
        return node.values
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return [node.operand]
    return [] if file.assigned(node) is node else [file.assigned(node)]
