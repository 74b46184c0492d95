"""Norms for any p and any range, computed in the widest float that a device has.

A norm of norms is the norm, and no partial norm exceeds the whole. So blocks, devices and ranks
all combine through `scaled_norm`, and nothing overflows unless the answer does.
"""

from __future__ import annotations

from typing import Iterable, Iterator

from .._backends.torch import adapters, torch
from .._backends.torch.tracing import is_tracing
from .._core.annotations import Device, Tensor, TorchDType
from .._core.rounding import INF
from . import devices
from .pieces import pieces

ROW = 256  # elements that are added up in one go: few enough for any release's summation order


def combined(norms: list[Tensor], p: float, device: Device) -> Tensor:
    """The norm of 0-dim norms from any devices, on this one."""
    if not norms:
        return devices.number_on(device, 0.0)
    norms = [devices.moved_to(device, norm) for norm in norms]
    if len(norms) == 1:
        return norms[0]
    return scaled_norm(torch.stack(norms), p)


def scaled_norm(magnitudes: Tensor, p: float) -> Tensor:
    """The norm of a flat tensor of absolute values, which is overwritten. Never syncs."""
    if p == 1:
        return _sum(magnitudes)
    peak = magnitudes.max()
    if p == INF:
        return peak
    # Dividing by the peak keeps the powers in range. An all-zero or infinite peak is no divisor.
    divisor = peak.clamp(max=torch.finfo(peak.dtype).max) + (peak == 0).to(peak.dtype)
    if p > 1:
        return peak * _sum(magnitudes.div_(divisor).pow_(p)).pow(1 / p)
    # For p under 1, take powers before dividing, since a ratio that underflows may still count.
    # The root alone may overflow, so it is multiplied in as four fourth roots.
    fourth_root = _sum(magnitudes.pow_(p).div_(divisor.pow(p))).pow(0.25 / p)
    return peak * fourth_root * fourth_root * fourth_root * fourth_root


def _sum(values: Tensor) -> Tensor:
    """Add in a tree, since up to torch 1.5 the CPU adds in sequence and loses digits."""
    while values.device.type == "cpu" and not is_tracing() and values.numel() > ROW:
        whole = values.numel() // ROW * ROW
        values = torch.cat([values[:whole].view(-1, ROW).sum(1), values[whole:]])
    return values.sum()


def squares_fit(dtype: TorchDType, wide: TorchDType) -> bool:
    """Whether `wide` holds the square of every real number of `dtype`."""
    if dtype is torch.float16:
        return True
    return dtype.is_floating_point and dtype is not torch.float64 and wide is torch.float64


def blockwise_norm(tensors: Iterable[Tensor], p: float, like: Tensor, limit: int) -> Tensor:
    """Widen every element, `limit` at a time. `like` has the tensors' device and dtype."""
    wide = devices.widest_float(like.device)
    needs_no_scaling = p == 2 and squares_fit(like.dtype, wide)
    # One tensor for many results: small ones kept between large temporaries fragment the heap.
    norms = torch.zeros(ROW, dtype=wide, device=like.device)
    count = 0
    for block in _blocks(tensors, wide, limit):
        if count == ROW:
            norms[0] = scaled_norm(norms, p)
            count = 1
        if needs_no_scaling:
            norms[count] = adapters.row_norms(block, 2)
        else:
            norms[count] = scaled_norm(block.abs(), p)
        count += 1
    if count <= 1:
        return norms[0].clone()
    return scaled_norm(norms[:count], p)


def _blocks(tensors: Iterable[Tensor], wide: TorchDType, limit: int) -> Iterator[Tensor]:
    """All the elements, widened, in flat non-empty blocks. Small tensors share a block."""
    pending: list[Tensor] = []
    count = 0
    for tensor in tensors:
        for piece in pieces(tensor, limit):
            size = piece.numel()
            if count + size > limit:
                yield _joined(pending, wide)
                pending, count = [], 0
            if size:
                pending.append(_flat_and_real(piece, wide))
                count += size
    if pending:
        yield _joined(pending, wide)


def _flat_and_real(piece: Tensor, wide: TorchDType) -> Tensor:
    # Up to torch 1.4 the CPU cannot reshape or join types narrower than float32.
    if piece.dtype is not torch.float32:
        piece = devices.widened(piece, wide)
        if not piece.dtype.is_floating_point:
            piece = piece.abs()
    return piece.reshape(-1)


def _joined(flat: list[Tensor], wide: TorchDType) -> Tensor:
    if len(flat) == 1:
        return flat[0].to(wide)
    return torch.cat(flat).to(wide)
