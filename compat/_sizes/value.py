"""The sizes of one value."""

from __future__ import annotations

from .._backends.dispatch import backend_for, numbers_in
from .._core.buffers import product
from .._core.limits import MAX_DIMENSIONS, MAX_LENGTH
from .._core.loaded import is_instance, is_partitioned, is_tensor, plain_tensor_types, shortcut
from .._errors import CompatTypeError, CompatValueError, quote
from .._scalars.reading import whole_number
from .dtypes import sized_dtype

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
        count: int = x.numel()
        if kind is shortcut.tensor or count:  # an empty parameter may be ZeRO-3's
            return count
    return _described_numel(x) if is_described(x) else backend_for(x).numel(x)


def byte_size(x: Any) -> int:
    """Bytes that this process would have to send for a tensor, an array or an OrtValue.

    That is the data of every buffer the value is made of: a sparse tensor's indices and values,
    a wrapper's inner tensors, a sharded tensor's local shard.

    >>> compat.byte_size(torch.zeros(10, 10)[:2])
    80
    """
    kind = x.__class__
    if kind is shortcut.parameter:
        if x.layout is shortcut.strided and not x.is_quantized:
            size: int = x.numel() * x.itemsize
            if size:  # an empty one may be ZeRO-3's
                return size
    elif kind is shortcut.tensor and x.layout is shortcut.strided and not x.is_quantized:
        return x.numel() * x.itemsize  # type: ignore[no-any-return]
    if is_described(x):
        return _described_bytes(x)
    backend = backend_for(x)
    size = 0
    for part in backend.parts(x):
        size = size + (byte_size(part) if is_described(part) else backend.part_bytes(part))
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
    if dtype is None or not is_described(x):
        element = sized_dtype(x)  # a wrong `x` is refused even if both keywords replace it
    return (element if dtype is None else sized_dtype(dtype)).bytes_for(count)


def is_described(x: Any) -> bool:
    """Whether `register_parts` or the table of libraries covers this. A plain tensor never asks."""
    tensor, parameter = plain_tensor_types()
    if x.__class__ is tensor:
        return False
    if x.__class__ in (parameter,):  # with `is`, torch 2.4's compiler says no
        # A gathered one is measured like any other, and older compilers cannot trace the question.
        return x.numel() == 0 and is_partitioned(x)
    if is_tensor(x) and is_partitioned(x):
        return True
    from . import registry

    return registry.is_registered_type(x.__class__)


def _described_numel(x: Any) -> int:
    from . import registry

    entry = registry.entry_for(x)
    if entry is not None and entry.shape is not None:
        return _count(entry.ask(entry.shape, x))
    return backend_for(x).numel(x)


def _described_bytes(x: Any) -> int:
    from . import walk

    if is_tensor(x) and is_partitioned(x):  # as it stands: gathered, or its shard
        return byte_size(x.data if x.numel() or x.ds_tensor is None else x.ds_tensor)
    return sum(backend.part_bytes(part) for backend, part in walk.parts_of(x))


def _count(shape: Any) -> int:
    dims = []
    try:
        for dim in numbers_in(shape) if is_tensor(shape) else shape:
            dims.append(_dimension(dim))
            if len(dims) > MAX_DIMENSIONS:
                raise CompatValueError(f"the shape has over {MAX_DIMENSIONS:,} dimensions")
    except TypeError:
        raise CompatTypeError(
            f"shape {quote(shape)} is not a sequence of integers: give every dimension a size"
        ) from None
    return product(dims)


def _dimension(dim: Any) -> Any:
    if is_instance(dim, "torch", "SymInt"):
        return dim  # comparing it would add a guard, and indexing would fix its value
    if not isinstance(dim, int):
        dim = whole_number(dim)
    if not isinstance(dim, int) or isinstance(dim, bool):
        raise TypeError
    if dim < 0 or dim >= MAX_LENGTH:
        raise CompatValueError(
            f"the shape has the dimension {quote(dim)}: give every dimension its real size"
        )
    return dim
