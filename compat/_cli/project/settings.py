"""Finding a project's root, and reading its pyproject.toml."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from ..._errors import CompatValueError, quote
from ..disk import remembered
from ..toml import parse_toml
from . import built_metadata

_LIST_KEYS = ("requires", "select", "ignore", "exclude")
_KEYS = (*_LIST_KEYS, "per-file-ignores")


class Project(NamedTuple):
    root: Path
    pyproject: dict[str, Any]  # empty if the project has none
    table: dict[str, list[str]]  # the lists in [tool.tensor-compat]
    per_file_ignores: dict[str, list[str]]  # codes, by glob


@remembered
def project_of(folder: Path) -> Project:
    """The project that an absolute folder lies in. With no sign of one, its root is here."""
    return _read(_root_of(folder))


def _root_of(folder: Path) -> Path:
    """The nearest pyproject.toml decides, unless a repository or an sdist starts below it."""
    lesser_signs = []
    for ancestor in [folder, *folder.parents]:
        if (ancestor / "pyproject.toml").is_file():
            return ancestor
        if not (ancestor / "__init__.py").exists():  # a package may have a module called setup
            lesser_signs.append(ancestor)
        is_top = (ancestor / ".git").exists() or (ancestor / "PKG-INFO").exists()
        if is_top and _has(ancestor, "setup.py", "setup.cfg", "[rR]equirements*"):
            break
    for patterns in (["setup.py", "setup.cfg"], [".git"], ["[rR]equirements*"]):
        for ancestor in lesser_signs:
            if _has(ancestor, *patterns):
                return ancestor
    # An unpacked wheel has nothing but its metadata.
    return next(filter(built_metadata.files_in, lesser_signs[:1]), Path.cwd())


@remembered
def _has(folder: Path, *patterns: str) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)


@remembered
def _read(root: Path) -> Project:
    path = root / "pyproject.toml"
    if not path.is_file():
        return Project(root, {}, {}, {})
    try:
        pyproject = parse_toml(path.read_bytes())
        settings = table_at(pyproject, "tool", "tensor-compat")
        for key in settings:
            if key not in _KEYS:
                raise ValueError(f"unknown key {quote(key)}: use one of {', '.join(_KEYS)}")
        lists = {key: strings_at(settings, key) for key in _LIST_KEYS if key in settings}
        globs = table_at(settings, "per-file-ignores")
        return Project(root, pyproject, lists, {glob: strings_at(globs, glob) for glob in globs})
    except (OSError, ValueError) as error:
        raise CompatValueError(f"{path}: {error}") from None


def table_at(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    """The TOML table under these keys, or an empty one."""
    for key in keys:
        for other in table:
            if other != key and other.lower().replace("_", "-") == key:
                raise ValueError(f"write {key}, not {other}")
        table = table.get(key, {})
        if not isinstance(table, dict):
            raise ValueError(f"{key} must be a table")
    return table


def strings_at(table: dict[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError(f"{key} must be a list of strings")
    return value
