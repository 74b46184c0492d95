"""What a project's pyproject.toml says."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet

from .._errors import CompatValueError, quote
from .releases import ranges

_KEYS = ("requires", "select", "ignore", "exclude")


class Project(NamedTuple):
    root: str
    table: dict[str, list[str]]  # [tool.tensor-compat]
    dependencies: list[str]
    requires_python: str

    def ranges(self, given: list[str] | None) -> dict[str, ranges.Range]:
        """From the command line, else from the table, else from the dependencies."""
        if given:
            return ranges.read(given)
        if "requires" in self.table:
            return ranges.read(self.table["requires"])
        return ranges.read(self.dependencies, skip_others=True)


def project_of(path: str) -> Project:
    """From the nearest pyproject.toml at or above the path. With none, the root is here."""
    folder = os.path.abspath(path)
    while not os.path.isfile(os.path.join(folder, "pyproject.toml")):
        if os.path.dirname(folder) == folder:
            return Project(os.getcwd(), {}, [], "")
        folder = os.path.dirname(folder)
    return _read(folder)


@lru_cache(maxsize=None)
def _read(root: str) -> Project:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    path = os.path.join(root, "pyproject.toml")
    try:
        with open(path, encoding="utf-8-sig") as file:
            data = tomllib.loads(file.read())
        table = _table(_table(data, "tool"), "tensor-compat")
        for key in table:
            if key not in _KEYS:
                raise ValueError(f"unknown key {quote(key)}: use one of {', '.join(_KEYS)}")
        declared = _table(data, "project")
        python = str(declared.get("requires-python", ""))
        SpecifierSet(python)
        lists = {key: _strings(table, key) for key in table}
        return Project(root, lists, _strings(declared, "dependencies"), python)
    except (OSError, ValueError) as error:
        raise CompatValueError(f"{path}: {error}") from None


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    for other in parent:
        if other != key and other.lower().replace("_", "-") == key:
            raise ValueError(f"write {key}, not {other}")
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise ValueError(f"{key} must be a table")
    return table


def _strings(table: dict[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise ValueError(f"{key} must be a list of strings")
    return value
