"""Which installed distributions provide a module, by `importlib.metadata`."""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Any, Iterable, NamedTuple
from urllib.parse import urlparse

from .names import dashed

if sys.version_info >= (3, 8):
    from importlib import metadata
else:
    import importlib_metadata as metadata


# What follows a module's name in its file's name: not ".plugin-0.3.dist-info/", nor ".libs/".
_MODULE_SUFFIX = r"(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))(?:,|$)"


class Owner(NamedTuple):
    """An installed distribution."""

    name: str
    version: str
    distribution: Any


def named(name: str) -> list[Owner]:
    """The distributions of that name, in the first folder on the path that has one."""
    # Python 3.8 finds a distribution only by its own spelling.
    spellings = dict.fromkeys(dashed(name).replace("-", mark) for mark in "-_.")
    found = _owners(match for word in spellings for match in metadata.distributions(name=word))
    found = [owner for owner in found if owner.name == dashed(name)]
    folders = [str(owner.distribution.locate_file("")) for owner in found]
    return [owner for owner, folder in zip(found, folders) if folder == folders[0]]


def providers(module: str, folders: list[str], *, is_namespace: bool = False) -> list[Owner]:
    """The distributions in these folders that list the module among their files."""
    start = "\n" + module.replace(".", "/")
    rest = "/" if is_namespace else f"(?:/__init__)?{_MODULE_SUFFIX}"

    def provides(distribution: Any) -> bool:
        # Searching the text takes a hundredth of the time that `files` takes to parse it.
        record = _record(distribution)
        # Debian and conda packages, and eggs, may have no RECORD.
        files = record or "\n" + _text(distribution, "SOURCES.txt").replace("\nsrc/", "\n")
        if start in files and re.search(re.escape(start) + rest, files, re.M):
            return True
        return not record and f"{start}/" not in files and _is_named_for(distribution, module)

    return _owners(filter(provides, metadata.distributions(path=folders)))


def editable_providers(module: str, location: str) -> list[Owner]:
    """An editable install lists none of its files, but names its project's folder."""
    inside = os.path.realpath(location)

    def provides(distribution: Any) -> bool:
        project = _editable_project(distribution)
        if project is None or not inside.startswith(project + os.sep):
            return False
        # A project's folder may also hold a virtual environment, or another project.
        parent = os.path.relpath(inside, project).split(os.sep)[: -len(module.split("."))]
        return parent in ([], ["src"], ["python"]) or _is_named_for(distribution, module)

    return _owners(filter(provides, metadata.distributions()))


def modules_of(owner: Owner) -> list[str]:
    """The outermost modules that a distribution says it has. It may not say, or have none."""
    paths = re.findall(
        rf"(?m)^([\w/]+?)(?:/__init__)?{_MODULE_SUFFIX}", _record(owner.distribution)
    )
    if not paths or _editable_project(owner.distribution):
        return _text(owner.distribution, "top_level.txt").replace("/", ".").split()
    depth = min(path.count("/") for path in paths)
    return [path.replace("/", ".") for path in paths if path.count("/") == depth]


def source_folders(owner: Owner) -> list[str]:
    """Where an editable install's code should be: what it adds to the path, or its project."""
    project = _editable_project(owner.distribution)
    if project is None:
        return []
    files = re.findall(r"\n([^/,\n]+\.pth),", _record(owner.distribution))
    lines = [line for file in files for line in _text(owner.distribution, f"../{file}").split("\n")]
    return [line for line in lines if os.path.isabs(line)] or [project]


def _editable_project(distribution: Any) -> str | None:
    """The folder of an editable install's project, or None for any other install."""
    try:
        origin = json.loads(_text(distribution, "direct_url.json"))
        if not origin["dir_info"]["editable"]:
            return None
        # Imported late: this module is slow to load, and few installs are editable.
        from urllib.request import url2pathname

        return os.path.realpath(url2pathname(urlparse(origin["url"]).path))
    except (AttributeError, KeyError, TypeError, ValueError):  # absent, or not as PEP 610 has it
        return None


def _record(distribution: Any) -> str:
    """The list of installed files, with a newline before each, or "" if there is none."""
    record = _text(distribution, "RECORD").replace("\\", "/").strip()
    return record and "\n" + record


def _is_named_for(distribution: Any, module: str) -> bool:
    if module in _text(distribution, "top_level.txt").split():
        return True
    return any(dashed(owner.name) == dashed(module) for owner in _owners([distribution]))


def _owners(distributions: Iterable[Any]) -> list[Owner]:
    found = []
    for distribution in distributions:
        # pip renames a folder to "~orch..." while it removes it, and may leave that behind.
        is_leftover = os.path.basename(str(getattr(distribution, "_path", ""))).startswith("~")
        if not is_leftover and any(_text(distribution, f) for f in ("METADATA", "PKG-INFO", "")):
            headers = distribution.metadata
            if headers.get("Name"):
                version = headers.get("Version") or ""
                found.append(Owner(dashed(headers.get("Name")), version, distribution))
    return found


def _text(distribution: Any, file: str) -> str:
    """Another package's damaged metadata must not stop a gate."""
    try:
        return distribution.read_text(file) or ""
    except (OSError, ValueError):
        return ""
