"""For your own tests. Load the pytest plugin with `pytest_plugins = ["compat.testing"]`.

This module does not need pytest, so `override_version` works under any test runner.

PYTEST_DONT_REWRITE: it has no asserts, and pytest would warn if a conftest imported it first.
"""

from __future__ import annotations

import re
import threading
import warnings
from contextlib import contextmanager
from typing import Any, Iterator, Mapping, Optional

from ._errors import CompatTypeError, check_choice
from ._features.changes import FEATURES
from ._features.selection import bind_again, supports
from ._versions.detection import detect, overrides
from ._versions.gates import forget_answers, matches
from ._versions.names import FRAMEWORKS, canonical
from ._versions.version import Bound, Version, parse_version

__all__ = ["override_version"]

_active: dict[object, tuple[str, Version | None]] = {}  # in the order that they were entered
_lock = threading.RLock()
# The adapter for old releases calls what new ones deprecate. The comment makes the filter ours.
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
    wanted = dict(_active.values())
    overrides.update(wanted)
    for name in overrides.keys() - wanted.keys():
        del overrides[name]
    forget_answers()
    bind_again()
    # Not `catch_warnings`, which keeps a filter for good if blocks end out of order.
    filters: Any = warnings.filters
    filters[:] = [each for each in filters if getattr(each[1], "pattern", "") != _DEPRECATED]
    if wanted:
        warnings.filterwarnings("ignore", _DEPRECATED)


def pytest_configure(config: Any) -> None:
    import pytest

    class RequiresMarker:
        # Before pytest's own hook, which then reports the skip at the test's line and not at ours.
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
    return "tensor-compat: " + ", ".join(_installed(name) for name in FRAMEWORKS)


def _unmet(features: tuple[str, ...], specifiers: Mapping[str, str]) -> Iterator[str]:
    for name in specifiers:
        check_choice("framework", name, FRAMEWORKS)
    parsed = [re.fullmatch(r"\s*([\w.-]+)\s*([<>=!~].*)", str(each)) for each in features]
    for name, spec in [*specifiers.items(), *(found.groups() for found in parsed if found)]:
        if not matches(name, spec):
            yield f"needs {name}{spec}, found {_installed(name)}"
    for feature in (each for each, found in zip(features, parsed) if not found):
        if feature in FRAMEWORKS:
            if detect(feature).version is None:
                yield f"needs {feature}, found {_installed(feature)}"
        elif not supports(feature):
            yield f"needs {feature}, found {_installed(FEATURES[feature].framework)}"


def _installed(name: str) -> str:
    found = detect(name)
    return f"{name} {found.version or found.status}"
