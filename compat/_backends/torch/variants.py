"""torch's adapters, and their binding to the rows of the table of changes."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core.buffers import address_space
from ..._core.loaded import shortcut
from ..._features.selection import bind_now_and_on_override, pick

_C: Any = torch._C  # its stubs leave out much
_device_names: dict[torch.device, str] = {}  # str() of a device is slow


class Storage(NamedTuple):
    """The allocation behind a dense tensor."""

    device: str
    address: int  # 0 if it has no memory
    size: int  # in bytes
    handle: Any  # torch's own object, whose `_cdata` identifies it

    def space(self) -> str | None:
        """The space in which its address is unique, or None if it has no real address."""
        if not self.address:
            return None
        return address_space(self.device)


class OpaqueBuffer(NamedTuple):
    address: int
    size: int


def _read_itemsize(tensor: Tensor) -> int:
    """From 2.1, whose torch.compile can't trace `element_size()`."""
    return tensor.itemsize


def _call_element_size(tensor: Tensor) -> int:
    """Up to 2.0."""
    return tensor.element_size()


def _storage_left_uncopied(tensor: Tensor) -> Storage:
    """From 2.3, where `data_ptr()` copies a copy-on-write storage."""
    storage = tensor.untyped_storage()
    place = storage.device  # a FakeTensor claims a real device, but its storage does not
    device = _device_names.get(place) or _device_names.setdefault(place, str(place))
    address = 0 if device == "meta" else _C._data_address(tensor)
    return Storage(device, address, storage.nbytes(), storage)


def _storage_of_bytes(tensor: Tensor) -> Storage:
    """For 2.0 to 2.2, where `storage()` warns."""
    storage = tensor.untyped_storage()
    device = str(storage.device)
    address = 0 if device == "meta" else storage.data_ptr()
    return Storage(device, address, storage.nbytes(), storage)


def _storage_of_elements(tensor: Tensor) -> Storage:
    """Up to 1.13, where a storage counts elements, and a meta tensor has none to show."""
    device = str(tensor.device)
    if device == "meta" or hasattr(tensor, "fake_device"):
        root = tensor if tensor._base is None else tensor._base
        return Storage("meta", 0, root.numel() * root.element_size(), root)
    if str(tensor.dtype) == "torch.complex32":  # it has no storage class of its own
        tensor = torch.view_as_real(tensor)
    storage = tensor.storage()
    return Storage(device, storage.data_ptr(), storage.size() * storage.element_size(), storage)


def _shown_mkldnn_buffer(tensor: Tensor) -> OpaqueBuffer | None:
    """From 2.4. The size includes block padding."""
    return OpaqueBuffer(torch.ops.mkldnn.data_ptr(tensor), torch.ops.mkldnn._nbytes(tensor))


def _hidden_mkldnn_buffer(tensor: Tensor) -> OpaqueBuffer | None:
    """Up to 2.3."""
    return None


def _call_vector_norm(rows: Tensor, p: float) -> Tensor:
    """From 1.9, which deprecates `norm`. Gives the norms along the last dimension."""
    # Given -1, the meta kernel of 2.9 keeps a dimension of length 1.
    norms: Tensor = torch.linalg.vector_norm(rows, p, rows.dim() - 1)
    return norms


def _call_norm(rows: Tensor, p: float) -> Tensor:
    """Up to 1.8."""
    if p == float("inf"):  # for which norm() would pass over a NaN
        return rows.abs().max(rows.dim() - 1)[0]
    norms: Tensor = rows.norm(p, rows.dim() - 1)
    return norms


def _norm_together(tensors: list[Tensor], p: float, dtype: torch.dtype) -> list[Tensor]:
    """From 2.4, whose fused norm accumulates in a wider dtype, with no copy."""
    return list(torch._foreach_norm(tensors, p, dtype=dtype))


def norm_each(tensors: list[Tensor], p: float, dtype: torch.dtype) -> list[Tensor]:
    """Up to 2.3. Widens one tensor at a time."""
    return [adapters.row_norms(tensor.to(dtype).reshape(-1), p) for tensor in tensors]


def _clamp_together(tensors: list[Tensor], limit: float) -> None:
    """From 2.0."""
    torch._foreach_clamp_min_(tensors, -limit)
    torch._foreach_clamp_max_(tensors, limit)


def clamp_each(tensors: list[Tensor], limit: float) -> None:
    """Up to 1.13."""
    for tensor in tensors:
        tensor.clamp_(-limit, limit)


def _multiply_together(tensors: list[Tensor], factor: Tensor) -> None:
    """From 2.1, whose fused multiply takes a tensor, and so needs no host sync."""
    torch._foreach_mul_(tensors, factor)


def multiply_each(tensors: list[Tensor], factor: Tensor) -> None:
    """Up to 2.0."""
    for tensor in tensors:
        tensor.mul_(factor)


class _Adapters:
    def bind(self) -> None:
        self.element_size = pick(
            "torch", itemsize=_read_itemsize, element_size_method=_call_element_size
        )
        self.storage = pick(
            "torch",
            data_address=_storage_left_uncopied,
            untyped_storage=_storage_of_bytes,
            typed_storage=_storage_of_elements,
        )
        self.mkldnn_buffer = pick(
            "torch", mkldnn_nbytes=_shown_mkldnn_buffer, mkldnn_hidden=_hidden_mkldnn_buffer
        )
        self.row_norms = pick("torch", vector_norm=_call_vector_norm, norm_method=_call_norm)
        self.multiply = pick("torch", foreach_mul=_multiply_together, mul_each=multiply_each)
        self.tensor_norms = pick("torch", foreach_norm=_norm_together, norm_each=norm_each)
        self.clamp = pick("torch", foreach_clamp=_clamp_together, clamp_each=clamp_each)
        if self.element_size is _read_itemsize:  # which is what the shortcut inlines
            shortcut.open(Tensor, torch.nn.Parameter, torch.strided)
        else:
            shortcut.close()


adapters = _Adapters()
bind_now_and_on_override(adapters.bind)
