"""Reading an expression: its value, and the uses and references inside it.

    HAS_AMP and torch.amp.autocast("cuda")

This gives `torch.amp.autocast` a value, and records one use of it, with the arguments of the call.
The use's guard includes `HAS_AMP`, since `and` runs its right side only if the left one is true.

There is one function for each kind of node, and `_READERS` at the end lists them. What an operation
gives for its operands' values is in `operations.py`, which the linker shares.
"""

from __future__ import annotations

import ast
import builtins
import operator
from functools import lru_cache
from typing import Any, Callable

from ...._versions.names import FRAMEWORKS
from ...releases import index
from ...releases.changes import last_names, stand_ins, switches
from ...releases.history import Name, flag, history, named
from ...releases.signatures import signatures
from ...trees import last_name, literal
from ..syntax.scopes import Scope
from . import conditions, gates, guards, guesses, imports, operations, patches
from .conditions import truth
from .guards import NEVER, UNKNOWN, Guard
from .helpers import gives_a_version
from .operations import Arguments
from .problems import Access, Action, Shape
from .reading import Binding, Reading
from .summary import NOTHING_CAUGHT, Import, Unit
from .values import (
    NONE,
    Choice,
    Constant,
    Defined,
    Foreign,
    ForeignObject,
    Installed,
    Instance,
    Items,
    Marker,
    Module,
    Pending,
    Query,
    Super,
    Table,
    Truth,
    Value,
    choice,
    may_be_a_frameworks,
    pending,
    settled,
)

_SIGNS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_SIGNS.update({ast.In: "in", ast.NotIn: "not in", ast.Is: "is", ast.IsNot: "is not"})
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_ARITHMETIC.update({ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv})
# What a name means if the file does not bind it. A star import may have brought torch.
_UNBOUND: dict[str, Value] = {name: Foreign(f"builtins.{name}") for name in dir(builtins)}
_UNBOUND["torch"] = Name(("torch",))
_READ = Access(Action.READ)
_ISINSTANCE = Access(Action.ISINSTANCE)
_IMPORTERS = ("importlib.import_module", "pytest.importorskip")
_MAX_NUMBER = 10**18  # Python refuses to print an integer of thousands of digits
_FLAGS = (Truth, Choice, Pending)  # the values that may guard a line
# These builtins run a generator expression to its end, or as far as they need it.
_CONSUMERS = ("all", "any", "dict", "list", "max", "min", "next", "set", "sorted", "sum", "tuple")


def evaluate(reading: Reading, node: Any) -> Value:
    value = (_READERS.get(type(node).__name__) or _other)(reading, node)
    if value is not None:
        reading.notes.values[node] = value
    return value


def condition(reading: Reading, node: ast.expr) -> Guard:
    """Evaluate an expression, and say whether it is true."""
    value, name = evaluate(reading, node), last_name(node)
    is_literal = type(node).__name__ in ("Constant", "NameConstant", "Num")
    if name == "TYPE_CHECKING" or (is_literal and value == Constant(False)):
        return NEVER
    device = guesses.device_named(_spelling_of(reading, node))
    if device and type(value) is Pending:  # the linker believes this only if it finds no code
        value = value._replace(guess=Truth(conditions.has_device(device)))
    elif device and (value is None or type(value) is Foreign):
        return conditions.has_device(device)
    return truth(value)


def _spelling_of(reading: Reading, node: ast.expr) -> str:
    """The name that a condition's value came by, as the `use_xpu` of `flag = options.use_xpu`.

    What this file calls its own variable says nothing, since the variable's code can be read.
    """
    binding = reading.notes.bindings.get(node)
    if binding is None:
        return last_name(node)
    if binding.expression is not None:
        if type(binding.expression) is ast.Name:
            return ""
        return last_name(binding.expression)
    return binding.imported_as or (last_name(node) if binding.is_a_parameter else "")


def _other(reading: Reading, node: Any) -> Value:
    for child in ast.iter_child_nodes(node):
        if child._fields:  # an operator has none
            evaluate(reading, child)
    return None


