"""A file against the range of releases that its project allows."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from typing import Iterator, NamedTuple

from ...releases import index
from ...releases.ranges import Range, described
from ...releases.since import before_first, gate_for
from ..conditions import Condition, always, unknown
from ..flow import Flow
from ..gates import Gate, is_enforced
from ..source import FUNCTIONS, Source, last_name
from ..uses import Use
from ..versions import Form
from .advice import possible
from .base import File, Hit

_CATCH_ALL = ("Exception", "BaseException")
# Code for one of these runs only where torch, or a vendor's plug-in, has that device.
_DEVICE = re.compile(r"torch\.(?:backends\.|_C\._)?(xpu|mps|mtia)(?:[._]|$)|.*\.(XPU|HPU|MTIA)$")


class Exposed(NamedTuple):
    """A use that no guard keeps from some releases that lack it."""

    use: Use
    releases: int
    allowed: int  # those of them that the project allows


def exposed_uses(file: File) -> list[Exposed]:
    flow = Flow(file.source, across_files=True)
    found = []
    # Most uses only rule out old releases, which another use in the file has ruled out already.
    settled = dict.fromkeys(file.ranges, 0)
    for use in sorted(flow.uses(), key=lambda use: -use.lacks):
        allowed = file.ranges.get(use.name.framework)
        if allowed is None or not use.lacks & ~settled[allowed.framework]:
            continue
        if not any(test(file.source, use) for test in _SYNTACTIC_GUARDS):
            exposed = _exposed(use, flow.reached(use.node), allowed)
            if not exposed.allowed:
                settled[allowed.framework] |= exposed.releases
            found.append(exposed)
    return [each for each in found if each.releases]


def _exposed(use: Use, reached: Condition, allowed: Range) -> Exposed:
    releases = inside = 0
    for bit, (patches, allowed_patches) in enumerate(_patches(allowed)):
        if use.lacks >> bit & 1:
            versions = allowed_patches or patches
            is_open = reached in (always, unknown)
            if is_open or any(reached(allowed.framework, each) is not False for each in versions):
                releases |= 1 << bit
                inside |= bool(allowed_patches) << bit
    return Exposed(use, releases, inside)


@lru_cache(maxsize=None)
def _patches(allowed: Range) -> list[tuple[list[str], list[str]]]:
    return [
        (list(each.wheels), allowed.patches(each)) for each in index.releases(allowed.framework)
    ]


def too_new(file: File, exposed: Exposed) -> Iterator[Hit]:
    name = exposed.use.name
    found, allowed = index.presence(name), file.ranges[name.framework]
    early = index.selected(name.framework, exposed.allowed & before_first(found.has))
    if early and allowed.has_lower_bound():
        first = index.selected(name.framework, found.has)[0]
        yield _hit(file, exposed, f"is new in {first.minor}, and {allowed} allows {early[0].minor}")


def removed(file: File, exposed: Exposed) -> Iterator[Hit]:
    name = exposed.use.name
    found, allowed = index.presence(name), file.ranges[name.framework]
    late = index.selected(name.framework, exposed.allowed & ~before_first(found.has))
    if late:
        gone = found.lacks & ~before_first(found.has)
        change = f"is missing from {described(name.framework, gone)}"
        if gone & -gone > found.has:  # it never came back
            change = f"was removed in {index.selected(name.framework, gone)[0].minor}"
        yield _hit(file, exposed, f"{change}, and {allowed} allows {late[0].minor}")


def _hit(file: File, exposed: Exposed, what: str) -> Hit:
    node, name = exposed.use.node, exposed.use.name
    message = f"{name} {what}: gate it with {gate_for(name.framework, index.presence(name))}"
    at_import = _runs_at_import(file.source, node)
    return Hit(node, message + " (runs at import)" * at_import, at_import=at_import)


def _fields_above(source: Source, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each ancestor, with its child on the way up."""
    for parent in source.ancestors(node):
        yield parent, node
        node = parent


