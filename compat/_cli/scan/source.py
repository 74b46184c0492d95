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
# For the commonest nodes, only the fields that can hold a node that matters.
_CHILD_FIELDS: dict[type, tuple[str, ...]] = {
    ast.Name: (),
    ast.Constant: (),
    ast.Attribute: ("value",),
    ast.Subscript: ("value", "slice"),
    ast.keyword: ("value",),
    ast.arg: ("annotation",),
    ast.Tuple: ("elts",),
    ast.Assign: ("targets", "value"),
}


class Origin(NamedTuple):
    """The imported thing that an expression is."""

    path: str = ""  # such as "torch.version.cuda". A relative import starts with dots
    imported: int = 1  # how many of its parts the import statement takes for modules


class Source:
    def __init__(self, text: str, tree: ast.Module, path: str) -> None:
        self.path = path
        self.tree = tree
        self.lines = text.split("\n")
        self.parents: dict[ast.AST, ast.AST] = {}
        self._nodes: dict[type, list[Any]] = defaultdict(list)
        self._index(tree)
        self._by_name: dict[str, list[ast.AST]] = defaultdict(list)
        for name, binder in self.bindings():
            self._by_name[name].append(binder)
        self._only_imported = dict(self._names_of_one_import())
        self._by_scope: dict[str, dict[ast.AST, list[ast.AST]]] = {}
        self._in_order: dict[tuple[ast.AST, str], tuple[list[tuple[int, int]], list[ast.AST]]] = {}
        self._stored: dict[str, list[ast.Attribute]] | None = None
        self._loads: dict[str, list[ast.Name]] | None = None
        self._following: dict[ast.AST, ast.stmt] = {}
        self.calls: dict[str, list[ast.Call]] = defaultdict(list)
        for call in self.all(ast.Call):
            self.calls[last_name(call)].append(call)

    def _index(self, tree: ast.Module) -> None:
        """By hand, since ast.walk alone takes as long as parsing does."""
        nodes, parents = self._nodes, self.parents
        pending: list[ast.AST] = [tree]
        for node in pending:
            kind = type(node)
            nodes[kind].append(node)
            for field in _CHILD_FIELDS.get(kind, kind._fields):
                value = getattr(node, field, None)
                if type(value) is list:
                    for child in value:
                        if isinstance(child, ast.AST):
                            parents[child] = node
                            pending.append(child)
                elif isinstance(value, ast.AST):
                    parents[value] = node
                    pending.append(value)

    def _scopes_of(self, name: str) -> dict[ast.AST, list[ast.AST]]:
        """What binds a name in each scope. Most names are never asked about."""
        if name not in self._by_scope:
            scopes = self._by_scope[name] = {}
            for binder in self._by_name.get(name, []):
                scopes.setdefault(self.scope(binder), []).append(binder)
        return self._by_scope[name]

    def bindings(self) -> Iterator[tuple[str, ast.AST]]:
        yield from ((n.id, n) for n in self.all(ast.Name) if isinstance(n.ctx, ast.Store))
        yield from ((n.arg, n) for n in self.all(ast.arg))
        yield from ((n.name, n) for n in self.all(ast.FunctionDef))
        yield from ((n.name, n) for n in self.all(ast.ClassDef))
        yield from ((_bound_name(n), n) for n in self.all(ast.alias))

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

    def binders(self, name: ast.Name) -> list[ast.AST]:
        """Everything that gives this name a value, in the scope where it is looked up."""
        return self._scopes_of(name.id).get(self._home(name), [])

    def global_binders(self, name: str) -> list[ast.AST]:
        return self._scopes_of(name).get(self.tree, [])

    def stored_attributes(self) -> dict[str, list[ast.Attribute]]:
        """The targets such as `self.name`, by that name."""
        if self._stored is None:
            self._stored = defaultdict(list)
            for node in self.all(ast.Attribute):
                if not isinstance(node.ctx, ast.Load):
                    self._stored[node.attr].append(node)
        return self._stored

    def loads(self, name: str) -> list[ast.Name]:
        """Everywhere that a name is read, in any scope."""
        if self._loads is None:
            self._loads = defaultdict(list)
            for node in self.all(ast.Name):
                if isinstance(node.ctx, ast.Load):
                    self._loads[node.id].append(node)
        return self._loads.get(name, [])

    def _home(self, name: ast.Name) -> ast.AST:
        scope = own = self.scope(name)
        while scope is not self.tree:
            is_visible = scope is own or not isinstance(scope, ast.ClassDef)
            if is_visible and scope in self._scopes_of(name.id):
                break
            scope = self.scope(scope)
        return scope

    def binder(self, name: ast.Name) -> ast.AST | None:
        """The target, parameter, import or function that last gave this name a value."""
        scope, own = self._home(name), self.scope(name)
        key = scope, name.id
        if scope not in self._scopes_of(name.id):
            return None
        if key not in self._in_order:
            binders = [each for each in self.binders(name) if not self._binds_none(each)]
            binders.sort(key=self.place)
            self._in_order[key] = [self.place(binder) for binder in binders], binders
        places, binders = self._in_order[key]
        earlier = bisect_left(places, self.place(name)) if scope is own else len(places)
        return binders[earlier - 1] if earlier else None

    def place(self, node: ast.AST) -> tuple[int, int]:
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

    def dotted(self, node: ast.expr) -> str:
        """The imported thing that this is, such as "torch.version.cuda". Otherwise ""."""
        return self.origin(node).path

    def origin(self, node: ast.expr, depth: int = 8) -> Origin:
        if isinstance(node, ast.Name) and node.id in self._only_imported:
            return self._only_imported[node.id]
        node = self.follow(node)
        if isinstance(node, ast.Attribute) and depth:
            owner = self.origin(node.value, depth - 1)
            return Origin(owner.path and f"{owner.path}.{node.attr}", owner.imported)
        if not isinstance(node, ast.Name):
            return Origin()
        alias = self.binder(node)
        if isinstance(alias, ast.alias):
            return self._bound_by(alias)
        return Origin("torch" if node.id == "torch" else "")  # a star import may have brought it

    def _bound_by(self, alias: ast.alias) -> Origin:
        """`import a.b` binds only `a`."""
        if alias.asname or isinstance(self.parents[alias], ast.ImportFrom):
            return self.imported_by(alias)
        return Origin(_bound_name(alias))

    def _names_of_one_import(self) -> Iterator[tuple[str, Origin]]:
        """The names that mean the same in every scope, and so need no search for their binder."""
        for name in {_bound_name(alias) for alias in self.all(ast.alias)}:
            binders = self._by_name[name]
            imports = [self._bound_by(each) for each in binders if isinstance(each, ast.alias)]
            if len(imports) == len(binders) and len(set(imports)) == 1:
                yield name, imports[0]

    def is_ambiguous(self, name: ast.Name) -> bool:
        """Whether it may stand for several things, as after a `try` that imports one of two."""
        if name.id in self._only_imported:
            return False
        binders = self.binders(name)
        meanings = {self.imported_by(b).path if isinstance(b, ast.alias) else b for b in binders}
        return len(meanings) > 1

    def imported_by(self, alias: ast.alias) -> Origin:
        statement = self.parents[alias]
        if not isinstance(statement, ast.ImportFrom):
            return Origin(alias.name, alias.name.count(".") + 1)
        path = ".".join(filter(None, (statement.module, alias.name)))
        return Origin("." * statement.level + path, path.count("."))

    def rest_of_line(self, node: ast.expr | ast.stmt) -> str:
        # ast counts columns in UTF-8 bytes.
        return self.lines[node.lineno - 1].encode()[node.col_offset :].decode(errors="ignore")


def _bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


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