def _constant(reading: Reading, node: Any) -> Value:
    value = node.value if type(node) is ast.Constant else ast.literal_eval(node)
    # Such a string may name a function, for getattr or in `__all__`.
    if type(value) is str and value[:1] == "_" and value.isidentifier():
        reading.refer(value, None, is_attribute=True, is_call=False)
    if type(value) is int and value > _MAX_NUMBER:
        return None
    return Constant(value)


def _name(reading: Reading, node: ast.Name, is_call: bool = False) -> Value:
    name = node.id
    binding = reading.at.scope.look_up(name)
    if binding is None:
        value = _UNBOUND.get(name) or _from_a_star_import(reading, node)
    else:
        reading.notes.bindings[node] = binding
        value = binding.value
        if _is_a_setting(value) or (type(value) in _FLAGS and reading.at.scope.is_unsteady(name)):
            value = None
        name = binding.imported_as or name
    if type(value) is Defined:
        reading.at.scope.note_a_run()
    if type(value) is Defined or name[0] == "_":
        reading.refer(name, None, is_attribute=False, is_call=is_call)
    if value is None or type(value) is ForeignObject:
        return guesses.version_named(name) or value
    return value


def _is_a_setting(value: Value) -> bool:
    """Someone may change a variable that holds True, False or None."""
    return type(value) is Constant and (value.value is None or type(value.value) is bool)


def _from_a_star_import(reading: Reading, node: ast.Name) -> Value:
    if not reading.has_star_imports:
        return None
    module = Module(imports.base_of(reading.summary.path))
    source = pending(Query.STAR_SOURCE, module, node.id)
    reading.use(node, source, Access(Action.READ, (node.id,)))
    return operations.attribute(source, node.id)


def _attribute(reading: Reading, node: ast.Attribute) -> Value:
    owner = _owner_of(reading, node)
    return read_attribute(reading, node, owner, _READ)


def _owner_of(reading: Reading, node: ast.Attribute) -> Value:
    """The value of `node.value`. A chain of a framework's attributes is one use, at its end."""
    inner = node.value
    if type(inner) is not ast.Attribute:
        return evaluate(reading, inner)
    owner = _owner_of(reading, inner)
    value = operations.attribute(owner, inner.attr) if type(settled(owner)) is Name else None
    if type(value) is not Name:
        value = read_attribute(reading, inner, owner, _READ)
    if value is not None:
        reading.notes.values[inner] = value
    return value


def read_attribute(reading: Reading, node: ast.Attribute, owner: Value, access: Access) -> Value:
    """Record what the code does with `owner.attribute`, and give the attribute's value."""
    name = node.attr
    kind = type(owner)
    is_call = access.action is Action.CALL
    is_hidden = name[0] == "_" and kind is not Name and kind is not Foreign
    if (is_hidden and guesses.is_private(name)) or (is_call and kind is Instance):
        reading.refer(name, owner, is_attribute=True, is_call=is_call)
    if kind is Instance and owner is reading.at.instance:
        binding = reading.at.scope.names.get(f"self.{name}")
        if binding is not None:
            return _of_assigned(reading, node, binding.value, access)
    if type(settled(owner)) is Name:
        _use_chain(reading, node, access)
    elif name in index.varying_names() or name in last_names():
        found = operations.receiver(owner, name, access.shape.keywords if access.shape else ())
        reading.use(node, found, Access(access.action, (name,), access.shape))
    elif access.shape is not None and access.shape.keywords and kind is Instance:
        reading.use(node, operations.attribute(owner, name), access)  # it may be a torch module
    if owner is not None:
        return operations.attribute(owner, name)
    return guesses.version_named(name)


def _of_assigned(reading: Reading, node: ast.Attribute, value: Value, access: Access) -> Value:
    """The value of `self.name`, where an earlier line of the same method has assigned it."""
    if access.action is Action.CALL and type(value) is Name:
        reading.use(node, value, access)
    is_a_list = type(value) is Constant and isinstance(value.value, list)
    is_a_flag = type(value) in (Truth, Choice, Constant) and not is_a_list
    if is_a_flag and type(settled(value)) not in (Name, Installed):
        # Any method that ran in between may have changed a flag.
        from_any_method = operations.attribute(reading.at.instance, node.attr)
        return choice([(UNKNOWN, value), (UNKNOWN, from_any_method)])
    if value is None:
        return guesses.version_named(node.attr)
    return value


