"""The state of reading one file from top to bottom, and what that reading records."""

from __future__ import annotations

import ast
import contextlib
import os
from collections import defaultdict
from functools import lru_cache
from typing import Any, Callable, Iterator, NamedTuple

from ...releases.history import CALL, Name
from ...releases.release_set import EVERYTHING, NOTHING, ReleaseSet, union
from ..syntax.documents import Document
from ..syntax.ignores import Ignores
from ..syntax.scopes import Scope, rebound_from_inside
from . import guards, operations
from .guards import ALWAYS, Guard
from .operations import Arguments
from .problems import Access, problems
from .summary import MODULE_UNIT, NOTHING_CAUGHT, Context, ModuleSummary, Reference, Unit, Use
from .values import Defined, Gate, Installed, Instance, Pending, Truth, Value, pending


class Binding(NamedTuple):
    """What a variable holds."""

    value: Value
    expression: ast.expr | None = None  # if one plain assignment gave the value
    imported_as: str = ""  # the name in the module that it was imported from


class Failure(NamedTuple):
    """A way in which the body of a `try` may raise."""

    guard: Guard
    error: type | None  # None if any handler may get it


class Reading:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.ignores = Ignores(document.text)
        self.summary = ModuleSummary(os.path.realpath(document.path))
        self.summary.units.append(Unit("", MODULE_UNIT, ALWAYS))
        # Another function may change these at any time, so their values are never known.
        self.volatile: set[str] = set()
        if "global " in document.text or "nonlocal " in document.text:
            self.volatile = rebound_from_inside(document.tree)

        self.evaluates_annotations = True  # until `from __future__ import annotations`

        # Where the reading is.
        self.scope: Scope[Binding] = Scope("module", None)
        self.unit = MODULE_UNIT
        self.reached: Guard = ALWAYS  # where the next line runs, once its unit does
        self.caught = NOTHING_CAUGHT
        self.failures: list[Failure] | None = None  # those of the innermost `try` so far
        self.instance: Instance | None = None  # `self`, inside a method
        self.parent = MODULE_UNIT  # of what is defined next: the unit, or a class inside it
        self.is_evaluated = True  # False inside an annotation that Python does not evaluate

        # The bodies of functions are read after the scope around them, whose names they may use.
        self.unread: dict[int, Callable[[], None]] = {}
        # But one that mentions a version is read as soon as it is called, to see what it returns.
        self.version_functions: dict[int, Callable[[], None]] = {}
        self.passed: dict[tuple[int, int | str], Installed] = {}  # by function and argument
        self.returned: list[tuple[Guard, Value]] = []  # by the current function, so far

        # What the rules about a file's own tree look at.
        self.values: dict[ast.AST, Value] = {}  # of every expression whose value is known
        self.bindings: dict[ast.AST, Binding] = {}  # by the name that reads each
        self.gates: dict[ast.expr, tuple[Gate, ...]] = {}
        self.calls: dict[str, list[ast.Call]] = defaultdict(list)  # by the callee's last name
        self.nodes: dict[type, list[Any]] = defaultdict(list)  # of the few kinds that rules ask for
        self.following: dict[ast.AST, ast.stmt] = {}  # the statement after each, in its block
        self.preceding: dict[ast.AST, ast.stmt] = {}  # the statement before each, in its block
        self.looped_over: dict[ast.AST, ast.comprehension] = {}  # by a comprehension's result
        self._references: set[tuple[object, ...]] = set()

    def context(self, *, is_call: bool = True) -> Context:
        """A handler around a line does not protect a function that the line only passes on."""
        return Context(self.unit, self.reached, self.caught if is_call else NOTHING_CAUGHT)

    @contextlib.contextmanager
    def inside(self, unit: int, outer: Scope[Binding]) -> Iterator[None]:
        """Read a function's body. It runs later than its definition, and outside its handlers."""
        saved = self.scope, self.unit, self.reached, self.caught, self.failures
        saved_too = self.parent, self.instance, self.returned, self.is_evaluated
        self.scope, self.unit, self.reached = Scope("function", outer), unit, ALWAYS
        self.caught, self.failures, self.returned = NOTHING_CAUGHT, None, []
        self.parent = unit
        yield
        self.scope, self.unit, self.reached, self.caught, self.failures = saved
        self.parent, self.instance, self.returned, self.is_evaluated = saved_too

    def add_unit(self, unit: Unit) -> Defined:
        self.summary.units.append(unit)
        return Defined(self.summary.path, len(self.summary.units) - 1)

    def bind(self, name: str, binding: Binding) -> None:
        is_volatile = name in self.volatile and not binding.imported_as
        self.scope.bind(name, Binding(None) if is_volatile else binding)

    def version_from(self, function: Defined, arguments: Arguments, result: Value) -> Value:
        """The result of calling one of this file's functions, which may give or take a version."""
        for key, argument in arguments:
            version = operations.version_in(argument)
            if type(version) is Installed:
                self.passed.setdefault((function.unit, key), version._replace(is_certain=False))
        if function.unit in self.version_functions and type(result) is Pending:
            self.version_functions.pop(function.unit)()
        returned = operations.version_in(self.summary.units[function.unit].result)
        if type(returned) is Installed and type(result) is Pending:
            return result._replace(guess=returned._replace(is_certain=False))
        return result

    def require(self, test: Guard, error: type | None) -> None:
        """The code raises here, unless the test is true."""
        if test is guards.UNKNOWN:
            return
        if self.failures is not None:
            self.failures.append(Failure(guards.both(self.reached, guards.negated(test)), error))
        self.reached = guards.both(self.reached, test)

    def refer(self, name: str, owner: Value, *, is_attribute: bool, is_call: bool) -> None:
        """Record a mention of what may be one of the project's private functions or classes."""
        receiver: Defined | None = owner.kind if type(owner) is Instance else None
        reference = Reference(is_attribute, receiver, self.context(is_call=is_call))
        if self.is_evaluated and (name, reference) not in self._references:
            self._references.add((name, reference))
            self.summary.references.setdefault(name, []).append(reference)

    def use(self, node: ast.expr | ast.stmt, owner: Value, access: Access) -> None:
        """Record a use. Where it surely raises, the lines after it do not run."""
        if not self.is_evaluated or owner is None:
            return
        context, access = self.context(), _shared(access)
        if type(owner) is Name:
            found = [] if self._is_supplied(owner, access) else problems(owner, access)
            may_run = guards.upper_bound(self.reached)
            if not any(problem.releases & may_run for problem in found):
                return
            for problem in found:
                if problem.error is not None:
                    self.require(_false_only_on(problem.releases), problem.error)
        else:
            self.require(operations.truth(pending(succeeds, owner, access)), None)
        place = self.document.place(node)
        self.summary.uses.append(Use(owner, access, context, place, self.ignores.at(node)))

    def _is_supplied(self, owner: Name, access: Access) -> bool:
        """Whether the file has assigned the name itself, as in `torch.compile = lambda f: f`."""
        if CALL in owner.parts:
            return not self.summary.stored.isdisjoint(access.attributes)
        return is_patched(owner.then(*access.attributes), self.summary.patched)


@lru_cache(maxsize=4096)
def _shared(access: Access) -> Access:
    """One object for equal accesses. A large project repeats a few of them thousands of times."""
    return access


def is_patched(name: Name, patched: set[str]) -> bool:
    starts = (".".join(name.parts[: count + 1]) for count in range(len(name.parts)))
    return bool(patched) and not patched.isdisjoint(starts)


def succeeds(owner: Value, access: Access) -> Value:
    """Whether a use does not raise, once the linker knows whose attribute it reads."""
    failing: ReleaseSet = NOTHING
    if type(owner) is Name:
        failing = union(each.releases for each in problems(owner, access) if each.error)
    return Truth(_false_only_on(failing))


def _false_only_on(releases: ReleaseSet) -> Guard:
    return guards.known(true_on=EVERYTHING - releases, false_on=releases)
