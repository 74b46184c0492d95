"""Gates that compare a parsed version: wrong for a labelled build, or right and replaceable."""

from __future__ import annotations

import ast
import re
from typing import Iterator

from ...._versions.names import FRAMEWORKS
from ..definitions import defined_at
from ..gates import Gate, Kind, numbers
from ..source import Source, last_name
from ..versions import LABELLED, Form, Suffix, words
from .advice import call_for, can_rewrite, equivalent_call
from .base import File, Hit
from .text import is_ordered_as_text

# With a bound such as 2.1.99 or 2.1.0.dev0, the author has thought of labels.
_PLAIN_RELEASE = re.compile(r"[0-9]+(\.[0-9]+(\.[0-8])?)?")
_DROPS_THE_LABEL = ("base_version", "release", "public", "split", "findall")


def sees_the_label(file: File) -> Iterator[Hit]:
    for gate in file.gates:
        if not _sees_the_label(file, gate):
            continue
        package, sign, bound = gate.package, gate.sign, gate.bound
        major, minor, patch = [*numbers(bound), 0, 0][:3]
        release, call = f"{major}.{minor}.{patch}", call_for(package, sign, bound)
        # With two numbers, the author may mean that one release or its whole series.
        fix = call if can_rewrite(gate) and bound.count(".") == 2 else ""
        if bound.count(".") == 1 and sign in ("<=", ">"):
            series = call_for(package, "<" if sign == "<=" else ">=", f"{major}.{minor + 1}")
            call += f", or {series} to treat all of {bound}.x alike"
        cause = f"`{sign} {bound}` answers differently for {release} and {release}+cu121"
        yield Hit(gate.node, f"{cause}: use {call}", fix, package, release.__eq__)


def _sees_the_label(file: File, gate: Gate) -> bool:
    if gate.sign in (">=", "<") or not _is_parsed(file, gate):
        return False
    if gate.held.suffix is not Suffix.LABEL:
        return False
    if gate.package.replace("-", "_") not in LABELLED or not _PLAIN_RELEASE.fullmatch(gate.bound):
        return False
    if gate.package == "torch" and gate.bound.startswith("0"):  # those had no labels
        return False
    if any("base" in words(each.arg or "") for each in getattr(gate.node, "keywords", [])):
        return False
    return not {"compat", *_DROPS_THE_LABEL} & _used_by_helpers(file.source, gate)


def _is_parsed(file: File, gate: Gate) -> bool:
    if gate.kind not in (Kind.COMPARISON, Kind.HELPER) or not (gate.bound and gate.package):
        return False
    is_parsed = gate.held.form in (Form.PARSED, Form.TORCH)
    return is_parsed or (
        gate.other is not None and file.flow.versions.parses(gate.other) is not None
    )


def _used_by_helpers(source: Source, gate: Gate) -> set[str]:
    """The packages and attributes that the project's own code behind a gate uses."""
    if gate.held.is_certain:
        return set()
    return _used_by(source, gate.node, depth=3)


def _used_by(source: Source, code: ast.AST, depth: int) -> set[str]:
    used = set()
    for node in ast.walk(code):
        if not isinstance(node, (ast.Name, ast.Attribute)) or not isinstance(node.ctx, ast.Load):
            continue
        if isinstance(node, ast.Attribute):
            used.add(node.attr)
        used.add(source.dotted(node).partition(".")[0])
        if depth and re.search("version|torch", last_name(node).lower()):
            home, binders = defined_at(source, node)
            for binder in binders:
                used |= _used_by(home, home.assigned(binder) or binder, depth - 1)
    return used


def _is_beside_a_minor(file: File, gate: Gate) -> bool:
    around = [each for each in file.source.ancestors(gate.node) if isinstance(each, ast.BoolOp)]
    tests = [node for each in around for node in ast.walk(each) if isinstance(node, ast.Compare)]
    return any(other.held.form is Form.MINOR for test in tests for other in file.flow.gates(test))


def hand_written(file: File) -> Iterator[Hit]:
    for gate in file.gates:
        is_ordering = gate.kind is Kind.COMPARISON and gate.sign not in ("==", "!=")
        is_in_parts = is_ordering and gate.held.form in (Form.PARTS, Form.NAMED, Form.MAJOR)
        if not (gate.bound and gate.package and (is_in_parts or _is_parsed(file, gate))):
            continue
        if is_ordered_as_text(file, gate) or _sees_the_label(file, gate):
            continue
        if gate.held.form is Form.MAJOR and _is_beside_a_minor(file, gate):
            continue
        call = equivalent_call(gate)
        if not call or "compat" in _used_by_helpers(file.source, gate):
            continue
        counts_as = "the newest version" if gate.package in FRAMEWORKS else "its release"
        difference = (
            f"It can differ on a nightly or other dev build, which counts as {counts_as}, and on a "
            "release candidate or container build, which counts as its own release"
        )
        # Another package's metadata may have more numbers than its __version__ has.
        is_same_version = gate.package in FRAMEWORKS or "at_least" in call
        fix = call if can_rewrite(gate) and is_same_version else ""
        yield Hit(gate.node, f"{call} says this. {difference}", fix, gate.package)
