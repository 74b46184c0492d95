"""CP102: a version or a bound that is a float, where 2.10 is 2.1."""

from __future__ import annotations

import ast
import re
from typing import Callable, Iterator

from ...trees import last_name, literal
from ..meaning import guesses
from ..meaning.gates import SIGNS
from ..meaning.versions import TEXTS, parse
from .advice import agrees_nearby, call_for, can_rewrite
from .cp101_text_order import errs_on
from .file import File, Hit
from .rule import FAULT, FileRule

_CAUSE = "as floats, 2.10 is 2.1 and comes before 2.9"


def check(file: File) -> Iterator[Hit]:
    for call in file.calls("float"):
        version = file.version(call.args[0]) if call.args else None
        if version and version.package and version.form in TEXTS and not version.is_number:
            yield _float_version(file, call, version.package)
    for name, calls in file.notes.calls.items():
        if "version" in name.lower() or name == "parse" or guesses.may_be_helper(name):
            for call in calls:
                yield from _float_bounds(file, call)


def _float_version(file: File, call: ast.Call, package: str) -> Hit:
    node = file.parent(call)
    gates = file.notes.gates.get(node, ()) if isinstance(node, ast.Compare) else ()
    if (
        not isinstance(node, ast.Compare)
        or not gates
        or not gates[0].bound
        or gates[0].sign not in SIGNS
    ):
        return Hit(call, _CAUSE, call_for(package, ">=", "X.Y"), package)
    gate, other = gates[0], node.comparators[0] if node.left is call else node.left
    written = re.match(r"[0-9.]*", file.document.rest_of_line(file.assigned(other)))
    meant = gate._replace(bound=written[0] if written and written[0] else gate.bound)
    advice = call_for(package, gate.sign, meant.bound)
    # Whether 11.80 is 11.8 or 11.80 is for the author to say.
    is_certain = can_rewrite(node, gate) and gate.sign in (">=", "<") and meant.bound == gate.bound
    is_certain = is_certain and agrees_nearby(gate, gate.sign + gate.bound)
    place, fix = (node, advice) if is_certain else (call, "")
    return Hit(place, _CAUSE, advice, package, fix, errs_on(meant), (meant.bound,))


def _float_bounds(file: File, call: ast.Call) -> Iterator[Hit]:
    """A float such as 1.10 among the arguments of a helper or a parser."""
    path, name = file.dotted(call.func), last_name(call)
    gates = file.notes.gates.get(call, ())
    if path.startswith("compat.") or not (gates or "version" in (path + name).lower()):
        return
    for node in [*call.args, *(keyword.value for keyword in call.keywords)]:
        if isinstance(node, ast.Call) and last_name(node) == "str" and node.args:
            node = node.args[0]
        value = literal(node)
        written = re.match(r"[0-9]+\.[1-9][0-9]*0\b", file.document.rest_of_line(node))
        if isinstance(value, float) and written:
            gate = next((candidate for candidate in gates if candidate.bound == str(value)), None)
            package = gate.package if gate else guesses.package_named(name)
            yield Hit(
                node,
                f"the float {written[0]} is {value}, so {value} is taken for {written[0]}",
                call_for(package or "NAME", gate.sign if gate else ">=", written[0]),
                package,
                errs_on=_is_between(str(value), written[0]),
                bounds=(str(value), written[0]),
            )


def _is_between(low: str, high: str) -> Callable[[str], bool]:
    return lambda version: parse(low) <= parse(version) < parse(high)


RULE = FileRule("CP102", FAULT, check)