def _use_chain(reading: Reading, node: ast.Attribute, access: Access) -> None:
    """One use for all of `torch.a.b.c`, from the innermost part that is a framework's."""
    names, inner = [node.attr], node.value
    while (
        type(inner) is ast.Attribute
        and type(settled(reading.notes.values.get(inner.value))) is Name
    ):
        names.insert(0, inner.attr)
        inner = inner.value
    owner = settled(reading.notes.values[inner])
    _use_unless_assigned(reading, node, inner, Access(access.action, tuple(names), access.shape))
    if type(owner) is Name and len(owner.parts) == 1:
        reading.summary.touched.add(owner.then(names[0]))


def _use_unless_assigned(reading: Reading, node: ast.expr, root: ast.expr, access: Access) -> None:
    """A use of some attributes of `root`, whose value is a framework's."""
    owner = settled(reading.notes.values[root])
    assert type(owner) is Name
    if not reading.has_assignments:
        reading.use(node, owner, access)
        return
    with reading.only_where(patches.unassigned(reading, owner, access.attributes, root)):
        reading.use(node, owner, access)


def use_as_a_class_or_function(
    reading: Reading, node: ast.expr, value: Value, access: Access
) -> None:
    """For what is called, subclassed or given to `isinstance`, which None would make raise."""
    if may_be_a_frameworks(value):
        reading.use(node, value, access)


def store_attribute(reading: Reading, node: ast.Attribute, binding: Binding) -> None:
    owner = _owner_of(reading, node)
    if type(owner) is Instance and owner is reading.at.instance:
        reading.at.scope.bind(f"self.{node.attr}", binding)
        reading.at.assigned_on_self.add(node.attr)
        return
    framework_owner = settled(owner)
    if type(framework_owner) is Name:
        _use_chain(reading, node, Access(Action.STORE))
        if not flag(history(framework_owner).targets, ":"):  # a config object takes no new name
            patches.record(reading, framework_owner, node.attr, node)
    reading.summary.stored.add(node.attr)


def _call(reading: Reading, node: ast.Call) -> Value:
    function = node.func
    name = last_name(function)
    reading.notes.calls[name].append(node)
    owner = callee = None
    if type(function) is ast.Attribute:
        owner = _owner_of(reading, function)
    elif type(function) is ast.Name:
        callee = _name(reading, function, is_call=True)
    else:
        callee = evaluate(reading, function)
    arguments = _arguments(reading, node, name)
    access = _access_of(reading, node, name, arguments)
    if type(function) is ast.Attribute:
        callee = read_attribute(reading, function, owner, access)
        value = operations.method(owner, name, arguments)
    else:
        use_as_a_class_or_function(reading, function, callee, access)
        value = operations.call(callee, name, arguments)
    if callee is not None:
        reading.notes.values[function] = callee
    if type(callee) is Foreign:
        value = _special_call(reading, node, callee.path, dict(arguments)) or value
    elif type(callee) is Defined:
        value = _with_the_version_returned(reading, callee, arguments, value)
    elif type(callee) is Name:
        _use_stand_ins(reading, node, callee, dict(arguments))
        if callee.parts[-2:] == ("config", "patch"):
            _use_settings(reading, node, callee.first(-1))
    _record_gates(reading, node, value)
    return value


def _with_the_version_returned(
    reading: Reading, function: Defined, arguments: Arguments, result: Value
) -> Value:
    """The result of calling one of this file's functions, which may give or take a version.

    The rules about gates run before the linker. For them to see the version in
    `installed() >= "2.4"`, the body of `installed` is read now, and its result kept as a guess.
    """
    for key, argument in arguments:
        version = operations.version_in(argument)
        if type(version) is Installed:
            passed = version._replace(is_certain=False)
            reading.deferred.passed.setdefault((function.unit, key), passed)
    if type(result) is not Pending:
        return result
    is_worth_reading = function.unit in reading.deferred.unread and gives_a_version(
        reading, function.unit
    )
    if is_worth_reading and not _reads_a_changing_flag(
        reading, reading.deferred.functions[function.unit]
    ):
        reading.deferred.read(function.unit)
    returned = operations.version_in(reading.summary.units[function.unit].result)
    if type(returned) is Installed:
        return result._replace(guess=returned._replace(is_certain=False))
    return result


