"""Reading statements: which of them run on which releases, and what they bind."""

from __future__ import annotations

import ast
import builtins
from functools import partial
from typing import Any, Callable, Iterable, NamedTuple

from ...releases.history import Name, history
from ...trees import last_name
from ..syntax.documents import Document
from ..syntax.scopes import assigned_names
from . import definitions, guards, guesses, imports, operations
from .annotations import instance_of
from .expressions import assign, condition, evaluate
from .guards import NEVER, Guard
from .operations import truth
from .problems import ERRORS, Access, Action
from .reading import Binding, Failure, Reading
from .summary import MODULE_UNIT, Caught, Import, Unit
from .values import NEEDS_LINKING, NONE, Constant, Foreign, Module, Value, choice

_EXITS = ("builtins.exit", "builtins.quit", "sys.exit", "os._exit", "pytest.skip", "pytest.xfail")
_CATCHING = ("suppress", "raises", "assertRaises", "assertRaisesRegex")


class Branch(NamedTuple):
    """One way through an `if`, a `try` or a loop."""

    starts: Guard
    ends: Guard  # where it comes out at its end
    changes: dict[str, Binding]


def read_module(document: Document) -> Reading:
    reading = Reading(document)
    read_block(reading, document.tree.body)
    definitions.finish_module(reading)
    return reading


def read_block(reading: Reading, block: list[ast.stmt]) -> None:
    previous = None
    for statement in block:
        if previous is not None:
            reading.following[previous], reading.preceding[statement] = statement, previous
        _READERS.get(type(statement).__name__, _other)(reading, statement)
        previous = statement


def _other(reading: Reading, statement: ast.stmt) -> None:
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.expr) and not hasattr(statement, "type_params"):  # those are lazy
            evaluate(reading, child)


def _expression(reading: Reading, statement: ast.Expr) -> None:
    call = statement.value
    value = evaluate(reading, call)
    if type(call) is not ast.Call:
        return
    callee, name = reading.values.get(call.func), last_name(call)
    if (type(callee) is Foreign and callee.path in _EXITS) or name == "skipTest":
        reading.reached = NEVER
    elif call in reading.gates:
        if guesses.demands(name):
            reading.require(truth(value), ImportError if name == "require" else None)
    elif name == "importorskip" and call.args:
        is_there = operations.call(Foreign("find_spec"), "", _constants(reading, call))
        reading.require(truth(is_there), None)
    elif type(callee) in NEEDS_LINKING and len(_constants(reading, call)) == len(call.args):
        # Such a call may be a check that raises. One that is given data is taken to be about that.
        reading.require(truth(operations.returns(callee, _constants(reading, call))), None)


def _constants(reading: Reading, call: ast.Call) -> operations.Arguments:
    values = enumerate(map(reading.values.get, call.args))
    return tuple((position, value) for position, value in values if type(value) is Constant)


def _assign(reading: Reading, statement: ast.Assign) -> None:
    binding = Binding(evaluate(reading, statement.value), statement.value)
    for target in statement.targets:
        assign(reading, target, binding)


def _annotated_assign(reading: Reading, statement: ast.AnnAssign) -> None:
    value = evaluate(reading, statement.value) if statement.value else None
    is_evaluated = reading.evaluates_annotations and reading.scope.kind != "function"
    declared = instance_of(reading, statement.annotation, is_evaluated=is_evaluated)
    if declared is not None and type(value) in (type(None), Constant):
        value = declared
    elif reading.scope.kind == "class" and type(value) is Constant:  # a field's default
        value = None
    if statement.value or reading.scope.kind == "class" or value is not None:
        assign(reading, statement.target, Binding(value, statement.value))


def _augmented_assign(reading: Reading, statement: ast.AugAssign) -> None:
    before = evaluate(reading, statement.target)
    evaluate(reading, statement.value)
    kept = operations.item(before, 0) if type(before) is Name else None  # a tensor stays one
    if type(statement.target) is not ast.Subscript:
        assign(reading, statement.target, Binding(kept))


def _delete(reading: Reading, statement: ast.Delete) -> None:
    """A module deletes the names that only its earlier lines needed, so the bindings may stay."""
    for target in statement.targets:
        if type(target) is not ast.Name:
            evaluate(reading, getattr(target, "value", target))


