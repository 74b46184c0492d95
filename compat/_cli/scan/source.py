"""One parsed file: its nodes, and what its names stand for."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections import defaultdict
from typing import Any, Iterator, NamedTuple, TypeVar

_Node = TypeVar("_Node", bound=ast.AST)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*FUNCTIONS, ast.Lambda, ast.ClassDef, ast.Module)
_NUMBERS = (int, float)


class Hit(NamedTuple):
    node: ast.expr | ast.stmt
    code: str
    message: str


class Source:
    def __init__(self, text: str, tree: ast.Module) -> None:
        self.lines = text.split("\n")
        self.parents: dict[ast.AST, ast.AST] = {}
        self._nodes: dict[type, list[Any]] = defaultdict(list)
        pending: list[ast.AST] = [tree]
        for node in pending:  # ast.walk alone takes as long as parsing does
            self._nodes[type(node)].append(node)
            for field in node._fields:
                value = getattr(node, field, None)
                for child in value if type(value) is list else (value,):
                    if isinstance(child, ast.AST) and child._fields:
                        self.parents[child] = node
                        pending.append(child)
        self._binders: dict[tuple[ast.AST, str], list[ast.AST]] = defaultdict(list)
        for name, binder in self._bindings():
            self._binders[self.scope(binder), name].append(binder)
        self._in_order: dict[tuple[ast.AST, str], tuple[list[tuple[int, int]], list[ast.AST]]] = {}
        self._following: dict[ast.AST, ast.stmt] = {}
        self.calls: dict[str, list[ast.Call]] = defaultdict(list)
        for call in self.all(ast.Call):
            self.calls[last_name(call)].append(call)

    def _bindings(self) -> Iterator[tuple[str, ast.AST]]:
        yield from ((n.id, n) for n in self.all(ast.Name) if isinstance(n.ctx, ast.Store))
        yield from ((n.arg, n) for n in self.all(ast.arg))
        yield from ((n.name, n) for n in self.all(ast.FunctionDef))
        yield from ((n.asname or n.name.partition(".")[0], n) for n in self.all(ast.alias))

    def all(self, kind: type[_Node]) -> list[_Node]:
        return self._nodes[kind]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope(self, node: ast.AST) -> ast.AST:
        node = self.parents[node]
        while not isinstance(node, _SCOPES):
            node = self.parents[node]
        return node

    def statement(self, node: ast.AST) -> ast.stmt:
        while not isinstance(node, ast.stmt):
            node = self.parents[node]
        return node

    def following(self, statement: ast.stmt) -> list[ast.stmt]:
        """The next statement in the same body, if there is one."""
        if statement not in self._following:
            body = getattr(self.parents[statement], "body", [])
            self._following.update(zip(body, body[1:]))
        return [self._following[statement]] if statement in self._following else []

    def binder(self, name: ast.Name) -> ast.AST | None:
        """The target, parameter, import or function that last gave this name a value."""
        scope = own = self.scope(name)
        while (scope, name.id) not in self._binders or (
            scope is not own and isinstance(scope, ast.ClassDef)
        ):
            if isinstance(scope, ast.Module):
                return None
            scope = self.scope(scope)
        key = scope, name.id
        if key not in self._in_order:
            binders = [binder for binder in self._binders[key] if not self._binds_none(binder)]
            binders.sort(key=self._place)
            self._in_order[key] = [self._place(binder) for binder in binders], binders
        places, binders = self._in_order[key]
        earlier = bisect_left(places, self._place(name)) if scope is own else len(places)
        return binders[earlier - 1] if earlier else None

    def _place(self, node: ast.AST) -> tuple[int, int]:
        statement = self.statement(node)
        return statement.lineno, statement.col_offset

    def _binds_none(self, binder: ast.AST) -> bool:
        """As the fallback for a missing package does."""
        value = self.assigned(binder)
        return value is not None and literal(value, otherwise=...) is None

    def assigned(self, target: ast.AST | None) -> ast.expr | None:
        """What a plain assignment gives this target."""
        parent = self.parents.get(target) if target else None
        if isinstance(parent, (ast.Assign, ast.AnnAssign)):
            return parent.value
        if isinstance(parent, (ast.Tuple, ast.List)):
            value = self.assigned(parent)
            if isinstance(value, ast.Tuple) and len(value.elts) == len(parent.elts):
                return next(v for t, v in zip(parent.elts, value.elts) if t is target)
        return None

    def follow(self, node: ast.expr) -> ast.expr:
        """The expression behind a name, or else the node itself."""
        for _ in range(8):  # scopes can refer to each other in a circle
            value = self.assigned(self.binder(node)) if isinstance(node, ast.Name) else None
            if value is None:
                break
            node = value
        return node

    def dotted(self, node: ast.expr, depth: int = 8) -> str:
        """The imported thing that this is, such as "torch.version.cuda". Otherwise ""."""
        node = self.follow(node)
        if isinstance(node, ast.Attribute) and depth:
            owner = self.dotted(node.value, depth - 1)
            return owner and f"{owner}.{node.attr}"
        alias = self.binder(node) if isinstance(node, ast.Name) else None
        if not isinstance(alias, ast.alias):
            # A star import may be what brought torch in.
            return "torch" if isinstance(node, ast.Name) and node.id == "torch" else ""
        statement = self.parents[alias]
        if isinstance(statement, ast.ImportFrom):
            return "." * statement.level + ".".join(filter(None, (statement.module, alias.name)))
        return alias.name if alias.asname else alias.name.partition(".")[0]

    def rest_of_line(self, node: ast.expr | ast.stmt) -> str:
        # ast counts columns in UTF-8 bytes.
        return self.lines[node.lineno - 1].encode()[node.col_offset :].decode(errors="ignore")


def last_name(node: ast.AST | None) -> str:
    """The c of `c`, `a.b.c` and `a.b.c()`."""
    if isinstance(node, ast.Call):
        node = node.func
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def literal(node: ast.AST | None, otherwise: object = None) -> Any:
    """The value of a constant, or of a tuple, list or quotient of constants."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        top, bottom = literal(node.left), literal(node.right)
        if type(top) in _NUMBERS and type(bottom) in _NUMBERS and 0 < top <= 128 and bottom >= 1:
            return top / bottom
    kind = type(node).__name__  # by name, since each Python has only some of these classes
    if kind == "Index":
        return literal(vars(node)["value"], otherwise)
    if kind in ("Constant", "NameConstant", "Num", "Str", "UnaryOp", "Tuple", "List"):
        try:
            return ast.literal_eval(node)  # type: ignore[arg-type]
        except (ValueError, TypeError):
            pass
    return otherwise