def _reads_a_changing_flag(reading: Reading, function: ast.FunctionDef) -> bool:
    """Whether the function reads a flag that the file assigns more than once.

    Its body must then wait until the end, since a later call may find another value in the flag.
    """
    names = {node.id for node in ast.walk(function) if type(node) is ast.Name}
    bindings = ((name, reading.at.scope.look_up(name)) for name in names)
    flags = (name for name, binding in bindings if binding and type(binding.value) in _FLAGS)
    return any(map(reading.is_reassigned, flags))


def _use_stand_ins(reading: Reading, node: ast.Call, callee: Name, given: dict[Any, Value]) -> None:
    """For `TransformerEncoder(layer)`, which will call the layer as it calls torch's own."""
    for row, parameter in stand_ins(callee):
        position = signatures(callee)[-1][0].positional.index(parameter)
        passed = given.get(parameter, given.get(position))
        access = Access(Action.OVERRIDE, named(row.name).parts[-1:], Shape(0, ()))
        if passed is not None:
            reading.use(node, pending(Query.STAND_IN, passed, row.name, row.without), access)


def _use_settings(reading: Reading, node: ast.Call, config: Name) -> None:
    """`config.patch(limit=8)`, `patch("limit", 8)` and `patch({"limit": 8})` assign `limit`."""
    given = node.args[:1]
    keys = [literal(key) for argument in given for key in getattr(argument, "keys", [argument])]
    for key in [*keys, *(keyword.arg for keyword in node.keywords)]:
        if isinstance(key, str):
            reading.use(node, config, Access(Action.STORE, tuple(key.split("."))))


def _arguments(reading: Reading, node: ast.Call, name: str) -> Arguments:
    found: list[tuple[int | str, Value]] = []
    is_counted = True  # after `*others`, no argument has a known position
    for position, argument in enumerate(node.args):
        is_counted = is_counted and type(argument) is not ast.Starred
        if type(argument) is ast.GeneratorExp and name in _CONSUMERS:
            value = reading.notes.values[argument] = _comprehension(reading, argument, True)
        else:
            value = evaluate(reading, argument)
        found.append((position, value) if is_counted else ("*", None))
    for keyword in node.keywords:
        found.append((keyword.arg or "*", evaluate(reading, keyword.value)))
    return tuple(found)


def _access_of(reading: Reading, node: ast.Call, name: str, arguments: Arguments) -> Access:
    keys = tuple([key for key, _ in arguments])
    constants: tuple[tuple[int | str, object], ...] = ()
    if name in last_names():
        given = [(key, value.value) for key, value in arguments if type(value) is Constant]
        constants = tuple((key, value) for key, value in given if isinstance(value, (str, int)))
    return _call_with(keys, len(node.args), constants, reading.at.blocks)


@lru_cache(maxsize=4096)  # most calls are alike, and can share one object
def _call_with(
    keys: tuple[int | str, ...],
    before_keywords: int,
    constants: tuple[tuple[int | str, object], ...],
    blocks: tuple[str, ...],
) -> Access:
    positional, named_keys = keys[:before_keywords], keys[before_keywords:]
    positions = len(positional) - positional.count("*")
    keywords = tuple(str(key) for key in named_keys if key != "*")
    shape = Shape(positions, keywords, "*" in positional, "*" in named_keys, constants, blocks)
    return Access(Action.CALL, (), shape)


def _special_call(reading: Reading, node: ast.Call, path: str, given: dict[Any, Value]) -> Value:
    """The calls whose meaning depends on where they stand."""
    first, second = given.get(0), given.get(1)
    if path in ("os.environ.setdefault", "os.putenv"):
        _set_in_environment(reading, first)
    if path == "builtins.super":
        return reading.at.instance and Super(reading.at.instance.kind)
    if path in ("builtins.isinstance", "builtins.issubclass"):
        for kind in second.values if type(second) is Items else [second]:
            use_as_a_class_or_function(reading, node, kind, _ISINSTANCE)
    if path == "functools.partial":
        _use_partly(reading, node, given)
    if type(first) is Name and type(second) is Constant and isinstance(second.value, str):
        if path == "builtins.getattr" and len(given) == 2:
            _use_unless_assigned(reading, node, node.args[0], Access(Action.READ, (second.value,)))
        elif path == "builtins.setattr":
            patches.record(reading, first, second.value, node)
    if path in _IMPORTERS and type(first) is Constant and type(first.value) is str:
        return _imported_by_a_call(reading, node, first.value, given)
    return None


