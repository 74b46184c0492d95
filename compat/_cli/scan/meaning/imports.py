"""Which module an import statement names, judged from the files on disk.

import torch.nn           # a framework's Name
from . import flags       # a Module of the project
import transformers       # Foreign, as the project has no such file or folder
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from ...._versions.names import FRAMEWORKS
from ...disk import remembered
from ...project.files import is_copy_of_compat
from ...project.settings import project_of
from ...releases.history import Name
from .values import Foreign, Module, Value

COMPAT = Foreign("compat", is_module=True)


class Target(NamedTuple):
    """All that the disk tells of one import. If this changes, the cached summary is stale."""

    module: Value
    copies_of_compat: tuple[str, ...]  # the subpackages that are vendored copies


@remembered
def target_of(dotted: str, level: int, folder: str) -> Target:
    """For `import dotted`, or for `from dotted import ...` with `level` dots before the name."""
    module = _module_named(dotted, level, folder)
    return Target(module, _copies_in(module.base) if type(module) is Module else ())


@remembered
def _copies_in(folder: str) -> tuple[str, ...]:
    _, folders, _ = next(os.walk(folder), ("", [], []))
    return tuple(sorted(name for name in folders if _is_compat(os.path.join(folder, name))))


def _module_named(dotted: str, level: int, folder: str) -> Value:
    parts = tuple(filter(None, dotted.split(".")))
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


@remembered
def submodule(package: Module, name: str) -> Value:
    """The file or folder of that name in the package, if there is one."""
    base = os.path.join(package.base, name)
    if _is_compat(base):
        return COMPAT
    if file_of(base) or os.path.isdir(base):
        return Module(base)
    return None


@remembered
def with_its_packages(base: str) -> list[str]:
    """What importing a module loads: the module, and each folder above it."""
    parent = os.path.dirname(base)
    if parent == base:
        return [base]
    return [base, *with_its_packages(parent)]


def is_within(path: str, base: str) -> bool:
    return path.rstrip(os.sep) == base or path.startswith(base + os.sep)


@remembered
def file_of(base: str) -> str:
    """The source of a Module, or "" for a folder with no __init__.py, or an extension."""
    files = (os.path.join(base, "__init__.py"), f"{base}.py")
    return next(filter(os.path.isfile, files), "")


def base_of(path: str) -> str:
    """The reverse of `file_of`."""
    base = os.path.splitext(path)[0]
    if os.path.basename(base) == "__init__":
        return os.path.dirname(base)
    return base


@remembered
def top_package(folder: str) -> str:
    """The outermost package that the folder is in, or "" if the folder is no package."""
    parent = os.path.dirname(folder)
    if parent == folder or not os.path.isfile(os.path.join(folder, "__init__.py")):
        return ""
    return top_package(parent) or folder


@remembered
def roots_for(folder: str) -> list[str]:
    """The folders that are likely on sys.path when a file in this folder runs."""
    root = project_of(Path(folder)).root
    own = os.path.dirname(top_package(folder)) or folder
    if not any(ancestor == root for ancestor in [Path(folder), *Path(folder).parents]):
        return [own]
    return list(dict.fromkeys([own, str(root), str(root / "src")]))


@remembered
def _root_with(name: str, folder: str) -> str:
    """The folder in which the project has a top-level module of this name, or ""."""
    parents = [Path(folder), *Path(folder).parents]
    for inside, installed in zip(parents, parents[1:]):
        if installed.name in ("site-packages", "dist-packages"):  # other packages are foreign
            if inside.name == name:
                return str(installed)
            return ""
    for root in roots_for(folder):
        base = os.path.join(root, name)
        # A folder with no __init__.py loses to an installed package, unless the importer is in it.
        if file_of(base) or Path(base) in parents:
            return root
    return ""


_is_compat = remembered(is_copy_of_compat)
