"""Norms on the CPU, where widening every element would cost several times torch's own call.

Short rows are summed in float32, or in float64 if they are that already. Only the rows' norms are
widened. The result is then checked, which is free on the CPU, and worked out the slow way if a
square may have left the range.
"""

from __future__ import annotations

from typing import Any, Iterator

from .._backends.torch import adapters, torch
from .._backends.torch.values import PLAIN_TYPES
from .._core.annotations import Tensor
from .._core.rounding import INF
from . import devices
from .pieces import block_size, in_memory_order, split_all
from .powers import ROW, blockwise_norm

_SCRATCH_ROWS = 2048
_SHRUNK_BLOCK = 2**15  # larger blocks come fresh from the system, and cost page faults
_BATCH = 256  # tensors that are joined at a time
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
        norm = blockwise_norm(_shrunk(tensors, p, scratch), p, first, _SHRUNK_BLOCK)
        if trusted < norm.item() < INF:
            return norm
    return blockwise_norm(tensors, p, first, block_size(first.device))


def _shrunk(tensors: list[Tensor], p: float, scratch: Tensor) -> Iterator[Tensor]:
    """Far fewer tensors and elements, of the scratch buffer's dtype, with the same norm."""
    small, tables, others = _sorted_by_route(tensors)
    for piece in split_all(others, block_size(scratch.device)):
        yield piece.to(scratch.dtype)
    private: Any = torch._utils
    for start in range(0, len(small), _BATCH):
        yield private._flatten_dense_tensors(small[start : start + _BATCH]).to(scratch.dtype)
    # Run little Python between the tables: each one pushes the interpreter out of the cache.
    for start in range(0, len(tables), _BATCH):
        yield torch.cat([_row_norms(rows, p, scratch) for rows in tables[start : start + _BATCH]])


def _sorted_by_route(tensors: list[Tensor]) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    """Small tensors, tables of rows that fit the scratch buffer, and what has no such view."""
    small, tables, others = [], [], []
    for tensor in tensors:
        count = tensor.numel()
        if tensor.__class__ not in PLAIN_TYPES:
            others.append(tensor)
        elif count < _SMALL:
            small.append(tensor)
        elif not in_memory_order(tensor).is_contiguous():
            others.append(tensor)
        else:
            tensor = in_memory_order(tensor)
            whole = count // ROW * ROW
            if whole < count:
                small.append(tensor.view(-1)[whole:])
                tensor = tensor.view(-1)[:whole]
            tables.append(tensor.view(-1, ROW))
    return small, split_all(tables, _SCRATCH_ROWS * ROW), others


def _row_norms(rows: Tensor, p: float, scratch: Tensor) -> Tensor:
    if p != 2 or rows.dtype is not scratch.dtype:
        rows = scratch[: rows.size(0)].copy_(rows)
    if p == 2:
        return adapters.row_norms(rows, 2)
    # These two are three times as fast as vector_norm.
    if p == 1:
        return rows.abs_().sum(1)
    return rows.abs_().max().view(1)
