"""What a rule about a file's own tree is given, and what it gives."""

from __future__ import annotations

import ast
from typing import Callable, Iterator, NamedTuple

from ...releases.history import Name
from ...releases.ranges import Range
from ...trees import FUNCTIONS
from ..meaning import guards, operations
from ..meaning.conditions import truth
from ..meaning.reading import Reading
from ..meaning.values import Foreign, Gate, Installed, Marker, Value, settled

_SCOPES = (*FUNCTIONS, ast.Lambda, ast.ClassDef, ast.Module)


class Hit(NamedTuple):
    """What a rule says about one node."""

    node: ast.expr | ast.stmt
    cause: str
    advice: str = ""  # the call to use
    name: str = ""  # the package or the dtype that it is about
    fix: str = ""  # an expression to put in the node's place, if that is certain
    # For a faulty gate: whether it errs on a version. A project's range may rule all of those out.
    errs_on: Callable[[str], bool] | None = None
    bounds: tuple[str, ...] = ()  # the versions around which it may err
    # The project's own helpers behind a gate, and the words in them that show it to be right.
    helpers: tuple[Value, ...] = ()
    cleared_by: frozenset[str] = frozenset()


class File:
    """A file that has been read, with the questions that rules ask about its nodes."""

    def __init__(self, reading: Reading, ranges: dict[str, Range]) -> None:
        self.notes = reading.notes
        self.document = reading.document
        self.ranges = ranges
        self._parents: dict[ast.AST, ast.AST] = {}
        self._scopes: dict[ast.AST, ast.AST] = {}

    def gates(self) -> Iterator[tuple[ast.expr, Gate]]:
        """Each test of a version. A chained comparison has several."""
        return ((node, gate) for node, gates in self.notes.gates.items() for gate in gates)

    def answer(self, condition: ast.expr, package: str, version: str) -> bool | None:
        """What a condition gives for any version. None if that depends on something else."""
        value = self.notes.values.get(condition)
        guard = value.guard if type(value) is Marker else truth(value)
        return guards.answer(guard, package, version)

    def is_reached(self, condition: ast.expr, package: str, version: str) -> bool:
        """Whether the branches and the exits before a condition let the version through."""
        reached = self.notes.reached.get(condition, guards.ALWAYS)
        return guards.answer(reached, package, version) is not False

    def calls(self, name: str) -> list[ast.Call]:
        return self.notes.calls.get(name, [])

    def value(self, node: ast.AST | None) -> Value:
        return settled(self.notes.values.get(node)) if node else None

    def version(self, node: ast.AST | None) -> Installed | None:
        """The version, or the piece of one, that an expression holds."""
        found = operations.version_in(self.notes.values.get(node)) if node else None
        return found if type(found) is Installed else None

    def dotted(self, node: ast.AST) -> str:
        """The imported thing that this is, such as "torch.float16". Otherwise ""."""
        value = self.value(node)
        if type(value) is Name:
            return str(value)
        return value.path if type(value) is Foreign else ""

    def assigned(self, node: ast.expr) -> ast.expr:
        """The expression that a variable was given, or else the node itself."""
        binding = self.notes.bindings.get(node)
        return binding.expression if binding and binding.expression else node

    def parent(self, node: ast.AST) -> ast.AST:
        if not self._parents:  # few files need this, and it costs as much as parsing does
            for outer in ast.walk(self.document.tree):
                self._parents.update(dict.fromkeys(ast.iter_child_nodes(outer), outer))
        return self._parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node is not self.document.tree:
            node = self.parent(node)
            yield node

    def scope(self, node: ast.AST) -> ast.AST:
        """The function, class or module around a node. Cached, as an `elif` chain nests deep."""
        passed = []
        while node not in self._scopes:
            passed.append(node)
            node = self.parent(node)
            if isinstance(node, _SCOPES):
                self._scopes[passed[-1]] = node
                node = passed[-1]
        self._scopes.update(dict.fromkeys(passed, self._scopes[node]))
        return self._scopes[node]

    def statement(self, node: ast.AST) -> ast.AST:
        return next(ancestor for ancestor in self.ancestors(node) if isinstance(ancestor, ast.stmt))
