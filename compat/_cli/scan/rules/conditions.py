"""What a whole condition answers for any version of any package, past or future.

A guard knows only the releases in the index. The rules about gates must also try 3.0, and CUDA 13.
"""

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
                yield from ((node, gate) for gate in file.reading.gates.get(node, (None,)))


def answer(file: File, root: ast.expr, package: str, version: str) -> bool | None:
    """None if the answer depends on something else."""
    answers: dict[ast.expr, bool | None] = {}  # a flag may be used many times

    def of(node: ast.expr) -> bool | None:
        if node not in answers:
            parts = list(map(of, _operands(file, node))) or _own_answers(
                file, node, package, version
            )
            deciding = isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or)
            found = deciding if deciding in parts else None if None in parts else not deciding
            answers[node] = (
                not found if isinstance(node, ast.UnaryOp) and found is not None else found
            )
        return answers[node]

    return of(root)


def _own_answers(file: File, node: ast.expr, package: str, version: str) -> list[bool | None]:
    gates = file.reading.gates.get(node, ())
    found = [gate.answer(version) if gate.package == package else None for gate in gates]
    is_whole = gates and len(gates) >= len(getattr(node, "ops", []))
    return found if is_whole else [*found, None]


def _operands(file: File, node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BoolOp):
        return node.values
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return [node.operand]
    return [] if file.assigned(node) is node else [file.assigned(node)]