def _use_partly(reading: Reading, node: ast.Call, given: dict[Any, Value]) -> None:
    """`partial(DataLoader, in_order=False)` will be called with those arguments, and maybe more."""
    positions = sum(type(key) is int for key in given) - 1
    keywords = tuple(key for key in given if type(key) is str and key != "*")
    shape = Shape(positions, keywords, has_star=True, has_double_star=True)
    use_as_a_class_or_function(reading, node, given.get(0), Access(Action.CALL, (), shape))


def _imported_by_a_call(
    reading: Reading, node: ast.Call, text: str, given: dict[Any, Value]
) -> Value:
    """The module that `import_module(text)` or pytest's `importorskip(text)` gives."""
    dotted = text.lstrip(".")
    if not dotted.replace(".", "_").isidentifier():
        return None
    module = reading.import_target(dotted, len(text) - len(dotted)).module
    if last_name(node) == "importorskip":
        reading.require(conditions.can_be_imported(dotted), None)
        oldest = given.get("minversion", given.get(1))
        if oldest is not None and dotted in FRAMEWORKS:
            new_enough = gates.truth_of(gates.ours("at_least", {0: given[0], 1: oldest}))
            reading.require(truth(new_enough), None)
    reading.summary.imports.append(Import(module, "", reading.context(), node.lineno))
    if type(module) is Name:
        reading.use(node, module, Access(Action.IMPORT))
    return module


def _record_gates(reading: Reading, node: ast.expr, value: Value) -> None:
    """Keep the node's own tests of a version, for the rules about gates."""
    answer = value.guess if type(value) is Pending else value
    if (type(answer) is Truth or type(answer) is Marker) and answer.gates:
        reading.notes.gates[node] = answer.gates
        reading.notes.reached[node] = reading.at.reached


def _compare(reading: Reading, node: ast.Compare) -> Value:
    sides = [evaluate(reading, side) for side in (node.left, *node.comparators)]
    signs = [_SIGNS[type(sign)] for sign in node.ops]
    answers = list(map(operations.compare, sides, signs, sides[1:]))
    value = answers[0]
    if len(answers) > 1:
        truths = [answer.guess if type(answer) is Pending else answer for answer in answers]
        found = tuple(gate for answer in truths if type(answer) is Truth for gate in answer.gates)
        value = Truth(guards.all_of(map(truth, answers)), found)
    _record_gates(reading, node, value)
    return value


def _bool_op(reading: Reading, node: ast.BoolOp) -> Value:
    """Each operand runs only if those before it did not settle the answer."""
    before, is_and = reading.at.reached, type(node.op) is ast.And
    reading.notes.reached[node] = before
    tests = []
    after_first = before
    for operand in node.values:
        tests.append(condition(reading, operand))
        if len(tests) == 1:
            after_first = reading.at.reached
        goes_on = tests[-1] if is_and else guards.negated(tests[-1])
        reading.at.reached = guards.narrowed(reading.at.reached, goes_on)
    reading.at.reached = after_first
    if all(test is UNKNOWN for test in tests):
        return None
    return Truth(guards.all_of(tests) if is_and else guards.any_of(tests))


def _unary_op(reading: Reading, node: ast.UnaryOp) -> Value:
    if type(node.op) is ast.Not:
        reading.notes.reached[node] = reading.at.reached
        test = condition(reading, node.operand)
        if test is UNKNOWN:
            return None
        return Truth(guards.negated(test))
    value = evaluate(reading, node.operand)
    if type(node.op) is ast.USub and type(value) is Constant and type(value.value) is int:
        return Constant(-value.value)
    return None


def _if_exp(reading: Reading, node: ast.IfExp) -> Value:
    reading.notes.nodes[ast.IfExp].append(node)
    test = condition(reading, node.test)
    before = reading.at.reached
    options = []
    for when, side in ((test, node.body), (guards.negated(test), node.orelse)):
        reading.at.reached = guards.narrowed(before, when)
        options.append((when, evaluate(reading, side)))
    reading.at.reached = before
    return choice(options)


