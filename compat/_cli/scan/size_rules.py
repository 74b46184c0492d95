"""The rules for sizes and norms."""

from __future__ import annotations

import ast
import re
from typing import Iterator, NamedTuple

from ..._core.dtypes import BY_NAME, STRING, DType
from .source import FUNCTIONS, Hit, Source, last_name, literal

_SIZE_NAME = re.compile(r"size|byte|bit|width")
_ELEMENT_SIZE_NAME = re.compile(r"(type|elem|element|item)s?_?(to_)?(size|byte)|bytes_per_(el|it)")
_WIDTHS = {2.0**power for power in range(-3, 8)}
_FACTORIES = ("tensor", "empty", "zeros", "ones")
_HALVES = (BY_NAME["float16"], BY_NAME["bfloat16"])


class Entry(NamedTuple):
    """The number that a table or a chain gives for a dtype."""

    dtype: DType
    result: ast.expr
    bare_case: ast.expr | None = None  # as in `dtype == torch.int32 or torch.float32`


def check(source: Source) -> Iterator[Hit]:
    for table in source.all(ast.Dict):
        pairs = [(key, value) for key, value in zip(table.keys, table.values) if _number(value)]
        entries = [Entry(dtype, value) for key, value in pairs for dtype in _dtypes(source, key)]
        yield from _judge(source, table, entries)
    seen: set[ast.AST] = set()
    branches: list[ast.If | ast.IfExp] = [*source.all(ast.If), *source.all(ast.IfExp)]
    for branch in branches:  # a chain's first branch comes first
        yield from _judge(source, branch, _chain(source, branch, seen))
    for operation in source.all(ast.BinOp):
        yield from _arithmetic(operation)
    for call in source.calls["element_size"]:
        made = getattr(call.func, "value", None)
        if isinstance(made, ast.Call) and last_name(made) in _FACTORIES:
            yield Hit(call, "CP202", "compat.element_size(dtype) makes no tensor")
    reductions = [c for c in source.calls["all_reduce"] if any(map(_mentions_norm, c.args[:1]))]
    for scope in {source.scope(call) for call in reductions}:
        last = max(call.lineno for call in reductions if source.scope(call) is scope)
        yield from (hit for hit in _powers_of_norms(scope) if hit.node.lineno <= last)


def _number(node: ast.AST | None) -> float:
    value = literal(node)
    return value if type(value) in (int, float) and 0 < value < 1e9 else 0


def _dtypes(source: Source, node: ast.expr | None) -> list[DType]:
    if node is None:
        return []
    if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
        return [dtype for item in node.elts for dtype in _dtypes(source, item)]
    name = literal(node) if isinstance(literal(node), str) else source.dotted(node)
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


def _chain(source: Source, branch: ast.AST | None, seen: set[ast.AST]) -> list[Entry]:
    entries: list[Entry] = []
    default, is_understood = None, True
    while isinstance(branch, (ast.If, ast.IfExp)) and branch not in seen:
        seen.add(branch)
        result = _value(branch.body)
        is_reached = not (entries and entries[-1].bare_case)
        found = (
            _cases(source, branch.test, result) if is_reached and result and _number(result) else []
        )
        entries += found
        is_understood &= bool(found)
        rest = branch.orelse
        if isinstance(branch, ast.If) and not rest and isinstance(branch.body[0], ast.Return):
            rest = source.following(branch)
        default = _value(rest)
        branch = rest[0] if isinstance(rest, list) and rest else default
    named = [entry.dtype for entry in entries]
    if entries and entries[-1].bare_case:
        others = [BY_NAME[name] for name in ("float64", "bfloat16", "float32", "int8")]
        width = entries[-1].dtype.bits()
        taken = [dtype for dtype in others if dtype not in named and dtype.bits() != width]
        return entries[:-1] + [entries[-1]._replace(dtype=dtype) for dtype in taken[:1]]
    # A default may be right for all that can reach it. But a function that is there to size a
    # dtype, and knows one half, will be given the other.
    missing = [half for half in _HALVES if half not in named]
    if is_understood and default and _number(default) and len(missing) == 1:
        is_its_job = _SIZE_NAME.search(getattr(source.scope(default), "name", "").lower())
        entries += [Entry(missing[0], default)] if is_its_job else []
    return entries


