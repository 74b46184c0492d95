"""The one check that a tensor's elements can be read.

torch itself crashes on a tensor whose storage was shrunk, as FSDP and ZeRO do to free it:
https://github.com/pytorch/pytorch/issues/171676
"""

from __future__ import annotations

from operator import add, attrgetter, le, mul, sub
from typing import Any

import torch
from torch import Tensor

from ..._core.buffers import Buffer, Extents
from ..._core.loaded import is_instance
from ..._errors import CompatTypeError, CompatValueError, type_name
from . import adapters, has
from .adapters import _C
from .tracing import is_tracing
from .values import PLAIN_TYPES, describe, is_dtensor, is_pending, is_quantized, locate, parts

# Other devices, such as XLA, may keep a tensor's data outside its storage.
_DEVICES_WITH_STORAGE = ("cpu", "cuda", "xpu", "mps")


def quick_extent(tensor: Tensor) -> tuple[int, int] | None:
    """`checked_extent` at half the cost, for a plain contiguous tensor. None for any other."""
    if not (has.data_address and (tensor.is_cpu or tensor.is_cuda)) or tensor.is_nested:
        return None
    try:
        address, size = _C._data_address(tensor), tensor.nbytes
        offset: Any = tensor.storage_offset()
        if offset:
            offset *= tensor.itemsize
        is_held = 0 < size <= tensor.untyped_storage().nbytes() - offset
        if address and is_held and tensor.is_contiguous():
            return address + offset, address + offset + size
    except RuntimeError:  # the tensor has no storage, or hides it
        pass
    return None


def spans_if_ordinary(tensors: list[Tensor]) -> list[tuple[int, int]] | None:
    """`quick_extent` of each plain tensor, or None unless every one has such an extent.

    Each question goes to the whole list through `map`, which runs in C. A Python loop over
    thousands of small tensors would take longer than torch's whole clip.
    """
    if not has.data_address:
        return None
    try:
        addresses = list(map(_C._data_address, tensors))
        sizes = list(map(attrgetter("nbytes"), tensors))
        are_contiguous = all(map(Tensor.is_contiguous, tensors))
        room = list(map(torch.UntypedStorage.nbytes, map(Tensor.untyped_storage, tensors)))
        offsets: list[Any] = list(map(Tensor.storage_offset, tensors))
    except RuntimeError:  # a sparse, mkldnn or nested tensor, or one that hides its storage
        return None
    starts = addresses
    if any(offsets):
        offsets = list(map(mul, offsets, map(attrgetter("itemsize"), tensors)))
        starts = list(map(add, addresses, offsets))
        room = list(map(sub, room, offsets))
    if are_contiguous and all(addresses) and all(sizes) and all(map(le, sizes, room)):
        return list(zip(starts, map(add, starts, sizes)))
    return None


def quick_extents(tensors: list[Tensor]) -> tuple[Extents, list[Buffer]]:
    """Plain tensors' extents by device and dtype, and buffers for those that have none."""
    by_kind: dict[tuple[object, object], tuple[Tensor, list[tuple[int, int]]]] = {}
    buffers = []
    for tensor in tensors:
        extent = quick_extent(tensor)
        if extent is None or tensor.is_quantized:  # a quantized tensor is packed, or has scales
            buffers += [locate(part) for part in parts(tensor)]
        else:
            kind = tensor.is_cpu or tensor.device, tensor.dtype  # `device` is the slower
            by_kind.setdefault(kind, (tensor, []))[1].append(extent)
    extents = {(str(x.device), describe(x.dtype).name): found for x, found in by_kind.values()}
    return extents, buffers


def checked_extent(part: Tensor) -> tuple[int, int] | None:
    """The (start, end) of a dense part's bytes, or None if it has none to show.

    Refuses a part that reaches past its storage, as after FSDP or ZeRO has freed it. Extents
    overlap only if their memory may.
    """
    try:
        storage = adapters.storage(part)
    except RuntimeError:  # under vmap, and on devices with no storage
        return None
    count = part.numel()
    if storage.device.startswith(("lazy", "xla")):  # there every view claims to start at 0
        return None
    if not count or (not storage.address and is_zero_tensor(part)):
        return None
    if not part.is_contiguous():
        count = 1 + sum((size - 1) * stride for size, stride in zip(part.size(), part.stride()))
    element = part.element_size()
    start = int(part.storage_offset()) * element
    end = start + count * element
    if end > storage.size and storage.device.startswith(_DEVICES_WITH_STORAGE):
        raise CompatValueError(
            f"the tensor has no data: its storage is freed or shrunk, to {storage.size} bytes "
            f"of the {end} that it needs. Gather it before this call"
        )
    # Storages with no real address are placed far apart, by their identity.
    base = storage.address if storage.space() else storage.handle._cdata << 64
    return base + start, base + end


def checked_extents(tensor: Tensor) -> list[tuple[int, int]]:
    """`checked_extent` of each part of a sparse, wrapper or dense tensor."""
    try:
        found = parts(tensor)
    except CompatTypeError:  # a wrapper that hides its contents cannot be checked
        return []
    return [extent for extent in map(checked_extent, found) if extent]


def is_zero_tensor(tensor: Tensor) -> bool:
    """Whether this is one of autograd's immutable zeros, which have no memory (from 1.11)."""
    return has.zero_tensor and tensor._is_zerotensor()


def is_fake(tensor: Tensor) -> bool:
    return is_instance(tensor, "torch._subclasses.fake_tensor", "FakeTensor")


def awaited(tensor: Tensor) -> Tensor:
    """The result of a collective that may still be running, or any other tensor as it is."""
    if tensor.__class__ in PLAIN_TYPES or is_tracing() or not is_pending(tensor):
        return tensor
    pending: Any = tensor
    pending.trigger_wait()
    result: Tensor = pending.elem
    return result


def readable(x: Tensor) -> Tensor:
    """The tensor as one whose elements lie in its memory, with no collective."""
    if is_dtensor(x) and all(placement.is_replicate() for placement in x.placements):
        x = x._local_tensor
    x = awaited(x)
    found = parts(x)
    if len(found) != 1 or found[0] is not x or x.layout != torch.strided or is_quantized(x):
        raise CompatValueError(
            f"cannot read the elements of this {type_name(x)} ({x.layout}, {x.dtype}): "
            "make it a plain dense tensor first"
        )
    if x.device.type == "meta" or is_fake(x):
        raise CompatValueError("the tensor has no data: it is meta or fake")
    if is_zero_tensor(x):
        return torch.zeros(x.shape, dtype=x.dtype, device=x.device)
    if checked_extent(x) is None and x.numel() and x.device.type in _DEVICES_WITH_STORAGE:
        raise CompatValueError("the tensor has no data to show, as under vmap")
    return x.detach()


def numbers(x: Tensor) -> list[complex]:
    x = readable(x)
    if x.numel() == 1:
        return [x.item()]
    return list(x.reshape(-1).tolist())
