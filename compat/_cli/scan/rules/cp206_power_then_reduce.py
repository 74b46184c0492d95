"""CP206: a norm that is raised to a power, and then reduced across ranks."""

from __future__ import annotations

import ast
import re
from typing import Iterator

from ...trees import last_name
from .file import File, Hit
from .rule import SUGGESTION, FileRule
from .widths import number

_TORCH_NORMS = ("norm", "vector_norm")


def check(file: File) -> Iterator[Hit]:
    last_lines: dict[ast.AST, int] = {}
    for call in file.calls("all_reduce"):
        if any(map(_mentions_norm, call.args[:1])):
            scope = file.scope(call)
            last_lines[scope] = max(call.lineno, last_lines.get(scope, 0))
    for scope, last_line in last_lines.items():
        for node, base in _powers(scope):
            if node.lineno <= last_line and _mentions_norm(base) and _may_overflow(file, base):
                cause = "the power overflows first: a float16 norm of 500 squares to inf"
                yield Hit(node, f"{cause}. compat.get_total_norm(..., group=) stays finite")


def _mentions_norm(node: ast.AST) -> bool:
    names = (last_name(inner).lower() for inner in ast.walk(node))
    return any(re.search(r"(^|_)norms?($|_(?!type))", name) for name in names)


def _powers(scope: ast.AST) -> Iterator[tuple[ast.expr | ast.stmt, ast.expr]]:
    """Each power that is not a root, with its base."""
    for node in ast.walk(scope):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            base, power = node.left, node.right
        elif isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Pow):
            base, power = node.target, node.value
        elif isinstance(node, ast.Call) and last_name(node) in ("pow", "pow_", "square"):
            base, power = node, (node.args or [node])[-1]
        else:
            continue
        if not (isinstance(power, ast.BinOp) or 0 < number(power) < 1):
            yield node, base


def _may_overflow(file: File, base: ast.expr) -> bool:
    return not _is_per_row(file, base) and not _is_widened(file, base)


def _is_widened(file: File, base: ast.expr) -> bool:
    """Whether the norm is cast to float32 or wider first, which no everyday norm overflows."""
    inside = [inner for value in _sources(file, base) for inner in ast.walk(value)]
    return any(last_name(inner) in ("float", "double", "float32", "float64") for inner in inside)


def _sources(file: File, base: ast.expr) -> list[ast.expr]:
    """The expression, and those that its variables were given."""
    return [
        base,
        *(file.assigned(inner) for inner in ast.walk(base) if isinstance(inner, ast.Name)),
    ]


def _is_per_row(file: File, base: ast.expr) -> bool:
    """Whether the norm was taken along a dimension, which a total norm cannot replace."""
    for call in (node for value in _sources(file, base) for node in ast.walk(value)):
        if isinstance(call, ast.Call) and last_name(call).endswith("norm"):
            is_function = file.dotted(call.func).startswith(("torch.", "numpy."))
            has_keyword = any(keyword.arg in ("dim", "axis") for keyword in call.keywords)
            before_dim = 2 if is_function else 1  # torch.norm(x, p, dim), or x.norm(p, dim)
            if has_keyword or (last_name(call) in _TORCH_NORMS and len(call.args) > before_dim):
                return True
    return False


RULE = FileRule("CP206", SUGGESTION, check)
