"""The state of reading one file from top to bottom, and what that reading records.

    def f():
        try:
            torch.compile(g)
        except AttributeError:
            ...

At the call, `Reading.at` holds the unit `f`, the variables in scope, the guard of the line, and the
fact that an AttributeError is caught. `Reading.use` stores the use together with that context.
"""

from __future__ import annotations

import ast
import contextlib
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator, NamedTuple

from ...disk import real_path
from ...releases.history import Name
from ...releases.release_set import EVERYTHING, NOTHING, union
from ..syntax.documents import Document
from ..syntax.ignores import Ignores
from ..syntax.scopes import Scope, rebound_from_inside
from . import guards, imports
from .conditions import truth
from .guards import ALWAYS, Guard
from .problems import Access, Problem, problems
from .summary import (
    MODULE_UNIT,
    NOTHING_CAUGHT,
    Caught,
    Context,
    ModuleSummary,
    Reference,
    Unit,
    Use,
)
from .values import NONE, Choice, Defined, Gate, Installed, Instance, Truth, Value, pending


class Binding(NamedTuple):
    """What a variable holds."""

    value: Value
    expression: ast.expr | None = None  # if one plain assignment gave the value
    imported_as: str = ""  # the name in the module that it was imported from
    is_a_parameter: bool = False


class RaisePoint(NamedTuple):
    """A way in which the body of a `try` may raise."""

    guard: Guard
    error: type | None  # None if it is not known which


@dataclass
class Position:
    """Where the reading is. Each function's body has one of its own."""

    scope: Scope[Binding]
    unit: int
    parent: int  # of what is defined next: the unit, or a class inside it
    instance: Instance | None = None  # `self`, inside a method
    reached: Guard = ALWAYS  # where the next line runs, once its unit does
    caught: Caught = NOTHING_CAUGHT
    failures: list[RaisePoint] | None = None  # those of the innermost `try` so far
    blocks: tuple[str, ...] = ()  # the `with` blocks around the line that changes.toml names
    is_evaluated: bool = True  # False inside an annotation that Python does not evaluate
    returned: list[tuple[Guard, Value]] = field(default_factory=list)  # so far
    assigned_on_self: set[str] = field(default_factory=set)  # so far
    # The framework's names that the unit has assigned so far, each with the line of the first
    # assignment, and with where the unit may have returned before that line.
    patches: dict[Name, tuple[int, Guard]] = field(default_factory=dict)
    # For a function that works its answer out once: the global variable in which it keeps that.
    remembered: str = ""


class DeferredFunctions:
    """The bodies of functions are read after the scope around them, whose names they may use."""

    def __init__(self) -> None:
        self.unread: dict[int, Callable[[], None]] = {}
        self.functions: dict[int, ast.FunctionDef] = {}
        # A function that gives a version is read as soon as it is called: see helpers.py.
        self.gives_a_version: dict[int, bool] = {}
        self.passed: dict[tuple[int, int | str], Installed] = {}  # by function and argument

    def read(self, unit: int) -> None:
        self.unread.pop(unit, lambda: None)()


class Notes:
    """What the rules about a file's own tree look at."""

    def __init__(self) -> None:
        self.values: dict[ast.AST, Value] = {}  # of every expression whose value is known
        self.bindings: dict[ast.AST, Binding] = {}  # by the name that reads each
        self.gates: dict[ast.expr, tuple[Gate, ...]] = {}
        self.reached: dict[ast.AST, Guard] = {}  # where each condition is evaluated
        self.calls: dict[str, list[ast.Call]] = defaultdict(list)  # by the callee's last name
        self.nodes: dict[type, list[Any]] = defaultdict(list)  # of the few kinds that rules ask for
        self.following: dict[ast.AST, ast.stmt] = {}  # the statement after each, in its block
        self.looped_over: dict[ast.AST, ast.comprehension] = {}  # by a comprehension's result


