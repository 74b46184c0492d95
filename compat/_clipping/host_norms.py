"""Norms on the CPU, where widening every element would cost several times torch's own call.

Short rows are summed in float32, or in float64 if they are that already. Only the rows' norms are
widened. The result is then checked, which is free on the CPU, and worked out the slow way if a
square may have left the range.
"""

from __future__ import annotations

from typing import Any, Iterator

from .._backends.torch import torch
from .._backends.torch.values import PLAIN_TYPES
from .._backends.torch.variants import adapters
from .._core.annotations import Tensor
from .._core.rounding import INF
from . import devices
from .pieces import block_size, in_memory_order, pieces
from .powers import ROW, blockwise_norm

_SCRATCH_ROWS = 2048
_SMALL = 4096  # below this many elements, copying a tensor costs less than one more call
# A float32's square underflows if it is below 1e-19, and a float64's below 1e-154. Elements
# that small cannot disturb a norm above these.
_TRUSTED_FLOAT32_NORM = 1e-9
_TRUSTED_FLOAT64_NORM = 1e-135


def host_norm(tensors: list[Tensor], p: float) -> Tensor:
    """The norm of CPU tensors that share a dtype."""
    first = tensors[0]
    if p in (1, 2, INF) and first.dtype.is_floating_point and devices.has_own_kernels(first):
        working, trusted = torch.float32, _TRUSTED_FLOAT32_NORM
        if first.dtype is torch.float64:
            working, trusted = torch.float64, _TRUSTED_FLOAT64_NORM
        # One buffer for every temporary: fresh ones cost page faults, and fragment the heap.
        scratch = torch.empty((_SCRATCH_ROWS, ROW), dtype=working, device="cpu")
        norm = blockwise_norm(_shrunk(tensors, p, scratch), p, first)
        if trusted < norm.item() < INF:
            return norm
    return blockwise_norm(tensors, p, first)


def _shrunk(tensors: list[Tensor], p: float, scratch: Tensor) -> Iterator[Tensor]:
    """Far fewer tensors and elements, of the scratch buffer's dtype, with the same norm."""
    small = []
    for tensor in tensors:
        if tensor.__class__ not in PLAIN_TYPES:
            yield from _converted(tensor, scratch)
        elif tensor.numel() < _SMALL:
            small.append(tensor)
        else:
            yield from _row_norms(in_memory_order(tensor), p, scratch)
    private: Any = torch._utils
    for start in range(0, len(small), ROW):
        yield private._flatten_dense_tensors(small[start : start + ROW]).to(scratch.dtype)


def _converted(tensor: Tensor, scratch: Tensor) -> Iterator[Tensor]:
    return (piece.to(scratch.dtype) for piece in pieces(tensor, block_size(tensor.device)))


def _row_norms(tensor: Tensor, p: float, scratch: Tensor) -> Iterator[Tensor]:
    if not tensor.is_contiguous():
        yield from _converted(tensor, scratch)
        return
    count = tensor.numel()
    whole = count // ROW * ROW
    if whole < count:
        yield tensor.view(-1)[whole:].to(scratch.dtype)
        tensor = tensor.view(-1)[:whole]
    for rows in pieces(tensor.view(-1, ROW), _SCRATCH_ROWS * ROW):
        if p != 2 or rows.dtype is not scratch.dtype:
            rows = scratch[: rows.size(0)].copy_(rows)
        if p == 2:
            yield adapters.row_norms(rows, 2, None)
        elif p == 1:  # these two are three times as fast as vector_norm
            yield rows.abs_().sum(1)
        else:
            yield rows.abs_().max()
