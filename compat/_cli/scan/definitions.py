"""Finding what a name stands for in another file of the same project."""

from __future__ import annotations

import ast
import os
from functools import lru_cache

from . import documents
from .source import Source

OPEN_FILES = 32  # how many other files are kept parsed


def defined_at(source: Source, node: ast.expr) -> tuple[Source, list[ast.AST]]:
    """The file that defines a name, and what gives it a value there. That may be this file."""
    binders = source.binders(node) if isinstance(node, ast.Name) else []
    if binders and not all(isinstance(each, ast.alias) for each in binders):
        return source, binders
    home, path = source, source.dotted(node)
    for _ in range(5):  # packages export their modules' names, at times in a circle
        module, _, name = path.rpartition(".")
        other = _module(home.path, module + "." * (not module.strip(".") and path[:1] == "."))
        if other is None:
            break
        home, binders = other, other.global_binders(name)
        aliases = [each for each in binders if isinstance(each, ast.alias)]
        if not binders or len(aliases) < len(binders):
            return home, binders
        path = home.imported_by(aliases[-1]).path
    return source, []


def import_root(path: str) -> str:
    """The folder that must be on sys.path for this file's absolute imports."""
    folder = os.path.dirname(os.path.abspath(path))
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
    return folder


def _module(importer: str, name: str) -> Source | None:
    level = len(name) - len(name.lstrip("."))
    folder = import_root(importer)
    if level:
        folder = os.path.abspath(os.path.join(importer, *[os.pardir] * level))
    elif not name or name.partition(".")[0] in ("torch", "onnxruntime", "compat"):
        return None
    base = os.path.join(folder, *filter(None, name.split(".")))
    return _source(os.path.join(base, "__init__.py")) or _source(f"{base}.py")


@lru_cache(maxsize=OPEN_FILES)
def _parsed(path: str, modified: int) -> Source | None:
    try:
        text = documents.read(path).text
        return Source(text, documents.parsed(text, path), path)
    except (OSError, SyntaxError, ValueError, LookupError):  # its own scan says why
        return None


def _source(path: str) -> Source | None:
    if not os.path.isfile(path):
        return None
    return _parsed(path, os.stat(path).st_mtime_ns)
