"""Whether torch is recording this call, in which case data and addresses cannot be read."""

from __future__ import annotations

from typing import Any, Callable, Iterable, TypeVar, cast

import torch

from . import has

_Function = TypeVar("_Function", bound=Callable[..., Any])
_uncompiled: dict[object, Any] = {}


def is_compiling() -> bool:
    if has.is_compiling:
        return torch.compiler.is_compiling()
    private: Any = torch._utils  # torch 2.0 to 2.2 have the function here
    return has.compile and private.is_compiling()


def is_jit_tracing() -> bool:
    """Under jit.trace even a size is a tensor, and a branch on it is recorded as always taken."""
    return has.jit_trace and not is_compiling() and torch._C._get_tracing_state() is not None


def is_tracing() -> bool:
    return is_compiling() or is_jit_tracing()


def identities(tensors: list[torch.Tensor]) -> Iterable[object]:
    """A dictionary key for each tensor. After `id()`, a compiler recompiles for each new one."""
    return tensors if is_compiling() else map(id, tensors)


def eager_on_old_compilers(function: _Function, compiler_copes: bool) -> _Function:
    """The function, kept out of the graph of a compiler that cannot trace it."""
    if compiler_copes or not is_compiling():
        return function
    if function not in _uncompiled:  # each new wrapper recompiles its caller
        _uncompiled[function] = torch._dynamo.disable(function)
    return cast(_Function, _uncompiled[function])
