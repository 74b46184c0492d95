"""Reading statements: which of them run on which releases, and what they bind.

    if torch.__version__ < "2.4":
        return
    torch.amp.custom_fwd

Nothing runs after the `return`, so only the releases from 2.4 reach the last line. There is one
function for each kind of statement, and `_READERS` at the end lists them.
"""

from __future__ import annotations

import ast
import builtins
from functools import partial
from typing import Any, Callable

from ...releases import index
from ...releases.history import Name, unlisted_module
from ...releases.release_set import NOTHING
from ...trees import last_name
from ..syntax.documents import Document
from ..syntax.scopes import assigned_names
from . import conditions, definitions, guards, guesses, handlers, imports, operations
from .annotations import instance_of
from .branches import Branch, join, read_branch
from .conditions import truth
from .expressions import assign, condition, evaluate
from .guards import ALWAYS, NEVER, UNKNOWN, Guard
from .problems import Access, Action
from .reading import Binding, Reading
from .summary import MODULE_UNIT, Import, TopLevelCall, Unit
from .values import (
    NEEDS_LINKING,
    NONE,
    Constant,
    Foreign,
    ForeignObject,
    Installed,
    Items,
    Module,
    Pending,
    Query,
    Value,
    pending,
)


def read_module(document: Document) -> Reading:
    reading = Reading(document)
    read_block(reading, document.tree.body)
    definitions.finish_module(reading)
    return reading


def read_block(reading: Reading, block: list[ast.stmt]) -> None:
    previous = None
    for statement in block:
        if previous is not None:
            reading.notes.following[previous] = statement
        _READERS.get(type(statement).__name__, _other)(reading, statement)
        previous = statement


def _other(reading: Reading, statement: ast.AST) -> None:
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.expr) and not hasattr(statement, "type_params"):  # those are lazy
            evaluate(reading, child)


def _expression(reading: Reading, statement: ast.Expr) -> None:
    call = statement.value
    value = evaluate(reading, call)
    if type(call) is not ast.Call:
        return
    callee, name = reading.notes.values.get(call.func), last_name(call)
    given = [reading.notes.values.get(argument) for argument in call.args]
    if guesses.ends_the_run(name, callee):
        reading.require(NEVER, SystemExit)
    elif type(callee) in NEEDS_LINKING:
        if reading.at.unit == MODULE_UNIT:
            reading.summary.calls.append(TopLevelCall(callee, reading.at.reached, call.lineno))
        # It may be a check that raises on some releases. A call with other arguments than constants
        # and versions is assumed to check those arguments.
        if all(map(_may_decide_a_gate, given)):
            keywords = [
                (keyword.arg or "*", reading.notes.values.get(keyword.value))
                for keyword in call.keywords
            ]
            guess = value.guess if type(value) is Pending and guesses.demands(name) else None
            arguments = (*enumerate(given), *keywords)
            reading.may_check(pending(Query.RETURNS, callee, arguments, guess=guess))
    elif (call in reading.notes.gates or type(value) is Pending) and guesses.demands(name):
        reading.require(truth(value), ImportError if name == "require" else None)


def _may_decide_a_gate(argument: Value) -> bool:
    """Whether this is a constant or a version, or is imported and so may be either."""
    if type(argument) is Pending and type(argument.arguments[0]) is Module:
        return True
    return type(operations.version_in(argument)) in (Constant, Installed, Foreign)


def _assign(reading: Reading, statement: ast.Assign) -> None:
    binding = Binding(evaluate(reading, statement.value), statement.value)
    for target in statement.targets:
        assign(reading, target, binding)


def _annotated_assign(reading: Reading, statement: ast.AnnAssign) -> None:
    value = evaluate(reading, statement.value) if statement.value else None
    is_evaluated = reading.evaluates_annotations and reading.at.scope.kind != "function"
    declared = instance_of(reading, statement.annotation, is_evaluated=is_evaluated)
    if declared is not None and type(value) in (type(None), Constant, ForeignObject):
        value = declared
    elif reading.at.scope.kind == "class" and type(value) is Constant:  # a field's default
        value = None
    if statement.value or reading.at.scope.kind == "class" or value is not None:
        assign(reading, statement.target, Binding(value, statement.value))


