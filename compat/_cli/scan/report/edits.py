"""Whether a rule's fix is safe where its gate stands, and where `import compat` goes."""

from __future__ import annotations

import ast
import re

from ...trees import FUNCTIONS, last_name
from ..meaning import guesses
from ..rules.file import File, Hit
from .findings import Edit

_IMPORTS = (ast.Import, ast.ImportFrom)


class Editor:
    """Turns the fixes of one file's hits into edits."""

    def __init__(self, file: File) -> None:
        self._file = file
        nodes = list(ast.walk(file.document.tree))
        self._is_name_taken = any(map(_may_bind_compat, nodes))
        # TorchScript also compiles whatever a scripted function calls, and cannot compile compat.
        paths = [file.dotted(node) for node in nodes if isinstance(node, (ast.Name, ast.Attribute))]
        self._is_scripted = any(
            re.match(r"torch\.jit\.(script|ScriptModule)", path) for path in paths
        )
        blocks = [vars(node)["body"] for node in nodes if _handles_errors(node)]
        inside = [node for block in blocks for statement in block for node in ast.walk(statement)]
        self._handled = set(inside)
        self._called_with_a_handler = {
            last_name(node) for node in inside if isinstance(node, ast.Call)
        }

    def edit_for(self, hit: Hit) -> Edit | None:
        if self._is_name_taken or not self._can_replace(hit):
            return None
        start, end = self._span(hit.node)
        is_joined = self._file.document.lines[start[0] - 1][: start[1]][-1:].isalnum()
        space = " " if is_joined else ""  # as after the `if` of `if"2.1" in version`
        return Edit(start, end, space + hit.fix)

    def _can_replace(self, hit: Hit) -> bool:
        (first, _), (last, _) = self._span(hit.node)
        if any("#" in line for line in self._file.document.lines[first - 1 : last - 1]):
            return False  # a comment inside would be lost
        around = list(self._file.ancestors(hit.node))
        if any(type(node).__name__ in ("JoinedStr", "TemplateStr") for node in around):
            return False  # the quotes of an f-string matter
        functions = [node for node in around if isinstance(node, FUNCTIONS)]
        heads = [
            getattr(node, "decorator_list", []) + getattr(node, "bases", []) for node in around
        ]
        is_compiled = any(
            guesses.may_be_scripted(ast.dump(node)) for head in heads for node in head
        )
        if is_compiled or (functions and self._is_scripted):
            return False
        # On a build without CUDA its version is None. The old gate then raises, and ours is False.
        may_raise = hit.name.startswith("torch.")
        is_handled = hit.node in self._handled
        is_handled = is_handled or any(
            function.name in self._called_with_a_handler for function in functions
        )
        return not (may_raise and is_handled)

    def _span(self, node: ast.expr | ast.stmt) -> tuple[tuple[int, int], tuple[int, int]]:
        def in_characters(line: int, offset: int) -> tuple[int, int]:  # ast counts UTF-8 bytes
            return line, len(self._file.document.lines[line - 1].encode()[:offset].decode())

        end = in_characters(node.end_lineno or 0, node.end_col_offset or 0)
        return in_characters(node.lineno, node.col_offset), end

    def import_edit(self) -> tuple[Edit, tuple[int, int] | None]:
        """The edit that adds `import compat`, and where the file has that import already."""
        document = self._file.document
        body = document.tree.body
        imports = [statement for statement in body if isinstance(statement, ast.Import)]
        ours = [
            e for e in imports for a in e.names if a.name.split(".")[0] == "compat" and not a.asname
        ]
        existing = self._span(ours[0])[0] if ours else None
        has_docstring = ast.get_docstring(document.tree) is not None
        leading = body[:has_docstring]
        for statement in body[has_docstring:]:
            if not isinstance(statement, _IMPORTS):
                break
            leading.append(statement)
        if not leading:
            line = min(node.lineno for node in [body[0], *getattr(body[0], "decorator_list", [])])
            is_decorated = getattr(body[0], "decorator_list", None)
            while is_decorated and not document.lines[line - 1].lstrip().startswith("@"):
                line -= 1  # a backslash or a bracket has put the "@" on an earlier line
            return Edit((line, 0), (line, 0), "import compat\n"), existing
        _, (line, column) = self._span(leading[-1])
        rest = document.lines[line - 1][column:].strip()
        if rest and not rest.startswith("#"):  # the line goes on, after a semicolon or a backslash
            return Edit((line, column), (line, column), "; import compat"), existing
        return Edit((line + 1, 0), (line + 1, 0), "import compat\n"), existing


def _may_bind_compat(node: ast.AST) -> bool:
    """Whether the node may give the name `compat` another meaning."""
    if isinstance(node, ast.ImportFrom):
        return any((alias.asname or alias.name) in ("compat", "*") for alias in node.names)
    if isinstance(node, ast.alias):
        return node.asname == "compat" and node.name != "compat"
    if isinstance(node, ast.Name):
        return node.id == "compat" and not isinstance(node.ctx, ast.Load)
    is_parameter = isinstance(node, ast.arg) and node.arg == "compat"
    return is_parameter or getattr(node, "name", None) == "compat"


def _handles_errors(node: ast.AST) -> bool:
    contexts = [last_name(item.context_expr) for item in getattr(node, "items", [])]
    return bool(getattr(node, "handlers", None)) or "suppress" in contexts
