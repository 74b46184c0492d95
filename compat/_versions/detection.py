"""What is installed. A package's files decide, so importing the package changes no answer."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Optional

from .._core.annotations import Status
from .names import FRAMEWORKS, TORCH_BUILD, canonical, refuse_a_misspelt_framework
from .version import Version

if TYPE_CHECKING:
    from typing import Final

    from .lookup import Found

# By canonical name, with None for a missing package. Written by testing.override_version.
overrides: dict[str, Version | None] = {}
_remembered: dict[object, tuple[Installation, Found]] = {}


class Installation:
    """What `detect` found.

    `status` is "ok", "missing", "mocked", "broken" or "conflicting", and `cause` explains any
    but "ok". `version` is None unless the status is "ok" or "conflicting". `location` is the
    package's folder, and `distribution` the name that pip knows it by.

    >>> found = compat.detect("onnxruntime")
    >>> found.status, found.distribution, found.cause
    ('ok', 'onnxruntime', None)
    """

    name: Final[str]  # type: ignore[misc]
    status: Final[Status]  # type: ignore[misc]
    version: Final[Optional[Version]]  # type: ignore[misc]
    distribution: Final[Optional[str]]  # type: ignore[misc]
    location: Final[Optional[str]]  # type: ignore[misc]
    cause: Final[Optional[str]]  # type: ignore[misc]

    # This is a frozen dataclass, written out: importing `dataclasses` would double the time that
    # `import compat` takes. Pickles hold the fields by these names.
    def __init__(
        self,
        name: str,
        status: Status,
        version: Optional[Version] = None,
        distribution: Optional[str] = None,
        location: Optional[str] = None,
        cause: Optional[str] = None,
    ) -> None:
        vars(self).update(
            name=name,
            status=status,
            version=version,
            distribution=distribution,
            location=location,
            cause=cause,
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("an Installation is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("an Installation is immutable")

    def _fields(self) -> tuple[str | None, ...]:
        # The version's text, since two builds of one release are equal as Versions.
        version = None if self.version is None else str(self.version)
        return self.name, self.status, version, self.distribution, self.location, self.cause

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Installation) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"Installation({fields})"


def detect(name: str) -> Installation:
    """Describe an installed package, without importing it.

    Args:
        name: An import name, or a distribution name in any case. "torch.cuda", "torch.hip" and
            "torch.nccl" are what torch was built with; the last alone imports torch.

    Raises:
        ValueError: The name is not installed, and looks like a misspelt framework.

    >>> compat.detect("torch").version.at_least("1.0"), compat.detect("no-such-package").status
    (True, 'missing')
    """
    found, _ = look_up(name)
    key, pretended = canonical(name), overrides.copy()  # another thread may change the dict
    version = pretended.get(key)
    if version is not None:
        return Installation(found.name, "ok", version, found.distribution, found.location)
    hidden = [package for package, version in pretended.items() if version is None]
    if key in hidden or (key in TORCH_BUILD and "torch" in hidden):
        return Installation(found.name, "missing", cause="override_version hides it")
    return found


def look_up(name: str) -> tuple[Installation, Found]:
    """The real installation, whatever a test has overridden, and what else is known of it."""
    key = canonical(name)
    if key in FRAMEWORKS + TORCH_BUILD:
        name = key
    # Where the files cannot tell a version, importing the module changes the answer. Such an answer
    # is remembered only for as long as the module stays imported, or not imported.
    module = "torch" if name in TORCH_BUILD else name.replace("-", "_")
    for_now = name, module in sys.modules
    known = _remembered.get(name) or _remembered.get(for_now)
    if known:
        return known
    from . import lookup, torch_build

    if name in TORCH_BUILD:
        found = torch_build.look_in(look_up("torch")[1], name[len("torch.") :])
    else:
        found = lookup.look_for(name)
        if found.status == "missing":
            refuse_a_misspelt_framework(name)
    installation = Installation(
        name, found.status, found.version, found.distribution, found.location, found.cause
    )
    known = installation, found
    if found.is_transient:
        return known
    # `setdefault` is atomic: threads that race all get one object, with no lock to fork with.
    return _remembered.setdefault(for_now if found.lacks_only_a_version else name, known)
