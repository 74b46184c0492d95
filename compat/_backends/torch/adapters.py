"""The jobs that torch's releases do in different ways. Each function picks the newest way.

The table in `_features/changes.py` says where each `has` starts, and links to the upstream change.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core.buffers import address_space
from . import has

_C: Any = torch._C  # torch's type stubs leave out much of this module
_device_names: dict[torch.device, str] = {}  # a cache, since str() of a device is slow


class Storage(NamedTuple):
    """The allocation behind a dense tensor."""

    device: str
    address: int  # 0 if the storage has no memory
    size: int  # in bytes
    handle: Any  # torch's own object, whose `_cdata` identifies the storage

    def space(self) -> str | None:
        """The space in which the address is unique, or None if there is no real address."""
        if not self.address:
            return None
        return address_space(self.device)


class OpaqueBuffer(NamedTuple):
    """The memory of an mkldnn tensor, which has no storage."""

    address: int
    size: int  # in bytes, with the padding of its blocks


def element_size(tensor: Tensor) -> int:
    if has.itemsize:  # the compiler of torch 2.1 cannot trace `element_size()`
        return tensor.itemsize
    return tensor.element_size()


def storage(tensor: Tensor) -> Storage:
    """The tensor's storage, read with no copy and no warning."""
    if not has.untyped_storage:
        return _typed_storage(tensor)
    untyped = tensor.untyped_storage()
    place = untyped.device  # a FakeTensor claims a real device, but its storage says "meta"
    device = _device_names.get(place) or _device_names.setdefault(place, str(place))
    if device == "meta":
        address = 0
    elif has.data_address:  # from torch 2.3, `data_ptr()` would copy a copy-on-write storage
        address = _C._data_address(tensor)
    else:
        address = untyped.data_ptr()
    return Storage(device, address, untyped.nbytes(), untyped)


def _typed_storage(tensor: Tensor) -> Storage:
    """Up to torch 1.13 a storage counts elements, and a meta tensor has no storage to show."""
    device = str(tensor.device)
    if device == "meta" or hasattr(tensor, "fake_device"):
        root = tensor if tensor._base is None else tensor._base
        return Storage("meta", 0, root.numel() * root.element_size(), root)
    if str(tensor.dtype) == "torch.complex32":  # this dtype has no storage class of its own
        tensor = torch.view_as_real(tensor)
    typed = tensor.storage()
    return Storage(device, typed.data_ptr(), typed.size() * typed.element_size(), typed)


def mkldnn_buffer(tensor: Tensor) -> OpaqueBuffer | None:
    """None up to torch 2.3, which hides the buffer."""
    if not has.mkldnn_nbytes:
        return None
    return OpaqueBuffer(torch.ops.mkldnn.data_ptr(tensor), torch.ops.mkldnn._nbytes(tensor))


def row_norms(rows: Tensor, p: float) -> Tensor:
    """The norms along the last dimension."""
    last = rows.dim() - 1  # given -1, the meta kernel of torch 2.9 keeps a dimension of length 1
    norms: Tensor
    if has.vector_norm:
        norms = torch.linalg.vector_norm(rows, p, last)
    elif p == float("inf"):  # up to torch 1.8, the infinity norm passes over a NaN
        norms = rows.abs().max(last)[0]
    else:
        norms = rows.norm(p, last)
    return norms


def tensor_norms(tensors: list[Tensor], p: float, dtype: torch.dtype) -> list[Tensor]:
    """Each tensor's norm, added up in `dtype`. The fused operator does that with no copy."""
    if has.foreach_norm:
        return list(torch._foreach_norm(tensors, p, dtype=dtype))
    return norm_each(tensors, p, dtype)


def norm_each(tensors: list[Tensor], p: float, dtype: torch.dtype) -> list[Tensor]:
    """`tensor_norms` with no fused operator, which widens one tensor at a time."""
    return [row_norms(tensor.to(dtype).reshape(-1), p) for tensor in tensors]


def clamp(tensors: list[Tensor], limit: float) -> None:
    """Clamp each tensor in place, to between -limit and limit."""
    if has.foreach_clamp:
        torch._foreach_clamp_min_(tensors, -limit)
        torch._foreach_clamp_max_(tensors, limit)
    else:
        clamp_each(tensors, limit)


def clamp_each(tensors: list[Tensor], limit: float) -> None:
    """`clamp` with no fused operator."""
    for tensor in tensors:
        tensor.clamp_(-limit, limit)


def multiply(tensors: list[Tensor], factor: Tensor) -> None:
    """Multiply each tensor in place. The factor is a tensor, so that the host need not read it."""
    if has.foreach_mul:
        torch._foreach_mul_(tensors, factor)
    else:
        multiply_each(tensors, factor)


def multiply_each(tensors: list[Tensor], factor: Tensor) -> None:
    """`multiply` with no fused operator."""
    for tensor in tensors:
        tensor.mul_(factor)
