"""Reading `try` and `with`: which errors are caught, and on which releases a handler runs.

    try:
        from torch.amp import custom_fwd         # the ImportError is caught, so this is no fault
    except ImportError:
        from torch.cuda.amp import custom_fwd    # this runs only where the first import fails

In general a handler may run on any release, since anything may go wrong. It is limited to the
releases that lack a name in two cases: if its `try` does nothing but probe for names, as above, or
if it names the very error that an allowed release raises there. A handler that may raise again or
exit protects nothing.
"""

from __future__ import annotations

import ast
import builtins
from functools import partial
from typing import Iterable

from ...releases.changes import blocks
from ...releases.history import Name
from ...trees import last_name
from ..syntax.scopes import assigned_names, statements_in
from . import guards, guesses
from .branches import Branch, forget, join, read_branch
from .conditions import truth
from .definitions import ReadBlock
from .expressions import assign, evaluate
from .guards import Guard
from .problems import ERRORS
from .reading import Binding, RaisePoint, Reading
from .summary import Caught
from .values import Constant, Query, pending, settled

_OF_RELEASES = (*ERRORS, AssertionError)  # what a release, or a gate, may make a line raise
_ALLOWED = truth(pending(Query.ALLOWED))


def read_try(reading: Reading, statement: ast.Try, read_block: ReadBlock) -> None:
    before = reading.at.reached
    recovered = reading.at.caught
    handled: Caught = frozenset()
    for handler in statement.handlers:  # the first handler that fits an error gets it
        caught = _caught_by(_classes([handler.type]))
        if not _may_give_up(handler):
            recovered |= caught - handled
        handled |= caught
    body, failures = _protected(reading, recovered, statement.body, statement.orelse, read_block)
    branches = [body]
    for handler in statement.handlers:
        starts = _where_it_runs(reading, before, statement.body, failures, _classes([handler.type]))
        read = partial(_handler, reading, handler, statement.body, read_block)
        branches.append(read_branch(reading, starts, read))
    join(reading, before, branches)
    if statement.finalbody:
        _finally(reading, statement, before, read_block)


def _handler(
    reading: Reading, handler: ast.ExceptHandler, body: list[ast.stmt], read_block: ReadBlock
) -> None:
    forget(reading, _set_before_a_failure(reading, body))
    if handler.type:
        evaluate(reading, handler.type)
    if handler.name:
        reading.bind(handler.name, Binding(None))
    read_block(reading, handler.body)


def _set_before_a_failure(reading: Reading, body: list[ast.stmt]) -> set[str]:
    """The variables that a body may have assigned by the time that it raises."""
    risky = [place for place, line in enumerate(body) if not _sets_a_constant(reading, line)]
    if not risky:
        return set()
    is_compound = hasattr(body[risky[-1]], "body")
    return assigned_names(body[: risky[-1] + is_compound])


def _sets_a_constant(reading: Reading, statement: ast.stmt) -> bool:
    return (
        type(statement) is ast.Assign
        and type(reading.notes.values.get(statement.value)) is Constant
    )


def _finally(reading: Reading, statement: ast.Try, before: Guard, read_block: ReadBlock) -> None:
    """It runs however the rest ends, and wherever that was cut short."""
    after = reading.at.reached

    def read() -> None:
        forget(reading, assigned_names([statement]))
        read_block(reading, statement.finalbody)

    branch = read_branch(reading, before, read)
    only_forgotten = assigned_names([statement]) - assigned_names(statement.finalbody)
    for name in branch.changes.keys() - only_forgotten:
        reading.bind(name, branch.changes[name])
    # A `return` there ends the function however the body has ended.
    reading.at.reached = guards.both(after, branch.ends)


