"""CP105: a gate that answers differently for 2.4.0 and 2.4.0+cu121."""

from __future__ import annotations

import ast
import re
from typing import Iterator

from ..meaning import guesses
from ..meaning.values import NEEDS_LINKING, Constant, Form, Gate, Kind, Suffix, Value
from ..meaning.versions import numbers
from .advice import call_for, can_rewrite
from .file import File, Hit
from .rule import FAULT, FileRule

# With a bound such as 2.1.99 or 2.1.0.dev0, the author has thought of labels.
_PLAIN_RELEASE = re.compile(r"[0-9]+(\.[0-9]+(\.[0-8])?)?")
_DROPS_THE_LABEL = frozenset(".base_version .release .public .split .findall compat".split())


def check(file: File) -> Iterator[Hit]:
    for node, gate in file.gates():
        if not sees_the_label(node, gate):
            continue
        package, sign, bound = gate.package, gate.sign, gate.bound
        major, minor, patch = [*numbers(bound), 0, 0][:3]
        release, call = f"{major}.{minor}.{patch}", call_for(package, sign, bound)
        # With two numbers, the author may mean that one release or its whole series.
        fix = call if can_rewrite(node, gate) and bound.count(".") == 2 else ""
        if bound.count(".") == 1 and sign in ("<=", ">"):
            series = call_for(package, "<" if sign == "<=" else ">=", f"{major}.{minor + 1}")
            call += f", or {series} to treat all of {bound}.x alike"
        yield Hit(
            node,
            f"`{sign} {bound}` answers differently for {release} and {release}+cu121",
            call,
            package,
            fix,
            errs_on=release.__eq__,
            bounds=(release,),
            helpers=helpers_behind(file, node, gate),
            cleared_by=_DROPS_THE_LABEL,
        )


def sees_the_label(node: ast.expr, gate: Gate) -> bool:
    if gate.sign in (">=", "<") or not is_parsed(gate) or gate.subject.suffix is not Suffix.LABEL:
        return False
    if gate.package.replace("-", "_") not in guesses.LABELLED:
        return False
    if gate.package == "torch" and gate.bound.startswith("0"):  # torch 0.x had no labels
        return False
    keywords = [keyword.arg or "" for keyword in getattr(node, "keywords", [])]
    uses_the_base = any("base" in guesses.words(keyword) for keyword in keywords)
    return bool(_PLAIN_RELEASE.fullmatch(gate.bound)) and not uses_the_base


def is_parsed(gate: Gate) -> bool:
    """Whether the gate compares by PEP 440."""
    if gate.kind not in (Kind.COMPARISON, Kind.HELPER) or not (gate.bound and gate.package):
        return False
    is_bound_parsed = type(gate.other) is Constant and gate.other.is_parsed
    return is_bound_parsed or gate.subject.form in (Form.PARSED, Form.TORCH)


def helpers_behind(file: File, node: ast.expr, gate: Gate) -> tuple[Value, ...]:
    """The project's own functions and variables in a gate that was judged by their names."""
    if gate.subject.is_certain:
        return ()
    values = [file.value(part) for part in ast.walk(node) if not isinstance(part, ast.Call)]
    return tuple(value for value in values if type(value) in NEEDS_LINKING)


RULE = FileRule("CP105", FAULT, check)
