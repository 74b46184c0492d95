"""Finding the tables, and the chains of branches, that give each dtype a width."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from typing import NamedTuple

from ...._core.dtypes import BY_NAME, STRING, DType
from ...trees import FUNCTIONS, last_name, literal
from .file import File

_SIZE_NAME = re.compile(r"size|byte|bit|width")
_ELEMENT_SIZE_NAME = re.compile(r"(type|elem|element|item)s?_?(to_)?(size|byte)|bytes_per_(el|it)")
_WIDTHS = {2.0**power for power in range(-3, 8)}
_HALVES = (BY_NAME["float16"], BY_NAME["bfloat16"])


class Entry(NamedTuple):
    """The number that a table or a chain gives for a dtype."""

    dtype: DType
    result: ast.expr
    bare_case: ast.expr | None = None  # as in `dtype == torch.int32 or torch.float32`


class Table(NamedTuple):
    """A dict or a chain of branches that gives dtypes their widths."""

    node: ast.expr | ast.stmt
    entries: list[Entry]
    wrong: list[Entry]
    unit: int  # in bits
    is_all_read: bool

    @property
    def call(self) -> str:
        return "compat.element_size(dtype)" if self.unit == 8 else "compat.element_bits(dtype)"


@lru_cache(maxsize=1)
def tables(file: File) -> list[Table]:
    """Remembered for one file, since two rules ask."""
    found = [_of_dict(file, node) for node in file.notes.nodes[ast.Dict]]
    seen: set[ast.AST] = set()
    branches: list[ast.If | ast.IfExp] = file.notes.nodes[ast.If] + file.notes.nodes[ast.IfExp]
    for branch in branches:  # a chain's first branch comes first
        found.append(_judged(file, branch, *_chain(file, branch, seen)))
    return [table for table in found if table]


def _of_dict(file: File, node: ast.Dict) -> Table | None:
    pairs = [(key, value) for key, value in zip(node.keys, node.values) if key and number(value)]
    # Of two equal keys, such as torch.half and torch.float16, the dict keeps the later.
    by_key: dict[object, list[Entry]] = {}
    for key, value in pairs:
        dtypes = _dtypes(file, key)
        spelling = literal(key) or file.dotted(key).partition(".")[0]
        by_key[(repr(spelling), *dtypes)] = [Entry(dtype, value) for dtype in dtypes]
    is_all_read = len(pairs) == len(node.keys) and all(by_key.values())
    return _judged(
        file, node, [entry for entries in by_key.values() for entry in entries], is_all_read
    )


def number(node: ast.AST | None) -> float:
    """A positive constant, or a quotient of two such as 1 / 8. Otherwise 0."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return number(node.left) / number(node.right) if number(node.right) else 0
    value = literal(node)
    return value if type(value) in (int, float) and 0 < value < 1e9 else 0


def _dtypes(file: File, node: ast.expr | None) -> list[DType]:
    if node is None:
        return []
    if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
        return [dtype for item in node.elts for dtype in _dtypes(file, item)]
    name = literal(node) if isinstance(literal(node), str) else file.dotted(node)
    dtype = BY_NAME.get(re.sub(r"^onnx\.tensorproto\.(\w+)", r"tensor(\1)", name.lower()), STRING)
    # Whether the narrowest types are packed is up to the code that stores them.
    is_narrow = dtype is STRING or re.search(r"(int[1-7]|float[46]|int[24]x\d)(?!\d)", dtype.name)
    return [] if is_narrow else [dtype]


def _value(body: ast.expr | list[ast.stmt]) -> ast.expr | None:
    """What a branch returns or assigns, if it does nothing else."""
    if not isinstance(body, list):
        return body
    return (
        body[0].value if len(body) == 1 and isinstance(body[0], (ast.Return, ast.Assign)) else None
    )


def _chain(file: File, branch: ast.AST | None, seen: set[ast.AST]) -> tuple[list[Entry], bool]:
    """The entries of the chain that starts at a branch, and whether every test was understood."""
    entries: list[Entry] = []
    default, is_understood = None, True
    while isinstance(branch, (ast.If, ast.IfExp)) and branch not in seen:
        seen.add(branch)
        result = _value(branch.body)
        is_reached = not (entries and entries[-1].bare_case)
        found = (
            _cases(file, branch.test, result) if is_reached and result and number(result) else []
        )
        entries += found
        is_understood &= bool(found)
        rest = branch.orelse
        if isinstance(branch, ast.If) and not rest and isinstance(branch.body[0], ast.Return):
            rest = [file.notes.following[branch]] if branch in file.notes.following else []
        default = _value(rest)
        branch = rest[0] if isinstance(rest, list) and rest else default
    named = [entry.dtype for entry in entries]
    if entries and entries[-1].bare_case:
        others = [BY_NAME[name] for name in ("float64", "bfloat16", "float32", "int8")]
        width = entries[-1].dtype.bits()
        taken = [dtype for dtype in others if dtype not in named and dtype.bits() != width]
        return entries[:-1] + [entries[-1]._replace(dtype=dtype) for dtype in taken[:1]], False
    # A default may be right for all that can reach it. But a function that is there to size a
    # dtype, and knows one half, will be given the other.
    missing = [half for half in _HALVES if half not in named]
    if is_understood and default and number(default) and len(missing) == 1:
        is_its_job = _SIZE_NAME.search(getattr(file.scope(default), "name", "").lower())
        if is_its_job:
            entries.append(Entry(missing[0], default))
    return entries, is_understood


def _cases(file: File, test: ast.expr, result: ast.expr) -> list[Entry]:
    entries: list[Entry] = []
    for case in (
        test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or) else [test]
    ):
        if isinstance(case, ast.Compare) and isinstance(case.ops[0], (ast.Eq, ast.Is, ast.In)):
            right = _dtypes(file, file.assigned(case.comparators[0]))
            left = [] if isinstance(case.left, ast.Name) else _dtypes(file, case.left)
            entries += [Entry(dtype, result) for dtype in right or left]
        elif entries and _dtypes(file, case):
            return [*entries, Entry(_dtypes(file, case)[0], result, case)]
    return entries


def _judged(
    file: File, node: ast.expr | ast.stmt, entries: list[Entry], is_all_read: bool
) -> Table | None:
    """None unless its name or its numbers show that it holds widths."""
    numbers = [number(entry.result) for entry in entries]
    if not entries or not set(numbers) <= _WIDTHS:
        return None
    name = _purpose(file, entries[0].result).lower()
    right = {u: [e for e in entries if number(e.result) * u == e.dtype.bits()] for u in (8, 1)}
    unit = max(right, key=lambda unit: len(right[unit]))
    share, widths = len(right[unit]) / len(entries), {entry.dtype.bits() for entry in right[unit]}
    # Codes and flags are all different, while dtypes share their widths.
    looks_like_widths = share >= 0.75 and len(widths) > 1 and len(set(numbers)) < len(numbers)
    is_named = _ELEMENT_SIZE_NAME.search(name) or (_SIZE_NAME.search(name) and share > 0.5)
    if not (is_named or looks_like_widths):
        return None
    wrong = [entry for entry in entries if entry not in right[unit]]
    return Table(node, entries, wrong, unit, is_all_read)


def _purpose(file: File, node: ast.expr) -> str:
    """The name that the value is assigned to, or of the function that returns it."""
    statement, scope = file.statement(node), file.scope(node)
    if isinstance(statement, ast.Return) and isinstance(scope, FUNCTIONS):
        return scope.name
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    return last_name(targets[0])
