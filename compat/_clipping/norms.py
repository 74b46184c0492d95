"""The p-norm of local tensors, in double precision and bounded memory.

A norm of norms is the norm, and no partial norm exceeds the whole. So blocks, devices and ranks
all combine through `scaled_norm`, and nothing overflows unless the answer does.
"""

from __future__ import annotations

from typing import Any, Iterable, Iterator

from .._backends.torch import torch
from .._backends.torch.values import describe
from .._backends.torch.variants import adapters
from .._core.rounding import INF

_BLOCK = 2**19  # elements that are widened at a time
_ROW = 256  # elements that are added up in one go: few enough for any release's summation order
_SMALL = 4096  # below this, copying a tensor costs less than one more call
# Float32 squares underflow below 1e-19 each, which cannot disturb a norm above this.
_TRUSTED_FLOAT32_NORM = 1e-9


def is_host(device: Any) -> bool:
    """Whether reading a result on this device is free."""
    return bool(device.type == "cpu")


def double_on(device: Any) -> Any:
    return torch.float32 if device.type == "mps" else torch.float64


def as_double_on(norm: Any, device: Any) -> Any:
    if double_on(device) is torch.float32:
        norm = norm.float()  # before the move, which a float64 tensor cannot make
    return norm.to(device).to(double_on(device))


def widened(tensor: Any, real: Any) -> Any:
    """The tensor as `real`, or as the complex type that is made of it."""
    if describe(tensor.dtype).kind == "complex":
        return tensor.to(torch.complex128 if real is torch.float64 else torch.complex64)
    return tensor.to(real)


def by_device_and_dtype(tensors: Iterable[Any]) -> dict[tuple[Any, Any], list[Any]]:
    groups: dict[tuple[Any, Any], list[Any]] = {}
    for tensor in tensors:
        groups.setdefault((tensor.device, tensor.dtype), []).append(tensor)
    return groups


def pieces(tensor: Any) -> Iterator[Any]:
    """Views of at most a block each, that cover the tensor whatever its strides."""
    count = tensor.numel()
    if count <= _BLOCK:
        yield tensor
    elif tensor.size(0) == 1:
        yield from pieces(tensor[0])
    else:
        for piece in tensor.split(max(1, _BLOCK // (count // tensor.size(0)))):
            yield from pieces(piece)


def local_norm(tensors: Iterable[Any], p: float, device: Any) -> Any:
    """The norm of dense tensors, as a 0-dim tensor on `device`."""
    norms = []
    for (source, dtype), group in by_device_and_dtype(tensors).items():
        count = sum(tensor.numel() for tensor in group)
        norm = None
        if p == 2 and dtype is torch.float32 and is_host(source):
            norm = _blockwise_norm(_shrunk(group), count, p, source, dtype)
        if norm is None or not _TRUSTED_FLOAT32_NORM < norm.item() < INF:
            norm = _blockwise_norm(group, count, p, source, dtype)
        norms.append(as_double_on(norm, device))
    return combined(norms, p, device)


def combined(norms: list[Any], p: float, device: Any) -> Any:
    if not norms:
        return torch.zeros((), dtype=double_on(device), device=device)
    return norms[0] if len(norms) == 1 else scaled_norm(torch.stack(norms), p)


def scaled_norm(magnitudes: Any, p: float) -> Any:
    """The norm of a flat tensor of absolute values, which is overwritten. Never syncs."""
    peak = magnitudes.max()
    if p == INF:
        return peak
    # Dividing by the peak keeps the powers in range. An all-zero or infinite peak is no divisor.
    divisor = peak.clamp(max=torch.finfo(peak.dtype).max) + (peak == 0).to(peak.dtype)
    if p >= 1:
        return peak * _sum(magnitudes.div_(divisor).pow_(p)).pow(1 / p)
    # Under 1, a ratio that underflows may still count, and the root may overflow on its own.
    root = _sum(magnitudes.pow_(p).div_(divisor.pow(p))).pow(0.25 / p)
    return peak * root * root * root * root


def _sum(values: Any) -> Any:
    """Add in a tree, since old releases add in sequence and lose digits."""
    while values.numel() > _ROW:
        whole = values.numel() // _ROW * _ROW
        values = torch.cat([values[:whole].view(-1, _ROW).sum(1), values[whole:]])
    return values.sum()


def _blockwise_norm(tensors: Iterable[Any], count: int, p: float, device: Any, dtype: Any) -> Any:
    """The norm of at most `count` elements that share a device and a dtype."""
    double = double_on(device)
    # The squares of a narrower real type always fit in a double, so they need no scaling.
    is_safe = p == 2 and dtype.is_floating_point and dtype is not double and double is torch.float64
    # Allocated up front: small results kept between large temporaries fragment the heap without
    # bound. Any two blocks in a row hold over a block's worth, which limits their number.
    norms = torch.zeros(2 * (count // _BLOCK) + 1, dtype=double, device=device)
    for index, block in enumerate(_blocks(tensors, double)):
        norms[index] = adapters.row_norms(block) if is_safe else scaled_norm(block.abs(), p)
    return norms[0] if count < _BLOCK else scaled_norm(norms, p)


def _blocks(tensors: Iterable[Any], double: Any) -> Iterator[Any]:
    """All the elements, widened, in flat non-empty blocks. Small tensors share a block."""
    pending: list[Any] = []
    count = 0
    for tensor in tensors:
        for piece in pieces(tensor):
            size = piece.numel()
            if count + size > _BLOCK:
                yield _joined(pending, double)
                pending, count = [], 0
            if size:
                # The oldest releases cannot reshape or join the narrower types.
                piece = piece if piece.dtype is torch.float32 else widened(piece, double)
                pending.append(piece if piece.dim() == 1 else piece.reshape(-1))
                count += size
    if pending:
        yield _joined(pending, double)


def _joined(flat: list[Any], double: Any) -> Any:
    return widened(flat[0] if len(flat) == 1 else torch.cat(flat), double)


def _shrunk(tensors: Iterable[Any]) -> Iterator[Any]:
    """Far fewer float32 elements with the same 2-norm, unless a square leaves float32's range.

    Widening every element costs several times torch's own norm. Norms of short rows do not.
    """
    for tensor in tensors:
        count = tensor.numel()
        if count >= _SMALL and not tensor.is_contiguous():  # it may be transposed or channels-last
            tensor = tensor.permute(*sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
        if count < _SMALL or not tensor.is_contiguous():
            yield tensor
            continue
        whole = count // _ROW * _ROW
        if whole < count:
            yield tensor.view(-1)[whole:]
            tensor = tensor.view(-1)[:whole]
        yield adapters.row_norms(tensor.view(-1, _ROW))