def _cases(source: Source, test: ast.expr, result: ast.expr) -> list[Entry]:
    entries: list[Entry] = []
    for case in (
        test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or) else [test]
    ):
        if isinstance(case, ast.Compare) and isinstance(case.ops[0], (ast.Eq, ast.Is, ast.In)):
            right = _dtypes(source, source.follow(case.comparators[0]))
            left = [] if isinstance(case.left, ast.Name) else _dtypes(source, case.left)
            entries += [Entry(dtype, result) for dtype in right or left]
        elif entries and _dtypes(source, case):
            return [*entries, Entry(_dtypes(source, case)[0], result, case)]
    return entries


def _judge(source: Source, node: ast.expr | ast.stmt, entries: list[Entry]) -> Iterator[Hit]:
    numbers = [_number(entry.result) for entry in entries]
    if not entries or not set(numbers) <= _WIDTHS:
        return
    name = _purpose(source, entries[0].result).lower()
    right = {u: [e for e in entries if _number(e.result) * u == e.dtype.bits()] for u in (8, 1)}
    unit = max(right, key=lambda unit: len(right[unit]))
    share, widths = len(right[unit]) / len(entries), {entry.dtype.bits() for entry in right[unit]}
    # Codes and flags are all different, while dtypes share their widths.
    looks_like_widths = share >= 0.75 and len(widths) > 1 and len(set(numbers)) < len(numbers)
    is_named = _ELEMENT_SIZE_NAME.search(name) or (_SIZE_NAME.search(name) and share > 0.5)
    if not (is_named or looks_like_widths):
        return
    call, units = ("element_size", "bytes") if unit == 8 else ("element_bits", "bits")
    wrong = [entry for entry in entries if entry not in right[unit]]
    for dtype, result, bare_case in wrong:
        cause = "a dtype on its own is always true, so " if bare_case else ""
        message = f"{dtype.name} gets {_number(result):g} {units}, not {dtype.bits() // unit}"
        yield Hit(bare_case or result, "CP106", f"{cause}{message}: use compat.{call}(dtype)")
    if not wrong and len(entries) > 1:
        yield Hit(node, "CP204", f"compat.{call}(dtype) has these widths, and the missing ones")


def _purpose(source: Source, node: ast.expr) -> str:
    """The name that the value is assigned to, or of the function that returns it."""
    statement, scope = source.statement(node), source.scope(node)
    if isinstance(statement, ast.Return) and isinstance(scope, FUNCTIONS):
        return scope.name
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    return last_name(targets[0])


def _arithmetic(node: ast.BinOp) -> Iterator[Hit]:
    sides = {last_name(node.left): node.left, last_name(node.right): node.right}
    count, width = sides.get("numel") or sides.get("nelement"), sides.get("element_size")
    if isinstance(node.op, ast.Mult) and count and width and _owner(count) == _owner(width) != "":
        difference = "It differs for sparse, packed and wrapped tensors, where it counts the data"
        yield Hit(node, "CP201", f"compat.byte_size(tensor) says this. {difference}")
    elif isinstance(node.op, (ast.FloorDiv, ast.Div)) and literal(node.right) == 8:
        bits = node.left.right if isinstance(node.left, ast.BinOp) else node.left  # count * bits
        info = last_name(getattr(bits, "value", None))
        if info in ("finfo", "iinfo") and last_name(bits) == "bits":
            difference = f"It differs for complex dtypes, and takes those that {info} refuses"
            yield Hit(node, "CP203", f"compat.element_size(dtype) says this. {difference}")


def _owner(call: ast.expr) -> str:
    is_method = isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
    return ast.dump(vars(call)["func"].value) if is_method else ""


def _mentions_norm(node: ast.AST) -> bool:
    names = (last_name(each).lower() for each in ast.walk(node))
    return any(re.search(r"(^|_)norms?($|_(?!type))", name) for name in names)


def _powers_of_norms(scope: ast.AST) -> Iterator[Hit]:
    for node in ast.walk(scope):
        if isinstance(node, (ast.BinOp, ast.AugAssign)) and isinstance(node.op, ast.Pow):
            base, power = (
                (node.left, node.right)
                if isinstance(node, ast.BinOp)
                else (node.target, node.value)
            )
        elif isinstance(node, ast.Call) and last_name(node) in ("pow", "pow_", "square"):
            base, power = node, (node.args or [node])[-1]
        else:
            continue
        is_root = isinstance(power, ast.BinOp) or 0 < _number(power) < 1
        if _mentions_norm(base) and not is_root:
            cause = "the power overflows first: a float16 norm of 500 squares to inf"
            yield Hit(node, "CP206", f"{cause}. compat.get_total_norm(..., group=) stays finite")
