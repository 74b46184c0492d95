"""Reading a file's conditions, and on which versions each piece of its code is reached."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from typing import Any, Iterator

from ..releases import index
from ..releases.index import Name
from .conditions import (
    Condition,
    all_of,
    always,
    any_of,
    negated,
    never,
    of_gate,
    of_presence,
    one_of,
    unknown,
)
from .definitions import OPEN_FILES, defined_at
from .gates import Gate, gates_in, is_enforced
from .source import FUNCTIONS, Source, last_name, literal
from .uses import Use, name_of, uses_in
from .versions import Versions

_EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_EXIT_CALLS = ("exit", "skip", "skipTest", "xfail")
# Another file is opened only for a name that may be a flag or a helper about releases.
_ABOUT_RELEASES = re.compile(
    r"torch|version|onnx|avail|support|(^|_)(pt|ort|has|have|is|with|use|can|check)(_|\d|$)", re.I
)


class Flow:
    """`across_files` also follows flags and helpers into the project's other files."""

    def __init__(self, source: Source, *, across_files: bool) -> None:
        self.source = source
        self.versions = Versions(source)
        self._across_files = across_files
        self._gates: dict[ast.AST, list[Gate]] = {}
        self._conditions: dict[ast.AST, Condition] = {}
        self._reached: dict[ast.AST, Condition] = {}
        self._blocks: dict[ast.AST, list[Condition]] = {}
        self._uses: list[Use] | None = None

    def gates(self, node: ast.expr) -> list[Gate]:
        if node not in self._gates:
            self._gates[node] = gates_in(self.versions, node)
        return self._gates[node]

    def uses(self) -> list[Use]:
        if self._uses is None:
            self._uses = uses_in(self.source)
        return self._uses

    def condition(self, node: ast.expr) -> Condition:
        """Whether the expression is true."""
        if node not in self._conditions:
            self._conditions[node] = unknown  # ends a circle
            self._conditions[node] = self._read(node)
        return self._conditions[node]

    def _read(self, node: ast.expr) -> Condition:
        if isinstance(node, ast.BoolOp):
            join = all_of if isinstance(node.op, ast.And) else any_of
            return join(map(self.condition, node.values))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return negated(self.condition(node.operand))
        if isinstance(node, ast.IfExp):
            test = self.condition(node.test)
            sides = [(test, node.body), (negated(test), node.orelse)]
            return one_of([(when, self.condition(side)) for when, side in sides])
        if last_name(node) == "TYPE_CHECKING":
            return never
        gates = self.gates(node)
        if gates:
            is_whole = len(gates) >= len(getattr(node, "ops", []))
            return all_of([*map(of_gate, gates), always if is_whole else unknown])
        if isinstance(node, ast.Compare):
            return self._compared(node)
        if isinstance(node, ast.Call):
            return self._called(node)
        if isinstance(node, (ast.Name, ast.Attribute)):
            return self._flag(node)
        value = literal(node, otherwise=...)
        if value is ...:
            return unknown
        return always if value else never

    def _compared(self, node: ast.Compare) -> Condition:
        """`found is not None`, or `"keyword" in inspect.signature(function).parameters`."""
        op, right = node.ops[0], node.comparators[0]
        found: Condition = unknown
        if isinstance(op, (ast.Is, ast.IsNot)) and literal(right, otherwise=...) is None:
            found = self._is_there(node.left)
            return found if isinstance(op, ast.IsNot) else negated(found)
        if isinstance(op, (ast.In, ast.NotIn)) and isinstance(literal(node.left), str):
            among = self.source.follow(right)
            call = self.source.follow(among.value) if isinstance(among, ast.Attribute) else among
            if isinstance(call, ast.Call) and call.args:
                if last_name(call) in ("signature", "getfullargspec"):
                    name = name_of(self.source, call.args[0])
                    found = _has(name and name._replace(keyword=literal(node.left)))
                elif last_name(call) == "dir":
                    found = _has(name_of(self.source, call.args[0], literal(node.left)))
        return negated(found) if isinstance(op, ast.NotIn) else found

    def _is_there(self, node: ast.expr) -> Condition:
        """For a name that is None on releases that lack it. Others may be falsy and not None."""
        if last_name(self.source.follow(node)) in ("getattr", "find_spec"):
            return self.condition(node)
        binders = self.source.binders(node) if isinstance(node, ast.Name) else []
        if any(isinstance(binder, ast.alias) for binder in binders):
            return self.condition(node)
        return unknown

    def _called(self, call: ast.Call) -> Condition:
        name, values = last_name(call), [literal(each, otherwise=...) for each in call.args]
        if name == "bool" and call.args:
            return self.condition(call.args[0])
        is_probe = name == "hasattr" or (name == "getattr" and values[2:] in ([None], [False]))
        if is_probe and len(values) > 1 and isinstance(values[1], str):
            return _has(name_of(self.source, call.args[0], values[1]))
        if name == "find_spec" and values and str(values[0]).startswith(("torch.", "onnxruntime.")):
            return _has(Name(values[0], values[0].count(".") + 1))
        flow, binders = self._definition(call.func)
        if last_name(getattr(call.func, "value", None)) in ("self", "cls"):
            binders = [each for each in self.source.all(ast.FunctionDef) if each.name == name]
        if len(binders) != 1 or not isinstance(binders[0], ast.FunctionDef):
            return unknown
        if len(values) == 1 and isinstance(values[0], str) and values[0][:1].isdigit():
            return flow._with_bound(binders[0], call.args[0])
        return flow._result_of(binders[0])

    def _with_bound(self, function: ast.FunctionDef, bound: ast.expr) -> Condition:
        """A wrapper such as `def serves(v): return is_torch_version(">=", v) and ...`."""
        last, parameters = function.body[-1], [each.arg for each in function.args.args]
        returns = [node for node in ast.walk(function) if isinstance(node, ast.Return)]
        if returns != [last] or not parameters:
            return unknown
        value = returns[0].value
        is_and = isinstance(value, ast.BoolOp) and isinstance(value.op, ast.And)
        found: list[Condition] = []
        for test in vars(value)["values"] if is_and else [value]:
            gates = []
            if isinstance(test, ast.Call):
                given = [bound if last_name(each) == parameters[-1] else each for each in test.args]
                gates = gates_in(self.versions, ast.Call(test.func, given, test.keywords))
            found += list(map(of_gate, gates)) or [unknown]
        return all_of(found)

    def _result_of(self, function: ast.FunctionDef) -> Condition:
        if function not in self._conditions:
            self._conditions[function] = unknown  # ends a circle
            returns = [
                node
                for node in ast.walk(function)
                if isinstance(node, ast.Return) and self.source.scope(node) is function
            ]
            results = [
                (self.reached(each), self.condition(each.value) if each.value else never)
                for each in returns
            ]
            self._conditions[function] = one_of([*results, (self._ends(function.body), never)])
        return self._conditions[function]

    def _flag(self, node: ast.Name | ast.Attribute) -> Condition:
        """A name is true as the assignments that may have run say."""
        flow, binders = self._definition(node)
        if isinstance(node, ast.Attribute) and last_name(node.value) == "self":
            flow, binders = self, self._attribute_targets(node)
        elif flow is self and binders and self.source.scope(binders[0]) is self.source.scope(node):
            place = self.source.place
            binders = [binder for binder in binders if place(binder) < place(node)]
        choices: list[tuple[Condition, Condition]] = []
        for binder in sorted(binders, key=flow.source.place):
            value, when = flow.source.assigned(binder), flow.reached(binder)
            if isinstance(binder, ast.alias):
                choices.append(
                    (all_of([when, flow._succeeds([flow.source.statement(binder)])]), always)
                )
            else:
                choices.append((when, flow.condition(value) if value else unknown))
        if len(binders) == 1:
            return unknown if isinstance(binders[0], ast.alias) else choices[0][1]
        return one_of(choices)

    def _attribute_targets(self, node: ast.Attribute) -> list[ast.AST]:
        """Each `self.name = ...` for this name. A constant may be a default that callers change."""
        targets: list[ast.AST] = list(self.source.stored_attributes().get(node.attr, []))
        if any(literal(self.source.assigned(each), otherwise=...) is not ... for each in targets):
            return []
        return targets

    def _definition(self, node: ast.expr) -> tuple[Flow, list[ast.AST]]:
        if not (self._across_files and _ABOUT_RELEASES.search(last_name(node))):
            binders = self.source.binders(node) if isinstance(node, ast.Name) else []
            return self, binders
        source, binders = defined_at(self.source, node)
        return self if source is self.source else _flow_of(source), binders

    def reached(self, node: ast.AST) -> Condition:
        """False for the versions on which this node cannot run."""
        if node not in self._reached:
            self._reached[node] = unknown  # ends a circle
            parent = self.source.parents.get(node)
            found: Condition = always
            if parent is not None:
                found = all_of([self.reached(parent), *self._guards(parent, node)])
            self._reached[node] = found
        return self._reached[node]

    def _guards(self, parent: ast.AST, child: ast.AST) -> Iterator[Condition]:
        """What must hold for a child to run, once its parent does."""
        field, siblings = _place_in(parent, child)
        earlier = siblings[: siblings.index(child)]
        if isinstance(child, ast.stmt):
            yield self._after(siblings)[len(earlier)]
        if isinstance(parent, (ast.If, ast.IfExp, ast.While)) and field == "body":
            yield self.condition(parent.test)
        elif isinstance(parent, (ast.If, ast.IfExp, ast.Assert)) and field in ("orelse", "msg"):
            yield negated(self.condition(parent.test))
        elif isinstance(parent, ast.BoolOp):
            tests = list(map(self.condition, earlier))
            yield all_of(tests) if isinstance(parent.op, ast.And) else negated(any_of(tests))
        elif field in ("elt", "key", "value") and hasattr(parent, "generators"):
            yield all_of(self.condition(test) for each in parent.generators for test in each.ifs)
        elif isinstance(parent, ast.Try):
            yield self._in_try(parent, field, earlier)
        elif isinstance(parent, (*FUNCTIONS, ast.ClassDef)) and field == "body":
            yield all_of(map(self._not_skipped, parent.decorator_list))
            yield self._constructed(parent)

    def _constructed(self, method: ast.AST) -> Condition:
        """A method runs only if its class's constructor did not refuse."""
        owner = self.source.parents[method]
        for each in owner.body if isinstance(owner, ast.ClassDef) else []:
            if isinstance(each, ast.FunctionDef) and each.name == "__init__" and each is not method:
                return self._ends(each.body)
        return always

    def _in_try(self, statement: ast.Try, field: str, earlier: list[ast.stmt]) -> Condition:
        if field == "body":
            return self._succeeds(earlier)
        succeeds = self._succeeds(statement.body)
        if field == "handlers" and succeeds is not always:
            return negated(succeeds)
        return succeeds if field == "orelse" else always

    def _succeeds(self, statements: list[ast.stmt]) -> Condition:
        """Whether the releases have every name that these statements use for certain."""
        if not self._across_files:  # the index is not loaded
            return always
        inside = [use for use in self.uses() if self.source.statement(use.node) in statements]
        return all_of(_has(use.name) for use in inside)

    def _not_skipped(self, decorator: ast.expr) -> Condition:
        name = last_name(decorator)
        if not isinstance(decorator, ast.Call):
            return always
        if name in ("skipif", "skipIf", "skipUnless") and decorator.args:
            test = self.condition(decorator.args[0])
            return test if name == "skipUnless" else negated(test)
        if name.lower().startswith("require"):
            return all_of(map(of_gate, self.gates(decorator)))
        return always

    def _ends(self, statements: list[ast.stmt]) -> Condition:
        """Whether the code after these statements may run."""
        return all_of(map(self._goes_on, statements))

    def _after(self, block: list[ast.stmt]) -> list[Condition]:
        """`_ends` for each start of a block, worked out once for all of its statements."""
        if block[0] not in self._blocks:
            found = self._blocks[block[0]] = [always] * len(block)
            exits: list[Condition] = []
            for place, statement in enumerate(block[:-1], start=1):
                goes_on = self._goes_on(statement)
                found[place] = found[place - 1]
                if goes_on not in (always, unknown):
                    exits.append(goes_on)
                    found[place] = all_of(exits)
        return self._blocks[block[0]]

    def _goes_on(self, statement: ast.stmt) -> Condition:
        if isinstance(statement, ast.FunctionDef):
            return always
        if statement not in self._conditions:
            self._conditions[statement] = unknown  # ends a circle
            self._conditions[statement] = self._read_statement(statement)
        return self._conditions[statement]

    def _read_statement(self, statement: ast.stmt) -> Condition:
        if isinstance(statement, _EXITS):
            return never
        if isinstance(statement, ast.Assert):
            return self.condition(statement.test)
        if isinstance(statement, ast.If):
            body, orelse = self._ends(statement.body), self._ends(statement.orelse)
            if body is always and orelse is always:
                return always
            test = self.condition(statement.test)
            return any_of([all_of([test, body]), all_of([negated(test), orelse])])
        if isinstance(statement, ast.Try):
            succeeds = self._succeeds(statement.body)
            fails = unknown if succeeds is always else negated(succeeds)
            handled = all_of([fails, any_of(self._ends(each.body) for each in statement.handlers)])
            unhindered = all_of([succeeds, self._ends(statement.body + statement.orelse)])
            return any_of([unhindered, handled])
        value = getattr(statement, "value", None)
        if isinstance(statement, ast.Assign) and last_name(statement.targets[0]) == "pytestmark":
            return all_of(map(self._not_skipped, getattr(value, "elts", [value])))
        if isinstance(statement, ast.Expr) and isinstance(value, ast.Call):
            return self._returns(value)
        return always

    def _returns(self, call: ast.Call) -> Condition:
        if last_name(call) in _EXIT_CALLS:
            return never
        if self.gates(call) and is_enforced(self.source, call):
            return all_of(map(of_gate, self.gates(call)))
        flow, binders = self._definition(call.func)
        if len(binders) != 1 or not isinstance(binders[0], ast.FunctionDef):
            return always
        if any(isinstance(node, ast.Return) for node in ast.walk(binders[0])):
            return always
        return flow._ends(binders[0].body)


@lru_cache(maxsize=OPEN_FILES)
def _flow_of(source: Source) -> Flow:
    return Flow(source, across_files=True)


def _has(name: Name | None) -> Condition:
    if name is None:
        return unknown
    return of_presence(name.framework, index.presence(name))


def _place_in(parent: ast.AST, child: ast.AST) -> tuple[str, list[Any]]:
    for field, value in ast.iter_fields(parent):
        siblings = value if isinstance(value, list) else [value]
        if child in siblings:
            return field, siblings
    raise AssertionError("a child is in one of its parent's fields")
