"""Cutting tensors into views, so that no temporary or index grows with the model."""

from __future__ import annotations

from typing import Iterator

from .._backends.torch import torch
from .._backends.torch.tracing import is_tracing
from .._core.annotations import Device, Tensor

# Up to torch 2.8 the fused CUDA kernels index in 32 bits:
# https://github.com/pytorch/pytorch/pull/156872
FUSED_BLOCK = 2**30


def block_size(device: Device) -> int:
    """How many elements to copy at a time: enough for a CPU's cache, or to keep a device busy."""
    return 2**18 if device.type == "cpu" else 2**22


def in_memory_order(tensor: Tensor) -> Tensor:
    """A view that is contiguous if the tensor is only transposed or channels-last."""
    if tensor.is_contiguous():
        return tensor
    return tensor.permute(*sorted(range(tensor.dim()), key=tensor.stride, reverse=True))


def split_all(tensors: list[Tensor], limit: int) -> list[Tensor]:
    """`pieces` of each. A trace keeps the tensors whole, since it must not depend on sizes."""
    if is_tracing() or max(map(torch.Tensor.numel, tensors), default=0) <= limit:
        return tensors
    return [piece for tensor in tensors for piece in pieces(tensor, limit)]


def pieces(tensor: Tensor, limit: int) -> Iterator[Tensor]:
    """Views of at most `limit` elements each, which cover the tensor whatever its strides."""
    count = tensor.numel()
    if count <= limit:
        yield tensor
        return
    tensor = in_memory_order(tensor)
    length = tensor.size(0)
    if length == 1:
        yield from pieces(tensor[0], limit)
        return
    step = max(1, limit // (count // length))
    for start in range(0, length, step):  # torch's lazy device cannot write through split()
        yield from pieces(tensor.narrow(0, start, min(step, length - start)), limit)
