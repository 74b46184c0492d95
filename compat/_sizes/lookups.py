"""The parameter bytes that an operator reads."""

from __future__ import annotations

from typing import Any

from .._backends.dispatch import backend_for, find_backend, numbers_in
from .._core.buffers import product
from .._core.limits import check_depth, check_numbers, checked_length
from .._core.trainers import is_split_by_megatron
from .._errors import CompatTypeError, CompatValueError, quote, type_name
from .._scalars.reading import read_flag
from .dtypes import element_size
from .value import byte_size, dense_bytes, numel

_LISTS = (list, tuple, range, set)


def params_bytes(param: object, indices: object = None, *, unique: bool = False) -> int:
    """Parameter bytes that an operator reads: all of them, or one row for each of `indices`.

    `indices` is a tensor, an array or a (nested) list of integers. With `unique`, a row counts
    once however often it is read; only then are the indices copied to the host, with a sync.

    >>> table = torch.zeros(100, 16)
    >>> compat.params_bytes(table), compat.params_bytes(table, [1, 2, 2, 7, 9, 9])
    (6400, 384)
    >>> compat.params_bytes(table, [1, 2, 2, 7, 9, 9], unique=True)
    256
    """
    if indices is None:
        return byte_size(param)
    rows, row_bytes = _rows(param)
    holders: list[Any] = []
    count = _count_indices(indices, holders, {}, 0)
    if read_flag(unique, "unique"):
        check_numbers(count)
        distinct = set()
        for holder in holders:
            if not isinstance(holder, _LISTS):
                holder = numbers_in(holder)
            distinct |= {i + rows if i < 0 else i for i in holder if type(i) is int}
        count = len(distinct)
    return count * row_bytes


def _count_indices(indices: Any, holders: list[Any], counts: dict[int, int], depth: int) -> int:
    """Adds what holds the numbers to `holders`. A list that recurs is read once."""
    if type(indices) is int:
        indices = [indices]
    if id(indices) not in counts:
        holders.append(indices)
        if isinstance(indices, _LISTS):
            check_depth(depth + 1)
            count = checked_length(indices)
            if not isinstance(indices, range):
                for inner in (index for index in indices if type(index) is not int):
                    count += _count_indices(inner, holders, counts, depth + 1) - 1
        else:
            count = _count_in_value(indices)
        counts[id(indices)] = count
    return counts[id(indices)]


def _count_in_value(indices: object) -> int:
    backend = find_backend(indices)
    if backend is None:
        raise CompatTypeError(
            f"indices must be integers, not {type_name(indices)} {quote(indices)}"
        )
    dtype = backend.dtype_of(indices)
    if dtype.kind not in ("int", "uint"):
        raise CompatTypeError(f"indices must be integers, not {dtype.name}")
    return backend.numel(indices)


def _rows(param: Any) -> tuple[int, int]:
    """A table's number of rows, and the bytes behind each."""
    if is_split_by_megatron(param):  # a lookup reads the rows that this rank holds
        param = param.data
    backend = backend_for(param)
    shape = backend.shape_of(param)
    if not shape:
        raise CompatValueError("a 0-dim parameter has no rows to look up")
    row_bytes = dense_bytes(param, shape=shape[1:])
    parts = backend.parts(param)
    is_whole = numel(param) == product(shape)  # not if it is packed or partitioned
    if len(parts) == 1 and is_whole and byte_size(param) == dense_bytes(param):
        return shape[0], row_bytes
    if len(parts) > 1 and parts[0] is param and param.q_per_channel_axis() == 0:
        # Quantized by row: each row has its own scale and zero point.
        return shape[0], row_bytes + sum(element_size(part) for part in parts[1:])
    raise CompatValueError(
        f"this {type_name(param)} is not stored as whole rows: pass the dense table that is read"
    )
