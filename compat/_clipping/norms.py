"""The p-norm of this rank's tensors, in double precision.

A norm of norms is the norm, and no partial norm exceeds the whole. So blocks, devices and ranks
all combine through `scaled_norm`, and nothing overflows unless the answer does.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterable, Iterator

from .._backends.torch import torch
from .._backends.torch.tracing import is_jit_tracing, is_tracing
from .._backends.torch.values import PLAIN_TYPES
from .._backends.torch.variants import adapters, norm_each
from .._core.rounding import INF
from . import devices
from .devices import BLOCK, HAS_FOREACH_MUL, double_on, pieces, widened

if TYPE_CHECKING:
    from .._core.annotations import Device, Tensor, TorchDType

_ROW = 256  # elements that are added up in one go: few enough for any release's summation order
_SCRATCH_ROWS = 2048
_SMALL = 4096  # below this, copying a tensor costs less than one more call
# Float32 squares underflow below 1e-19 each, which cannot disturb a norm above this.
_TRUSTED_FLOAT32_NORM = 1e-9


def local_norm(tensors: list[Tensor], p: float, device: Device, foreach: bool | None) -> Tensor:
    """The norm of dense tensors, as a 0-dim tensor on `device`."""
    norms = [_group_norm(group, p, foreach) for group in devices.by_device_and_dtype(tensors)]
    return combined(norms, p, device)


def combined(norms: list[Tensor], p: float, device: Device) -> Tensor:
    if not norms:
        return devices.number_on(device, 0.0)
    norms = [devices.moved_to(device, norm) for norm in norms]
    return norms[0] if len(norms) == 1 else scaled_norm(torch.stack(norms), p)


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
    # Under 1, a ratio that underflows may still count, and the root may overflow on its own:
    # so it is multiplied in as four fourth roots.
    fourth_root = _sum(magnitudes.pow_(p).div_(divisor.pow(p))).pow(0.25 / p)
    return peak * fourth_root * fourth_root * fourth_root * fourth_root


def _sum(values: Tensor) -> Tensor:
    """Add in a tree, since up to 1.5 the CPU adds in sequence and loses digits."""
    while values.device.type == "cpu" and not is_tracing() and values.numel() > _ROW:
        whole = values.numel() // _ROW * _ROW
        values = torch.cat([values[:whole].view(-1, _ROW).sum(1), values[whole:]])
    return values.sum()


def _group_norm(tensors: list[Tensor], p: float, foreach: bool | None) -> Tensor:
    """The norm of tensors that share a device and a dtype."""
    first = tensors[0]
    if devices.is_host(first):
        return _host_norm(tensors, p)
    if p in (1, 2, INF) and devices.has_own_kernels(first) and not is_jit_tracing():
        return _fused_norm(tensors, p, foreach)
    if not is_tracing():
        return _blockwise_norm(tensors, p, first)
    # Nothing here looks at a size. The zero gives an empty tensor a largest element.
    double = double_on(first.device)
    zero = torch.zeros(1, dtype=double, device=first.device)
    flat = [widened(tensor, double).abs().reshape(-1) for tensor in tensors]
    return combined([scaled_norm(torch.cat([each, zero]), p) for each in flat], p, first.device)


def _fused_norm(tensors: list[Tensor], p: float, foreach: bool | None) -> Tensor:
    """A fixed number of operators, and one pass unless the squares may leave a double's range."""
    device, double = tensors[0].device, double_on(tensors[0].device)
    tensors = [tensor for tensor in tensors if tensor.numel()]  # torch has no inf-norm of nothing
    if not tensors:
        return devices.number_on(device, 0.0)
    is_fused = devices.can_fuse(tensors, foreach)
    if devices.is_complex(tensors[0]):
        double = torch.complex128 if double is torch.float64 else torch.complex64

    def norm_of(values: list[Tensor], order: float) -> Tensor:
        norms = (adapters.tensor_norms if is_fused else norm_each)(values, order, double)
        return adapters.row_norms(torch.stack(norms), order, None)

    if p != 2 or _squares_fit(tensors[0].dtype, double):
        return norm_of(tensors, p)
    unit = power_of_two_near(norm_of(tensors, INF), tensors[0].dtype)
    shrink = unit.reciprocal().to(tensors[0].dtype)
    if is_fused and HAS_FOREACH_MUL:
        return norm_of(list(torch._foreach_mul(tensors, shrink)), 2) * unit
    scaled = [tensor * shrink for tensor in tensors]
    return norm_of(scaled, 2) * unit