def read_with(reading: Reading, statement: ast.With, read_block: ReadBlock) -> None:
    classes: list[object] = []
    outer_blocks = reading.at.blocks
    for item in statement.items:
        evaluate(reading, item.context_expr)
        if item.optional_vars:
            assign(reading, item.optional_vars, Binding(None))
        name = last_name(item.context_expr)
        if type(item.context_expr) is ast.Call and guesses.catches(name):
            classes += _classes(item.context_expr.args) or [None]
        if name in blocks():
            reading.at.blocks += (name,)
    before = reading.at.reached
    if classes or type(statement.body[-1]) is ast.Raise:  # any block may swallow that error
        caught = reading.at.caught | _caught_by(classes)
        body, failures = _protected(reading, caught, statement.body, [], read_block)
        starts = _where_it_runs(reading, before, statement.body, failures, classes or [None])
        unset = partial(forget, reading, _set_before_a_failure(reading, statement.body))
        join(reading, before, [body, read_branch(reading, starts, unset)])
    else:
        read_block(reading, statement.body)
    reading.at.blocks = outer_blocks


def _classes(named: Iterable[ast.expr | None]) -> list[object]:
    """The builtin errors that a handler names. None stands for any other class."""
    nodes = [node for given in named for node in getattr(given, "elts", [given])]
    return [BaseException if n is None else getattr(builtins, last_name(n), None) for n in nodes]


def _caught_by(classes: list[object]) -> Caught:
    known = tuple(kind for kind in classes if isinstance(kind, type))
    return frozenset(error for error in _OF_RELEASES if issubclass(error, known))


def _may_give_up(handler: ast.ExceptHandler) -> bool:
    """Whether some way through the handler raises again or exits. Skipping a test is neither."""
    for statement in statements_in(handler.body, with_definitions=False):
        if type(statement) is ast.Raise and last_name(statement.exc) != "SkipTest":
            return True
        if type(statement) is ast.Expr and guesses.exits(last_name(statement.value)):
            return True
    return False


def _protected(
    reading: Reading,
    caught: Caught,
    block: list[ast.stmt],
    after: list[ast.stmt],
    read_block: ReadBlock,
) -> tuple[Branch, list[RaisePoint]]:
    """Read a block under some handlers, and then `after` without them."""
    at = reading.at
    outer_caught, outer_failures = at.caught, at.failures
    failures: list[RaisePoint] = []

    def read() -> None:
        at.caught, at.failures = caught, failures
        read_block(reading, block)
        at.caught, at.failures = outer_caught, outer_failures
        read_block(reading, after)

    branch = read_branch(reading, at.reached, read)
    if outer_failures is not None:
        outer_failures += [
            failure for failure in failures if failure.error not in caught - outer_caught
        ]
    return branch, failures


def _where_it_runs(
    reading: Reading,
    before: Guard,
    body: list[ast.stmt],
    failures: list[RaisePoint],
    classes: list[object],
) -> Guard:
    """For a handler of these classes. `before` is where its `try` runs."""
    if all(_only_probes(reading, statement) for statement in body):
        caught = _caught_by(classes)
        lacking = [failure.guard for failure in failures if failure.error in caught]
        if lacking:
            return guards.any_of(lacking)
        return before
    is_one_call = len(body) == 1 and not hasattr(body[0], "body")
    starts = []
    for kind in classes:
        caught = _caught_by([kind])
        matching = [failure for failure in failures if failure.error in (None, *caught)]
        if kind not in _OF_RELEASES or not matching:
            return before
        failing = guards.any_of(failure.guard for failure in matching)
        # One call with a new keyword is a probe too, whether or not an allowed release lacks it.
        if is_one_call and all(failure.error is TypeError for failure in matching):
            starts.append(failing)
        else:
            starts.append(guards.if_it_happens(failing, _ALLOWED, before))
    return guards.any_of(starts)


def _only_probes(reading: Reading, statement: ast.stmt) -> bool:
    """Whether only a release can make the statement raise."""
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        names = [getattr(statement, "module", None) or alias.name for alias in statement.names]
        level = getattr(statement, "level", 0)
        return not level and all(type(reading.import_target(n).module) is Name for n in names)
    if not isinstance(statement, (ast.Assign, ast.Expr, ast.Return)) or statement.value is None:
        return False
    has_a_call = any(type(node) is ast.Call for node in ast.walk(statement))
    value = settled(reading.notes.values.get(statement.value))
    return type(value) in (Name, Constant) and not has_a_call
