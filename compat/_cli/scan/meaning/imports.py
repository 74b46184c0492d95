"""Which module an import statement names, judged from the files on disk."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Iterator

from ...._versions.names import FRAMEWORKS
from ...project.files import is_copy_of_compat
from ...project.settings import project_of
from ...releases.history import Name
from .values import Foreign, Module, Value

# The word "import" with the rest of its statement, or a call such as import_module(...).
_IMPORT = re.compile(r"import(\w*[ \t]*\([^)]*|(?:.*\\\r?\n)*.*)")
# What may stand before that word. Kept apart, as a pattern with a fixed start is found faster.
_FROM = re.compile(r"from[\s\\]*(\.*) *([\w.]*)[\s\\]+\Z")
_MAX_FROM = 500  # characters


def module_named(dotted: str, level: int, importer: str) -> Value:
    """For `import dotted`, or for `from dotted import ...` with `level` dots before the name."""
    parts = tuple(filter(None, dotted.split(".")))
    folder = os.path.dirname(importer)
    if level:
        start = os.path.normpath(os.path.join(folder, *[os.pardir] * (level - 1)))
    elif parts[0] in FRAMEWORKS:
        return Name(parts, len(parts))
    else:
        start = _root_with(parts[0], folder)
    if not start:
        return Foreign(dotted, is_module=True)
    for count in range(len(parts) + 1):
        if _is_compat(os.path.join(start, *parts[:count])):
            return Foreign(".".join(["compat", *parts[count:]]), is_module=True)
    return Module(os.path.join(start, *parts))


def submodule(package: Module, name: str) -> Value:
    """The file or folder of that name in the package, if there is one."""
    base = os.path.join(package.base, name)
    if _is_compat(base):
        return Foreign("compat", is_module=True)
    return Module(base) if file_of(base) or os.path.isdir(base) else None


def may_import(base: str, importer: str, text: str) -> bool:
    """From a file's text alone: False if it surely does not import the module at `base`."""
    word = os.path.basename(base)
    for found in _IMPORT.finditer(text):
        before, rest = text[max(found.start() - _MAX_FROM, 0) : found.start()], found[1]
        if word not in before and word not in rest:
            continue
        if any(is_within(each, base) for each in _bases_named(before, rest, importer)):
            return True
    return False


def _bases_named(before: str, rest: str, importer: str) -> Iterator[str]:
    """The project's modules that the text before and after the word "import" may stand for."""
    source = _FROM.search(before)
    if source and (source[1] or source[2].strip(".")):
        module = module_named(source[2], len(source[1]), importer)
        if type(module) is Module:
            yield module.base
            yield from (os.path.join(module.base, name) for name in re.findall(r"\w+", rest))
        return
    for dots, dotted in re.findall(r"(\.*)(\w[\w.]*)", rest):
        module = module_named(dotted, len(dots), importer)
        if type(module) is Module:
            yield module.base


def is_within(path: str, base: str) -> bool:
    return path.rstrip(os.sep) == base or path.startswith(base + os.sep)


@lru_cache(maxsize=None)
def file_of(base: str) -> str:
    """The source of a Module, or "" for a folder with no __init__.py, or an extension."""
    files = (os.path.join(base, "__init__.py"), f"{base}.py")
    return next(filter(os.path.isfile, files), "")


def base_of(path: str) -> str:
    """The reverse of `file_of`."""
    base = os.path.splitext(path)[0]
    return os.path.dirname(base) if os.path.basename(base) == "__init__" else base


@lru_cache(maxsize=None)
def top_package(folder: str) -> str:
    """The outermost package that the folder is in, or "" if the folder is no package."""
    parent = os.path.dirname(folder)
    if parent == folder or not os.path.isfile(os.path.join(folder, "__init__.py")):
        return ""
    return top_package(parent) or folder


@lru_cache(maxsize=None)
def roots_for(folder: str) -> list[str]:
    """The folders that are likely on sys.path when a file in this folder runs."""
    root = project_of(Path(folder)).root
    own = os.path.dirname(top_package(folder)) or folder
    if not any(each == root for each in [Path(folder), *Path(folder).parents]):
        return [own]
    return list(dict.fromkeys([own, str(root), str(root / "src")]))


@lru_cache(maxsize=None)
def _root_with(name: str, folder: str) -> str:
    """The folder in which the project has a top-level module of this name, or ""."""
    parents = [Path(folder), *Path(folder).parents]
    for inside, installed in zip(parents, parents[1:]):
        if installed.name in ("site-packages", "dist-packages"):  # its neighbours are not its own
            return str(installed) if inside.name == name else ""
    for root in roots_for(folder):
        base = os.path.join(root, name)
        # A folder with no __init__.py loses to an installed package, unless the importer is in it.
        if file_of(base) or Path(base) in parents:
            return root
    return ""


_is_compat = lru_cache(maxsize=None)(is_copy_of_compat)
