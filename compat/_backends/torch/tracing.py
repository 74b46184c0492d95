"""Whether torch is recording this call, so that it must not look at data or at addresses."""

from __future__ import annotations

from typing import Any, Callable, TypeVar

import torch

from ..._features.selection import is_present
from ..._versions.detection import look_up

_Function = TypeVar("_Function", bound=Callable[..., Any])

_HAS_COMPILE = is_present("torch.compile")
_HAS_PUBLIC_FLAG = is_present("torch.is_compiling")
# Not a row of the table, which lists what releases gain: jit.trace is on its way out from 2.16.
_HAS_JIT_TRACE = hasattr(torch._C, "_get_tracing_state")


def is_compiling() -> bool:
    if _HAS_PUBLIC_FLAG:
        return bool(torch.compiler.is_compiling())
    return _HAS_COMPILE and torch._utils.is_compiling()  # its name in 2.0 to 2.2


def is_jit_tracing() -> bool:
    """There even a size is a tensor, and a branch on it is baked in."""
    return _HAS_JIT_TRACE and not is_compiling() and torch._C._get_tracing_state() is not None


def is_tracing() -> bool:
    return is_compiling() or is_jit_tracing()


def uncompiled_before(release: str) -> Callable[[_Function], _Function]:
    """A guard to put around a function at each call, which keeps it out of an older graph.

    Not a row of the table: no attribute tells what a compiler can trace.
    """
    version = look_up("torch")[0].version  # the real one, since this outlasts an override
    compiler_copes = version is not None and version.at_least(release, policy="base")

    def guarded(function: Any) -> Any:
        return function if compiler_copes or not is_compiling() else torch._dynamo.disable(function)

    return guarded
