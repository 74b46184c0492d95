"""The sizes of one value."""

from __future__ import annotations

from .._backends.dispatch import backend_for, dtype_of
from .._core.buffers import product
from .._core.loaded import is_instance, shortcut
from .._errors import CompatTypeError, CompatValueError, quote
from .ranges import allocated_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable


def numel(x: Any) -> int:
    """The number of logical elements, over all ranks, whether or not they are stored.

    >>> compat.numel(torch.zeros(10).expand(100, 10))
    1000
    """
    kind = x.__class__
    if (kind is shortcut.tensor or kind is shortcut.parameter) and x.layout is shortcut.strided:
        return x.numel()  # type: ignore[no-any-return]
    return backend_for(x).numel(x)


def byte_size(x: Any) -> int:
    """Bytes that this process would have to send for a tensor, an array or an OrtValue.

    That is the data of every buffer the value is made of: a sparse tensor's indices and values,
    a wrapper's inner tensors, a sharded tensor's local shard.

    >>> compat.byte_size(torch.zeros(10, 10)[:2])
    80
    """
    if (
        (x.__class__ is shortcut.tensor or x.__class__ is shortcut.parameter)
        and x.layout is shortcut.strided
        and not x.is_quantized
    ):
        return x.numel() * x.itemsize  # type: ignore[no-any-return]
    backend = backend_for(x)
    size = 0
    for part in backend.parts(x):
        size = size + backend.part_bytes(part)
    return size


def dense_bytes(x: object, *, shape: Iterable[int] | None = None, dtype: object = None) -> int:
    """Bytes of the full logical shape, stored densely, over all ranks.

    `shape` and `dtype` ask "what if". With `shape`, a dtype or a `NodeArg` will do for `x`.

    >>> compat.dense_bytes(torch.zeros(10, 10), dtype="bf16")
    200
    >>> compat.dense_bytes("tensor(int4)", shape=(3, 3))
    5
    """
    count = numel(x) if shape is None else _count(shape)
    element = dtype_of(x)  # so that a wrong `x` is refused even if both keywords replace it
    return (element if dtype is None else dtype_of(dtype)).bytes_for(count)


def storage_bytes(x: object) -> int:
    """Bytes of the allocations that the value keeps alive: 0 if it is meta, fake or freed.

    >>> compat.storage_bytes(torch.zeros(10, 10)[:2])
    400
    """
    backend = backend_for(x)
    return allocated_bytes([backend.locate(part) for part in backend.parts(x)])


def _count(shape: Any) -> int:
    try:
        dims = [_dimension(dim) for dim in shape]
    except TypeError:
        raise CompatTypeError(
            f"shape {quote(shape)} is not a sequence of integers: give every dimension a size"
        ) from None
    return product(dims)


def _dimension(dim: Any) -> Any:
    if is_instance(dim, "torch", "SymInt"):
        return dim  # comparing it would add a guard, and indexing would fix its value
    if isinstance(dim, bool):
        raise TypeError
    if not isinstance(dim, int):
        from operator import index

        dim = index(dim)
    if dim < 0:
        raise CompatValueError(f"the shape has the dimension {dim}: give every dimension a size")
    return dim
