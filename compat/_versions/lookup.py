"""Finding one package and its version, without importing it."""

from __future__ import annotations

import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, find_spec
from typing import Any, NamedTuple

from .._core.annotations import Status
from .._errors import CompatError, quote
from . import distributions
from .distributions import Owner
from .names import FRAMEWORKS
from .version import Version

_LEFTOVERS = ("__pycache__", ".egg-info")  # folders that outlive deleted source


class Found(NamedTuple):
    """The fields of an `Installation`, and two that say how long the answer may be cached."""

    status: Status
    version: Version | None = None
    distribution: str | None = None
    location: str | None = None
    cause: str | None = None
    is_transient: bool = False  # a mock or a blocked import comes and goes
    lacks_only_a_version: bool = False  # once imported, the module may tell its version


class _StandIn(Exception):
    """A mock or a blocker is in the module's place. The arguments are a status and a cause."""


def look_for(name: str) -> Found:
    """Find a package by its import name, or else by its distribution's name."""
    for module in dict.fromkeys(spelling.replace("-", "_") for spelling in (name, name.lower())):
        try:
            spec = _spec_of(module)
        except _StandIn as stand_in:
            return Found(stand_in.args[0], cause=stand_in.args[1], is_transient=True)
        found = spec and _read(module, spec)
        if found:
            return found
    if name in FRAMEWORKS:
        owners = distributions.providers(name, list(map(str, sys.path)))
    else:
        owners = distributions.named(name)
    if not owners:
        return Found("missing", cause="it is not installed")
    if name in FRAMEWORKS or _files_are_gone(owners[0]):
        return _gone(owners[0], None)
    return _ambiguous(owners, None) or with_version(owners[0].version, owners[0].name, None)


def _files_are_gone(owner: Owner) -> bool:
    """Whether only the distribution's metadata is left."""
    modules = distributions.modules_of(owner)
    if modules:
        return not any(map(_can_be_imported, modules))
    folders = distributions.source_folders(owner)
    return bool(folders) and not any(map(_holds_files, folders))


def _can_be_imported(module: str) -> bool:
    try:
        spec = _spec_of(module)
    except _StandIn:
        return True
    if spec is None or not _is_namespace(spec):
        return spec is not None
    # An editable install's namespace may name an import hook, and not a folder.
    folders = spec.submodule_search_locations or []
    return any(_holds_files(folder) or not os.path.isdir(folder) for folder in folders)


def _holds_files(folder: str) -> bool:
    return any(files for path, _, files in os.walk(folder) if not path.endswith(_LEFTOVERS))


def _is_namespace(spec: ModuleSpec) -> bool:
    """Whether the package is a folder with no __init__.py."""
    is_package = bool(spec.submodule_search_locations)
    return is_package and not spec.has_location and spec.origin in (None, "namespace")


def _gone(owner: Owner, location: str | None) -> Found:
    cause = f"{owner.name} is installed but its files are gone: reinstall it"
    return Found("broken", None, owner.name, location, cause)


def _ambiguous(owners: list[Owner], location: str | None) -> Found | None:
    """A conflict if the distributions disagree on the version, and otherwise None."""
    if len({owner.version for owner in owners}) < 2:
        return None
    cause = _conflict(sorted({f"{owner.name} {owner.version}" for owner in owners}))
    return Found("conflicting", None, owners[0].name, location, cause)


def _conflict(names: list[str]) -> str:
    return f"{' and '.join(names)} overwrite each other: uninstall them all, then install one"


def _spec_of(name: str) -> ModuleSpec | None:
    """Where a module is, or None if there is none. A mock or a blocked import is a `_StandIn`."""
    if name in sys.modules:
        if sys.modules[name] is None:
            raise _StandIn("missing", f"sys.modules[{name!r}] is None")
        spec = loaded_names(name).get("__spec__")
    else:
        try:
            spec = _search(name)
        except ImportError as error:
            raise _StandIn("missing", f"an import hook refuses it: {error}") from None
        if spec is None:
            return None
    is_real = isinstance(spec, ModuleSpec) and (
        spec.has_location
        or spec.submodule_search_locations
        or spec.origin in ("built-in", "frozen")
    )
    if not is_real:
        raise _StandIn("mocked", "the module is a stand-in, with no files")
    return spec


