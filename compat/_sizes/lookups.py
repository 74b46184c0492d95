"""The parameter bytes that an operator reads."""

from __future__ import annotations

from .._backends.dispatch import backend_for, find_backend, numbers_in
from .._core.buffers import product
from .._errors import CompatTypeError, CompatValueError, quote, type_name
from .dtypes import element_size
from .value import byte_size, dense_bytes, numel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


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
    distinct: set[int] = set()
    count = _count_indices(indices, distinct if unique else None)
    if unique:
        count = len({index + rows if index < 0 else index for index in distinct})
    return count * row_bytes


def _count_indices(indices: object, collected: set[int] | None) -> int:
    if type(indices) is int:
        if collected is not None:
            collected.add(indices)
        return 1
    if isinstance(indices, (list, tuple, range, set)):
        return sum(_count_indices(item, collected) for item in indices)
    backend = find_backend(indices)
    if backend is None or backend.dtype_of(indices).kind not in ("int", "uint"):
        what = (
            backend.dtype_of(indices).name if backend else f"{type_name(indices)} {quote(indices)}"
        )
        raise CompatTypeError(f"indices must be integers, not {what}")
    if collected is not None:
        collected.update(numbers_in(indices))
    return backend.numel(indices)


def _rows(param: Any) -> tuple[int, int]:
    """A table's number of rows, and the bytes behind each."""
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
