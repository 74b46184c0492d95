"""Reading one test of a version, however it is written, into what it answers for each version."""

from __future__ import annotations

import ast
import operator
import re
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import Any, Callable, NamedTuple

from ..._errors import CompatError
from ..._features.changes import FEATURES
from ..._versions.names import dashed
from ..._versions.version import parse_version
from .source import Source, last_name, literal
from .versions import PACKAGE_WORDS, Form, Held, Versions, package_named, parse, words

SIGNS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_NODE_SIGNS = dict(zip((ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq), SIGNS))
_FUNCTION_SIGNS = {function.__name__: sign for sign, function in SIGNS.items()}
_OPPOSITES = dict(zip(SIGNS, (">=", ">", "<=", "<", "!=", "==")))
_MIRROR = str.maketrans("<>", "><")
# How helpers' names say a comparison. The first that a name holds counts.
_PHRASES = {
    ">=": "greater or equal|greater equal|greater than or equal|equal or newer|at least|ge|geq|gte"
    "|min|minimum|after|since|newer|or later|or higher",
    "<=": "less or equal|less equal|less than or equal|at most|le|leq|lte|max|maximum",
    ">": "greater|gt",
    "<": "less|lt|lower|before|older|below",
    "==": "equal|eq",
}
_PHRASE_STARTS = tuple({each.split()[0] for text in _PHRASES.values() for each in text.split("|")})
_NO_QUESTIONS = {"get", "set", "log", "print", "warn", "deprecate", "patch", "mock", "override"}
_NO_QUESTIONS |= {"parse", "skip", "install", "update", "add"}
OUR_GATES = ("at_least", "matches", "require", "supports", "requires")
_BOUND = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}([.a-z][.a-z0-9]*)?")
_CLAUSE = re.compile(r"\s*(<=|>=|==|!=|<|>)\s*([0-9][\w.]*)\s*")
_REQUIREMENT = re.compile(r"\s*([A-Za-z][\w.-]*)\s*([<>=!~].*)")


class Kind(Enum):
    COMPARISON = auto()
    SEARCH = auto()  # startswith, or `in`
    HELPER = auto()  # a house helper, which is judged by its name and its arguments
    OURS = auto()  # compat's own gate or marker


class Gate(NamedTuple):
    node: ast.expr
    kind: Kind
    held: Held
    ask: Callable[[str], Any]  # what it answers if that version is installed. It may raise
    sign: str = ""  # with the version on its left
    bound: str = ""  # if the other side is a constant
    other: ast.expr | None = None  # that side, or the argument that gives the bound

    @property
    def package(self) -> str:
        return self.held.package

    def answer(self, version: str) -> bool | None:
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            return bool(self.ask(version))
        return None


def numbers(text: str) -> list[int]:
    return [int(part) for part in re.findall(r"(?:^|\.)([0-9]{1,9})", text)]


def is_enforced(source: Source, call: ast.AST) -> bool:
    """Whether this is a gate that raises, as `compat.require` does, and does not answer."""
    is_statement = isinstance(source.parents[call], ast.Expr)
    demands = {"require", "check", "assert", "ensure"} & set(words(last_name(call)))
    return last_name(call) == "require" or (is_statement and bool(demands))


def gates_in(versions: Versions, node: ast.expr) -> list[Gate]:
    """The node is true if all of these are. A chained comparison has several."""
    if isinstance(node, ast.Compare):
        pairs = zip([node.left, *node.comparators], node.ops, node.comparators)
        found = [_compared(versions, node, *each) for each in pairs]
        return [gate for gate in found if gate]
    if not isinstance(node, ast.Call) or not (node.args or node.keywords):
        return []
    if isinstance(node.func, ast.Attribute) and node.func.attr == "startswith" and node.args:
        return _started(versions, node, node.func.value)
    if last_name(node) not in OUR_GATES and not may_be_helper(last_name(node)):
        return []
    path = versions.source.dotted(node.func)
    if path.startswith("compat.") or path.endswith("mark.requires"):
        return _ours(versions, node, path.rpartition(".")[2])
    return _helper(versions, node)


