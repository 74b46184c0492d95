"""Measuring torch tensors of every kind, by reducing each to its dense parts."""

from __future__ import annotations

from typing import Any, Sequence

import torch
from torch.nn import parameter

from ..._core.buffers import Buffer, footprint, product, span_end
from ..._core.dtypes import BY_NAME, DType
from ..._errors import CompatTypeError, CompatValueError, type_name
from ..._features.selection import is_present, too_old
from ..dispatch import is_a, is_sharded_tensor, shortcut
from .variants import picked

_PLAIN_TYPES = (torch.nn.Parameter, torch.Tensor)
_STRIDED = torch.strided  # torch's own attributes are slow to look up
# Checked once, because torch.compile can't trace `getattr` with a default on a tensor.
_HAS_NESTED = hasattr(torch.Tensor, "is_nested")
_HAS_QUANTIZED = hasattr(torch.Tensor, "is_quantized")
_HAS_PER_CHANNEL = hasattr(torch.Tensor, "q_per_channel_scales")
# The mixin where there is one, as torch calls any wrapped parameter an UninitializedParameter.
_LAZY: Any = getattr(parameter, "UninitializedParameter", ())
_LAZY = getattr(parameter, "UninitializedTensorMixin", _LAZY)
_MKLDNN = "torch._mkldnn"
# The methods that give each sparse layout's buffers as they are, never coalesced. Values come last.
SPARSE_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    "torch.sparse_csr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_bsr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_csc": ("ccol_indices", "row_indices", "values"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices", "values"),
}
# Each dtype's name and bits. Not for what torch.compile traces, which cannot read it.
_elements: dict[Any, tuple[str, int]] = {}

if is_present("torch.itemsize"):
    shortcut.strided = _STRIDED
    shortcut.parameter, shortcut.tensor = _PLAIN_TYPES


def describe(dtype: Any) -> DType:
    name = str(dtype)
    if name in BY_NAME:
        return BY_NAME[name]
    if not hasattr(dtype, "itemsize"):
        raise CompatValueError(f"{name} is unknown, and this torch cannot tell its size")
    return DType(name, "other", 8 * dtype.itemsize)


def dtype_of(x: Any) -> DType:
    # A ShardedTensor warns of its deprecation when it is asked as a tensor.
    return describe(x.metadata().tensor_properties.dtype if is_sharded_tensor(x) else x.dtype)


def shape_of(x: Any) -> Sequence[int]:
    _refuse_lazy(x)
    if is_nested(x):
        raise CompatValueError("a nested tensor has no single shape")
    return tuple(x.metadata().size if is_sharded_tensor(x) else x.size())


def numel(x: Any) -> int:
    _refuse_lazy(x)
    if not is_nested(x):
        return product(shape_of(x))
    if x.layout == _STRIDED:
        return sum(numel(part) for part in x.unbind())
    if x.lengths() is not None and x.device.type != "cpu":
        raise CompatValueError("counting a jagged tensor with holes would sync: use contiguous()")
    count: int = x.numel()
    return count


def numbers(x: Any) -> list[Any]:
    x = readable(x)
    return [x.item()] if x.numel() == 1 else list(x.reshape(-1).tolist())


def readable(x: Any) -> Any:
    """The tensor as one whose elements can be read here, with no collective and no crash."""
    if is_dtensor(x) and all(placement.is_replicate() for placement in x.placements):
        x = x._local_tensor
    if _is_pending(x):
        x.trigger_wait()
        x = x.elem
    found = parts(x)
    if len(found) != 1 or found[0] is not x or x.layout != _STRIDED or _is_quantized(x):
        raise CompatValueError(
            f"cannot read the elements of this {type_name(x)} ({x.layout}, {x.dtype}): "
            "make it a plain dense tensor first"
        )
    buffer = locate(x)
    is_freed = (
        buffer.run and span_end(buffer.start, buffer.run, buffer.steps) > buffer.allocation[1]
    )
    if is_freed or buffer.label[0] == "meta":
        raise CompatValueError("the tensor has no data: it is meta, fake, or its storage is freed")
    return x.detach()


def is_dtensor(x: Any) -> bool:
    # Its class has moved between modules, and importing any of them is slow.
    return (
        x.__class__ not in _PLAIN_TYPES
        and hasattr(x, "device_mesh")
        and hasattr(x, "_local_tensor")
    )


def is_nested(x: Any) -> bool:
    return _HAS_NESTED and not is_sharded_tensor(x) and x.is_nested


