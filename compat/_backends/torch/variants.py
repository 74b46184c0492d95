"""One function for each torch adapter in the table of changes."""

from __future__ import annotations

from typing import Any

import torch
from torch import _C

from ..._features.selection import bind

_device_names: dict[Any, str] = {}  # str() of a device is slow


def itemsize(tensor: Any) -> Any:
    """For the release that added `itemsize`, whose torch.compile can't trace `element_size()`."""
    return tensor.itemsize


def element_size_method(tensor: Any) -> Any:
    """For releases before `itemsize`."""
    return tensor.element_size()


def data_address(tensor: Any) -> tuple[str, int, int, Any]:
    """For releases where `data_ptr()` may copy. Gives (device, address, bytes, the storage)."""
    storage = tensor.untyped_storage()
    place = storage.device  # a FakeTensor claims a real device, but its storage does not
    device = _device_names.get(place) or _device_names.setdefault(place, str(place))
    address = 0 if device == "meta" else _C._data_address(tensor)
    return device, address, storage.nbytes(), storage


def untyped_storage(tensor: Any) -> tuple[str, int, int, Any]:
    """For releases where `storage()` warns."""
    storage = tensor.untyped_storage()
    device = str(storage.device)
    return device, 0 if device == "meta" else storage.data_ptr(), storage.nbytes(), storage


def typed_storage(tensor: Any) -> tuple[str, int, int, Any]:
    """For releases where a storage counts elements, and a meta tensor has none to show."""
    device = "meta" if hasattr(tensor, "fake_device") else str(tensor.device)
    if device == "meta":
        root = tensor if tensor._base is None else tensor._base
        return device, 0, root.numel() * root.element_size(), root
    is_untypable = str(tensor.dtype) == "torch.complex32"  # it has no storage class of its own
    storage = (torch.view_as_real(tensor) if is_untypable else tensor).storage()
    return device, storage.data_ptr(), storage.size() * storage.element_size(), storage


def mkldnn_nbytes(tensor: Any) -> tuple[int, int] | None:
    """For releases that show an mkldnn tensor's (address, bytes), block padding included."""
    return torch.ops.mkldnn.data_ptr(tensor), torch.ops.mkldnn._nbytes(tensor)


def mkldnn_hidden(tensor: Any) -> tuple[int, int] | None:
    """For releases that show neither."""
    return None


def vector_norm(rows: Any) -> Any:
    """For releases that deprecate `norm`. Gives the 2-norms along the last dimension."""
    return torch.linalg.vector_norm(rows, 2, -1)


def norm_method(rows: Any) -> Any:
    """For releases before `linalg.vector_norm`."""
    return rows.norm(2, rows.dim() - 1)


def foreach_mul(tensors: list[Any], factor: Any) -> None:
    """For releases whose fused multiply takes a tensor, and so needs no host sync."""
    torch._foreach_mul_(tensors, factor)


def mul_each(tensors: list[Any], factor: Any) -> None:
    """For releases before that."""
    for tensor in tensors:
        tensor.mul_(factor)


picked = bind("torch", globals())
