"""Reading `def` and `class`. Each becomes a *unit*: a piece of code with callers of its own.

    def _wrap(f):
        return torch.amp.custom_fwd(f) if IS_NEW else f

    IS_NEW = torch.__version__ >= "2.4"

A function's body may use names that the module binds further down, as `IS_NEW` is here. So the body
is put aside, and read once the code around it has been read. A class's body runs at once.
"""

from __future__ import annotations

import ast
from functools import partial
from typing import Callable, List

from ...releases.changes import last_names
from ...releases.history import Name
from ...trees import FUNCTIONS, last_name
from ..syntax.scopes import Scope
from . import conditions, guards, guesses, helpers, operations, patches
from .annotations import instance_of
from .conditions import truth
from .expressions import (
    evaluate,
    parameters_of,
    use_as_a_class_or_function,
)
from .guards import UNKNOWN, Guard
from .problems import Access, Action, Shape
from .reading import Binding, Reading
from .summary import MODULE_UNIT, Unit
from .values import (
    NONE,
    NOT_YET_SET,
    Defined,
    ForeignObject,
    Instance,
    Query,
    Super,
    Truth,
    Value,
    choice,
    is_same,
    pending,
)

ReadBlock = Callable[[Reading, List[ast.stmt]], None]


def define_function(reading: Reading, node: ast.FunctionDef, read_block: ReadBlock) -> None:
    decorators = [last_name(decorator) for decorator in node.decorator_list]
    owner = reading.summary.units[reading.at.parent]
    unit = _unit(reading, node)
    unit.takes_self = owner.is_class and "staticmethod" not in decorators
    unit.is_property = any(decorator.endswith("property") for decorator in decorators)
    parameters = parameters_of(node.args)
    unit.parameters = (
        *(parameter.arg for parameter in parameters),
        *["**"] * bool(node.args.kwarg),
    )
    unit.is_lazy = isinstance(node, ast.AsyncFunctionDef)
    defaults = _defaults(reading, node.args)
    values = {parameter.arg: _declared(reading, parameter.annotation) for parameter in parameters}
    for collecting in filter(None, (node.args.vararg, node.args.kwarg)):
        values[collecting.arg] = None
    declared_result = _declared(reading, node.returns)
    defined = _define(reading, node, unit)

    instance = reading.at.instance
    if unit.takes_self and parameters:
        kind = Defined(defined.path, reading.at.parent)
        is_on_class = "classmethod" in decorators or node.name == "__new__"
        instance = None if is_on_class else Instance(kind)
        values[parameters[0].arg] = instance or kind
        if node.name in last_names():
            shape = Shape(0, unit.parameters, has_double_star="**" in unit.parameters)
            inherited = operations.receiver(instance and Super(kind), node.name)
            reading.use(node, inherited, Access(Action.OVERRIDE, (node.name,), shape))
    outer = reading.at.scope

    def read_body() -> None:
        with reading.inside(defined.unit, outer, instance):
            if len(parameters) > unit.takes_self:
                unit.tests_arguments = helpers.may_test_its_arguments(reading, defined.unit)
            _bind_parameters(reading, unit, values, defaults)
            if not parameters:
                _bind_remembered_answer(reading, node)
            read_block(reading, node.body)
            _finish_function(reading, unit, declared_result)

    reading.deferred.unread[defined.unit] = read_body
    reading.deferred.functions[defined.unit] = node


def _defaults(reading: Reading, given: ast.arguments) -> dict[str, Value]:
    positional = [*getattr(given, "posonlyargs", []), *given.args]
    with_defaults = positional[len(positional) - len(given.defaults) :] + given.kwonlyargs
    pairs = zip(with_defaults, [*given.defaults, *given.kw_defaults])
    return {parameter.arg: evaluate(reading, default) for parameter, default in pairs if default}


def _declared(reading: Reading, annotation: ast.expr | None) -> Value:
    if annotation is None:
        return None
    return instance_of(reading, annotation, is_evaluated=reading.evaluates_annotations)


def _bind_parameters(
    reading: Reading, unit: Unit, declared: dict[str, Value], defaults: dict[str, Value]
) -> None:
    function, passed = reading.at.unit, reading.deferred.passed
    for position, (name, value) in enumerate(declared.items(), start=-unit.takes_self):
        version = passed.get((function, position), passed.get((function, name)))
        if unit.tests_arguments and (value is None or type(value) is ForeignObject):
            guess = version or guesses.version_named(name) or value
            value = pending(
                Query.ARGUMENT, function, position, name, defaults.get(name), guess=guess
            )
        else:
            value = version or value
        reading.bind(name, Binding(value, is_a_parameter=True))


def _bind_remembered_answer(reading: Reading, node: ast.FunctionDef) -> None:
    """For a function that works its answer out once, and keeps it in a global variable.

    If the variable starts as None and nothing else assigns it, it can hold only that answer.
    """
    for statement in node.body:
        for name in statement.names if isinstance(statement, ast.Global) else ():
            if reading.volatile.get(name) == [node] and _starts_as_none(reading, name):
                reading.at.remembered = name
                reading.bind(name, Binding(NOT_YET_SET))


def _starts_as_none(reading: Reading, name: str) -> bool:
    binding = reading.at.scope.look_up(name)
    is_none = (
        binding and binding.expression and reading.notes.values.get(binding.expression) == NONE
    )
    return bool(is_none)