def parts(x: Any) -> Sequence[Any]:
    if x.__class__ not in _PLAIN_TYPES:
        inner = _wrapped_tensors(x)
        if inner is not None:
            return [part for tensor in inner for part in parts(tensor)]
    if _HAS_NESTED and x.is_nested:
        return list(x.unbind())  # views of its buffer; asking for its storage can segfault
    if x.layout is not _STRIDED:
        layout = str(x.layout)
        if layout in SPARSE_PARTS:
            return [getattr(x, method)() for method in SPARSE_PARTS[layout]]
        if layout != _MKLDNN:
            raise CompatValueError(f"the layout {layout} is unknown: measure its parts one by one")
    elif _HAS_PER_CHANNEL and x.is_quantized and "per_channel" in str(x.qscheme()):
        return [x, x.q_per_channel_scales(), x.q_per_channel_zero_points()]
    return [x]


def part_bytes(part: Any) -> int:
    if _is_quantized(part):
        return dtype_of(part).bytes_for(product(part.size()))
    opaque = None if part.layout == _STRIDED else picked.mkldnn_buffer(part)
    size: int = opaque[1] if opaque else product(part.size()) * picked.element_size(part)
    return size


def locate(part: Any) -> Buffer:
    try:
        name, bits = _elements[part.dtype]
    except KeyError:
        dtype = describe(part.dtype)
        name, bits = _elements[part.dtype] = dtype.name, dtype.bits()
    try:
        device, address, capacity, storage = picked.storage(part)
    except RuntimeError as error:
        if str(part.layout) == _MKLDNN:
            return _locate_mkldnn(part, name)
        raise CompatValueError(
            f"torch does not show the storage of this {type_name(part)} ({part.dtype}): {error}"
        ) from error
    offset = part.storage_offset()
    start = address + offset * bits // 8 if offset else address
    run = (part.numel() * bits + 7) // 8
    steps: tuple[tuple[int, int], ...] = ()
    # A count of 0 may be a huge one that has wrapped around.
    if not ((run and part.is_contiguous()) or bits < 8 or 0 in part.size()):
        strides = [stride * bits // 8 for stride in part.stride()]
        start, run, steps = footprint(start, bits // 8, part.size(), strides)
    # Storages with no memory all sit at address 0, so only identity can tie them.
    space = device if address else (device, storage._cdata)
    return Buffer(part, (device, name), space, start, run, steps, (address, address + capacity))


def _locate_mkldnn(part: Any, dtype_name: str) -> Buffer:
    opaque = picked.mkldnn_buffer(part)
    if opaque is None:
        raise too_old("torch.mkldnn_nbytes", "finding an mkldnn tensor's memory")
    return Buffer(part, ("cpu", dtype_name), "cpu", *opaque)


def _is_quantized(x: Any) -> bool:
    return _HAS_QUANTIZED and x.is_quantized


def _is_pending(x: Any) -> bool:
    """Whether this is the result of a collective that may still be running."""
    return is_a(x, "torch.distributed._functional_collectives", "AsyncCollectiveTensor")


def _refuse_lazy(x: Any) -> None:
    if isinstance(x, _LAZY):
        raise CompatValueError("a lazy parameter has no size yet: run its module once first")


def _wrapped_tensors(x: Any) -> list[Any] | None:
    """The tensors that a subclass stands for, or None if it holds its own data."""
    _refuse_lazy(x)
    if is_sharded_tensor(x):
        return [shard.tensor for shard in x.local_shards()]
    if is_dtensor(x):
        return [x._local_tensor]
    if _is_pending(x):
        return [x.elem]
    if is_a(x, "torch.masked", "MaskedTensor"):
        return [x._masked_data, x._masked_mask]
    if hasattr(x, "__tensor_flatten__"):
        inner = [getattr(x, name) for name in x.__tensor_flatten__()[0]]
        return [tensor for tensor in inner if isinstance(tensor, torch.Tensor)]
    if _hides_its_data(x):
        raise CompatTypeError(
            f"{type_name(x)} is a wrapper that hides its contents: "
            "give it a __tensor_flatten__ method, or measure its inner tensors"
        )
    return None


def _hides_its_data(x: Any) -> bool:
    default = getattr(torch.Tensor, "__torch_dispatch__", None)
    if getattr(type(x), "__torch_dispatch__", None) == default:
        return False
    if is_a(x, "torch._subclasses.fake_tensor", "FakeTensor"):
        return False
    try:
        return not picked.storage(x)[1]  # a wrapper's storage has the outer size, but no memory
    except RuntimeError:
        return True