def _is_in_body(function: ast.AST, child: ast.AST) -> bool:
    """A function's decorators, defaults and annotations run where it is defined."""
    if isinstance(function, ast.Lambda):
        return child is function.body
    return isinstance(function, FUNCTIONS) and isinstance(child, ast.stmt)


def _runs_at_import(source: Source, node: ast.AST) -> bool:
    for parent, child in _fields_above(source, node):
        is_script = last_name(getattr(getattr(parent, "test", None), "left", None)) == "__name__"
        if is_script or _is_in_body(parent, child):
            return False
    return True


def _is_never_evaluated(source: Source, use: Use) -> bool:
    for parent, child in _fields_above(source, use.node):
        if child in (getattr(parent, "annotation", None), getattr(parent, "returns", None)):
            if isinstance(parent, ast.AnnAssign) and isinstance(source.scope(parent), FUNCTIONS):
                return True  # a local variable's
            # Under `from __future__ import annotations`, none is evaluated.
            return any(isinstance(each, ast.alias) for each in source.global_binders("annotations"))
        if isinstance(parent, ast.stmt):
            break
    return False


def _is_caught(source: Source, use: Use) -> bool:
    for parent, child in _fields_above(source, use.node):
        if _is_in_body(parent, child):
            break
        caught: list[ast.expr | None] = []
        if isinstance(parent, ast.Try) and child in parent.body:
            caught = [handler.type for handler in parent.handlers]
        elif isinstance(parent, ast.With):
            for call in (item.context_expr for item in parent.items):
                if isinstance(call, ast.Call) and last_name(call) in ("suppress", "raises"):
                    caught += call.args
        names = [last_name(each) for kinds in caught for each in getattr(kinds, "elts", [kinds])]
        if None in caught or {*names} & {*use.raises.value, *_CATCH_ALL}:
            return True
    return False


def _is_behind_its_device(source: Source, use: Use) -> bool:
    device = _DEVICE.match(use.name.dotted)
    if device is None:
        return False
    for parent, child in _fields_above(source, use.node):
        tests = [getattr(parent, "test", None), *getattr(parent, "values", [])[:-1]]
        if any(
            test not in (None, child) and (device[1] or device[2]).lower() in ast.dump(test).lower()
            for test in tests
        ):
            return True
    return False


_SYNTACTIC_GUARDS = (_is_never_evaluated, _is_caught, _is_behind_its_device)


def one_answer(file: File) -> Iterator[Hit]:
    gates = [
        gate
        for gate in file.gates
        if gate.package in file.ranges and not is_enforced(file.source, gate.node)
    ]
    for node in dict.fromkeys(_whole_gate(file, gate) for gate in gates):
        inside = [
            gate
            for each in ast.walk(node)
            if isinstance(each, ast.expr)
            for gate in file.flow.gates(each)
        ]
        package = inside[0].package
        if package not in file.ranges:
            continue
        condition = file.flow.condition(node)
        versions = allowed_versions(file.ranges[package], [gate.bound for gate in inside])
        answers = {
            condition(package, each + label) for each in versions for label in ("", "+cu121")
        }
        if answers in ({True}, {False}):
            always_so = f"always {str(answers.pop()).lower()}"
            yield Hit(node, f"this is {always_so} for {file.ranges[package]}, so it can go")


def _whole_gate(file: File, gate: Gate) -> ast.expr:
    """A test of the major or the minor is only a part of the condition around it."""
    node = gate.node
    while gate.held.form in (Form.MAJOR, Form.MINOR):
        parent = file.source.parents[node]
        if not isinstance(parent, ast.BoolOp):
            break
        node = parent
    return node


def allowed_versions(allowed: Range, bounds: list[str]) -> list[str]:
    """The releases in the range, and those that it leaves room for."""
    edges = re.findall(r"\d[\d.]*", " ".join([*bounds, *allowed.alternatives]))
    return _allowed_versions(allowed, tuple(edges))


@lru_cache(maxsize=1024)
def _allowed_versions(allowed: Range, bounds: tuple[str, ...]) -> list[str]:
    return list(filter(allowed.allows, possible(allowed.framework, bounds)))
