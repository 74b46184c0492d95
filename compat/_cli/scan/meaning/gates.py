"""Reading a *gate*, which is one test of a package's version, however it is written.

    torch.__version__ >= "2.4"
    parse(torch.__version__).release[:2] >= (2, 4)
    compat.at_least("torch", "2.4")

Each becomes a `Gate`, which can repeat the code's own computation for any version. Trying it on
each indexed release gives its guard. So a faulty gate is judged by what it really lets through.
"""

from __future__ import annotations

import operator
import re
from functools import lru_cache
from typing import Any, Iterable, Mapping

from packaging.specifiers import SpecifierSet

from ...._errors import CompatError
from ...._features.changes import FEATURES
from ...._versions.names import FRAMEWORKS
from ...._versions.parsing import split_requirement
from ...._versions.version import parse_version
from ...releases.release_set import every_release, where
from . import guards
from .guards import Guard
from .values import Constant, Form, Gate, Installed, Kind, Specifier, Term, Truth, Value, term
from .versions import TEXTS, parse_any

SIGNS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
OUR_GATES = ("at_least", "matches", "require", "supports", "requires")
OPERATORS = {f"operator.{function.__name__}": sign for sign, function in SIGNS.items()}
_MIRROR = str.maketrans("<>", "><")
_BOUND = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}([.a-z][.a-z0-9]*)?")


def truth_of(gates: Iterable[Gate | None]) -> Truth | None:
    """The value of an expression that is true if all of these gates are."""
    found = tuple(gate for gate in gates if gate)
    if found:
        return Truth(guards.all_of(map(_guard_of, found)), found)
    return None


def _guard_of(gate: Gate) -> Guard:
    if gate.package not in FRAMEWORKS:
        return guards.known(gate=gate)
    answers = {version: gate.answer(version) for version in every_release(gate.package)}
    return guards.known(
        true_on=where(gate.package, lambda version: answers[version] is True),
        false_on=where(gate.package, lambda version: answers[version] is False),
        gate=gate,
    )


def bound_text(value: object) -> str:
    """The constant as a version such as "2.4", or "" if it is none."""
    text = ".".join(map(str, value)) if isinstance(value, (tuple, list)) else str(value)
    return text if _BOUND.fullmatch(text) else ""


def compared(left: Value, sign: str, right: Value) -> Gate | None:
    """The gate in `left <sign> right`, if one side is a version."""
    if sign in ("in", "not in"):
        return _searched(left, sign, right)
    if type(left) is not Installed and type(right) is Installed:
        left, sign, right = right, sign.translate(_MIRROR), left
    if type(left) is not Installed or sign not in SIGNS:
        return None
    value, is_parsed = right if type(right) is Constant else (None, False)
    if isinstance(value, str) and not value[:1].isdigit():  # as in `kind == "cpu"`
        return None
    test = comparison(left, sign, value, is_parsed=is_parsed)
    return Gate(Kind.COMPARISON, left, test, sign, bound_text(value), right)


def comparison(subject: Installed, sign: str, other: object, *, is_parsed: bool) -> Term:
    mine = subject.term
    if subject.form is Form.NAMED and isinstance(other, (tuple, list)):
        mine = term(_first_numbers, mine, len(other))
    elif is_parsed or subject.form in (Form.TORCH, Form.NAMED):
        return term(_compare_parsed, mine, sign, other)
    return term(_compare, mine, sign, other)


def _compare(mine: Any, sign: str, other: Any) -> object:
    if other is None:
        raise ValueError("the other side is no constant")
    if isinstance(mine, int) and isinstance(other, str):  # a part that is known only by its name
        mine = str(mine)
    if isinstance(mine, (tuple, list)):
        mine, other = tuple(mine), tuple(other)
    return SIGNS[sign](mine, other)


def _compare_parsed(mine: object, sign: str, other: object) -> object:
    return SIGNS[sign](parse_any(mine), parse_any(other))


def _first_numbers(version: Any, count: int) -> object:
    return version.release[:count]


def _searched(item: Value, sign: str, among: Value) -> Gate | None:
    """`"2.1" in version`, or `version in ("2.1", "2.2")`."""
    if type(item) is Installed and type(among) is Specifier:
        return Gate(Kind.SPECIFIER, item, term(_meets, item.term, sign, among.text), sign)
    if type(item) is Constant and type(among) is Installed:
        is_text = isinstance(item.value, str) and among.form in (*TEXTS, Form.NAMED)
        if is_text and bound_text(item.value):
            test = term(_is_in, item.value, sign, term(str, among.term))
            return Gate(Kind.SEARCH, among, test, sign, item.value, item)
    if type(item) is Installed and type(among) is Constant:
        choices = among.value
        is_listed = isinstance(choices, (tuple, list)) and choices
        if is_listed and item.form not in (Form.PARSED, Form.NAMED):
            test = term(_is_in, item.term, sign, choices)
            return Gate(Kind.SEARCH, item, test, sign, bound_text(choices[0]), among)
    return None


def _meets(version: object, sign: str, specifier: str) -> bool:
    return (parse_any(version) in SpecifierSet(specifier)) is (sign == "in")


def _is_in(item: object, sign: str, among: Any) -> bool:
    return (item in among) is (sign == "in")


def started(text: Installed, starts: object) -> Gate | None:
    """`version.startswith(starts)`."""
    first = starts[0] if isinstance(starts, tuple) and starts else starts
    if not isinstance(first, str) or not bound_text(first):
        return None
    test = term(_starts_with, text.term, starts)
    return Gate(Kind.SEARCH, text, test, "in", first.rstrip("."), Constant(starts))


def _starts_with(version: object, starts: Any) -> bool:
    return str(version).startswith(starts)


def ours(function: str, arguments: Mapping[int | str, Value]) -> list[Gate]:
    """The gates in a call of one of `OUR_GATES`, by position and by keyword."""
    given = {
        key: argument.value for key, argument in arguments.items() if type(argument) is Constant
    }
    name = given.get(0, given.get("name"))
    second = given.get(1, given.get("bound", given.get("spec")))
    asked: list[tuple[Any, Any]] = []
    if function == "at_least":
        asked = [(name, f">={bound_text(second)}")]
    elif function in ("matches", "require"):
        asked = [(name, second)]
    else:
        for key, value in given.items():
            if str(value) in FEATURES:
                asked.append((FEATURES[value].framework, f">={FEATURES[value].since}"))
            else:
                asked.append(split_requirement(str(value)) or (key, value))
    return [
        Gate(Kind.OURS, Installed(package.lower(), Form.PARSED), _matching(spec), bound=spec)
        for package, spec in asked
        if isinstance(package, str) and isinstance(spec, str)
    ]


def _matching(spec: str) -> Term:
    return term(our_answer, Term(None), spec)


@lru_cache(maxsize=65536)
def our_answer(version: str, spec: str) -> bool:
    """What `compat.matches` gives. A bad specifier is a plain ValueError."""
    try:
        return parse_version(version).matches(spec)
    except CompatError as error:
        raise ValueError(error) from None