def _return(reading: Reading, statement: ast.Return) -> None:
    value = evaluate(reading, statement.value) if statement.value else NONE
    reading.returned.append((reading.reached, value))
    reading.reached = NEVER


def _leave(reading: Reading, statement: ast.stmt) -> None:
    reading.reached = NEVER


def _raise(reading: Reading, statement: ast.Raise) -> None:
    _other(reading, statement)
    error = getattr(builtins, last_name(statement.exc), None)
    reading.require(NEVER, error if isinstance(error, type) else None)


def _assert(reading: Reading, statement: ast.Assert) -> None:
    test = condition(reading, statement.test)
    if statement.msg:
        before = reading.reached
        reading.reached = guards.narrowed(before, guards.negated(test))
        evaluate(reading, statement.msg)
        reading.reached = before
    reading.require(test, AssertionError)


def _import(reading: Reading, statement: ast.Import) -> None:
    _use_imports(reading, statement, [(alias.name, 0, "") for alias in statement.names])
    for alias in statement.names:
        bound = alias.name if alias.asname else alias.name.partition(".")[0]
        module = imports.module_named(bound, 0, reading.summary.path)
        reading.bind(alias.asname or bound, Binding(module, imported_as=alias.asname or bound))


def _import_from(reading: Reading, statement: ast.ImportFrom) -> None:
    dotted, names = statement.module or "", [alias.name for alias in statement.names]
    if dotted == "__future__" and "annotations" in names:
        reading.evaluates_annotations = False
    _use_imports(reading, statement, [(dotted, statement.level, name) for name in names])
    module = imports.module_named(dotted, statement.level, reading.summary.path)
    for alias in statement.names:
        value = operations.attribute(module, alias.name)
        if type(module) is Module and type(imports.submodule(module, alias.name)) is Foreign:
            value = imports.submodule(module, alias.name)  # a vendored copy of compat
        reading.bind(alias.asname or alias.name, Binding(value, imported_as=alias.name))
        is_exported = reading.summary.path.endswith("__init__.py") or alias.asname
        if is_exported and reading.unit == MODULE_UNIT and guesses.is_private(alias.name):
            reading.refer(alias.name, None, is_attribute=False, is_call=False)


def _use_imports(reading: Reading, statement: ast.stmt, listed: list[tuple[str, int, str]]) -> None:
    """For each of a statement's (module, number of dots, name in the module)."""
    used: list[Name] = []
    for dotted, level, name in listed:
        module = imports.module_named(dotted, level, reading.summary.path)
        reading.summary.imports.append(Import(module, name, reading.context()))
        if type(module) is Name:
            used.append(module if name in ("", "*") else module.then(name))
        elif type(module) is Module and reading.failures is not None:
            inner = imports.submodule(module, name) if name else None
            reading.require(truth(operations.loads(inner or module)), None)
    # The name that most releases lack goes first, and then stands for the others.
    for each in sorted(used, key=lambda each: -len(history(each).absent)):
        reading.use(statement, each, Access(Action.IMPORT))


def _branch(reading: Reading, starts: Guard, read: Callable[[], None]) -> Branch:
    reading.scope.start_branch()
    reading.reached = starts
    read()
    return Branch(starts, reading.reached, reading.scope.end_branch())


def _block_branch(reading: Reading, starts: Guard, block: list[ast.stmt]) -> Branch:
    return _branch(reading, starts, partial(read_block, reading, block))


def _join(reading: Reading, before: Guard, branches: list[Branch]) -> None:
    """Go on after the branches, of which one has run."""
    unhindered = all(each.ends is each.starts for each in branches)
    going_on = [each for each in branches if not guards.is_never(each.ends)]
    is_same = unhindered or any(each.ends is before for each in branches)
    reading.reached = before if is_same else guards.any_of(each.ends for each in going_on)
    changed_in: dict[str, list[Branch]] = {}
    for branch in going_on:
        for name in branch.changes:
            changed_in.setdefault(name, []).append(branch)
    for name, changing in changed_in.items():
        options = [(each.ends, each.changes[name]) for each in changing]
        earlier = reading.scope.names.get(name)
        if earlier is not None and len(changing) < len(going_on):
            # Listing the other branches for each name would take quadratic time in a long chain.
            few = len(going_on) <= 8
            others = (
                [each.ends for each in going_on if name not in each.changes] if few else [before]
            )
            options.append((guards.any_of(others), earlier))
        reading.scope.bind(name, _merged(options))


