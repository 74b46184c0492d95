"""What the installed release has. The table decides, and `has` and `pick` give its answers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, TypeVar

from .._errors import CompatImportError, CompatRuntimeError, check_choice
from .._versions.detection import detect, look_up, overrides
from .._versions.gates import constant_when_compiled, usable_version
from .changes import CHANGES, FACTS, FEATURES, Change

_Adapter = TypeVar("_Adapter")

_binders: list[Callable[[], None]] = []
_present: dict[str, bool] = {}


def load(name: str) -> Any:
    """Import a framework, or numpy."""
    try:
        return __import__(name)
    except (ImportError, OSError) as error:  # a missing shared library is an OSError
        raise CompatImportError(f"this call needs {name}, which did not import: {error}") from error


class Features:
    """One framework's rows as plain attributes, such as `has.nested`, which a compiler can read."""

    def __init__(self, framework: str) -> None:
        self._rows = [row for row in CHANGES if row.framework == framework and row.since]
        bind_now_and_on_override(self._bind)

    def _bind(self) -> None:
        for row in self._rows:
            setattr(self, row.adapter, (row in FACTS or _is_due(row)) and _is_present(row))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> bool: ...


@constant_when_compiled
def supports(feature: str) -> bool:
    """Whether the installed framework really has a feature, whatever its version claims.

    Unlike a version gate, this imports the framework. A missing one supports nothing.

    >>> if compat.supports("torch.float8"):
    ...     assert compat.element_bits(torch.float8_e4m3fn) == 8
    """
    check_choice("feature", feature, tuple(FEATURES))
    change = FEATURES[feature]
    name = change.framework
    installed, found = look_up(name)
    if detect(name).status == "missing":
        return False
    if found.lacks_only_a_version:  # as in a frozen application: presence decides
        try:
            load(name)
        except CompatImportError:
            return False
    elif usable_version(name, stacklevel=2) is None or installed.version is None:
        return False
    if name in overrides and not _is_due(change):
        return False
    return _is_present(change)


def too_old(feature: str, purpose: str) -> CompatRuntimeError:
    change = FEATURES[feature]
    return CompatRuntimeError(
        f"{purpose} needs {change.framework} {change.since} or later, "
        f"and this is {detect(change.framework).version or 'an older one'}"
    )


def select(framework: str) -> list[tuple[Change, str]]:
    """The adapter for each of a framework's capabilities, and the reason for it."""
    chosen: dict[str, tuple[Change, str]] = {}
    passed_over: dict[str, str] = {}
    for change in CHANGES:
        capability = change.capability
        if change.framework != framework or capability is None or capability in chosen:
            continue
        if change.since and not _is_due(change):
            passed_over[capability] = f"{change.adapter} starts in {change.since}"
        elif change.since and not _is_present(change):
            passed_over[capability] = f"stepped down: this build has no {change.probe}"
        else:
            reason = passed_over.get(capability, f"newest adapter, since {change.since}")
            chosen[capability] = change, reason
    return list(chosen.values())


def pick(framework: str, **adapters: _Adapter) -> _Adapter:
    """Of one capability's adapters, named as their rows are, the one for this release."""
    [chosen] = [change for change, _reason in select(framework) if change.adapter in adapters]
    return adapters[chosen.adapter]


def bind_now_and_on_override(bind: Callable[[], None]) -> None:
    """Call this as a module loads: that happens once, and torch.compile does not trace it."""
    _binders.append(bind)
    bind()


def bind_again() -> None:
    for bind in _binders:
        bind()


def _is_due(change: Change) -> bool:
    # With no readable version, the presence checks decide alone.
    version = detect(change.framework).version
    return version is None or version.at_least(str(change.since))


def _is_present(change: Change) -> bool:
    """Whether the real installation has the feature, whatever a test has overridden."""
    if change.feature not in _present:
        _present[change.feature] = _probe(change)
    return _present[change.feature]


def _probe(change: Change) -> bool:
    if change.probe is None:  # no attribute shows it, so only the version can tell
        version = look_up(change.framework)[0].version
        return version is not None and version.at_least(str(change.since), policy="base")
    found = load(change.framework)
    try:
        for name in change.probe.split("."):
            found = getattr(found, name)
    except (AttributeError, RuntimeError):  # torch.ops raises the latter up to 1.11
        return False
    return found is not None and (change.confirm is None or change.confirm(found))
