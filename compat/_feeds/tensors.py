"""Handing a torch tensor's data to onnxruntime."""

from __future__ import annotations

from typing import Mapping

import numpy as np
import torch

from .._backends.torch import has
from .._backends.torch.reading import readable
from .._backends.torch.values import dtype_of, numel
from .._core.limits import check_copy
from .._errors import CompatTypeError

# For each maker's devices: onnxruntime's name for them, and the providers that read their memory.
# From 1.23 "cuda" means NVIDIA alone. The ROCm provider ends before that, but MIGraphX goes on.
_DEVICES = {
    "cuda": ("cuda", ("CUDAExecutionProvider", "TensorrtExecutionProvider")),
    "rocm": ("cuda", ("ROCMExecutionProvider",)),
    "npu": ("cann", ("CANNExecutionProvider",)),
}


def contiguous(tensor: torch.Tensor) -> torch.Tensor:
    """A detached tensor whose memory holds its values in order, with no lazy sign or conjugate."""
    tensor = readable(tensor)
    if not tensor.is_contiguous():
        check_copy(numel(tensor))
    if has.lazy_conjugate:
        tensor = tensor.resolve_conj().resolve_neg()
    return tensor.contiguous()


def copy_as_array(tensor: torch.Tensor) -> np.ndarray:
    """The elements on the host, widened exactly if numpy lacks their type."""
    tensor = contiguous(tensor)
    dtype = dtype_of(tensor)
    if dtype.kind == "other":
        raise CompatTypeError(f"{dtype.name} holds no plain numbers")
    readable_type = tensor.dtype
    if not dtype.in_numpy:
        readable_type = torch.complex64 if dtype.kind == "complex" else torch.float32
    # A copy, because numpy() stops a storage from ever being resized.
    return tensor.to("cpu", readable_type, copy=True).numpy()


def view_as_array(tensor: torch.Tensor) -> np.ndarray:
    """A contiguous tensor's memory on the host: as bit patterns, if numpy lacks their type.

    From here on torch refuses to resize that storage, which would free the memory.
    """
    tensor, dtype = tensor.cpu(), dtype_of(tensor)
    if tensor.numel() == 0:  # it may be a view of freed memory
        tensor = tensor.clone()
    if dtype.in_numpy:
        return tensor.numpy()
    return tensor.view(getattr(torch, f"int{dtype.bits()}")).numpy().view(f"uint{dtype.bits()}")


def device_kind(tensor: torch.Tensor) -> str:
    """A ROCm build of torch calls its devices "cuda"."""
    if tensor.device.type == "cuda" and getattr(torch.version, "hip", None):
        return "rocm"
    return tensor.device.type


def bound_device(kind: str, index: int, providers: Mapping[str, Mapping[str, str]]) -> str | None:
    """onnxruntime's name for a device, or None if none of these providers runs on it."""
    name, readers = _DEVICES.get(kind, (None, ()))
    used = [int(providers[reader].get("device_id", 0)) for reader in readers if reader in providers]
    return name if index in used else None


def finish_writing(tensor: torch.Tensor) -> None:
    """Wait for torch's work on the tensor's device, which onnxruntime would otherwise race.

    Sharing a stream through `user_compute_stream` is not enough. If the graph reads an input on
    the CPU, onnxruntime copies it there as it is bound, and waits for no stream:
    https://github.com/microsoft/onnxruntime/blob/main/onnxruntime/core/session/IOBinding.cc
    """
    getattr(torch, tensor.device.type).current_stream(tensor.device).synchronize()
