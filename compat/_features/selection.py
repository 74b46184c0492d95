"""What the installed release has, by the table of changes. Code reads it as `has.nested`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._core.loaded import shortcut
from .._errors import CompatImportError, CompatRuntimeError, check_choice
from .._versions.detection import detect, look_up, overrides
from .._versions.gates import constant_when_compiled, usable_version
from .changes import BY_FEATURE, CHANGES, FACTS, FEATURES, Change

# The current selection for each framework whose backend has loaded.
_selections: dict[str, Selection] = {}
_present: dict[str, bool] = {}  # each probe's answer, by feature


def load(name: str) -> Any:
    """Import a framework, or numpy."""
    try:
        return __import__(name)
    except (ImportError, OSError) as error:  # a missing shared library is an OSError
        raise CompatImportError(f"this call needs {name}, which did not import: {error}") from error


class Selection:
    """Which rows of the table hold for one framework, as attributes that are True or False.

    They are plain attributes because torch.compile can read those on every release. Make a
    selection as a backend loads: the compiler does not trace an import.
    """

    def __init__(self, framework: str) -> None:
        self._framework = framework
        self.update()
        _selections[framework] = self

    def update(self) -> None:
        for row in CHANGES:
            if row.framework == self._framework and row.since:
                vars(self)[row.adapter] = (row in FACTS or _is_due(row)) and _is_present(row)
        if self._framework == "torch":
            if self.itemsize:  # the shortcut reads Tensor.itemsize
                shortcut.open(load("torch"))
            else:
                shortcut.close()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> bool: ...


def update_selections() -> None:
    """Call this whenever an `override_version` starts or ends."""
    for selection in list(_selections.values()):
        selection.update()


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
    """The error for a call that needs a feature which the installed release lacks."""
    change = BY_FEATURE[feature]
    return CompatRuntimeError(
        f"{purpose} needs {change.framework} {change.since} or later, "
        f"and this is {detect(change.framework).version or 'an older one'}"
    )


def select(framework: str) -> list[tuple[Change, str]]:
    """For the report: the row that serves each capability, and why no newer row does."""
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


def _is_due(change: Change) -> bool:
    """Whether the version, real or pretended, is new enough for the feature."""
    # With no readable version, the presence checks decide alone.
    version = detect(change.framework).version
    return version is None or version.at_least(str(change.since))


def _is_present(change: Change) -> bool:
    """Whether the real installation has the feature, whatever a test has overridden."""
    if change.feature not in _present:
        _present[change.feature] = _probe(change)
    return _present[change.feature]


def _probe(change: Change) -> bool:
    if change.probe is None:  # no attribute shows the feature, so only the version can tell
        version = look_up(change.framework)[0].version
        return version is not None and version.at_least(str(change.since), policy="base")
    found = load(change.framework)
    try:
        for name in change.probe.split("."):
            found = getattr(found, name)
    except (AttributeError, RuntimeError):  # up to torch 1.11, torch.ops raises RuntimeError
        return False
    return found is not None and (change.confirm is None or change.confirm(found))