def _squares_fit(dtype: TorchDType, double: TorchDType) -> bool:
    is_wide = double is not torch.float32 and str(double) != "torch.complex64"
    return dtype is torch.float16 or (is_wide and dtype is not double)


def power_of_two_near(number: Tensor, dtype: TorchDType) -> Tensor:
    """A factor that changes no digit. It and its reciprocal are normal numbers of the dtype."""
    largest = 1022 if str(dtype) in ("torch.float64", "torch.complex128") else 126
    return torch.pow(2.0, number.log2().ceil().clamp(-largest, largest))


def _host_norm(tensors: list[Tensor], p: float) -> Tensor:
    """Try the quick way, and keep its answer if no power can have left float32's range."""
    first = tensors[0]
    is_narrow = first.dtype.is_floating_point and first.dtype is not torch.float64
    if p in (1, 2, INF) and is_narrow and devices.has_own_kernels(first):
        norm = _blockwise_norm(_shrunk(tensors, p), p, first)
        if _TRUSTED_FLOAT32_NORM < norm.item() < INF:
            return norm
    return _blockwise_norm(tensors, p, first)


def _blockwise_norm(tensors: Iterable[Tensor], p: float, like: Tensor) -> Tensor:
    """Every element widened to a double, in bounded memory."""
    double = double_on(like.device)
    is_safe = p == 2 and like.dtype.is_floating_point and _squares_fit(like.dtype, double)
    # One tensor for many results: small ones kept between large temporaries fragment the heap.
    norms, count = torch.zeros(_ROW, dtype=double, device=like.device), 0
    for block in _blocks(tensors, double):
        if count == _ROW:
            norms[0], count = scaled_norm(norms, p), 1
        norm = adapters.row_norms(block, 2, None) if is_safe else scaled_norm(block.abs(), p)
        norms[count] = norm
        count += 1
    return norms[0].clone() if count <= 1 else scaled_norm(norms[:count], p)


def _blocks(tensors: Iterable[Tensor], double: TorchDType) -> Iterator[Tensor]:
    """All the elements, widened, in flat non-empty blocks. Small tensors share a block."""
    pending: list[Tensor] = []
    count = 0
    for tensor in tensors:
        for piece in pieces(tensor):
            size = piece.numel()
            if count + size > BLOCK:
                yield _joined(pending, double)
                pending, count = [], 0
            if size:
                # Up to 1.4 the CPU cannot reshape or join the narrower types.
                piece = piece if piece.dtype is torch.float32 else widened(piece, double)
                pending.append(piece if piece.dim() == 1 else piece.reshape(-1))
                count += size
    if pending:
        yield _joined(pending, double)


def _joined(flat: list[Tensor], double: TorchDType) -> Tensor:
    return widened(flat[0] if len(flat) == 1 else torch.cat(flat), double)


def _shrunk(tensors: list[Tensor], p: float) -> Iterator[Tensor]:
    """Far fewer float32 tensors and elements, with the same norm.

    Widening every element costs several times torch's own norm. Norms of short rows do not.
    """
    small = []
    # One buffer for every temporary: fresh ones cost page faults, and fragment the heap.
    scratch = torch.empty((_SCRATCH_ROWS, _ROW), dtype=torch.float32, device="cpu")
    for tensor in tensors:
        count = tensor.numel()
        if tensor.__class__ not in PLAIN_TYPES:
            yield tensor.float()
        elif count < _SMALL:
            small.append(tensor)
        else:
            yield from _row_norms(tensor, count, p, scratch)
    for start in range(0, len(small), _ROW):
        yield torch._utils._flatten_dense_tensors(small[start : start + _ROW]).float()


def _row_norms(tensor: Tensor, count: int, p: float, scratch: Tensor) -> Iterator[Tensor]:
    if not tensor.is_contiguous():  # it may be transposed or channels-last
        tensor = tensor.permute(*sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
        if not tensor.is_contiguous():
            yield from (piece.float() for piece in pieces(tensor))
            return
    whole = count // _ROW * _ROW
    if whole < count:
        yield tensor.view(-1)[whole:].float()
        tensor = tensor.view(-1)[:whole]
    table = tensor.view(-1, _ROW)
    for rows in [table] if whole <= _SCRATCH_ROWS * _ROW else table.split(_SCRATCH_ROWS):
        if p != 2 or rows.dtype is not torch.float32:
            rows = scratch[: rows.size(0)].copy_(rows)
        if p == 2:
            yield adapters.row_norms(rows, 2, None)
        else:  # three times as fast as vector_norm
            yield rows.abs_().sum(1) if p == 1 else rows.abs_().max()