def _merged(options: list[tuple[Guard, Binding]]) -> Binding:
    if len(options) == 1:
        return options[0][1]
    value = choice([(guard, binding.value) for guard, binding in options])
    return Binding(value, imported_as=options[0][1].imported_as)


def _if(reading: Reading, statement: ast.If) -> None:
    """A whole `elif` chain in one loop, since it may be longer than Python can recurse."""
    branches = []
    before: Guard | None = None
    rest: list[ast.stmt] = [statement]
    while len(rest) == 1 and type(rest[0]) is ast.If:
        link = rest[0]
        reading.nodes[ast.If].append(link)
        test = condition(reading, link.test)
        here = reading.reached
        before = before or here
        read = partial(_script_body if _tests_name(link) else read_block, reading, link.body)
        branches.append(_branch(reading, guards.narrowed(here, test), read))
        reading.reached, rest = guards.narrowed(here, guards.negated(test)), link.orelse
    branches.append(_block_branch(reading, reading.reached, rest))
    assert before is not None
    _join(reading, before, branches)


def _tests_name(statement: ast.If) -> bool:
    return last_name(getattr(statement.test, "left", None)) == "__name__"


def _script_body(reading: Reading, block: list[ast.stmt]) -> None:
    """What stands under `if __name__ == "__main__":` does not run at import."""
    reading.summary.is_script = True
    before, unit = reading.reached, reading.unit
    reading.unit = reading.add_unit(Unit("<main>", unit, before)).unit
    read_block(reading, block)
    reading.unit, reading.reached = unit, before


def _match(reading: Reading, statement: Any) -> None:
    subject = evaluate(reading, statement.subject)
    before = reading.reached
    branches = [Branch(before, before, {})]
    for case in statement.cases:
        branches.append(_branch(reading, before, partial(_case, reading, subject, case)))
    _join(reading, before, branches)


def _case(reading: Reading, subject: Value, case: Any) -> None:
    for pattern in ast.walk(case.pattern):
        for name in filter(None, [getattr(pattern, "name", None), getattr(pattern, "rest", None)]):
            reading.bind(name, Binding(None))
    if type(case.pattern).__name__ == "MatchValue":
        is_equal = operations.compare(subject, "==", evaluate(reading, case.pattern.value))
        reading.reached = guards.narrowed(reading.reached, truth(is_equal))
    if case.guard:
        test = condition(reading, case.guard)
        reading.reached = guards.narrowed(reading.reached, test)
    read_block(reading, case.body)


def _loop(reading: Reading, statement: ast.For | ast.AsyncFor | ast.While) -> None:
    if not isinstance(statement, ast.While):
        evaluate(reading, statement.iter)
    # A later turn sees what an earlier one assigned, and the loop may be left at any point.
    assigned = assigned_names([statement])
    for name in assigned & reading.scope.names.keys():
        reading.bind(name, Binding(None))
    test = (
        condition(reading, statement.test) if isinstance(statement, ast.While) else guards.UNKNOWN
    )
    before = reading.reached
    reading.reached = guards.narrowed(before, test)
    if not isinstance(statement, ast.While):
        assign(reading, statement.target, Binding(None))
    read_block(reading, statement.body)
    reading.reached = before
    for name in assigned:
        reading.bind(name, Binding(None))
    if statement.orelse:
        skipped = Branch(before, before, {})
        _join(reading, before, [skipped, _block_branch(reading, before, statement.orelse)])


def _caught_by(types: Iterable[ast.expr | None]) -> Caught:
    """Which of the errors that a release can cause a handler for these classes gets."""
    nodes = [each for given in types for each in getattr(given, "elts", [given])]
    classes = [
        BaseException if each is None else getattr(builtins, last_name(each), 0) for each in nodes
    ]
    known = tuple(each for each in classes if isinstance(each, type))
    return frozenset(error for error in (*ERRORS, AssertionError) if issubclass(error, known))


