"""Measuring torch tensors of every kind, by reducing each to its dense parts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Sequence

import torch
from torch import Tensor
from torch.nn import parameter

from ..._core.annotations import DTensor
from ..._core.buffers import Buffer, footprint, product
from ..._core.dtypes import BY_NAME, DType
from ..._core.loaded import is_instance, is_sharded_tensor
from ..._errors import CompatTypeError, CompatValueError, type_name
from ..._features.selection import too_old
from . import adapters, has
from .tracing import is_compiling

if TYPE_CHECKING:
    from typing_extensions import TypeIs

PLAIN_TYPES = (torch.nn.Parameter, Tensor)
_STRIDED = torch.strided  # torch's own attributes are slow to look up
_LAZY_TYPES: tuple[type, ...] = ()
if has.lazy_buffers:  # torch calls any wrapped parameter an UninitializedParameter
    _LAZY_TYPES = (vars(parameter)["UninitializedTensorMixin"],)
elif has.lazy_parameters:
    _LAZY_TYPES = (parameter.UninitializedParameter,)
_MKLDNN = "torch._mkldnn"
# The methods that give each sparse layout's buffers as they are, never coalesced. Values come last.
SPARSE_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    "torch.sparse_csr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_bsr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_csc": ("ccol_indices", "row_indices", "values"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices", "values"),
}
# A cache of each dtype's name and bits. torch.compile cannot trace code that reads this dict.
_elements: dict[Any, tuple[str, int]] = {}


def describe(dtype: torch.dtype) -> DType:
    """Our record of a torch dtype. One that is newer than our table is described by its size."""
    name = str(dtype)
    if name in BY_NAME:
        return BY_NAME[name]
    if not has.itemsize:
        raise CompatValueError(f"{name} is unknown, and this torch cannot tell its size")
    return DType(name, "other", 8 * dtype.itemsize)


def dtype_of(x: Tensor) -> DType:
    # A ShardedTensor warns of its deprecation when it is asked as a tensor.
    if is_sharded_tensor(x):
        return describe(x.metadata().tensor_properties.dtype)
    return describe(x.dtype)


def shape_of(x: Tensor) -> Sequence[int]:
    _refuse_lazy(x)
    if is_nested(x):
        raise CompatValueError("a nested tensor has no single shape")
    if is_sharded_tensor(x):
        return tuple(x.metadata().size)
    return tuple(x.size())


def numel(x: Tensor) -> int:
    _refuse_lazy(x)
    if not is_nested(x):
        return product(shape_of(x))
    # By class: under a dispatch mode, torch 2.2 and 2.3 cannot tell a jagged tensor's layout.
    if not is_instance(x, "torch.nested._internal.nested_tensor", "NestedTensor"):
        return sum(numel(part) for part in x.unbind())
    jagged: Any = x
    if jagged.lengths() is not None and x.device.type != "cpu":
        raise CompatValueError("counting a jagged tensor with holes would sync: use contiguous()")
    return x.numel()


def are_plain(items: Sequence[object]) -> bool:
    """Whether every item is exactly a Tensor or a Parameter."""
    if is_compiling():  # a compiler cannot build a set of classes
        return all(item.__class__ in PLAIN_TYPES for item in items)
    return set(map(type, items)).issubset(PLAIN_TYPES)


def is_dtensor(x: Tensor) -> TypeIs[DTensor]:
    # Ask for attributes: the class moved in torch 2.5, and is slow to import from either place.
    return (
        x.__class__ not in PLAIN_TYPES and hasattr(x, "device_mesh") and hasattr(x, "_local_tensor")
    )


def is_nested(x: Tensor) -> bool:
    return has.nested and not is_sharded_tensor(x) and x.is_nested


def parts(x: Tensor) -> Sequence[Tensor]:
    """The dense tensors that hold the data: a sparse tensor's indices and values, and so on."""
    if x.__class__ not in PLAIN_TYPES:
        inner = _wrapped_tensors(x)
        if inner is not None:
            return [part for tensor in inner for part in parts(tensor)]
    if has.nested and x.is_nested:
        # These are views of one buffer. On torch 1.12, a nested tensor's own storage segfaults:
        # https://github.com/pytorch/pytorch/issues/82671
        return list(x.unbind())
    if x.layout is not _STRIDED:
        layout = str(x.layout)
        if layout in SPARSE_PARTS:
            return [getattr(x, method)() for method in SPARSE_PARTS[layout]]
        if layout != _MKLDNN:
            raise CompatValueError(f"the layout {layout} is unknown: measure its parts one by one")
    elif has.per_channel and x.is_quantized and "per_channel" in str(x.qscheme()):
        return [x, x.q_per_channel_scales(), x.q_per_channel_zero_points()]
    return [x]


