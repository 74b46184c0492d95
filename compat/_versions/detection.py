"""What is installed. Files are the only source, so importing a framework changes no answer."""

from __future__ import annotations

import os
import sys

from .._errors import CompatError, check_choice, quote
from .distributions import providers, read_text
from .frozen import Frozen
from .version import Version

FRAMEWORKS = ("torch", "onnxruntime")

overrides: dict[str, Version] = {}  # written by testing.override_version
_found: dict[str, Installation] = {}


class Installation(Frozen):
    """What `detect` found.

    `status` is "ok", "missing", "mocked", "broken" or "conflicting", and `cause` explains any
    but "ok". `version` is None unless the status is "ok" or "conflicting". `location` is the
    package's folder, and `distribution` the name that pip knows it by.

    >>> found = compat.detect("onnxruntime")
    >>> found.status, found.distribution, found.cause
    ('ok', 'onnxruntime', None)
    """

    name: str
    status: str
    version: Version | None
    distribution: str | None
    location: str | None
    cause: str | None

    def __init__(
        self,
        name: str,
        status: str,
        version: Version | None = None,
        distribution: str | None = None,
        location: str | None = None,
        cause: str | None = None,
    ) -> None:
        vars(self).update(name=name, status=status, version=version)
        vars(self).update(distribution=distribution, location=location, cause=cause)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Installation) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Installation({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


def detect(name: str) -> Installation:
    """Describe the installed "torch" or "onnxruntime", without importing it.

    >>> compat.detect("torch").version.at_least("1.0")
    True
    """
    found = installed(name)
    if name in overrides:
        return Installation(name, "ok", overrides[name], found.distribution, found.location)
    return found


def installed(name: str) -> Installation:
    """The real installation, whatever a test has overridden."""
    check_choice("framework", name, FRAMEWORKS)
    if name in _found:
        return _found[name]
    found = _look_for(name)
    # A mock comes and goes, so it is not remembered. `setdefault` is atomic: threads that race
    # here all get one object, with no lock for a fork to inherit.
    return found if found.status == "mocked" else _found.setdefault(name, found)


def _look_for(name: str) -> Installation:
    from importlib.machinery import ModuleSpec
    from importlib.util import find_spec

    module = sys.modules.get(name)
    if module is None:
        if name in sys.modules:
            return Installation(name, "missing", cause=f"sys.modules[{name!r}] is None")
        try:
            spec = find_spec(name)
        except ImportError as error:
            return Installation(name, "missing", cause=f"an import hook refuses it: {error}")
        if spec is None:
            return _without_module(name)
    elif issubclass(type(module), type(sys)):
        # Plain attribute access would make a lazily loaded module load.
        spec = object.__getattribute__(module, "__dict__").get("__spec__")
    else:
        spec = None

    if not isinstance(spec, ModuleSpec) or not (
        spec.has_location or spec.submodule_search_locations
    ):
        return Installation(name, "mocked", cause="the module is a stand-in, with no files")
    if not spec.submodule_search_locations:
        cause = f"the file {spec.origin} shadows the package: rename it"
        return Installation(name, "broken", location=spec.origin, cause=cause)
    return _read_package(name, next(iter(spec.submodule_search_locations)), spec.has_location)


def _without_module(name: str) -> Installation:
    for folder in sys.path:
        for distribution, _ in providers(name, folder):
            cause = f"{distribution} is installed but its files are gone: reinstall it"
            return Installation(name, "broken", distribution=distribution, cause=cause)
    return Installation(name, "missing", cause="it is not installed")


def _read_package(name: str, location: str, has_init: bool) -> Installation:
    owners = providers(name, os.path.dirname(location))
    distribution = owners[0][0] if owners else None
    if not has_init:
        cause = f"{location} has no __init__.py, so it imports hollow: reinstall or remove it"
        return Installation(name, "broken", None, distribution, location, cause)

    text = _declared_version(location) or (owners[0][1] if owners else "")
    version = _parsed(text)
    if version is None:
        cause = f"its version {quote(text)} is unreadable" if text else "it declares no version"
        return Installation(name, "broken", None, distribution, location, cause)

    for owner, listed_text in owners:
        listed = _parsed(listed_text)
        if listed is not None and listed.release == version.release:
            distribution = owner
            # An onnxruntime nightly admits to being one only in its metadata.
            version = listed if listed.is_dev and not version.is_dev else version
            break

    names = sorted({owner for owner, _ in owners})
    if len(names) > 1:
        cause = f"{' and '.join(names)} overwrite each other: uninstall them all, then install one"
        return Installation(name, "conflicting", version, distribution, location, cause)
    return Installation(name, "ok", version, distribution, location)


def _declared_version(location: str) -> str:
    import re

    for file in ("version.py", "__init__.py"):  # where torch and onnxruntime keep it
        found = re.search(r"^__version__[^=\n]*= *['\"](.*?)['\"]", read_text(location, file), re.M)
        if found:
            return found[1]
    return ""


def _parsed(text: str) -> Version | None:
    try:
        return Version(text)
    except CompatError:
        return None
