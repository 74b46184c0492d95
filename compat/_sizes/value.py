"""The sizes of one value."""

from collections import abc
from typing import Any, Iterable, List, Optional

from .._backends.dispatch import backend_for, numbers_in
from .._core.buffers import product
from .._core.limits import MAX_DIMENSIONS, MAX_LENGTH
from .._core.loaded import is_instance, is_partitioned, is_tensor, plain_tensor_types, shortcut
from .._errors import CompatTypeError, CompatValueError, quote
from .._scalars.reading import whole_number
from . import shards
from .dtypes import sized_dtype

_COLLECTIONS = (list, tuple, set, dict, abc.ValuesView, abc.Iterator)


def numel(x: Any) -> int:
    """The number of logical elements, over all ranks, whether or not they are stored.

    A module has those of its parameters, and a list, an iterator or a dict those of its tensors and
    modules, with a tied one once. A shard of FSDP, ZeRO-3 or Megatron gives its whole size, or is
    refused if it does not show that. A quantized layer that packs its weights counts them unpacked,
    without its scales. No collective runs.

    >>> compat.numel(torch.zeros(10).expand(100, 10)), compat.numel(torch.nn.Linear(10, 10))
    (1000, 110)
    >>> compat.numel(p for p in torch.nn.Linear(10, 10).parameters() if p.requires_grad)
    110
    """
    if x.__class__ is shortcut.tensor and x.layout is shortcut.strided:
        count: int = x.numel()
        return count
    if _has_members(x):
        return sum(whole.elements for whole in _wholes(x))
    if is_instance(x, "torch.nn", "Parameter"):
        whole = shards.whole_count(x)
        if whole is not None:
            return whole
    if is_described(x):
        return _described_numel(x)
    return backend_for(x).numel(x)


def _has_members(x: object) -> bool:
    """Whether this is a module or a collection, unless `register_parts` has given it a shape."""
    if is_tensor(x) or not (is_instance(x, "torch.nn", "Module") or isinstance(x, _COLLECTIONS)):
        return False
    from . import registry

    entry = registry.entry_for(x)
    return entry is None or entry.shape is None


def _wholes(x: Any) -> List[shards.Whole]:
    """Each distinct tensor in a module or a collection, with its size over all ranks."""
    from .members import distinct_tensors

    tensors, known = distinct_tensors(x, _has_members, numel)
    return [known.get(id(tensor)) or shards.Whole(numel(tensor), tensor) for tensor in tensors]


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
        measure = byte_size if is_described(part) else backend.part_bytes
        size = size + measure(part)
    return size


def dense_bytes(x: object, *, shape: Optional[Iterable[int]] = None, dtype: object = None) -> int:
    """Bytes of the full logical shape, stored densely, over all ranks.

    `shape` and `dtype` ask "what if". With `shape`, a dtype or a `NodeArg` will do for `x`. A
    module, a list, an iterator or a dict has the bytes of the tensors that `numel` counts.

    >>> compat.dense_bytes(torch.zeros(10, 10), dtype="bf16")
    200
    >>> compat.dense_bytes("tensor(int4)", shape=(3, 3))
    5
    """
    if shape is None and _has_members(x):
        chosen = None if dtype is None else sized_dtype(dtype)
        wholes = _wholes(x)
        if chosen is None and any(whole.kept is None for whole in wholes):
            raise CompatValueError(
                "a packed layer's weights have no dtype of their own: pass the one to price them "
                'in, as in compat.dense_bytes(model, dtype="bfloat16")'
            )
        return sum(
            (chosen or sized_dtype(whole.kept)).bytes_for(whole.elements) for whole in wholes
        )
    count = numel(x) if shape is None else _count(shape)
    if dtype is None:
        return sized_dtype(x).bytes_for(count)
    if not is_described(x):
        sized_dtype(x)  # a wrong `x` is refused even if both keywords replace it
    return sized_dtype(dtype).bytes_for(count)


def is_described(x: Any) -> bool:
    """Whether `register_parts` or the table of libraries covers this. A plain tensor never asks."""
    tensor, parameter = plain_tensor_types()
    if x.__class__ is tensor:
        return False
    if x.__class__ in (parameter,):  # torch 2.4's compiler gets `is` wrong here
        # Only an empty one needs ZeRO-3's rule, and older compilers cannot trace `hasattr` here.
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
    from . import libraries, walk

    if is_tensor(x) and is_partitioned(x):  # as it stands: gathered, or its shard
        if x.numel():
            return byte_size(x.data)
        return sum(byte_size(part) for part in libraries.with_scales(vars(x)["ds_tensor"]))
    return sum(backend.part_bytes(part) for backend, part in walk.contents_of(x).parts())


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
