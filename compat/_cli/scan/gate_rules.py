"""The rules for version gates."""

from __future__ import annotations

import ast
import re
from typing import Iterator, NamedTuple

from .source import Hit, Source, last_name, literal
from .versions import LABELLED, Held, Versions, package_named, words

_SIGNS = {"Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">=", "Eq": "==", "NotEq": "!="}
_FUNCTIONS = dict(zip(("lt", "le", "gt", "ge", "eq", "ne"), _SIGNS.values()))
_MIRROR = str.maketrans("<>", "><")


class Test(NamedTuple):
    """A comparison, turned so that the version is on the left."""

    node: ast.Compare
    held: Held
    sign: str
    other: ast.expr
    bound: str  # "" unless the other side is a constant

    @property
    def threshold(self) -> int:
        """The first whole number on the upper side of an ordering."""
        return int(self.bound) + (self.sign in (">", "<="))


def check(source: Source) -> Iterator[Hit]:
    versions = Versions(source)
    tests = [test for node in source.all(ast.Compare) for test in _tests(versions, node)]
    for test in tests:
        yield from _comparison(versions, test)
    parts = {t.node: t for t in tests if t.held.form in ("major", "minor") and t.bound.isdigit()}
    if parts:
        for both in source.all(ast.BoolOp):
            yield from _major_and_minor(source, parts, both)
        for branch in source.all(ast.If):
            yield from _last_major(source, parts, branch)
    for name, calls in source.calls.items():
        if name in ("float", "int", "map"):
            yield from (hit for call in calls if call.args for hit in _conversion(versions, call))
        elif "version" in name.lower() or name == "parse":
            yield from (hit for call in calls for hit in _helper(source, call))


def _tests(versions: Versions, node: ast.Compare) -> Iterator[Test]:
    for left, op, right in zip([node.left, *node.comparators], node.ops, node.comparators):
        sign = _SIGNS.get(type(op).__name__, "")
        for side, how, other in ((left, sign, right), (right, sign.translate(_MIRROR), left)):
            held = versions.held(side) if sign else None
            if held and held.package != "python":
                other = versions.source.follow(other)
                text = versions.source.follow(versions.parses(other) or other)
                yield Test(node, held, how, other, _bound(literal(text)))
                break


def _bound(value: object) -> str:
    text = ".".join(map(str, value)) if isinstance(value, (tuple, list)) else str(value)
    return text if re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}([.a-z][.a-z0-9]*)?", text) else ""


def _numbers(text: str) -> list[int]:
    return [int(part) for part in re.findall(r"(?:^|\.)([0-9]{1,9})", text)]


def _gate(package: str, sign: str, bound: str) -> str:
    """Our call for the comparison."""
    if sign in (">=", "<"):
        return f'{"not " * (sign == "<")}compat.at_least("{package}", "{bound}")'
    return f'compat.matches("{package}", "{sign}{bound}")'


def _comparison(versions: Versions, test: Test) -> Iterator[Hit]:
    node, held, sign, other, bound = test
    value, is_ordering = literal(other), sign not in ("==", "!=")
    has_text = isinstance(value[0] if isinstance(value, (list, tuple)) and value else value, str)
    is_text = held.form in ("text", "parts", "major", "minor") and not held.is_number
    if bound and is_text and has_text and is_ordering and held.package:
        yield Hit(node, "CP101", _text_order(held, sign, bound))
    elif is_ordering and held.form == getattr(versions.held(other), "form", "") == "text":
        yield Hit(node, "CP101", _text_order(held, sign, ""))
    elif bound and held.package and (held.form in ("parsed", "torch") or versions.parses(other)):
        yield _parsed(node, held, sign, bound)
    elif bound and held.package and is_ordering and held.form in ("parts", "named", "major"):
        yield _hand_written(node, held.package, sign, bound if held.form != "major" else "X.Y")


