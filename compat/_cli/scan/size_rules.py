"""The rules for sizes and norms."""

from __future__ import annotations

import ast
import re
from typing import Iterator, NamedTuple

from ..._core.dtypes import BY_NAME, STRING, DType
from .source import FUNCTIONS, Hit, Source, last_name, literal

_SIZE_NAME = re.compile(r"size|byte|bit|width")
_ELEMENT_SIZE_NAME = re.compile(r"(type|elem|element|item)s?_?(to_)?(size|byte)|bytes_per_(el|it)")
_WIDTHS = [2.0**power for power in range(-3, 8)]
_FACTORIES = ("tensor", "empty", "zeros", "ones")
_HALVES = (BY_NAME["float16"], BY_NAME["bfloat16"])


class Entry(NamedTuple):
    """The number that a table or a chain gives for a dtype."""

    node: ast.expr
    dtype: DType
    number: float
    cause: str = ""


def check(source: Source) -> Iterator[Hit]:
    for table in source.all(ast.Dict):
        pairs = [(key, _number(value)) for key, value in zip(table.keys, table.values) if key]
        entries = [Entry(k, d, n) for k, n in pairs if n for d in _dtypes(source, k)]
        yield from _judge(source, table, entries)
    seen: set[ast.AST] = set()
    branches: list[ast.If | ast.IfExp] = [*source.all(ast.If), *source.all(ast.IfExp)]
    for branch in branches:  # a chain's first branch comes first
        yield from _judge(source, _result(branch), list(_chain(source, branch, seen)))
    for operation in source.all(ast.BinOp):
        yield from _arithmetic(operation)
    for call in source.all(ast.Call):
        made = getattr(call.func, "value", None) if last_name(call) == "element_size" else None
        if isinstance(made, ast.Call) and last_name(made) in _FACTORIES:
            yield Hit(call, "CP202", "compat.element_size(dtype) makes no tensor")
        elif last_name(call) == "all_reduce":
            yield from _reduced_power(source, call)


def _number(node: ast.AST | None) -> float:
    value = literal(node)
    return value if type(value) in (int, float) and 0 < value < 1e9 else 0


def _dtypes(source: Source, node: ast.expr) -> list[DType]:
    if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
        return [dtype for item in node.elts for dtype in _dtypes(source, item)]
    name = literal(node) if isinstance(literal(node), str) else source.dotted(node)
    dtype = BY_NAME.get(re.sub(r"^onnx\.tensorproto\.(\w+)", r"tensor(\1)", name.lower()), STRING)
    # Whether the narrowest types are packed is up to the code that stores them.
    is_narrow = dtype is STRING or re.search(r"(int[1-7]|float[46]|int[24]x\d)(?!\d)", dtype.name)
    return [] if is_narrow else [dtype]


def _result(branch: ast.If | ast.IfExp) -> ast.expr:
    return _value(branch.body) or branch.test


def _value(body: ast.expr | list[ast.stmt]) -> ast.expr | None:
    """What a branch returns or assigns, if it does nothing else."""
    if not isinstance(body, list):
        return body
    is_plain = len(body) == 1 and isinstance(body[0], (ast.Return, ast.Assign))
    return vars(body[0])["value"] if is_plain else None  # type: ignore[no-any-return]


def _chain(source: Source, branch: ast.AST | None, seen: set[ast.AST]) -> Iterator[Entry]:
    named: list[DType] = []
    default = None
    while isinstance(branch, (ast.If, ast.IfExp)) and branch not in seen:
        seen.add(branch)
        number, test = _number(_value(branch.body)), branch.test
        if not number:
            return
        is_any = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or)
        for case in vars(test)["values"] if is_any else [test]:
            if isinstance(case, ast.Compare) and isinstance(case.ops[0], (ast.Eq, ast.Is, ast.In)):
                for side in (case.left, source.follow(case.comparators[0])):
                    named += _dtypes(source, side)
                    yield from (Entry(case, dtype, number) for dtype in _dtypes(source, side))
            elif is_any and _dtypes(source, case):
                others = map(BY_NAME.__getitem__, ("float64", "bfloat16", "float32", "int8"))
                wrong = [d for d in others if d not in named and number * 8 != d.bits() != number]
                cause = f"`or {_dtypes(source, case)[0].name}` is always true, so "
                yield from (Entry(case, dtype, number, cause) for dtype in wrong[:1])
                return
            else:
                named += _HALVES  # it may be what takes care of them
        rest = branch.orelse
        if isinstance(branch, ast.If) and not rest and isinstance(branch.body[0], ast.Return):
            rest = source.following(branch)[:1]
        default = _value(rest)
        branch = rest[0] if isinstance(rest, list) and rest else default
    # A default may be right for all that can reach it, but where one half goes the other does too.
    missing = [half for half in _HALVES if half not in named]
    if default and _number(default) and len(missing) == 1:
        yield Entry(default, missing[0], _number(default))


def _judge(source: Source, node: ast.expr, entries: list[Entry]) -> Iterator[Hit]:
    if not entries or any(entry.number not in _WIDTHS for entry in entries):
        return
    name = _purpose(source, node).lower()
    right = {unit: [e for e in entries if e.number * unit == e.dtype.bits()] for unit in (8, 1)}
    unit = max(right, key=lambda unit: len(right[unit]))
    share = len(right[unit]) / len(entries)
    # Codes and flags are all different, while dtypes share their widths.
    looks_like_widths = share >= 0.75 and len({e.number for e in right[unit]}) > 1
    looks_like_widths &= len({entry.number for entry in entries}) < len(entries)
    is_named = _ELEMENT_SIZE_NAME.search(name) or (_SIZE_NAME.search(name) and share > 0.5)
    if not (is_named or looks_like_widths):
        return
    call, units = ("element_size", "bytes") if unit == 8 else ("element_bits", "bits")
    wrong = [entry for entry in entries if entry not in right[unit]]
    for where, dtype, number, cause in wrong:
        message = f"{cause}{dtype.name} gets {number:g} {units}, not {dtype.bits() // unit}"
        yield Hit(where, "CP106", f"{message}: use compat.{call}(dtype)")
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
    elif isinstance(node.op, (ast.FloorDiv, ast.Div)) and "bits" in sides:
        info = last_name(getattr(node.left, "value", None))
        if info in ("finfo", "iinfo") and literal(node.right) == 8:
            difference = f"It differs for complex dtypes, and takes those that {info} refuses"
            yield Hit(node, "CP203", f"compat.element_size(dtype) says this. {difference}")


def _owner(call: ast.expr) -> str:
    is_method = isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
    return ast.dump(vars(call)["func"].value) if is_method else ""


def _reduced_power(source: Source, reduction: ast.Call) -> Iterator[Hit]:
    def mentions_norm(node: ast.AST) -> bool:
        names = (last_name(each).lower() for each in ast.walk(node))
        return any(re.search(r"(^|_)norms?($|_(?!type))", name) for name in names)

    if not any(map(mentions_norm, reduction.args[:1])):
        return
    for node in ast.walk(source.scope(reduction)):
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
        if node.lineno <= reduction.lineno and mentions_norm(base) and not is_root:
            cause = "the power overflows first: a float16 norm of 500 squares to inf"
            yield Hit(node, "CP206", f"{cause}. compat.get_total_norm(..., group=) stays finite")