def part_bytes(part: Tensor) -> int:
    if is_quantized(part):
        return dtype_of(part).bytes_for(product(part.size()))
    if part.layout != _STRIDED:
        opaque = adapters.mkldnn_buffer(part)
        if opaque is not None:
            return opaque.size
    return product(part.size()) * adapters.element_size(part)


def locate(part: Tensor) -> Buffer:
    """Where one of `parts` lies in memory."""
    try:
        name, bits = _elements[part.dtype]
    except KeyError:
        dtype = describe(part.dtype)
        name, bits = _elements[part.dtype] = dtype.name, dtype.bits()
    try:
        storage = adapters.storage(part)
    except RuntimeError as error:
        if str(part.layout) == _MKLDNN:
            return _locate_mkldnn(part, name)
        raise CompatValueError(
            f"torch does not show the storage of this {type_name(part)} ({part.dtype}): {error}"
        ) from error
    start = storage.address + int(part.storage_offset()) * bits // 8
    run = (part.numel() * bits + 7) // 8
    steps: tuple[tuple[int, int], ...] = ()
    # Up to torch 1.11 a count of 0 may be a huge one that has wrapped around, so ask the sizes.
    is_one_run = (run and part.is_contiguous()) or bits < 8 or 0 in part.size()
    if not is_one_run:
        strides = [stride * bits // 8 for stride in part.stride()]
        start, run, steps = footprint(start, bits // 8, part.size(), strides)
    space = storage.space() or (storage.device, storage.handle._cdata)
    buffer = Buffer(part, storage.device, name, space, start, run, steps)
    buffer.allocation_start, buffer.allocation_end = storage.address, storage.address + storage.size
    return buffer


def _locate_mkldnn(part: Tensor, dtype_name: str) -> Buffer:
    opaque = adapters.mkldnn_buffer(part)
    if opaque is None:
        raise too_old("torch.mkldnn_nbytes", "finding an mkldnn tensor's memory")
    return Buffer(part, "cpu", dtype_name, "cpu", opaque.address, opaque.size)


def is_quantized(x: Tensor) -> bool:
    return has.quantized and x.is_quantized


def is_pending(x: Tensor) -> bool:
    """Whether this is the result of a collective that may still be running."""
    return is_instance(x, "torch.distributed._functional_collectives", "AsyncCollectiveTensor")


def is_lazy(x: Tensor) -> bool:
    return isinstance(x, _LAZY_TYPES)


def _refuse_lazy(x: Tensor) -> None:
    if is_lazy(x):
        raise CompatValueError("a lazy parameter has no size yet: run its module once first")


def _wrapped_tensors(x: Any) -> list[Tensor] | None:
    """The tensors that a subclass stands for, or None if it holds its own data."""
    _refuse_lazy(x)
    if is_sharded_tensor(x):
        return [shard.tensor for shard in x.local_shards()]
    if is_dtensor(x):
        return [x._local_tensor]
    if is_pending(x):
        return [x.elem]
    if is_instance(x, "torch.masked", "MaskedTensor"):
        return [x._masked_data, x._masked_mask]
    if hasattr(x, "__tensor_flatten__"):
        inner = [getattr(x, name) for name in x.__tensor_flatten__()[0]]
        tensors = [tensor for tensor in inner if isinstance(tensor, torch.Tensor)]
        if tensors or x.numel() == 0:
            return tensors
    if _hides_its_data(x):
        raise CompatTypeError(
            f"{type_name(x)} is a wrapper that hides its contents: give it a __tensor_flatten__ "
            "method that names them, or describe it with register_parts"
        )
    return None


def _hides_its_data(x: Tensor) -> bool:
    # Only a class with its own __torch_dispatch__ can be a wrapper.
    default = getattr(torch.Tensor, "__torch_dispatch__", None)
    if getattr(type(x), "__torch_dispatch__", None) == default:
        return False
    if is_instance(x, "torch._subclasses.fake_tensor", "FakeTensor"):
        return False
    try:
        return adapters.storage(x).address == 0  # a wrapper owns no memory
    except RuntimeError:
        return True