def _search(name: str) -> ModuleSpec | None:
    """Like `find_spec`, but without importing the parent packages of a dotted name."""
    parent_name, _, last = name.rpartition(".")
    if not parent_name:
        return find_spec(name)
    parent = _spec_of(parent_name)
    if parent is None or not parent.submodule_search_locations:
        return None
    folders = list(parent.submodule_search_locations)
    for finder in sys.meta_path:
        # Given the whole name, PathFinder would look for a namespace's parent in sys.modules.
        asked = last if finder is PathFinder else name
        spec = hasattr(finder, "find_spec") and finder.find_spec(asked, folders)
        if spec:
            return spec
    return None


def loaded_names(name: str) -> dict[str, Any]:
    """An imported module's own names. Plain attribute access would make a lazy module load."""
    module = sys.modules.get(name)
    if not issubclass(type(module), type(sys)):
        return {}
    names: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return names


def _read(module: str, spec: ModuleSpec) -> Found | None:
    """The state and version of a module that was found. None for a stray folder of that name."""
    folders = list(spec.submodule_search_locations or [])
    location = next(iter(folders), str(spec.origin))
    is_namespace = _is_namespace(spec)
    owners = []
    for path in folders or [location]:
        root = path
        for _ in module.split("."):
            root = os.path.dirname(root)
        listed = distributions.providers(module, [root], is_namespace=is_namespace)
        owners += listed or distributions.editable_providers(module, path)
    names = sorted({owner.name for owner in owners})

    if module in FRAMEWORKS and not folders:
        cause = f"the file {location} shadows the package: rename it"
        return Found("broken", None, None, location, cause)
    if module in FRAMEWORKS and is_namespace:
        cause = f"{location} has no __init__.py, so it imports hollow: reinstall or remove it"
        return Found("broken", None, next(iter(names), None), location, cause)
    if is_namespace and not names:
        return None
    if is_namespace and len(names) > 1:
        cause = f"it is a namespace that {' and '.join(names)} share: name one of them"
        return Found("broken", None, None, location, cause)
    if is_namespace and (not _can_be_imported(module) or _files_are_gone(owners[0])):
        return _gone(owners[0], location)

    found = _versioned(module, spec, location, owners)
    if len(names) > 1 and found.version is not None:
        return found._replace(status="conflicting", cause=_conflict(names))
    return found


def _versioned(module: str, spec: ModuleSpec, location: str, owners: list[Owner]) -> Found:
    """The module's version, from the metadata of its `owners` or from its own `__version__`.

    A framework's `__version__` decides, since vendors' builds have stale metadata or none. For any
    other package it decides only if no distribution owns the module, or several do.
    """
    declared = ""
    if module in FRAMEWORKS or len(owners) != 1:
        files = [os.path.join(location, f"{n}.py") for n in ("version", "__init__", "_version")]
        texts = (assigned(spec.loader, file, "__version__") for file in [*files, location])
        declared = next(filter(None, texts), "")
    ambiguous = _ambiguous(owners, location)
    if ambiguous and not declared:
        return ambiguous
    owners = sorted(owners, key=lambda owner: owner.version != declared)  # an exact match first
    name, text = None, declared
    if owners:
        name, text = owners[0].name, declared or owners[0].version
    imported = loaded_names(module).get("__version__")  # a frozen application has no files
    if not text and isinstance(imported, str):
        text = str(imported)
    found = with_version(text, name, location)
    for owner in owners:
        listed = with_version(owner.version, owner.name, location)
        if found.version and listed.version and listed.version.release == found.version.release:
            # An onnxruntime nightly has a plain `__version__`. Only its metadata says ".dev".
            if listed.version.is_dev and not found.version.is_dev:
                return listed
            return found._replace(distribution=owner.name)
    return found


def assigned(loader: Any, path: str, name: str) -> str | None:
    """The string that a source file assigns to a name.

    The result is "" if the file assigns None, and None if it has no such assignment.
    """
    if not path.endswith(".py") or not hasattr(loader, "get_data"):
        return None
    try:
        source = decode_source(loader.get_data(path))  # the loader can read inside a zip
    except (OSError, SyntaxError, ValueError):
        return None
    found = re.search(rf"""^{name}\b[^=\n]*= *(?:['"](.*?)['"] *(?:#.*)?$|None)""", source, re.M)
    if found is None:
        return None
    return found[1] or ""


def with_version(text: str, distribution: str | None, location: str | None) -> Found:
    """A package that is "ok" if the text is a version, and otherwise "broken"."""
    try:
        return Found("ok", Version(text), distribution, location)
    except CompatError:
        cause = f"its version {quote(text)} is unreadable" if text else "it declares no version"
        return Found("broken", None, distribution, location, cause, lacks_only_a_version=True)
