"""Versions that are handled as text, or as floats."""

from __future__ import annotations

import ast
import re
from typing import Callable, Iterator

from ..gates import SIGNS, Gate, Kind, numbers
from ..source import last_name, literal
from ..versions import Form, Held, Suffix, package_named, parse
from .advice import call_for, can_rewrite, possible
from .base import File, Hit

_TEXTS = (Form.TEXT, Form.TORCH)


def ordered_as_text(file: File) -> Iterator[Hit]:
    for gate in file.gates:
        if is_ordered_as_text(file, gate):
            shown = gate.bound or "2.9"
            bound = "X.Y" if gate.held.form is Form.MINOR else gate.bound or "X.Y"
            call = call_for(gate.package, gate.sign, bound)
            cause = f'strings sort by character, so "{_missorted(shown)}" is on the wrong side'
            is_certain = can_rewrite(gate) and gate.sign in (">=", "<") and bound == gate.bound
            fix = call if is_certain else ""
            yield Hit(
                gate.node, f'{cause} of "{shown}": use {call}', fix, gate.package, _errs(gate)
            )


def is_ordered_as_text(file: File, gate: Gate) -> bool:
    held = gate.held
    if gate.kind is not Kind.COMPARISON or gate.sign in ("==", "!=") or held.is_number:
        return False
    other = file.flow.versions.held(gate.other)
    if other is not None:
        return held.form is other.form is Form.TEXT
    value = literal(gate.other)
    if isinstance(value, (list, tuple)) and value:
        value = value[0]
    is_text = held.form in (Form.TEXT, Form.PARTS, Form.MAJOR, Form.MINOR)
    is_version = bool(held.package) or (held.form is Form.TEXT and "." in gate.bound)
    return is_text and is_version and bool(gate.bound) and isinstance(value, str)


def _missorted(bound: str) -> str:
    """A part with more or fewer digits than the bound's sorts on the wrong side."""
    major, *rest = numbers(bound)
    tried = [f"{major}.{n}" for n in (10, 9) if rest] + [f"{n}.0" for n in (9, 10, 100)]
    wrong = (each for each in tried if (each >= bound) != (numbers(each) >= numbers(bound)))
    return next(wrong, f"{bound}rc1")


def _errs(gate: Gate) -> Callable[[str], bool] | None:
    if not gate.bound or gate.held.form is Form.MINOR:
        return None
    bound = numbers(gate.bound)
    return lambda version: (
        gate.answer(version)
        not in (
            SIGNS[gate.sign](numbers(version), bound),
            SIGNS[gate.sign](numbers(version)[: len(bound)], bound),
        )
    )


def float_version(file: File) -> Iterator[Hit]:
    for call in file.source.calls.get("float", []):
        held = file.flow.versions.held(call.args[0]) if call.args else None
        if held and held.package and held.form in _TEXTS and not held.is_number:
            yield _float_version(file, call, held)
    for name, calls in file.source.calls.items():
        if "version" in name.lower() or name == "parse":
            for call in calls:
                yield from _float_bounds(file, call)
    for gate in file.gates:
        if gate.kind is Kind.HELPER and "version" not in last_name(gate.node).lower():
            yield from _float_bounds(file, gate.node)


def _float_version(file: File, call: ast.Call, held: Held) -> Hit:
    cause = "as floats, 2.10 is 2.1 and comes before 2.9"
    gate = next((each for each in file.gates if each.node is file.source.parents[call]), None)
    if gate is None or gate.other is None or not gate.bound:
        return Hit(call, f"{cause}: use {call_for(held.package, '>=', 'X.Y')}")
    written = re.match(r"[0-9.]*", file.source.rest_of_line(gate.other))
    meant = gate._replace(bound=written[0] if written and written[0] else gate.bound)
    advice = call_for(held.package, gate.sign, meant.bound)
    # Whether 11.80 is 11.8 or 11.80 is for the author to say.
    is_certain = can_rewrite(gate) and gate.sign in (">=", "<") and meant.bound == gate.bound
    node = gate.node if is_certain else call
    return Hit(node, f"{cause}: use {advice}", advice * is_certain, held.package, _errs(meant))


def _float_bounds(file: File, call: ast.expr) -> Iterator[Hit]:
    """A float such as 1.10 among the arguments of a helper or a parser."""
    assert isinstance(call, ast.Call)
    path = file.source.dotted(call.func)
    if path.startswith("compat.") or (last_name(call) == "parse" and "version" not in path):
        return
    for node in [*call.args, *(each.value for each in call.keywords)]:
        if isinstance(node, ast.Call) and last_name(node) == "str" and node.args:
            node = node.args[0]
        value = literal(node)
        written = re.match(r"[0-9]+\.[1-9][0-9]*0\b", file.source.rest_of_line(node))
        if isinstance(value, float) and written:
            gate = next((each for each in file.flow.gates(call) if each.other is node), None)
            package = gate.package if gate else package_named(last_name(call))
            advice = call_for(package or "NAME", gate.sign if gate else ">=", written[0])
            cause = f"the float {written[0]} is {value}, so {value} is taken for {written[0]}"
            errs_on = _is_between(str(value), written[0])
            yield Hit(node, f"{cause}: use {advice}", package=package, errs_on=errs_on)