def _augmented_assign(reading: Reading, statement: ast.AugAssign) -> None:
    before = evaluate(reading, statement.target)
    evaluate(reading, statement.value)
    if type(statement.target) is not ast.Subscript:
        assign(reading, statement.target, Binding(operations.still_a_tensor(before)))


def _delete(reading: Reading, statement: ast.Delete) -> None:
    """A deleted name keeps its value here, since code that works does not read it again."""
    for target in statement.targets:
        if type(target) is not ast.Name:
            evaluate(reading, getattr(target, "value", target))


def _return(reading: Reading, statement: ast.Return) -> None:
    value = evaluate(reading, statement.value) if statement.value else NONE
    definitions.record_attributes(reading)
    reading.at.returned.append((reading.at.reached, value))
    reading.at.reached = NEVER


def _leave(reading: Reading, statement: ast.stmt) -> None:
    reading.at.reached = NEVER


def _raise(reading: Reading, statement: ast.Raise) -> None:
    _other(reading, statement)
    error = getattr(builtins, last_name(statement.exc), None)
    reading.require(NEVER, error if isinstance(error, type) else None)


def _assert(reading: Reading, statement: ast.Assert) -> None:
    test = condition(reading, statement.test)
    if statement.msg:
        before = reading.at.reached
        reading.at.reached = guards.narrowed(before, guards.negated(test))
        evaluate(reading, statement.msg)
        reading.at.reached = before
    reading.require(test, AssertionError)


def _import(reading: Reading, statement: ast.Import) -> None:
    _use_imports(reading, statement, [(alias.name, 0, "") for alias in statement.names])
    for alias in statement.names:
        bound = alias.name if alias.asname else alias.name.partition(".")[0]
        module = reading.import_target(bound).module
        reading.bind(alias.asname or bound, Binding(module, imported_as=alias.asname or bound))


def _import_from(reading: Reading, statement: ast.ImportFrom) -> None:
    dotted, names = statement.module or "", [alias.name for alias in statement.names]
    if dotted == "__future__" and "annotations" in names:
        reading.evaluates_annotations = False
    _use_imports(reading, statement, [(dotted, statement.level, name) for name in names])
    module, copies_of_compat = reading.import_target(dotted, statement.level)
    for alias in statement.names:
        if alias.name == "*":
            reading.has_star_imports |= type(module) is not Foreign
            continue
        value = operations.attribute(module, alias.name)
        if alias.name in copies_of_compat:
            value = imports.COMPAT
        reading.bind(alias.asname or alias.name, Binding(value, imported_as=alias.name))
        is_exported = reading.summary.path.endswith("__init__.py") or alias.asname
        if is_exported and reading.at.unit == MODULE_UNIT and guesses.is_private(alias.name):
            reading.refer(alias.name, None, is_attribute=False, is_call=False)


def _use_imports(reading: Reading, statement: ast.stmt, listed: list[tuple[str, int, str]]) -> None:
    """For each of a statement's (module, number of dots, name in the module)."""
    for dotted, level, name in listed:
        module = reading.import_target(dotted, level).module
        reading.summary.imports.append(Import(module, name, reading.context(), statement.lineno))
        if type(module) is Name:
            used = module if name in ("", "*") else module.then(name)
            unlisted = unlisted_module(used)
            if unlisted and not guards.is_never(reading.at.reached):
                reading.summary.unlisted.add(str(unlisted))
            for problem in reading.use(statement, used, Access(Action.IMPORT)):
                if problem.error and not statement.col_offset:
                    failing = reading.summary.failing_imports
                    failing[problem.error] = failing.get(problem.error, NOTHING) | problem.releases
        elif type(module) is Foreign:
            reading.require(UNKNOWN, ImportError)  # it may be missing beside any release
        else:
            # The module may have the name from a star import of torch's.
            if name in index.varying_names():
                source = operations.receiver(module, name)
                reading.use(statement, source, Access(Action.IMPORT, (name,)))
            if reading.at.failures is not None or _starts_a_package(reading):
                reading.may_check(pending(Query.LOADS, module, name, reading.at.caught))


def _starts_a_package(reading: Reading) -> bool:
    """Whether this is the top level of an __init__.py, where a package imports its checks."""
    return reading.at.unit == MODULE_UNIT and reading.summary.path.endswith("__init__.py")


def _block_branch(reading: Reading, starts: Guard, block: list[ast.stmt]) -> Branch:
    return read_branch(reading, starts, partial(read_block, reading, block))