class Reading:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.ignores = Ignores(document.text)
        self.summary = ModuleSummary(real_path(document.path))
        self.summary.units.append(Unit("", MODULE_UNIT, ALWAYS))
        self.at = Position(Scope("module", None), MODULE_UNIT, MODULE_UNIT)
        self.deferred = DeferredFunctions()
        self.notes = Notes()
        # The names that some function assigns through `global` or `nonlocal`, each with those
        # functions. They may run at any time, so such a name's value is never known.
        self.volatile: dict[str, list[ast.AST]] = {}
        if "global " in document.text or "nonlocal " in document.text:
            self.volatile = rebound_from_inside(document.tree)
        self.evaluates_annotations = True  # until `from __future__ import annotations`
        self.has_star_imports = False
        # Code cannot read a version without one of these words, so most files need no search.
        self.mentions_versions = "version" in document.text.lower() or "compat." in document.text
        self.has_assignments = False  # to an attribute of a framework's module or object
        self.uses: list[Use] = []
        # What the disk said of each import, by its dotted name and its number of leading dots.
        self.targets: dict[tuple[str, int], imports.Target] = {}
        self._references: set[tuple[str, Reference]] = set()
        self._stores: Counter[str] | None = None
        self._context = Context(MODULE_UNIT, guards.ALWAYS, NOTHING_CAUGHT)

    def context(self) -> Context:
        """Where the current line runs. Lines in a row share one object, to keep a summary small."""
        at, last = self.at, self._context
        if not (at.reached is last.guard and at.unit == last.unit and at.caught is last.caught):
            self._context = Context(at.unit, at.reached, at.caught)
        return self._context

    def is_reassigned(self, name: str) -> bool:
        """Whether the file assigns to this name in more than one place."""
        if self._stores is None:
            names = (node for node in ast.walk(self.document.tree) if type(node) is ast.Name)
            self._stores = Counter(
                name_node.id for name_node in names if type(name_node.ctx) is ast.Store
            )
        return self._stores[name] > 1

    @contextlib.contextmanager
    def inside(self, unit: int, outer: Scope[Binding], instance: Instance | None) -> Iterator[None]:
        """Read a function's body. It runs later than its definition, and outside its handlers."""
        before, self.at = self.at, Position(Scope("function", outer), unit, unit, instance)
        yield
        self.at = before

    def add_unit(self, unit: Unit) -> Defined:
        self.summary.units.append(unit)
        return Defined(self.summary.path, len(self.summary.units) - 1)

    def bind(self, name: str, binding: Binding) -> None:
        if name in self.volatile and name != self.at.remembered and not binding.imported_as:
            is_none = self.at.unit == MODULE_UNIT and binding.value == NONE
            binding = Binding(None, binding.expression if is_none else None)
        self.at.scope.bind(name, binding)

    def import_target(self, dotted: str, level: int = 0) -> imports.Target:
        target = imports.target_of(dotted, level, os.path.dirname(self.summary.path))
        self.targets[dotted, level] = target
        return target

    def require(self, test: Guard, error: type | None) -> None:
        """Record that the code raises here unless the test is true.

        The lines that follow then run only where it is true, and a handler may run where it is not.
        """
        if self.at.failures is not None:
            failing = guards.narrowed(self.at.reached, guards.negated(test))
            self.at.failures.append(RaisePoint(failing, error))
        self.at.reached = guards.narrowed(self.at.reached, test)

    def may_check(self, goes_on: Value) -> None:
        """For a call or an import that may turn out to raise on some releases."""
        # A guard's depth is limited. A long run of such calls must not use it all up, or the real
        # gates after them would be lost.
        if goes_on is not None and self.at.reached.depth < guards.MAX_DEPTH // 2:
            self.require(truth(goes_on), None)

    def refer(self, name: str, owner: Value, *, is_attribute: bool, is_call: bool) -> None:
        receiver: Defined | None = owner.kind if type(owner) is Instance else None
        reference = Reference(is_attribute, receiver, is_call, self.context())
        if self.at.is_evaluated and (name, reference) not in self._references:
            self._references.add((name, reference))
            self.summary.references.setdefault(name, []).append(reference)

    def use(self, node: ast.expr | ast.stmt, owner: Value, access: Access) -> list[Problem]:
        """Record a use, and give its problems if they are known already.

        A use that fails with no handler does not guard the lines after it, since it will be mended.
        One whose error is caught is a probe, and the rest of its `try` runs only where it succeeds.
        """
        if not self.at.is_evaluated or owner is None:
            return []
        context = self.context()
        found: list[Problem] = []
        may_fail_on = EVERYTHING
        if type(owner) is Name:
            found = problems(owner, access)
            may_fail_on = union(problem.releases for problem in found)
            if not may_fail_on & guards.upper_bound(context.guard):
                return []
            for problem in found:
                if problem.error in context.caught:
                    self.require(guards.false_only_on(problem.releases), problem.error)
        elif context.caught:
            self.may_check(pending(_succeeds, owner, access, context.caught))
        place = self.document.place(node)
        self.uses.append(Use(owner, access, context, place, self.ignores.at(node), may_fail_on))
        return found

    @contextlib.contextmanager
    def only_where(self, guard: Guard) -> Iterator[None]:
        """Record what is inside as running only where the guard holds."""
        before = self.at.reached
        narrowed = self.at.reached = guards.narrowed(before, guard)
        yield
        if self.at.reached is narrowed:
            self.at.reached = before
        else:  # a probe inside has ruled out some releases
            self.at.reached = guards.any_of(
                [self.at.reached, guards.both(before, guards.negated(guard))]
            )


def _succeeds(owner: Value, access: Access, caught: Caught) -> Value:
    """Whether a use raises none of these errors, once the linker knows whose attribute it reads."""
    failing = NOTHING
    for when, option in owner.options if type(owner) is Choice else [(ALWAYS, owner)]:
        if type(option) is Name:
            raising = [problem for problem in problems(option, access) if problem.error in caught]
            failing |= union(problem.releases for problem in raising) & guards.upper_bound(when)
    return Truth(guards.false_only_on(failing))