def _bound(value: object) -> str:
    text = ".".join(map(str, value)) if isinstance(value, (tuple, list)) else str(value)
    return text if _BOUND.fullmatch(text) else ""


def _compared(
    versions: Versions, node: ast.Compare, left: ast.expr, op: ast.cmpop, right: ast.expr
) -> Gate | None:
    if isinstance(op, (ast.In, ast.NotIn)):
        return _searched(versions, node, left, right, isinstance(op, ast.In))
    sign = _NODE_SIGNS.get(type(op), "")
    constant = literal(right)
    if isinstance(constant, str) and not constant[:1].isdigit():  # as in `kind == "cpu"`
        return None
    for side, how, other in ((left, sign, right), (right, sign.translate(_MIRROR), left)):
        held = versions.held(side) if sign else None
        if held and held.package != "python":
            if literal(versions.parses(other) or other) is None:  # a fix would orphan its name
                held = held._replace(is_certain=False)
            other = versions.source.follow(other)
            text = versions.parses(other)
            value = literal(versions.source.follow(text or other))
            ask = _comparer(held, how, value, is_parsed=text is not None)
            return Gate(node, Kind.COMPARISON, held, ask, how, _bound(value), other)
    return None


def _comparer(held: Held, sign: str, other: Any, *, is_parsed: bool) -> Callable[[str], Any]:
    def ask(version: str) -> Any:
        mine, theirs = held.value(version), other
        if other is None:
            raise ValueError("the other side is no constant")
        if held.form is Form.NAMED and isinstance(other, (tuple, list)):
            mine = mine.release[: len(other)]
        elif is_parsed or held.form in (Form.TORCH, Form.NAMED):
            mine, theirs = (
                parse(str(mine)),
                parse(other if isinstance(other, str) else _bound(other)),
            )
        elif isinstance(mine, int) and isinstance(other, str):  # a part that is known by its name
            mine = str(mine)
        if isinstance(mine, (tuple, list)):
            mine, theirs = tuple(mine), tuple(theirs)
        return SIGNS[sign](mine, theirs)

    return ask


def _searched(
    versions: Versions, node: ast.Compare, item: ast.expr, among: ast.expr, wanted: bool
) -> Gate | None:
    """`"2.1" in version`, or `version in ("2.1", "2.2")`."""
    follow, sign = versions.source.follow, "in" if wanted else "not in"
    text, choices = literal(follow(item)), literal(follow(among))
    if isinstance(text, str) and _bound(text):
        whole = versions.held(among)
        if whole and whole.form in (Form.TEXT, Form.TORCH, Form.NAMED):
            ask = whole.then(lambda value: (text in str(value)) is wanted).value
            return Gate(node, Kind.SEARCH, whole, ask, sign, text, item)
    elif isinstance(choices, (tuple, list)) and choices:
        held = versions.held(item)
        if held and held.package != "python" and held.form not in (Form.PARSED, Form.NAMED):
            ask = held.then(lambda value: (value in choices) is wanted).value
            return Gate(node, Kind.SEARCH, held, ask, sign, _bound(choices[0]), among)
    return None


def _started(versions: Versions, call: ast.Call, text: ast.expr) -> list[Gate]:
    held, argument = versions.held(text), versions.source.follow(call.args[0])
    starts = literal(argument)
    first = starts[0] if isinstance(starts, tuple) and starts else starts
    if not held or not isinstance(first, str) or not _bound(first):
        return []
    ask = held.then(lambda value: str(value).startswith(starts)).value
    return [Gate(call, Kind.SEARCH, held, ask, "in", first.rstrip("."), argument)]


def _arguments(versions: Versions, call: ast.Call) -> dict[int | str, ast.expr]:
    """By position or keyword, with the constants behind names, `str()` and parsers."""
    given: dict[int | str, ast.expr] = dict(enumerate(call.args))
    given.update((each.arg, each.value) for each in call.keywords if each.arg)
    for key, node in given.items():
        node = versions.source.follow(node)
        if isinstance(node, ast.Call) and len(node.args) == 1 and last_name(node) == "str":
            node = node.args[0]
        if literal(node) is not None:
            given[key] = node
    return given