def _text_order(held: Held, sign: str, bound: str) -> str:
    shown = bound or "2.9"
    major, *rest = _numbers(shown)
    # A part with more or fewer digits than the bound's sorts on the wrong side.
    samples = [f"{major}.{n}" for n in (10, 9) if rest] + [f"{n}.0" for n in (9, 10, 100)]
    wrong = (s for s in samples if (s >= shown) != (_numbers(s) >= _numbers(shown)))
    call = _gate(held.package, sign, "X.Y" if held.form == "minor" else bound or "X.Y")
    sample = next(wrong, f"{shown}rc1")
    return f'strings sort by character, so "{sample}" is on the wrong side of "{shown}": use {call}'


def _parsed(node: ast.expr, held: Held, sign: str, bound: str) -> Hit:
    # With a bound such as 2.1.99 or 2.1.0.dev0, the author has thought of this. No 0.x had labels.
    is_release = re.fullmatch(r"[1-9][0-9]*(\.[0-9]+(\.[0-8])?)?", bound)
    if sign in (">=", "<") or not is_release or held.suffix != "+" or held.package not in LABELLED:
        return _hand_written(node, held.package, sign, bound)
    major, minor, patch = [*_numbers(bound), 0, 0][:3]
    release, call = f"{major}.{minor}.{patch}", _gate(held.package, sign, bound)
    if bound.count(".") == 1 and sign in ("<=", ">"):
        series = _gate(held.package, "<" if sign == "<=" else ">=", f"{major}.{minor + 1}")
        call += f", or {series} to treat all of {bound}.x alike"
    message = f"`{sign} {bound}` answers differently for {release} and {release}+cu121"
    return Hit(node, "CP105", f"{message}: use {call}")


def _hand_written(node: ast.expr, package: str, sign: str, bound: str) -> Hit:
    counts_as = "the newest version" if package in ("torch", "onnxruntime") else "its release"
    difference = f"It can differ on a nightly or other dev build, which counts as {counts_as}"
    return Hit(node, "CP205", f"{_gate(package, sign, bound)} says this. {difference}")


def _is_handled(source: Source, parts: dict[ast.Compare, Test], major: Test, start: int) -> bool:
    """Whether another test in the function deals with the majors on either side of `start`."""
    return any(
        int(test.bound) >= start if test.sign in ("==", "!=") else test.threshold >= start
        for test in parts.values()
        if test is not major
        and test.held[:2] == major.held[:2]
        and source.scope(test.node) is source.scope(major.node)
    )


def _major_and_minor(
    source: Source, parts: dict[ast.Compare, Test], both: ast.BoolOp
) -> Iterator[Hit]:
    tests = sorted((parts[v] for v in both.values if v in parts), key=lambda t: t.held.form)
    if [test.held.form for test in tests] != ["major", "minor"]:
        return
    major, minor = tests
    package, is_and = major.held.package, isinstance(both.op, ast.And)
    if package != minor.held.package or minor.sign[0] not in "<>" or not minor.threshold:
        return
    if not package and major.bound == "0":  # more likely the axes of an ellipse
        return
    is_lower_bound = (minor.sign[0] == ">") == is_and
    is_branch = getattr(source.parents[both], "test", None) is both
    if major.sign[0] == minor.sign[0]:
        first = major.threshold - (not is_lower_bound)
    elif major.sign == "==" and is_and and is_lower_bound and is_branch and package:
        first = int(major.bound)
    else:
        return
    wrong = (first + 1, 0) if is_lower_bound else (first - 1, minor.threshold)
    if wrong[0] and not _is_handled(source, parts, major, max(first, wrong[0])):
        sign, bound = ">=" if minor.sign[0] == ">" else "<", (first, minor.threshold)
        call = _gate(package, sign, _bound(bound)) if package else f"(major, minor) {sign} {bound}"
        message = f"the minor version is tested apart from the major, so {_bound(wrong)} is "
        yield Hit(both, "CP103", f"{message}on the wrong side of {_bound(bound)}: use {call}")