def _finish_function(reading: Reading, unit: Unit, declared_result: Value) -> None:
    record_attributes(reading)
    unit.patches = patches.of_the_unit(reading)
    if unit.is_lazy:  # the call only makes a generator or a coroutine
        return
    endings = [*reading.at.returned, (reading.at.reached, NONE)]
    unit.finishes = guards.any_of(guard for guard, _ in endings)
    unit.result = declared_result if type(declared_result) is Name else choice(endings)
    if unit.result is None:
        unit.result = declared_result


def record_attributes(reading: Reading) -> None:
    """Add what a method leaves on `self` to its class's attributes.

    The methods may run in any order, so an attribute may have the value that any of them gave it.
    """
    if reading.at.instance is None:
        return
    attributes = reading.summary.units[reading.at.instance.kind.unit].attributes
    for name in reading.at.assigned_on_self:
        binding = reading.at.scope.names.get(f"self.{name}")
        if binding is not None:
            value = attributes.setdefault(name, binding.value)
            if not is_same(value, binding.value):
                attributes[name] = choice([(UNKNOWN, value), (UNKNOWN, binding.value)])


def define_class(reading: Reading, node: ast.ClassDef, read_block: ReadBlock) -> None:
    unit = _unit(reading, node)
    unit.is_class = True
    unit.bases = tuple(evaluate(reading, base) for base in node.bases)
    for base, value in zip(node.bases, unit.bases):
        use_as_a_class_or_function(reading, base, value, Access(Action.SUBCLASS))
    for keyword in node.keywords:
        evaluate(reading, keyword.value)
    outer, parent, before = reading.at.scope, reading.at.parent, reading.at.reached
    defined = _define(reading, node, unit)
    reading.at.scope, reading.at.parent = Scope("class", outer), defined.unit
    reading.at.reached = unit.defined_when
    read_block(reading, node.body)
    unit.members = {name: binding.value for name, binding in reading.at.scope.names.items()}
    unit.defined_when = guards.narrowed(unit.defined_when, _passes(unit.members.get("pytestmark")))
    reading.at.scope, reading.at.parent = outer, parent
    # A marker skips the class, and not the lines after it.
    if reading.at.reached is unit.defined_when or node.decorator_list:
        reading.at.reached = before
    device = guesses.device_named(node.name)
    if device:  # only someone who has the device uses a class such as XPUAccelerator
        unit.defined_when = guards.both(unit.defined_when, conditions.has_device(device))


def _unit(reading: Reading, node: ast.FunctionDef | ast.ClassDef) -> Unit:
    """Evaluate the decorators, and work out who can reach the definition."""
    is_run = guards.all_of(_decorated(reading, decorator) for decorator in node.decorator_list)
    is_nested = reading.at.scope.kind == "function"
    is_registered = not all(_only_wraps(reading, decorator) for decorator in node.decorator_list)
    is_private = (is_nested or guesses.is_private(node.name)) and not is_registered
    return Unit(
        node.name, reading.at.parent, guards.narrowed(reading.at.reached, is_run), is_private
    )


def _decorated(reading: Reading, decorator: ast.expr) -> Guard:
    value = evaluate(reading, decorator)
    # The decorator may be a gate itself, as `@require_torch_version("2.4")` is.
    if decorator in reading.notes.gates and type(value) is Truth:
        if guesses.demands(last_name(decorator)):
            return value.guard
        return guards.ALWAYS
    as_a_decorator = Access(Action.CALL, (), Shape(1, (), is_decorator=True))
    use_as_a_class_or_function(reading, decorator, value, as_a_decorator)
    return _passes(value)


def _passes(marker: Value) -> Guard:
    guard = truth(operations.passes(marker))
    return guards.ALWAYS if guard is UNKNOWN else guard


def _only_wraps(reading: Reading, decorator: ast.expr) -> bool:
    value = reading.notes.values.get(getattr(decorator, "func", decorator))
    return guesses.keeps_the_function(last_name(decorator), value)


def _define(reading: Reading, node: ast.FunctionDef | ast.ClassDef, unit: Unit) -> Defined:
    defined = reading.add_unit(unit)
    is_setter = any(
        last_name(decorator) in ("setter", "deleter") for decorator in node.decorator_list
    )
    if not is_setter:
        reading.bind(node.name, Binding(defined))
    return defined


def finish_module(reading: Reading) -> None:
    """Read the functions' bodies, now that all of the module's names are bound."""
    module = reading.summary.units[MODULE_UNIT]
    module.members = {name: binding.value for name, binding in reading.at.scope.names.items()}
    module.finishes = guards.narrowed(reading.at.reached, _passes(module.members.get("pytestmark")))
    module.patches = patches.of_the_unit(reading)
    deferred = reading.deferred
    while deferred.unread:
        for unit in sorted(deferred.unread, key=partial(_turn_of, reading)):
            deferred.read(unit)
    for statement in reading.document.tree.body:
        target = getattr(statement, "targets", [getattr(statement, "target", None)])[0]
        name = statement.name if isinstance(statement, FUNCTIONS) else last_name(target)
        if name and helpers.reads_a_version(reading, statement):
            reading.summary.mentions[name] = frozenset(helpers.mentioned_in(statement))


def _turn_of(reading: Reading, unit: int) -> tuple[bool, bool]:
    """A function that may pass a version on is read before one that may be given it."""
    parameters = reading.summary.units[unit].parameters
    return not helpers.gives_a_version(reading, unit), guesses.may_be_given_a_version(parameters)
