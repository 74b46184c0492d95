"""Handing a torch tensor's data to onnxruntime."""

from __future__ import annotations

from typing import Any

import torch

from .values import dtype_of, readable


def resolved(tensor: Any) -> Any:
    """A detached tensor whose memory holds its values, with no lazy sign or conjugate."""
    tensor = readable(tensor)
    return tensor.resolve_conj().resolve_neg() if hasattr(tensor, "resolve_neg") else tensor


def to_array(tensor: Any) -> Any:
    """The elements on the host, widened exactly if numpy lacks their type."""
    tensor = resolved(tensor).cpu()
    dtype = dtype_of(tensor)
    if not dtype.in_numpy:
        tensor = tensor.to(torch.complex64 if dtype.kind == "complex" else torch.float32)
    return tensor.numpy()
