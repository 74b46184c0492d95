"""Power-average pooling: torch's own where that is right, and ours elsewhere."""

from __future__ import annotations

from typing import Any

from .._backends.torch import has, torch
from .._backends.torch.reading import checked_extents
from .._backends.torch.tracing import is_compiling, is_tracing
from .._backends.torch.values import describe, is_nested
from .._core.annotations import Tensor
from .._core.buffers import product
from .._core.loaded import is_sharded_tensor
from .._core.rounding import INF
from .._errors import CompatTypeError, CompatValueError, type_name

functional = torch.nn.functional


def lp_pool(input: Tensor, p: Any, kernel: list[int], stride: list[int], ceil_mode: bool) -> Tensor:
    """`p` is a float, or a finite tensor."""
    _check_input(input, len(kernel))
    if not input.dtype.is_floating_point:  # releases differ in which integers they can pool
        pooled = lp_pool(input.double(), p, kernel, stride, ceil_mode)
        if p in (INF, -INF):  # the result is one of the elements
            return pooled.to(input.dtype)
        return pooled.to(torch.get_default_dtype())
    if input.device.type == "cpu" and input.dtype not in (torch.float32, torch.float64):
        # The CPU pools 16-bit types in float32, which is more exact and runs on every release.
        return lp_pool(input.float(), p, kernel, stride, ceil_mode).to(input.dtype)
    if isinstance(p, torch.Tensor):
        wide = torch.float64 if input.dtype == torch.float64 else torch.float32
        p = p.reshape(()).to(input.device, wide)
    if len(kernel) == 1 and is_compiling():  # exporting max_pool1d fixes the length
        return lp_pool(input.unsqueeze(-2), p, [1, *kernel], [1, *stride], ceil_mode).squeeze(-2)
    # A trace must not branch on a length, so there the kernel is taken to fit.
    lengths = kernel if is_tracing() else input.shape[-len(kernel) :]
    if all(length >= size for length, size in zip(lengths, kernel)):
        return _pool(input, p, kernel, stride, ceil_mode)

    for length, size, step in zip(lengths, kernel, stride):
        if length + _overhang(size, step, ceil_mode) < size:
            raise CompatValueError(f"a kernel of {size} does not fit an input of length {length}")
    # The kernel overhangs the whole input. Pool only the part that is inside, so that a huge
    # kernel takes no memory, and scale the result up to a whole window as torch does.
    inside = [min(length, size) for length, size in zip(lengths, kernel)]
    pooled = _pool(input, p, inside, stride, ceil_mode)
    return pooled * pooled.new_full((), product(kernel) / product(inside)).pow(1 / p)


def _check_input(input: Tensor, dims: int) -> None:
    if not isinstance(input, torch.Tensor) or is_sharded_tensor(input):
        raise CompatTypeError(f"input must be a torch tensor, not {type_name(input)}")
    if input.layout != torch.strided or is_nested(input):
        raise CompatTypeError("input must be dense, and not sparse, nested or mkldnn")
    if not input.dtype.is_floating_point and describe(input.dtype).kind in ("complex", "other"):
        raise CompatTypeError(f"input must hold real numbers, not {input.dtype}")
    if not is_tracing():
        checked_extents(input)
    if input.dim() not in (dims + 1, dims + 2):
        raise CompatValueError(
            f"input must have {dims + 1} or {dims + 2} dimensions, not {tuple(input.shape)}"
        )
    if not is_tracing() and input.shape[-dims - 1] == 0:
        raise CompatValueError("input must have at least one channel")


def _overhang(size: int, step: int, ceil_mode: bool) -> int:
    """How far the last window may reach past the end, whatever the length: it must start inside."""
    if not ceil_mode:
        return 0
    return min(size, step) - 1


def _pool(x: Tensor, p: Any, kernel: list[int], stride: list[int], ceil_mode: bool) -> Tensor:
    """torch's own pooling from 2.13, the first release to be right for an infinite p."""
    if not has.lp_pool:
        return _pad_and_pool(x, p, kernel, stride, ceil_mode)
    if len(kernel) == 1:
        return functional.lp_pool1d(x, p, kernel[0], stride[0], ceil_mode)
    pooled: Tensor = getattr(functional, f"lp_pool{len(kernel)}d")(x, p, kernel, stride, ceil_mode)
    return pooled


def _pad_and_pool(
    x: Tensor, p: Any, kernel: list[int], stride: list[int], ceil_mode: bool
) -> Tensor:
    """Up to torch 2.12. Releases disagree on where the last window falls, so pad the input."""
    dims = len(kernel)
    if x.dim() == dims + 1:  # some old releases need a batch dimension
        return _pad_and_pool(x.unsqueeze(0), p, kernel, stride, ceil_mode).squeeze(0)
    padding: list[int] = []
    for size, step in zip(kernel, stride):
        padding = [0, _overhang(size, step, ceil_mode), *padding]
    is_padded = max(padding) > 0

    def padded(values: Tensor, filler: float) -> Tensor:
        if not is_padded:
            return values
        return functional.pad(values, padding, value=filler)

    if not isinstance(p, torch.Tensor) and abs(p) == INF:
        if p < 0:
            return -_largest(padded(-x.abs(), -INF), kernel, stride)
        return _largest(padded(x.abs(), -INF), kernel, stride)
    if not isinstance(p, torch.Tensor):  # old releases refuse a power past float32's range
        p = min(max(abs(p), 1e-38), 1e38) * (p / abs(p))
    sums = _average(padded(x.pow(p), 0), kernel, stride) * product(kernel)
    if is_padded:  # as in torch, a window that overhangs is scaled up to a whole one
        sums = sums / _average(padded(torch.ones_like(x[:1, :1]), 0), kernel, stride)
    # As in torch, no gradient flows from a NaN, nor from zero, where the root's slope is infinite.
    sums = torch.where(sums == 0, torch.zeros_like(sums), sums) * (sums == sums).to(sums.dtype)
    return sums.pow(1 / p)


def _average(x: Tensor, kernel: list[int], stride: list[int]) -> Tensor:
    if is_compiling():
        return _windows(x, kernel, stride).mean(-1)
    pools = functional.avg_pool1d, functional.avg_pool2d, functional.avg_pool3d
    return pools[len(kernel) - 1](x, kernel, stride)


def _largest(x: Tensor, kernel: list[int], stride: list[int]) -> Tensor:
    if is_compiling():
        return _windows(x, kernel, stride).max(-1)[0]
    pools = functional.max_pool1d, functional.max_pool2d, functional.max_pool3d
    return pools[len(kernel) - 1](x, kernel, stride)


def _windows(x: Tensor, kernel: list[int], stride: list[int]) -> Tensor:
    """Each window along a last dimension, as old pooling operators export with a fixed length."""
    for dim, (size, step) in enumerate(zip(kernel, stride)):
        x = x.unfold(2 + dim, size, step)
    return x.flatten(2 + len(kernel))
