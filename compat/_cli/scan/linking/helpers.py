"""What the project's own helpers mention, which may show that a gate is right after all.

    def is_torch_version(sign, bound):
        return SIGNS[sign](parse(parse(torch.__version__).base_version), parse(bound))

The rules about gates see one file at a time. To them `is_torch_version(">", "2.4.0")` seems to
mistake 2.4.0+cu121 for a later release. This helper reads `.base_version`, so there is no fault.
"""

from __future__ import annotations

from ..meaning import imports, operations
from ..meaning.summary import MODULE_UNIT
from ..meaning.values import Defined, Module, Pending, Query, Value
from .linker import Linker


def mention(linker: Linker, near: str, helpers: tuple[Value, ...], words: frozenset[str]) -> bool:
    return any(not words.isdisjoint(_words_behind(linker, helper, near)) for helper in helpers)


def _words_behind(linker: Linker, helper: Value, near: str, depth: int = 3) -> set[str]:
    """The words in the definition of one of the project's names, and in those that it uses."""
    if type(helper) is Defined:
        path, name = helper.path, linker.classes.unit(helper).name
    elif type(helper) is Pending and helper.operation in (Query.MEMBER, operations.attribute):
        module = linker.value(helper.arguments[0], near)
        path = imports.file_of(module.base) if type(module) is Module else ""
        name = helper.arguments[1]
    else:
        return set()
    summary = linker.project.summary(path)
    if summary is None or not depth:
        return set()
    words = set(summary.mentions.get(name, ()))
    members = summary.units[MODULE_UNIT].members
    # Follow each name that the definition uses. If there is no definition, this file only imports
    # the helper from another, so follow the helper's own name.
    for word in words - {name} if words else {name}:
        words |= summary.mentions.get(word) or _words_behind(
            linker, members.get(word), path, depth - 1
        )
    return words
