"""The norm of this rank's tensors, by the quickest route that is right for them."""

from __future__ import annotations

import math

from .._backends.torch import adapters, has, torch
from .._backends.torch.tracing import is_compiling, is_jit_tracing, is_tracing
from .._core.annotations import Tensor
from .._core.rounding import INF
from . import devices
from .gradients import norm_elements
from .host_norms import host_norm
from .pieces import FUSED_BLOCK, block_size, in_memory_order, split_all
from .powers import blockwise_norm, combined, scaled_norm, squares_fit

# On other devices torch's "fused" norm may be a loop that widens each whole tensor. The CPU is
# listed for fake tensors: real ones there go to `host_norm`.
_FUSING_DEVICES = ("cuda", "xpu", "cpu", "meta")
# CUDA's fused norm keeps one partial sum for each chunk of the largest tensor in its list, for
# every tensor in the list:
# https://github.com/pytorch/pytorch/blob/main/aten/src/ATen/native/cuda/ForeachReduceOp.cu
_CHUNK = 2**16  # elements
_MAX_PARTIAL_SUMS = 2**24  # 134 MB of doubles


def local_norm(tensors: list[Tensor], p: float, foreach: bool | None) -> Tensor:
    """The norm of tensors of any layout, as a 0-dim tensor on the first tensor's device."""
    tensors = [norm_elements(tensor) for tensor in tensors]
    norms = [_group_norm(group, p, foreach) for group in devices.by_device_and_dtype(tensors)]
    return combined(norms, p, tensors[0].device)


def _group_norm(tensors: list[Tensor], p: float, foreach: bool | None) -> Tensor:
    """The norm of tensors that share a device and a dtype."""
    first = tensors[0]
    if devices.is_host(first):
        return host_norm(tensors, p)
    if _torch_norm_is_right(first, p) and not is_jit_tracing():
        return _torch_norm(tensors, p, foreach)
    if not is_tracing():
        return blockwise_norm(tensors, p, first, block_size(first.device))
    # A trace must not look at sizes. Appending a zero gives an empty tensor a largest element.
    wide = devices.widest_float(first.device)
    zero = torch.zeros(1, dtype=wide, device=first.device)
    flat = [devices.widened(tensor, wide).abs().reshape(-1) for tensor in tensors]
    return combined([scaled_norm(torch.cat([piece, zero]), p) for piece in flat], p, first.device)


def _torch_norm_is_right(like: Tensor, p: float) -> bool:
    """Whether torch's norm, added up in the device's widest float, cannot overflow or underflow."""
    if devices.is_complex(like) or not devices.has_own_kernels(like):
        return False
    return p == INF or (p in (1, 2) and squares_fit(like.dtype, devices.widest_float(like.device)))


def _torch_norm(tensors: list[Tensor], p: float, foreach: bool | None) -> Tensor:
    """One pass over the elements, and one operator for all the tensors that torch can fuse."""
    device = tensors[0].device
    wide = devices.widest_float(device)
    tensors = [tensor for tensor in tensors if tensor.numel()]  # torch has no inf-norm of nothing
    if not tensors:
        return devices.number_on(device, 0.0)
    if is_compiling() and device.type == "cpu":
        # On the CPU the "fused" norm widens whole tensors. The compiler makes one loop of these.
        norms = [torch.linalg.vector_norm(tensor, p, dtype=wide) for tensor in tensors]
    else:
        fused, others = _fusable_and_others(tensors, foreach)
        norms = adapters.norm_each(split_all(others, block_size(device)), p, wide)
        for batch in _batches(split_all(fused, FUSED_BLOCK)):
            norms += adapters.tensor_norms(batch, p, wide)
    return adapters.row_norms(torch.stack(norms), p)


def _batches(tensors: list[Tensor]) -> list[list[Tensor]]:
    """Lists for the fused norm, each short enough for its largest tensor. Most models need one."""
    if is_tracing():  # a trace must not depend on sizes
        return [tensors] if tensors else []
    by_size = sorted(tensors, key=torch.Tensor.numel, reverse=True)
    batches = []
    start = 0
    while start < len(by_size):
        chunks = math.ceil(by_size[start].numel() / _CHUNK)
        length = _MAX_PARTIAL_SUMS // chunks
        batches.append(by_size[start : start + length])
        start += length
    return batches


def _fusable_and_others(
    tensors: list[Tensor], foreach: bool | None
) -> tuple[list[Tensor], list[Tensor]]:
    """The tensors that the fused norm may take, and the rest.

    One subclass in its list, or one view with gaps, would make the fused norm widen every tensor.
    """
    if not has.foreach_norm or tensors[0].device.type not in _FUSING_DEVICES:
        return [], tensors
    all_can_fuse = devices.can_fuse(tensors, foreach)
    if all_can_fuse and is_tracing():
        return tensors, []
    fused, others = [], []
    for tensor in tensors:
        can_fuse = all_can_fuse or devices.can_fuse([tensor], foreach)
        if can_fuse and in_memory_order(tensor).is_contiguous():
            fused.append(tensor)
        else:
            others.append(tensor)
    return fused, others
