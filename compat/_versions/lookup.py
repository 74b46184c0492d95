"""Finding one package and its version, without importing it."""

from __future__ import annotations

import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, find_spec
from typing import Any, NamedTuple

from .._errors import CompatError, quote
from . import distributions
from .distributions import Owner
from .names import FRAMEWORKS
from .version import Version


class Found(NamedTuple):
    """The fields of an `Installation`, and how long they hold."""

    status: str
    version: Version | None = None
    distribution: str | None = None
    location: str | None = None
    cause: str | None = None
    is_passing: bool = False  # a mock or a blocked import comes and goes
    lacks_only_a_version: bool = False  # the module may tell it, once it is imported


class _Passing(Exception):
    """The status and the cause of what stands in a module's place for now."""


def look_for(name: str) -> Found:
    """By import name, and then by distribution name."""
    for module in module_names(name):
        try:
            spec = _spec_of(module)
        except _Passing as passing:
            return Found(passing.args[0], cause=passing.args[1], is_passing=True)
        found = spec and _read(module, spec)
        if found:
            return found
    if name in FRAMEWORKS:
        for owner in distributions.providers(name, list(map(str, sys.path))):
            cause = f"{owner.name} is installed but its files are gone: reinstall it"
            return Found("broken", distribution=owner.name, cause=cause)
    else:
        listed = distributions.named(name)
        if listed is not None:
            return with_version(listed.version, listed.name, None)
    return Found("missing", cause="it is not installed")


def module_names(name: str) -> list[str]:
    return list(dict.fromkeys(each.replace("-", "_") for each in (name, name.lower())))


def _spec_of(name: str) -> ModuleSpec | None:
    if name in sys.modules:
        if sys.modules[name] is None:
            raise _Passing("missing", f"sys.modules[{name!r}] is None")
        spec = loaded_names(name).get("__spec__")
    else:
        try:
            spec = _search(name)
        except ImportError as error:
            raise _Passing("missing", f"an import hook refuses it: {error}") from None
        if spec is None:
            return None
    is_real = isinstance(spec, ModuleSpec) and (
        spec.has_location
        or spec.submodule_search_locations
        or spec.origin in ("built-in", "frozen")
    )
    if not is_real:
        raise _Passing("mocked", "the module is a stand-in, with no files")
    return spec


def _search(name: str) -> ModuleSpec | None:
    """As `find_spec`, which would import the parents of a dotted name."""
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
        spec = finder.find_spec(asked, folders) if hasattr(finder, "find_spec") else None
        if spec is not None:
            return spec
    return None


def loaded_names(name: str) -> dict[str, Any]:
    """An imported module's own names. Plain attribute access would make a lazy module load."""
    module = sys.modules.get(name)
    is_module = issubclass(type(module), type(sys))
    names: dict[str, Any] = object.__getattribute__(module, "__dict__") if is_module else {}
    return names


def _read(module: str, spec: ModuleSpec) -> Found | None:
    """None for a folder that only shares the name."""
    folders = list(spec.submodule_search_locations or [])
    location = folders[0] if folders else str(spec.origin)
    is_namespace = bool(folders) and not spec.has_location and spec.origin in (None, "namespace")
    owners = []
    for path in folders or [location]:
        root = path
        for _ in module.split("."):
            root = os.path.dirname(root)
        listed = distributions.providers(module, [root], is_namespace=is_namespace)
        owners += listed or distributions.editable_providers(module, path)
    names = sorted({owner.name for owner in owners})
    first = owners[0].name if owners else None

    if module in FRAMEWORKS and not folders:
        cause = f"the file {location} shadows the package: rename it"
        return Found("broken", None, None, location, cause)
    if module in FRAMEWORKS and is_namespace:
        cause = f"{location} has no __init__.py, so it imports hollow: reinstall or remove it"
        return Found("broken", None, first, location, cause)
    if is_namespace and len(names) != 1:
        cause = f"it is a namespace that {' and '.join(names)} share: name one of them"
        return Found("broken", None, None, location, cause) if names else None

    found = _versioned(module, spec, location, owners)
    if len(names) > 1 and found.version is not None:
        cause = f"{' and '.join(names)} overwrite each other: uninstall them all, then install one"
        return found._replace(status="conflicting", cause=cause)
    return found


def _versioned(module: str, spec: ModuleSpec, location: str, owners: list[Owner]) -> Found:
    """A framework's files know its build. For another package they only settle a doubt."""
    declared = ""
    if module in FRAMEWORKS or len(owners) != 1:
        files = [
            os.path.join(location, file) for file in ("version.py", "__init__.py", "_version.py")
        ]
        texts = (assigned(spec.loader, file, "__version__") for file in [*files, location])
        declared = next(filter(None, texts), "")
    imported = loaded_names(module).get("__version__")  # all there is in a frozen application
    text = declared or (owners[0].version if owners else "")
    text = text or (str(imported) if isinstance(imported, str) else "")
    found = with_version(text, owners[0].name if owners else None, location)
    for owner in owners:
        listed = with_version(owner.version, owner.name, location)
        if found.version and listed.version and listed.version.release == found.version.release:
            # An onnxruntime nightly admits to being one only in its metadata.
            is_hidden_dev = listed.version.is_dev and not found.version.is_dev
            return listed if is_hidden_dev else found._replace(distribution=owner.name)
    return found


def assigned(loader: Any, path: str, name: str) -> str | None:
    """The string that a source file assigns to a name: "" for None, and None if it does not."""
    if not path.endswith(".py") or not hasattr(loader, "get_data"):
        return None
    try:
        source = decode_source(loader.get_data(path))  # the loader can read inside a zip
    except (OSError, SyntaxError, ValueError):
        return None
    found = re.search(rf"""^{name}\b[^=\n]*= *(?:['"](.*?)['"] *(?:#.*)?$|None)""", source, re.M)
    return (found[1] or "") if found else None


def with_version(text: str, distribution: str | None, location: str | None) -> Found:
    try:
        return Found("ok", Version(text), distribution, location)
    except CompatError:
        cause = f"its version {quote(text)} is unreadable" if text else "it declares no version"
        return Found("broken", None, distribution, location, cause, lacks_only_a_version=True)