def _bin_op(reading: Reading, node: ast.BinOp) -> Value:
    left, right = evaluate(reading, node.left), evaluate(reading, node.right)
    kind = type(node.op)
    if kind is ast.Div or kind is ast.FloorDiv:
        reading.notes.nodes[ast.BinOp].append(node)
    if kind not in _ARITHMETIC:
        return None
    tensor = operations.still_a_tensor(left)
    return tensor or operations.arithmetic(_ARITHMETIC[kind], left, right)


def _sequence(reading: Reading, node: ast.Tuple | ast.List) -> Value:
    values = [evaluate(reading, item) for item in node.elts]
    constants = [value.value for value in values if type(value) is Constant and not value.is_parsed]
    if len(constants) == len(values) and not any(map(_is_nested, constants)):
        return Constant(tuple(constants) if type(node) is ast.Tuple else constants)
    if len(values) > 8 or not any(values) or any(type(item) is ast.Starred for item in node.elts):
        return None
    return Items(tuple(None if type(value) is Items else value for value in values))


def _is_nested(constant: object) -> bool:
    """Whether a constant is a sequence of sequences, which is as deep as the scan keeps one.

    That is enough for a list of versions. With no limit, `t = (t, t)` would double on each line.
    """
    sequences = (tuple, list)
    return isinstance(constant, sequences) and any(isinstance(item, sequences) for item in constant)


def _dict(reading: Reading, node: ast.Dict) -> Value:
    reading.notes.nodes[ast.Dict].append(node)
    entries = []
    for key, item in zip(node.keys, node.values):
        name, value = key and evaluate(reading, key), evaluate(reading, item)
        if type(name) is Constant and type(value) is Foreign and value.path in gates.OPERATORS:
            entries.append((name.value, value))
    return Table(tuple(entries)) if entries else None


def _subscript(reading: Reading, node: ast.Subscript) -> Value:
    whole, at = evaluate(reading, node.value), evaluate(reading, node.slice)
    if whole is None:
        return None
    if type(operations.version_in(whole)) is Installed:
        reading.notes.nodes[ast.Subscript].append(node)
    return operations.subscript(whole, at)


def _index(reading: Reading, node: Any) -> Value:
    """Up to Python 3.8, this wraps what stands in the brackets."""
    return evaluate(reading, node.value)


def _slice(reading: Reading, node: ast.Slice) -> Value:
    bounds = [
        NONE if bound is None else evaluate(reading, bound) for bound in (node.lower, node.upper)
    ]
    numbers = [bound.value for bound in bounds if type(bound) is Constant]
    if node.step is not None:
        evaluate(reading, node.step)
    elif len(numbers) == 2 and all(number is None or type(number) is int for number in numbers):
        return Constant(slice(*numbers))
    return None


def _f_string(reading: Reading, node: ast.JoinedStr) -> Value:
    """Only f"{major}.{minor}" has a value."""
    values = [evaluate(reading, piece) for piece in node.values]
    if len(values) != 3 or values[1] != Constant("."):
        return None
    pieces = [
        reading.notes.values.get(getattr(piece, "value", piece)) for piece in node.values[::2]
    ]
    return operations.convert(Items(tuple(pieces)), "join")


def _comprehension(reading: Reading, node: Any, is_consumed: bool = False) -> Value:
    source = evaluate(reading, node.generators[0].iter)
    before, outer, caught = reading.at.reached, reading.at.scope, reading.at.caught
    if type(node) is ast.GeneratorExp and not is_consumed:  # it may run after the `try` has ended
        reading.at.caught = NOTHING_CAUGHT
    reading.at.scope = Scope("comprehension", outer)
    for place, generator in enumerate(node.generators):
        if place:
            evaluate(reading, generator.iter)
        assign(reading, generator.target, Binding(None))
        for test in generator.ifs:
            answer = condition(reading, test)
            reading.at.reached = guards.narrowed(reading.at.reached, answer)
    results = [node.key, node.value] if type(node) is ast.DictComp else [node.elt]
    for result in results:
        evaluate(reading, result)
    reading.notes.looped_over[results[0]] = node.generators[0]
    reading.at.reached, reading.at.scope, reading.at.caught = before, outer, caught
    if last_name(results[0]) == "int":
        return operations.convert(source, "each int")
    return None


