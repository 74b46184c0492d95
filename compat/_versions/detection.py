"""What is installed. Files come first, so importing a package changes no answer that they give."""

from __future__ import annotations

import sys

from .frozen import Frozen
from .names import FRAMEWORKS, TORCH_BUILD, canonical, refuse_a_misspelt_framework
from .version import Version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .lookup import Found

overrides: dict[str, Version] = {}  # by canonical name; written by testing.override_version
_remembered: dict[object, tuple[Installation, Found]] = {}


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
    version = overrides.get(canonical(name))
    if version is not None:
        return Installation(found.name, "ok", version, found.distribution, found.location)
    return found


def look_up(name: str) -> tuple[Installation, Found]:
    """The real installation, whatever a test has overridden, and what else is known of it."""
    key = canonical(name)
    name = key if key in FRAMEWORKS + TORCH_BUILD else name
    # Where the files cannot tell a version, importing the module changes the answer.
    for_now = name, ("torch" if name in TORCH_BUILD else name.replace("-", "_")) in sys.modules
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
    known = (
        Installation(
            name, found.status, found.version, found.distribution, found.location, found.cause
        ),
        found,
    )
    if found.is_passing:
        return known
    # `setdefault` is atomic: threads that race all get one object, with no lock to fork with.
    return _remembered.setdefault(for_now if found.lacks_only_a_version else name, known)