def _is_between(low: str, high: str) -> Callable[[str], bool]:
    return lambda version: parse(low) <= parse(version) < parse(high)


def int_of_the_last_part(file: File) -> Iterator[Hit]:
    for call in file.source.calls.get("int", []) + file.source.calls.get("map", []):
        held = _converted(file, call) if call.args else None
        if not held or held.is_number or not held.package or held.suffix is Suffix.NOTHING:
            continue
        # Inside `try` or behind isdigit(), the author expects such a version.
        above = [getattr(node, "test", node) for node in file.source.ancestors(call)]
        if not any(isinstance(n, ast.Try) or last_name(n).startswith("isd") for n in above):
            sample = "6.2.41133-dd7f95766" if held.package == "torch.hip" else "2.5.0a0+git1a2b3c"
            advice = call_for(held.package, ">=", "X.Y")
            yield Hit(call, f'int() fails on the last part of "{sample}": use {advice}')


def _converted(file: File, call: ast.Call) -> Held | None:
    """The version whose last part this call gives to int(), if it does."""
    argument, loop = call.args[-1], file.source.parents[call]
    wanted = Form.PATCH
    if last_name(call) == "map":
        wanted = Form.PARTS
        if last_name(call.args[0]) != "int":
            return None
    elif isinstance(loop, (ast.ListComp, ast.GeneratorExp)):
        over = loop.generators[0]
        if isinstance(argument, ast.Name) and argument.id == last_name(over.target):
            if over.ifs:
                return None
            argument, wanted = over.iter, Form.PARTS
    held = file.flow.versions.held(argument)
    return held if held and held.form is wanted else None


def matched_by_characters(file: File) -> Iterator[Hit]:
    for gate in file.gates:
        is_equality = gate.kind is Kind.COMPARISON and gate.sign in ("==", "!=")
        is_text = gate.held.form in (*_TEXTS, Form.NAMED) and not gate.held.is_number
        is_match = is_equality or gate.kind is Kind.SEARCH
        if is_text and is_match and gate.package and "." in gate.bound:
            yield from _matches_too_much(gate)
    for node in file.source.all(ast.Subscript):
        if literal(node.slice) == 2 or _bounds_of(node.slice) == (2, 3):
            held = file.flow.versions.held(node.value)
            if held and held.form in _TEXTS and held.package not in ("", "torch.cuda", "torch.hip"):
                cause = 'one character is not the minor version: that of "2.13.0" is "1"'
                advice = f'compat.require("{held.package}").release'
                errs_on = lambda version: numbers(version)[1] > 9  # noqa: E731
                yield Hit(node, f"{cause}: use {advice}", package=held.package, errs_on=errs_on)


def _bounds_of(node: ast.AST) -> tuple[object, object]:
    return literal(getattr(node, "lower", None)), literal(getattr(node, "upper", None))


def _matches_too_much(gate: Gate) -> Iterator[Hit]:
    """A test that should pick out some series, and picks out a version outside them too."""
    wanted = literal(gate.other)
    texts = [wanted] if isinstance(wanted, str) else wanted
    if not isinstance(texts, (tuple, list)) or not all(isinstance(each, str) for each in texts):
        return
    series = [numbers(text) for text in texts]
    is_positive = gate.sign in ("==", "in")

    def errs_on(version: str) -> bool:
        is_meant = any(numbers(version)[: len(each)] == each for each in series)
        return gate.answer(version) is is_positive and not is_meant

    longer = [f"{each[0]}.{each[1]}0" for each in series if len(each) == 2 and 0 < each[1] < 10]
    wrong = [each for each in possible(gate.package, [gate.bound, *longer]) if errs_on(each)]
    wrong.sort(key=lambda version: not version.startswith(gate.bound))  # the plainest first
    if wrong:
        advice = call_for(gate.package, "==" if is_positive else "!=", f"{gate.bound}.*")
        is_certain = len(series) == 1 and len(series[0]) == 2 and gate.held.is_certain
        is_certain = is_certain and len(getattr(gate.node, "ops", [None])) == 1
        cause = f'it matches characters, so "{wrong[0]}" counts as {gate.bound}'
        yield Hit(gate.node, f"{cause}: use {advice}", advice * is_certain, gate.package, errs_on)