def _named_expr(reading: Reading, node: Any) -> Value:
    """`name := value`, which binds the name outside any comprehension.

    A version that passes through here is marked uncertain, so that --fix leaves the gate alone. Its
    rewrite would drop the assignment.
    """
    value = evaluate(reading, node.value)
    inner = scope = reading.at.scope
    while scope.kind == "comprehension" and scope.outer:
        scope = scope.outer
    reading.at.scope = scope
    reading.bind(node.target.id, Binding(value if scope is inner else None, node.value))
    reading.at.scope = inner
    if type(value) is Installed:
        return value._replace(is_certain=False)
    return value


def _lambda(reading: Reading, node: ast.Lambda) -> Value:
    """The body runs later, outside any handler around it, and so is a unit of its own."""
    for default in filter(None, [*node.args.defaults, *node.args.kw_defaults]):
        evaluate(reading, default)
    defined = reading.add_unit(Unit("<lambda>", reading.at.unit, reading.at.reached))
    outer, instance = reading.at.scope, reading.at.instance

    def read_body() -> None:
        with reading.inside(defined.unit, outer, instance):
            for parameter in parameters_of(node.args):
                reading.bind(parameter.arg, Binding(None, is_a_parameter=True))
            reading.summary.units[defined.unit].result = evaluate(reading, node.body)

    if reading.at.is_evaluated:
        reading.deferred.unread[defined.unit] = read_body
    outer.note_a_run()
    return defined


def _yield(reading: Reading, node: ast.Yield | ast.YieldFrom) -> Value:
    reading.summary.units[reading.at.unit].is_lazy = True
    return _other(reading, node)


def parameters_of(given: ast.arguments) -> list[ast.arg]:
    """In order, with `*args` and `**kwargs`."""
    listed = [*getattr(given, "posonlyargs", []), *given.args, given.vararg, *given.kwonlyargs]
    return list(filter(None, [*listed, given.kwarg]))


def assign(reading: Reading, target: ast.expr, binding: Binding) -> None:
    if type(target) is ast.Name:
        reading.bind(target.id, binding)
    elif type(target) is ast.Attribute:
        store_attribute(reading, target, binding)
    elif type(target) is ast.Tuple or type(target) is ast.List:
        whole = binding.value
        if type(whole) is Name or any(type(element) is ast.Starred for element in target.elts[:-1]):
            whole = None  # torch's functions return tuples of many kinds
        sources = getattr(binding.expression, "elts", [])
        for position, element in enumerate(target.elts):
            source = sources[position] if len(sources) == len(target.elts) else None
            if type(element) is ast.Starred:
                assign(reading, element.value, Binding(None))
            else:
                assign(reading, element, Binding(operations.item(whole, position), source))
    else:
        _other(reading, target)
        if type(target) is ast.Subscript and last_name(target.value) == "environ":
            _set_in_environment(reading, reading.notes.values.get(target.slice))


def _set_in_environment(reading: Reading, key: Value) -> None:
    if type(key) is Constant and str(key.value) in switches():
        reading.summary.stored.add(key.value)


_READERS: dict[str, Callable[[Reading, Any], Value]] = {
    # By name, since each Python has only some of these classes.
    **dict.fromkeys(("Constant", "Num", "Str", "NameConstant"), _constant),
    **dict.fromkeys(("ListComp", "SetComp", "DictComp", "GeneratorExp"), _comprehension),
    **dict.fromkeys(("Tuple", "List"), _sequence),
    **dict.fromkeys(("Yield", "YieldFrom"), _yield),
    "Attribute": _attribute,
    "BinOp": _bin_op,
    "BoolOp": _bool_op,
    "Call": _call,
    "Compare": _compare,
    "Dict": _dict,
    "IfExp": _if_exp,
    "Index": _index,
    "JoinedStr": _f_string,
    "Lambda": _lambda,
    "Name": _name,
    "NamedExpr": _named_expr,
    "Slice": _slice,
    "Subscript": _subscript,
    "UnaryOp": _unary_op,
}
