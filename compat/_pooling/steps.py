"""Reading a pooling call's arguments, and then pooling."""

from __future__ import annotations

from typing import Any

from .._backends.torch import has, torch
from .._backends.torch.tracing import eager_on_old_compilers
from .._core.annotations import Tensor
from .._core.rounding import INF
from .._errors import CompatValueError, quote
from .._scalars.reading import read_flag, read_norm_type, whole_number
from . import windows


def run(
    dims: int, input: Tensor, norm_type: object, kernel_size: Any, stride: Any, ceil_mode: bool
) -> Tensor:
    """Pool over the last `dims` dimensions. The other arguments are those of `lp_pool2d`."""
    pool = eager_on_old_compilers(_read_and_pool, has.compiled_pooling)
    return pool(dims, input, norm_type, kernel_size, stride, ceil_mode)


def _read_and_pool(
    dims: int, input: Tensor, norm_type: object, kernel_size: Any, stride: Any, ceil_mode: bool
) -> Tensor:
    p = read_norm_type(norm_type)
    if not abs(p) > 0:
        raise CompatValueError(f"norm_type must be a non-zero number, not {quote(norm_type)}")
    kernel = _per_dimension(kernel_size, dims, "kernel_size")
    steps = kernel if stride is None else _per_dimension(stride, dims, "stride")
    ceil_mode = read_flag(ceil_mode, "ceil_mode")
    if isinstance(norm_type, torch.Tensor) and norm_type.requires_grad and abs(p) != INF:
        return windows.lp_pool(input, norm_type, kernel, steps, ceil_mode)  # keep its gradient
    return windows.lp_pool(input, p, kernel, steps, ceil_mode)


def _per_dimension(value: Any, dims: int, name: str) -> list[int]:
    given = value if isinstance(value, (list, tuple)) else [value]
    if len(given) in (1, dims):
        sizes = [whole_number(size) or 0 for size in given]
        if all(0 < size < 2**31 for size in sizes):
            return sizes * (dims // len(sizes))
    raise CompatValueError(
        f"{name} must be a positive integer, or {dims} of them, each below 2**31, "
        f"not {quote(value)}"
    )
