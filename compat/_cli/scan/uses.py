"""Where a file uses a framework's names and keywords, and which releases lack each."""

from __future__ import annotations

import ast
from enum import Enum
from functools import lru_cache
from typing import Iterator, NamedTuple

from ..._versions.names import FRAMEWORKS
from ..releases import index
from ..releases.index import Name
from .source import Source


class Raises(Enum):
    """The errors whose handlers guard each kind of use."""

    IMPORT = ("ImportError", "ModuleNotFoundError")
    ATTRIBUTE = ("AttributeError",)
    KEYWORD = ("TypeError",)


class Use(NamedTuple):
    node: ast.expr | ast.stmt
    name: Name
    lacks: int  # the releases on which this very use raises
    raises: Raises


def uses_in(source: Source) -> list[Use]:
    """Only those that some release has and some release lacks."""
    found = [*_imports(source), *_attributes_and_keywords(source)]
    return [use for use in found if use.lacks]


def name_of(source: Source, node: ast.expr, *more: str) -> Name | None:
    """The framework's name that an expression is, with some more attributes."""
    path, imported = source.origin(node)
    if path.partition(".")[0] not in FRAMEWORKS:
        return None
    return Name(".".join([path, *more]), imported)


@lru_cache(maxsize=None)
def _known_part(name: Name) -> Name:
    """The longest start of the name that a release has. Vendors' plug-ins add the rest."""
    while not index.presence(name).has:
        name = name._replace(dotted=name.dotted.rpartition(".")[0])
    return name


def _imports(source: Source) -> Iterator[Use]:
    for alias in source.all(ast.alias):
        path, imported = source.imported_by(alias)
        if path.partition(".")[0] in FRAMEWORKS:
            name = _known_part(Name(path, imported))
            yield Use(source.statement(alias), name, index.presence(name).lacks, Raises.IMPORT)


def _attributes_and_keywords(source: Source) -> Iterator[Use]:
    # A file may supply a missing name itself, as in `torch.compile = lambda f: f`.
    stored = [node for nodes in source.stored_attributes().values() for node in nodes]
    supplied = tuple(f"{source.dotted(node)}." for node in stored)
    roots = {*FRAMEWORKS, *_names_for_frameworks(source)}
    for root in source.all(ast.Name):
        if root.id not in roots or not isinstance(root.ctx, ast.Load):
            continue
        node, attributes = _whole_chain(source, root)
        call = source.parents[node]
        is_called = isinstance(call, ast.Call) and call.func is node
        base = name_of(source, root) if attributes or is_called else None
        if base is None or (root.id not in FRAMEWORKS and source.is_ambiguous(root)):
            continue
        whole = Name(".".join([base.dotted, *attributes]), base.imported)
        if f"{whole.dotted}.".startswith(supplied):
            continue
        name = _known_part(whole)
        lacks = index.presence(name).lacks
        # Where the root itself is missing, its import is the finding.
        yield Use(node, name, lacks & ~index.presence(base).lacks, Raises.ATTRIBUTE)
        for keyword in call.keywords if isinstance(call, ast.Call) and is_called else []:
            with_keyword = Name(whole.dotted, whole.imported, keyword.arg or "**")
            found = index.presence(with_keyword)
            if found.has:
                yield Use(node, with_keyword, found.lacks & ~lacks, Raises.KEYWORD)


def _names_for_frameworks(source: Source) -> Iterator[str]:
    for alias in source.all(ast.alias):
        if source.imported_by(alias).path.partition(".")[0] in FRAMEWORKS:
            yield alias.asname or alias.name
    for assignment in source.all(ast.Assign):
        target = assignment.targets[0]
        is_alias = isinstance(target, ast.Name) and isinstance(assignment.value, ast.Attribute)
        if is_alias and name_of(source, assignment.value):
            yield vars(target)["id"]


def _whole_chain(source: Source, root: ast.Name) -> tuple[ast.expr, list[str]]:
    node: ast.expr = root
    attributes = []
    parent = source.parents[node]
    while isinstance(parent, ast.Attribute) and isinstance(parent.ctx, ast.Load):
        attributes.append(parent.attr)
        node, parent = parent, source.parents[parent]
    return node, attributes
