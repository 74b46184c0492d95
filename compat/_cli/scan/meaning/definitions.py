"""Reading the definitions of functions and classes into units."""

from __future__ import annotations

import ast
import re
from functools import partial
from typing import Callable, List

from ...releases.changes import last_names
from ...releases.history import Name
from ...trees import FUNCTIONS, last_name
from ..syntax.scopes import Scope
from . import guards, guesses, operations
from .annotations import instance_of
from .expressions import evaluate, parameters_of
from .guards import UNKNOWN, Guard
from .operations import truth
from .problems import Access, Action, Shape
from .reading import Binding, Reading
from .summary import MODULE_UNIT, Unit
from .values import NONE, Defined, Instance, Parameter, Truth, Value, choice, is_same

ReadBlock = Callable[[Reading, List[ast.stmt]], None]
ABOUT_VERSIONS = re.compile("version|torch", re.IGNORECASE)
_MAX_HELPER_LINES = 60  # a longer function is not taken for a helper that tests a version


def define_function(reading: Reading, node: ast.FunctionDef, read_block: ReadBlock) -> None:
    decorators = [last_name(each) for each in node.decorator_list]
    owner = reading.summary.units[reading.parent]
    unit = _unit(reading, node)
    unit.takes_self = owner.is_class and "staticmethod" not in decorators
    unit.is_property = any(each.endswith("property") for each in decorators)
    parameters = parameters_of(node.args)
    unit.parameters = (*(each.arg for each in parameters), *["**"] * bool(node.args.kwarg))
    for default in filter(None, [*node.args.defaults, *node.args.kw_defaults]):
        evaluate(reading, default)
    values = {each.arg: _declared(reading, each.annotation) for each in parameters}
    for collecting in filter(None, (node.args.vararg, node.args.kwarg)):
        values[collecting.arg] = None
    declared_result = _declared(reading, node.returns)
    defined = _define(reading, node, unit)

    instance = reading.instance
    if unit.takes_self and parameters:
        kind = Defined(defined.path, reading.parent)
        is_on_class = "classmethod" in decorators or node.name == "__new__"
        instance = None if is_on_class else Instance(kind)
        values[parameters[0].arg] = instance or kind
        if node.name in last_names():
            shape = Shape(0, unit.parameters, has_double_star="**" in unit.parameters)
            inherited = operations.receiver(operations.base_of(instance), node.name)
            reading.use(node, inherited, Access(Action.OVERRIDE, (node.name,), shape))
    is_helper = "version" in _source(reading, node, _MAX_HELPER_LINES).lower()
    outer = reading.scope

    def read_body() -> None:
        if reading.unread.pop(defined.unit, None) is None:
            return
        with reading.inside(defined.unit, outer):
            reading.instance, reading.is_evaluated = instance, True
            _bind_parameters(reading, unit, values, is_helper)
            read_block(reading, node.body)
            _finish_function(reading, unit, declared_result)

    reading.unread[defined.unit] = read_body
    if is_helper:
        reading.version_functions[defined.unit] = read_body


def _declared(reading: Reading, annotation: ast.expr | None) -> Value:
    if annotation is None:
        return None
    return instance_of(reading, annotation, is_evaluated=reading.evaluates_annotations)


def _source(reading: Reading, node: ast.stmt, most: int) -> str:
    """The lines of a short statement, and otherwise ""."""
    last: ast.AST = node
    while isinstance(getattr(last, "body", None), list):  # Python 3.7 has no end_lineno
        last = (getattr(last, "orelse", None) or vars(last)["body"])[-1]
    end = getattr(node, "end_lineno", None) or vars(last)["lineno"] + 3
    return (
        "\n".join(reading.document.lines[node.lineno - 1 : end]) if end - node.lineno < most else ""
    )


def _bind_parameters(
    reading: Reading, unit: Unit, values: dict[str, Value], is_helper: bool
) -> None:
    for position, (name, value) in enumerate(values.items(), start=-unit.takes_self):
        passed = reading.passed.get(
            (reading.unit, position), reading.passed.get((reading.unit, name))
        )
        if value is None and is_helper and not passed and not guesses.version_named(name):
            value = Parameter(position, name)
        reading.bind(name, Binding(passed or value))


