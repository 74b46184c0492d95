"""Handing a torch tensor's data to onnxruntime."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import torch

from .._backends.torch.reading import readable
from .._backends.torch.values import HAS_LAZY_CONJUGATE, dtype_of


def resolved(tensor: torch.Tensor) -> torch.Tensor:
    """A detached tensor whose memory holds its values, with no lazy sign or conjugate."""
    tensor = readable(tensor)
    return tensor.resolve_conj().resolve_neg() if HAS_LAZY_CONJUGATE else tensor


def to_array(tensor: torch.Tensor) -> np.ndarray:
    """The elements on the host, widened exactly if numpy lacks their type."""
    tensor = resolved(tensor).cpu()
    dtype = dtype_of(tensor)
    if not dtype.in_numpy:
        tensor = tensor.to(torch.complex64 if dtype.kind == "complex" else torch.float32)
    return tensor.numpy()


def view_as_array(tensor: torch.Tensor) -> np.ndarray:
    """A contiguous tensor's memory on the host: as bit patterns, if numpy lacks their type."""
    tensor, dtype = tensor.cpu(), dtype_of(tensor)
    if dtype.in_numpy:
        return tensor.numpy()
    # By address, because torch cannot view a tensor as another dtype up to 1.6.
    memory: Any = (ctypes.c_char * dtype.bytes_for(tensor.numel())).from_address(tensor.data_ptr())
    memory.owner = tensor
    return np.ndarray(tuple(tensor.shape), f"uint{dtype.bits()}", memory)