def _ours(versions: Versions, call: ast.Call, function: str) -> list[Gate]:
    given = {key: literal(node) for key, node in _arguments(versions, call).items()}
    name = given.get(0, given.get("name", given.get("feature")))
    second = given.get(1, given.get("bound", given.get("spec")))
    asked: list[tuple[Any, Any]] = []
    if function == "at_least":
        asked = [(name, f">={_bound(second)}")]
    elif function in ("matches", "require"):
        asked = [(name, second)]
    elif function in ("supports", "requires"):
        for key, value in given.items():
            requirement = _REQUIREMENT.fullmatch(str(value))
            if str(value) in FEATURES:
                asked.append((FEATURES[value].framework, f">={FEATURES[value].since}"))
            elif requirement:
                asked.append((requirement[1], requirement[2]))
            elif isinstance(key, str):
                asked.append((key, value))
    return [
        Gate(call, Kind.OURS, Held(package.lower(), Form.PARSED), _matcher(spec), bound=spec)
        for package, spec in asked
        if isinstance(package, str) and isinstance(spec, str)
    ]


def _matcher(spec: str) -> Callable[[str], bool]:
    return lambda version: our_answer(version, spec)


@lru_cache(maxsize=65536)
def our_answer(version: str, spec: str) -> bool:
    try:
        return parse_version(version).matches(spec)
    except CompatError as error:
        raise ValueError(error) from None


@lru_cache(maxsize=4096)
def may_be_helper(name: str) -> bool:
    """A quick look at a function's name, to pass over nearly every call."""
    lowered = name.lower()
    if "version" in lowered or "requirement" in lowered:
        return True
    if not any(word in lowered for word in PACKAGE_WORDS):
        return False
    return bool(package_named(name, _PHRASE_STARTS))


def _helper(versions: Versions, call: ast.Call) -> list[Gate]:
    """Such as `is_torch_version("<=", "2.8")`, `torch_version_ge(2, 8)` or `check("torch>=2")`."""
    name = last_name(call)
    said = words(name)
    if not may_be_helper(name) or _NO_QUESTIONS & set(said) or versions.parses(call):
        return []
    package = package_named(name, ("version", *_PHRASE_STARTS))
    sign = _sign_said(said)
    clauses: list[tuple[str, str, ast.expr]] = []
    is_mirrored = False
    given = _arguments(versions, call)
    for key, node in given.items():
        value, held = literal(node), versions.held(node)
        requirement = _REQUIREMENT.fullmatch(value) if isinstance(value, str) else None
        if requirement:
            package, value = dashed(requirement[1]).replace("-", "_"), requirement[2]
        if held or value in list(PACKAGE_WORDS):
            package = held.package if held else PACKAGE_WORDS[value]
            is_mirrored = bool(clauses and held)
        elif value in list(SIGNS) or versions.source.dotted(node).startswith("operator."):
            sign = _FUNCTION_SIGNS.get(last_name(node), value)
        elif isinstance(value, str) and _CLAUSE.match(value):
            found = [_CLAUSE.fullmatch(each) for each in value.split(",")]
            if not all(found):
                return []
            clauses += [(each[1], each[2], node) for each in found if each]
        elif type(value) is int and key == 0:
            parts = [literal(each) for each in call.args if type(literal(each)) is int]
            clauses.append(("", _bound(parts), node))
        elif isinstance(value, (str, float, tuple)) and _bound(value):
            clauses.append((_sign_said(words(str(key))), _bound(value), node))
    if is_mirrored or (len(clauses) > 1 and not all(own for own, _, _ in clauses)):
        return []
    held = Held(package, Form.PARSED, parse, is_certain=False)
    signs = [(own or sign or ">=", bound, node) for own, bound, node in clauses]
    return [
        Gate(call, Kind.HELPER, held, _comparer(held, how, bound, is_parsed=True), how, bound, node)
        for how, bound, node in signs
        if how in SIGNS
    ]


def _sign_said(said: list[str]) -> str:
    text = f" {' '.join(said)} "
    for sign, phrases in _PHRASES.items():
        if any(f" {phrase} " in text for phrase in phrases.split("|")):
            return _OPPOSITES[sign] if {"no", "not"} & set(said) else sign
    return ""
