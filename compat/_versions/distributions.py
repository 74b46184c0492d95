"""Which installed distributions provide a module, by `importlib.metadata`."""

from __future__ import annotations

import json
import os
import sys
from typing import Any, Iterable, NamedTuple

from .names import dashed

if sys.version_info >= (3, 8):
    from importlib import metadata
else:
    import importlib_metadata as metadata


class Owner(NamedTuple):
    name: str
    version: str


def named(name: str) -> Owner | None:
    """The first distribution of that name on the path."""
    spellings = dict.fromkeys(dashed(name).replace("-", mark) for mark in "-_.")  # for 3.8
    found = (each for spelling in spellings for each in metadata.distributions(name=spelling))
    return next(iter(_owners(found)), None)


def providers(module: str, folders: list[str], *, is_namespace: bool = False) -> list[Owner]:
    """The distributions in these folders that list the module among their files."""
    path = module.replace(".", "/")
    starts = [f"\n{path}/"] if is_namespace else [f"\n{path}/__init__.", f"\n{path}."]

    def provides(distribution: Any) -> bool:
        # Searching the text takes a hundredth of the time that `files` takes to parse it.
        record = "\n" + _text(distribution, "RECORD").replace("\\", "/")
        if record.strip():
            return any(start in record for start in starts)
        # Debian and conda packages, and eggs, may have no RECORD.
        sources = "\n" + _text(distribution, "SOURCES.txt").replace("\nsrc/", "\n")
        return any(start in sources for start in starts) or _is_named_for(distribution, module)

    return _owners(filter(provides, metadata.distributions(path=folders)))


def editable_providers(module: str, location: str) -> list[Owner]:
    """An editable install lists none of its files, but tells the folder that they are in."""
    from urllib.parse import unquote, urlparse

    def provides(distribution: Any) -> bool:
        try:
            origin = json.loads(_text(distribution, "direct_url.json") or "{}")
        except ValueError:
            return False
        if not origin.get("dir_info", {}).get("editable"):
            return False
        path = unquote(urlparse(origin.get("url", "")).path)
        project = os.path.realpath(path.lstrip("/") if os.name == "nt" else path)
        inside = os.path.realpath(location)
        if not inside.startswith(project + os.sep):
            return False
        # A project's folder may also hold a virtual environment, or another project.
        parent = os.path.relpath(inside, project).split(os.sep)[: -len(module.split("."))]
        return parent in ([], ["src"], ["python"]) or _is_named_for(distribution, module)

    return _owners(filter(provides, metadata.distributions()))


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
                found.append(Owner(dashed(headers.get("Name")), headers.get("Version") or ""))
    return found


def _text(distribution: Any, file: str) -> str:
    """Another package's damaged metadata must not stop a gate."""
    try:
        return distribution.read_text(file) or ""
    except (OSError, ValueError):
        return ""
