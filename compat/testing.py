"""For your own tests. Load the pytest plugin with `pytest_plugins = ["compat.testing"]`.

This module does not need pytest, so `override_version` works under any test runner.

PYTEST_DONT_REWRITE: this module has no asserts for pytest to rewrite. Without that word, pytest
would warn whenever a conftest imports the module before loading it as a plugin.
"""

from __future__ import annotations

import threading
import warnings
from contextlib import contextmanager
from typing import Any, Iterator, Mapping, Optional

from ._errors import CompatTypeError, check_choice
from ._features.changes import FEATURES
from ._features.selection import supports, update_selections
from ._versions.detection import detect, overrides
from ._versions.gates import forget_answers, matches
from ._versions.names import FRAMEWORKS, canonical
from ._versions.parsing import split_requirement
from ._versions.version import Bound, Version, parse_version

__all__ = ["override_version"]

# The name and version of each override that has not ended, in the order that they started.
_active: dict[object, tuple[str, Version | None]] = {}
_lock = threading.RLock()
# The adapter for torch 1.x calls `Tensor.storage()`, which warns from torch 2.0. The regex comment
# marks this filter, so that `_apply` removes only its own.
_DEPRECATED = "TypedStorage is deprecated(?#override_version)"


@contextmanager
def override_version(name: str, text: Optional[Bound]) -> Iterator[None]:
    """Make gates and adapter selection answer as for another version, in every thread.

    It takes any name that `detect` takes. With None the package is missing. Of the overrides that
    have not ended, the latest wins. It cannot add what the installed release lacks.

    >>> with compat.testing.override_version("torch", "1.4.0"):
    ...     compat.at_least("torch", "1.8"), compat.supports("torch.itemsize")
    (False, False)
    """
    detect(name)  # refuses a misspelt framework
    token, version = object(), None
    if text is not None:
        version = parse_version(text)
    try:
        with _lock:
            _active[token] = canonical(name), version
            _apply()
        yield
    finally:
        with _lock:
            del _active[token]
            _apply()


def _apply() -> None:
    """Make detection, gates and adapters follow the overrides that are active now."""
    wanted = dict(_active.values())  # for each name, the latest override
    overrides.update(wanted)
    for name in overrides.keys() - wanted.keys():
        del overrides[name]
    forget_answers()
    update_selections()
    # Not `catch_warnings`, which keeps a filter for good if blocks end out of order.
    filters: Any = warnings.filters
    filters[:] = [entry for entry in filters if getattr(entry[1], "pattern", "") != _DEPRECATED]
    if wanted:
        warnings.filterwarnings("ignore", _DEPRECATED)


def pytest_configure(config: Any) -> None:
    """pytest's hook, which adds the `requires` marker."""
    import pytest

    class RequiresMarker:
        # Run before pytest's own hook, so that pytest reports the skip at the test's line.
        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_setup(self, item: pytest.Item) -> None:
            for marker in item.iter_markers("requires"):
                if not marker.args and not marker.kwargs:
                    raise CompatTypeError("requires() needs a feature, a framework or a version")
                # A list, so that a misspelt requirement is an error even beside an unmet one.
                unmet = list(_unmet(marker.args, marker.kwargs))
                if unmet:
                    item.add_marker(pytest.mark.skip(reason="; ".join(unmet)))

    config.pluginmanager.register(RequiresMarker())
    config.addinivalue_line(
        "markers",
        "requires(*features_or_requirements, torch=specifier, onnxruntime=specifier): "
        "skip unless the installed packages have these features and versions",
    )


def pytest_report_header() -> str:
    """pytest's hook, which prints the installed frameworks above the results."""
    return "tensor-compat: " + ", ".join(_installed(name) for name in FRAMEWORKS)


def _unmet(needs: tuple[str, ...], specifiers: Mapping[str, str]) -> Iterator[str]:
    """A reason for each argument of one `requires` marker that the installed packages miss."""
    for name, spec in specifiers.items():
        check_choice("framework", name, FRAMEWORKS)
        if not matches(name, spec):
            yield f"needs {name}{spec}, found {_installed(name)}"
    for need in needs:
        requirement = split_requirement(str(need))
        if requirement is not None:
            name, spec = requirement
            if not matches(name, spec):
                yield f"needs {name}{spec}, found {_installed(name)}"
        elif need in FRAMEWORKS:
            if detect(need).version is None:
                yield f"needs {need}, found {_installed(need)}"
        elif not supports(need):
            yield f"needs {need}, found {_installed(FEATURES[need].framework)}"


def _installed(name: str) -> str:
    found = detect(name)
    return f"{name} {found.version or found.status}"