def _last_major(source: Source, parts: dict[ast.Compare, Test], branch: ast.If) -> Iterator[Hit]:
    """The last `elif major == N` of a chain with no `else`."""
    above = source.parents[branch]
    if branch.orelse or not isinstance(above, ast.If) or above.orelse != [branch]:
        return
    tests = [parts[test] for test in (above.test, branch.test) if test in parts]
    if [(t.held.form, t.sign) for t in tests if t.held.package] != [("major", "==")] * 2:
        return
    newest = max(tests, key=lambda test: int(test.bound))
    has_default = isinstance(branch.body[-1], (ast.Return, ast.Raise))  # the code that follows
    if not has_default and not _is_handled(source, parts, newest, int(newest.bound) + 1):
        call = _gate(newest.held.package, ">=", newest.bound)
        yield Hit(branch.test, "CP103", f"{int(newest.bound) + 1}.0 takes no branch: use {call}")


def _conversion(versions: Versions, call: ast.Call) -> Iterator[Hit]:
    source, name = versions.source, last_name(call)
    held, loop = versions.held(call.args[-1]), source.parents[call]
    is_each = name == "map" and last_name(call.args[0]) == "int"
    if name == "int" and isinstance(loop, (ast.ListComp, ast.GeneratorExp)):
        over = loop.generators[0]
        if isinstance(call.args[0], ast.Name) and call.args[0].id == last_name(over.target):
            held, is_each = versions.held(over.iter), not over.ifs
    if held is None or held.is_number or not held.package:
        return
    gate = _gate(held.package, ">=", "X.Y")
    if name == "float" and held.form in ("text", "torch"):
        yield Hit(call, "CP102", f"as floats, 2.10 is 2.1 and comes before 2.9: use {gate}")
    elif held.suffix and (held.form, is_each or name) in (("parts", True), ("last", "int")):
        # Inside `try` or behind isdigit(), the author expects such a version.
        above = [getattr(node, "test", node) for node in source.ancestors(call)]
        if not any(isinstance(n, ast.Try) or last_name(n).startswith("isd") for n in above):
            sample = "6.2.41133-dd7f95766" if held.package == "torch.hip" else "2.5.0a0+git1a2b3c"
            yield Hit(call, "CP104", f'int() fails on the last part of "{sample}": use {gate}')


def _helper(source: Source, call: ast.Call) -> Iterator[Hit]:
    """A call such as `is_torch_version("<=", "2.8")`, which is judged by its words."""
    path = source.dotted(call.func)
    if path.startswith("compat.") or (last_name(call) == "parse" and "version" not in path):
        return
    package, sign, bounds = package_named(last_name(call)), "", []
    for keyword, node in [("", n) for n in call.args] + [(k.arg, k.value) for k in call.keywords]:
        if isinstance(node, ast.Call) and last_name(node) == "str" and node.args:
            node = node.args[0]
        value = literal(node)
        if value in LABELLED:
            package = value
        elif value in _SIGNS.values() or source.dotted(node).startswith("operator."):
            sign = _FUNCTIONS.get(last_name(node), value)
        elif isinstance(value, (str, float)) and _bound(value):
            bounds.append((node, value, words(keyword or "")))
        elif "base" in words(keyword or ""):  # the helper drops the local label
            return
    for node, value, said in bounds:
        how = "<=" if "max" in said else sign or ">="
        written = re.match(r"[0-9]+\.[1-9][0-9]*0\b", source.rest_of_line(node))
        if isinstance(value, float) and written:
            gate = _gate(package or "NAME", how, written[0])
            message = f"the float {written[0]} is {value}, so {value} is taken for {written[0]}"
            yield Hit(node, "CP102", f"{message}: use {gate}")
        elif package:
            yield _parsed(call, Held(package, "parsed"), how, str(value))
