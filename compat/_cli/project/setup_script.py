"""Reading the literals in a setup.py, without running it."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any, Iterator

from ..trees import decode_python, last_name, literal, parse_quietly


class SetupScript:
    """The literals in a setup.py, followed through its variables. What it computes is left out."""

    def __init__(self, path: Path) -> None:
        self._keywords: dict[str, list[ast.expr]] = {}  # also the keys of dicts, for setup(**dict)
        self._variables: dict[str, list[ast.expr]] = {}  # all that each is set to or extended by
        self._nodes = list(ast.walk(parse_quietly(decode_python(path.read_bytes()), str(path))))
        for node in self._nodes:
            if isinstance(node, ast.keyword):
                self._keywords.setdefault(str(node.arg), []).append(node.value)
            elif isinstance(node, ast.Dict):
                for key, value in zip(node.keys, node.values):
                    self._keywords.setdefault(str(literal(key)), []).append(value)
            elif isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._assign(target, node.value)
            elif isinstance(node, ast.Call) and last_name(node) in ("append", "extend"):
                for argument in node.args:
                    self._assign(getattr(node.func, "value", node), argument)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Subscript):  # as in `extras["test"] = [...]`
            key: Any = target.slice
            target, value = target.value, ast.Dict(keys=[key], values=[value])
        if isinstance(target, ast.Name):
            self._variables.setdefault(target.id, []).append(value)

    def given(self, keyword: str) -> list[ast.expr]:
        return self._keywords.get(keyword, [])

    def _leaves(self, nodes: list[ast.expr]) -> Iterator[ast.expr]:
        """What the expressions are made of, through variables, lists and sums."""
        pending, followed = list(nodes), set()
        for node in pending:
            if isinstance(node, ast.Name) and node.id not in followed:
                followed.add(node.id)
                pending += self._variables.get(node.id, [])
            elif isinstance(node, (ast.List, ast.Tuple, ast.Set)):
                pending += node.elts
            elif isinstance(node, ast.Starred):
                pending.append(node.value)
            elif isinstance(node, ast.IfExp):
                pending += [node.body, node.orelse]
            elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
                # A string that is joined to something else is only the start of a requirement.
                pending += [side for side in (node.left, node.right) if not _is_text(side)]
            else:
                yield node

    def strings(self, nodes: list[ast.expr]) -> list[str]:
        texts = [literal(node) for node in self._leaves(nodes) if _is_text(node)]
        return [line for text in texts for line in text.splitlines()]

    def alternatives(self, nodes: list[ast.expr]) -> list[list[str]]:
        """`strings`, by the list that each is written in. Two lists may be on two branches."""
        lists = [node for node in self._nodes if isinstance(node, (ast.List, ast.Tuple, ast.Set))]
        list_of = {item: node for node in lists for item in node.elts}
        found: dict[ast.expr, list[str]] = {}
        for node in filter(_is_text, self._leaves(nodes)):
            found.setdefault(list_of.get(node, node), []).extend(literal(node).splitlines())
        return list(found.values())

    def other_strings(self, left_out: list[ast.expr]) -> list[str]:
        """Every whole string but those. A piece of an f-string or of a sum is no whole string."""
        joined = filter(_joins_text, self._nodes)
        pieces = {piece for node in joined for piece in ast.iter_child_nodes(node)}
        pieces.update(self._leaves(left_out))
        return [literal(node) for node in self._nodes if node not in pieces and _is_text(node)]

    def table(self, nodes: list[ast.expr]) -> dict[str, list[ast.expr]]:
        found: dict[str, list[ast.expr]] = {}
        for node in self._leaves(nodes):
            pairs: list[tuple[object, ast.expr]] = []
            if isinstance(node, ast.Dict):
                pairs = list(zip(map(literal, node.keys), node.values))
            elif isinstance(node, ast.Call) and last_name(node) == "dict":
                pairs = [(keyword.arg, keyword.value) for keyword in node.keywords]
            for key, value in pairs:
                if isinstance(key, str):
                    found.setdefault(key, []).append(value)
        return found


def _is_text(node: ast.AST) -> bool:
    return isinstance(literal(node), str)


def _joins_text(node: ast.AST) -> bool:
    """An f-string, `a + b` or `a % b`. In `folder / "name"`, the name is whole."""
    is_an_operation = isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Mod))
    return is_an_operation or isinstance(node, ast.JoinedStr)
