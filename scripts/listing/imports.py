"""Recording which modules each module imports as it loads."""

from __future__ import annotations

import builtins
import importlib.util
import sys
from collections import defaultdict
from typing import Any


def record_imports() -> dict[str, set[str]]:
    """From now on, the result maps each module to those that its top level imports."""
    imported: dict[str, set[str]] = defaultdict(set)
    real_import = builtins.__import__

    def recording(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        module = real_import(name, globals, locals, fromlist, level)
        if level:
            name = importlib.util.resolve_name("." * level + name, globals["__package__"])
        names = [name, *(f"{name}.{each}" for each in fromlist or ())]
        imported[_loading_module()].update(each for each in names if each in sys.modules)
        return module

    builtins.__import__ = recording
    return imported


def _loading_module() -> str:
    """The innermost module that is running its top level, perhaps by way of a function."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")) if frame else ""