def _if(reading: Reading, statement: ast.If) -> None:
    """A whole `elif` chain in one loop, since it may be longer than Python can recurse."""
    branches = []
    before: Guard | None = None
    rest: list[ast.stmt] = [statement]
    while len(rest) == 1 and type(rest[0]) is ast.If:
        link = rest[0]
        reading.notes.nodes[ast.If].append(link)
        test = condition(reading, link.test)
        here = reading.at.reached
        before = before or here
        read = partial(_script_body if _tests_name(link) else read_block, reading, link.body)
        branches.append(read_branch(reading, guards.narrowed(here, test), read))
        reading.at.reached, rest = guards.narrowed(here, guards.negated(test)), link.orelse
    branches.append(_block_branch(reading, reading.at.reached, rest))
    assert before is not None
    join(reading, before, branches)


def _tests_name(statement: ast.If) -> bool:
    return getattr(getattr(statement.test, "left", None), "id", "") == "__name__"


def _script_body(reading: Reading, block: list[ast.stmt]) -> None:
    """What stands under `if __name__ == "__main__":` does not run at import."""
    reading.summary.is_script = True
    before, unit = reading.at.reached, reading.at.unit
    reading.at.unit = reading.add_unit(Unit("<main>", unit, before)).unit
    read_block(reading, block)
    reading.at.unit, reading.at.reached = unit, before


def _match(reading: Reading, statement: Any) -> None:
    subject = evaluate(reading, statement.subject)
    before = untaken = reading.at.reached
    branches = []
    for case in statement.cases:
        reading.at.reached = untaken
        for pattern in ast.walk(case.pattern):
            for name in filter(None, [getattr(pattern, key, None) for key in ("name", "rest")]):
                reading.bind(name, Binding(None))
        test = _matches(reading, subject, case.pattern)
        if case.guard:
            reading.at.reached = guards.narrowed(untaken, test)
            test = guards.both(test, condition(reading, case.guard))
        branches.append(_block_branch(reading, guards.narrowed(untaken, test), case.body))
        untaken = guards.narrowed(untaken, guards.negated(test))
    join(reading, before, [*branches, Branch(untaken, untaken, {})])


def _matches(reading: Reading, subject: Value, pattern: Any) -> Guard:
    kind = type(pattern).__name__
    if kind == "MatchValue":
        return truth(operations.compare(subject, "==", evaluate(reading, pattern.value)))
    if kind == "MatchSingleton":
        return conditions.is_identical(subject, Constant(pattern.value))
    if kind == "MatchAs":
        if pattern.pattern:
            return _matches(reading, subject, pattern.pattern)
        return ALWAYS
    if kind == "MatchOr":
        return guards.any_of(_matches(reading, subject, option) for option in pattern.patterns)
    if (
        kind == "MatchSequence"
        and type(subject) is Items
        and len(subject.values) == len(pattern.patterns)
    ):
        pairs = zip(subject.values, pattern.patterns)
        return guards.all_of(_matches(reading, item, inner) for item, inner in pairs)
    for inner in ast.walk(pattern):
        if not isinstance(inner, ast.expr):
            _other(reading, inner)
    return UNKNOWN


def _loop(reading: Reading, statement: ast.For | ast.AsyncFor | ast.While) -> None:
    if not isinstance(statement, ast.While):
        evaluate(reading, statement.iter)
    # A later turn sees what an earlier one assigned, and the loop may be left at any point.
    assigned = assigned_names([statement])
    for name in assigned & reading.at.scope.names.keys():
        reading.bind(name, Binding(None))
    test = condition(reading, statement.test) if isinstance(statement, ast.While) else UNKNOWN
    before = reading.at.reached
    reading.at.reached = guards.narrowed(before, test)
    if not isinstance(statement, ast.While):
        assign(reading, statement.target, Binding(None))
    read_block(reading, statement.body)
    reading.at.reached = before
    for name in assigned:
        reading.bind(name, Binding(None))
    if statement.orelse:
        skipped = Branch(before, before, {})
        join(reading, before, [skipped, _block_branch(reading, before, statement.orelse)])


def _try(reading: Reading, statement: ast.Try) -> None:
    handlers.read_try(reading, statement, read_block)


def _with(reading: Reading, statement: ast.With) -> None:
    handlers.read_with(reading, statement, read_block)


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
