"""Python's scopes, and what each name is bound to as the code goes on."""

from __future__ import annotations

import ast
from typing import Dict, Generic, Iterable, Iterator, TypeVar

from ...trees import FUNCTIONS

_Binding = TypeVar("_Binding")
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class Scope(Generic[_Binding]):
    """The names of a module, a class, a function or a comprehension.

    A branch of an `if` is tried out between `start_branch` and `end_branch`. Only what the branch
    changes is copied, so the time does not grow with the number of names.
    """

    def __init__(self, kind: str, outer: Scope[_Binding] | None) -> None:
        self.kind = kind
        self.names: Dict[str, _Binding] = {}
        self.outer = outer
        # The functions inside a class do not see the names of the class's body.
        self._visible_outer: Scope[_Binding] | None = outer
        if outer and outer.kind == "class":
            self._visible_outer = outer._visible_outer
        self._replaced: list[dict[str, _Binding | None]] = []  # what each open branch overwrote
        # A function of this scope may have run by now, and has then seen the names that were bound.
        self._runs = 0
        self._runs_when_bound: dict[str, int] = {}
        self.seen_differently: set[str] = set()  # bound again after such a run

    def look_up(self, name: str) -> _Binding | None:
        scope: Scope[_Binding] | None = self
        while scope is not None:
            if name in scope.names:
                return scope.names[name]
            scope = scope._visible_outer
        return None

    def bind(self, name: str, binding: _Binding) -> None:
        if self._replaced and name not in self._replaced[-1]:
            self._replaced[-1][name] = self.names.get(name)
        if name in self.names and self._runs_when_bound.get(name) != self._runs:
            self.seen_differently.add(name)
        self.names[name] = binding
        self._runs_when_bound[name] = self._runs

    def note_a_run(self) -> None:
        self._runs += 1

    def is_unsteady(self, name: str) -> bool:
        """Whether this is an outer scope's name, which may differ from one call to the next."""
        scope: Scope[_Binding] | None = self
        is_outer = False
        while scope is not None and name not in scope.names:
            is_outer |= scope.kind == "function"
            scope = scope._visible_outer
        return is_outer and scope is not None and name in scope.seen_differently

    def start_branch(self) -> None:
        self._replaced.append({})

    def end_branch(self) -> dict[str, _Binding]:
        """Undo the branch's bindings, and give them."""
        changes = {}
        for name, before in self._replaced.pop().items():
            changes[name] = self.names.pop(name)
            if before is not None:
                self.names[name] = before
        return changes


def statements_in(block: Iterable[ast.AST], *, with_definitions: bool) -> Iterator[ast.AST]:
    """The block's statements, and those nested in them. It does not enter any expression."""
    pending = list(block)
    for statement in pending:
        yield statement
        if with_definitions or not isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
            for field in _BLOCKS:
                pending += getattr(statement, field, ())


def assigned_names(block: Iterable[ast.AST]) -> set[str]:
    """The variables that the block's statements assign to, in the block's own scope."""
    names = set()
    for statement in statements_in(block, with_definitions=False):
        targets = [*getattr(statement, "targets", ()), getattr(statement, "target", None)]
        for target in targets:
            if isinstance(target, ast.Name):
                names.add(target.id)
            elif isinstance(target, ast.Attribute) and getattr(target.value, "id", "") == "self":
                names.add(f"self.{target.attr}")
            elif isinstance(target, (ast.Tuple, ast.List)):
                targets += target.elts
    return names


def rebound_from_inside(tree: ast.Module) -> dict[str, list[ast.AST]]:
    """The functions that assign to each name through `global` or `nonlocal`."""
    writers: dict[str, list[ast.AST]] = {}
    for function in statements_in(tree.body, with_definitions=True):
        if isinstance(function, FUNCTIONS):
            own = statements_in(function.body, with_definitions=False)
            declarations = [
                statement for statement in own if isinstance(statement, (ast.Global, ast.Nonlocal))
            ]
            declared = {name for declaration in declarations for name in declaration.names}
            for name in declared and declared & assigned_names(function.body):
                writers.setdefault(name, []).append(function)
    return writers