def _finish_function(reading: Reading, unit: Unit, declared_result: Value) -> None:
    endings = [*reading.returned, (reading.reached, NONE)]
    unit.finishes = guards.any_of(guard for guard, _ in endings)
    unit.result = declared_result if type(declared_result) is Name else choice(endings)
    if unit.result is None:
        unit.result = declared_result
    if reading.instance is None:
        return
    attributes = reading.summary.units[reading.instance.kind.unit].attributes
    for name, binding in reading.scope.names.items():
        if name.startswith("self."):
            # Any of the methods may have run last.
            name, value = name[len("self.") :], binding.value
            if name in attributes and not is_same(attributes[name], value):
                value = choice([(UNKNOWN, attributes[name]), (UNKNOWN, value)])
            attributes[name] = value


def define_class(reading: Reading, node: ast.ClassDef, read_block: ReadBlock) -> None:
    unit = _unit(reading, node)
    unit.is_class = True
    unit.bases = tuple(evaluate(reading, each) for each in node.bases)
    for keyword in node.keywords:
        evaluate(reading, keyword.value)
    outer, parent, before = reading.scope, reading.parent, reading.reached
    defined = _define(reading, node, unit)
    reading.scope, reading.parent = Scope("class", outer), defined.unit
    reading.reached = unit.defined_when
    read_block(reading, node.body)
    unit.members = {name: binding.value for name, binding in reading.scope.names.items()}
    unit.defined_when = guards.narrowed(unit.defined_when, _passes(unit.members.get("pytestmark")))
    reading.scope, reading.parent = outer, parent
    if reading.reached is unit.defined_when or node.decorator_list:  # a marker stops only the class
        reading.reached = before
    device = guesses.device_named(node.name)
    if device:  # only someone who has the device uses a class such as XPUAccelerator
        unit.defined_when = guards.both(unit.defined_when, operations.has_device(device))


def _unit(reading: Reading, node: ast.FunctionDef | ast.ClassDef) -> Unit:
    """Evaluate the decorators, and work out who can reach the definition."""
    is_run = guards.all_of(_decorated(reading, each) for each in node.decorator_list)
    is_nested = reading.scope.kind == "function"
    is_registered = not all(_only_wraps(reading, each) for each in node.decorator_list)
    is_private = (is_nested or guesses.is_private(node.name)) and not is_registered
    return Unit(node.name, reading.parent, guards.narrowed(reading.reached, is_run), is_private)


def _decorated(reading: Reading, decorator: ast.expr) -> Guard:
    value = evaluate(reading, decorator)
    if decorator in reading.gates and type(value) is Truth:  # as in `@require_torch_version("2.4")`
        return value.guard if guesses.demands(last_name(decorator)) else guards.ALWAYS
    if type(value) is Name:
        reading.use(decorator, value, Access(Action.CALL, (), Shape(1, ())))
        return guards.ALWAYS
    return _passes(value)


def _passes(marker: Value) -> Guard:
    guard = truth(operations.passes(marker))
    return guards.ALWAYS if guard is UNKNOWN else guard


def _only_wraps(reading: Reading, decorator: ast.expr) -> bool:
    value = reading.values.get(getattr(decorator, "func", decorator))
    is_torchs = type(value) is Name and not re.search("register|library", str(value))
    return is_torchs or guesses.keeps_the_function(last_name(decorator))


def _define(reading: Reading, node: ast.FunctionDef | ast.ClassDef, unit: Unit) -> Defined:
    defined = reading.add_unit(unit)
    is_setter = any(last_name(each) in ("setter", "deleter") for each in node.decorator_list)
    if not is_setter:
        reading.bind(node.name, Binding(defined))
    return defined


def finish_module(reading: Reading) -> None:
    """Read the functions' bodies, now that all of the module's names are bound."""
    module = reading.summary.units[MODULE_UNIT]
    module.members = {name: binding.value for name, binding in reading.scope.names.items()}
    module.finishes = guards.narrowed(reading.reached, _passes(module.members.get("pytestmark")))
    while reading.unread:
        for unit in sorted(reading.unread, key=partial(_turn_of, reading)):
            if unit in reading.unread:
                reading.unread[unit]()
    reading.version_functions.clear()  # they refer back to the reading, which would keep the tree
    for statement in reading.document.tree.body:
        target = getattr(statement, "targets", [getattr(statement, "target", None)])[0]
        name = statement.name if isinstance(statement, FUNCTIONS) else last_name(target)
        if ABOUT_VERSIONS.search(name):
            source = _source(reading, statement, _MAX_HELPER_LINES)
            reading.summary.words[name] = frozenset(re.findall(r"\w+", source))


def _turn_of(reading: Reading, unit: int) -> tuple[bool, bool]:
    """A function that may pass a version on is read before one that may be given it."""
    takes_a_version = "version" in " ".join(reading.summary.units[unit].parameters).lower()
    return unit not in reading.version_functions, takes_a_version