def _raises_again(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    return type(last) is ast.Raise and last_name(last.exc) != "SkipTest"


def _guarded_branch(
    reading: Reading, caught: Caught, block: list[ast.stmt], after: list[ast.stmt]
) -> tuple[Branch, list[Failure]]:
    """Read a block under some handlers, and then `after` without them."""
    outer_caught, outer_failures = reading.caught, reading.failures
    failures: list[Failure] = []

    def read() -> None:
        reading.caught, reading.failures = caught, failures
        read_block(reading, block)
        reading.caught, reading.failures = outer_caught, outer_failures
        read_block(reading, after)

    branch = _branch(reading, reading.reached, read)
    if outer_failures is not None:
        outer_failures += [each for each in failures if each.error not in caught - outer_caught]
    return branch, failures


def _handler_starts(before: Guard, failures: list[Failure], caught: Caught) -> Guard:
    """Where the body fails for want of a release. A handler for anything else may run anywhere."""
    matching = [each.guard for each in failures if each.error is None or each.error in caught]
    return guards.or_else(guards.any_of(matching), before) if matching else before


def _try(reading: Reading, statement: ast.Try) -> None:
    before = reading.reached
    recovered = reading.caught
    handled: Caught = frozenset()
    for handler in statement.handlers:  # the first handler that fits an error gets it
        caught = _caught_by([handler.type])
        if not _raises_again(handler):
            recovered |= caught - handled
        handled |= caught
    body, failures = _guarded_branch(reading, recovered, statement.body, statement.orelse)
    branches = [body]
    for handler in statement.handlers:
        starts = _handler_starts(before, failures, _caught_by([handler.type]))
        branches.append(_branch(reading, starts, partial(_handler, reading, handler)))
    _join(reading, before, branches)
    if statement.finalbody:  # it runs however the rest ends
        after, reading.reached = reading.reached, before
        read_block(reading, statement.finalbody)
        reading.reached = guards.both(after, reading.reached)


def _handler(reading: Reading, handler: ast.ExceptHandler) -> None:
    if handler.type:
        evaluate(reading, handler.type)
    if handler.name:
        reading.bind(handler.name, Binding(None))
    read_block(reading, handler.body)


def _with(reading: Reading, statement: ast.With | ast.AsyncWith) -> None:
    caught: Caught = frozenset()
    for each in statement.items:
        evaluate(reading, each.context_expr)
        if each.optional_vars:
            assign(reading, each.optional_vars, Binding(None))
        if type(each.context_expr) is ast.Call and last_name(each.context_expr) in _CATCHING:
            caught |= _caught_by(each.context_expr.args)
    if not caught:
        read_block(reading, statement.body)
        return
    before = reading.reached
    body, failures = _guarded_branch(reading, reading.caught | caught, statement.body, [])
    cut_short = _handler_starts(before, failures, caught)
    _join(reading, before, [body, Branch(cut_short, cut_short, {})])


def _function(reading: Reading, statement: ast.FunctionDef) -> None:
    definitions.define_function(reading, statement, read_block)


def _class(reading: Reading, statement: ast.ClassDef) -> None:
    definitions.define_class(reading, statement, read_block)


_READERS: dict[str, Callable[[Reading, Any], None]] = {
    # By name, since each Python has only some of these classes.
    **dict.fromkeys(("FunctionDef", "AsyncFunctionDef"), _function),
    **dict.fromkeys(("For", "AsyncFor", "While"), _loop),
    **dict.fromkeys(("With", "AsyncWith"), _with),
    **dict.fromkeys(("Try", "TryStar"), _try),
    **dict.fromkeys(("Break", "Continue"), _leave),
    "AnnAssign": _annotated_assign,
    "Assert": _assert,
    "Assign": _assign,
    "AugAssign": _augmented_assign,
    "ClassDef": _class,
    "Delete": _delete,
    "Expr": _expression,
    "If": _if,
    "Import": _import,
    "ImportFrom": _import_from,
    "Match": _match,
    "Raise": _raise,
    "Return": _return,
}
