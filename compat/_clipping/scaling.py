"""Multiplying and clamping gradients in place."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterator

from .._backends.torch import torch
from .._backends.torch.tracing import is_tracing
from .._backends.torch.values import describe
from .._backends.torch.variants import adapters, clamp_each, multiply_each
from .._core.dtypes import BY_NAME
from .._core.formats import COMPLEX_PARTS, FLOAT_FORMATS
from .._core.rounding import INF, round_to
from . import devices
from .gradients import Gradients
from .norms import power_of_two_near

if TYPE_CHECKING:
    from .._core.annotations import Tensor, TorchDType

_EPSILON = 1e-6  # torch's
_SMALLEST_FLOAT16 = 2.0**-24


def scale(
    gradients: Gradients,
    max_norm: float,
    norm: Tensor,
    loss_scale: Tensor | float | None,
    foreach: bool | None,
) -> None:
    """Multiply by min(1, max_norm / (norm + epsilon)) / loss_scale. `norm` is the unscaled one."""
    if loss_scale is None and (
        max_norm == INF or (devices.is_host(norm) and max_norm >= norm.item() + _EPSILON)
    ):
        return

    def multiply(tensors: list[Tensor]) -> None:
        first = tensors[0]
        here = devices.moved_to(first.device, norm)
        unscale = None if loss_scale is None else devices.moved_to(first.device, loss_scale)
        factors_for = _host_factors if devices.is_host(here) else _device_factors
        factors = factors_for(first, max_norm, here, unscale)
        if devices.has_own_kernels(first):
            is_fused = devices.can_fuse(tensors, foreach)
            for factor in factors:
                (adapters.multiply if is_fused else multiply_each)(tensors, factor)
        else:
            for piece in _widened_pieces(tensors):
                for factor in factors:
                    piece.mul_(factor)

    gradients.change(multiply)


def _host_factors(
    like: Tensor, max_norm: float, norm: Tensor, loss_scale: Tensor | None
) -> list[Tensor]:
    """The coefficient, as two factors if it is too small for one. Each product rounds once."""
    dtype = _working_type(like)
    smallest = 2.0 ** FLOAT_FORMATS[describe(dtype).name].min_exponent
    unscale = 1.0 if loss_scale is None else loss_scale.item()
    divisor = norm.item() + _EPSILON
    if max_norm == INF or max_norm >= divisor:
        factors = [1 / unscale]
    elif max_norm / divisor / unscale < smallest:
        factors = [max_norm / (divisor * smallest) / unscale, smallest]
    else:
        factors = [max_norm / divisor / unscale]
    return [torch.full((), factor, dtype=dtype, device=like.device) for factor in factors]


def _device_factors(
    like: Tensor, max_norm: float, norm: Tensor, loss_scale: Tensor | None
) -> list[Tensor]:
    """The coefficient with no branch on its value, in the dtype that the fused multiply needs."""
    if max_norm == INF:
        coefficient = torch.ones_like(norm)
    else:
        # A number over a tensor would take a reciprocal, which rounds twice and can underflow.
        coefficient = ((torch.zeros_like(norm) + max_norm) / (norm + _EPSILON)).clamp(max=1)
    if loss_scale is not None:
        coefficient = coefficient / loss_scale
    if not devices.has_own_kernels(like):
        return [coefficient.to(torch.float32)]
    if like.dtype is not torch.float16:
        return [coefficient.to(like.dtype)]
    # Everyday coefficients underflow float16, so their power of two takes a pass of its own.
    power = power_of_two_near(coefficient, torch.float32).clamp(_SMALLEST_FLOAT16, 2.0**15)
    return [(coefficient / power).to(like.dtype), power.to(like.dtype)]


def clamp(gradients: Gradients, limit: float, foreach: bool | None) -> None:
    def clamp_group(tensors: list[Tensor]) -> None:
        first = tensors[0]
        name = describe(first.dtype).name
        held = _held(limit, COMPLEX_PARTS.get(name, name))
        if devices.has_own_kernels(first):
            is_fused = devices.can_fuse(tensors, foreach)
            if devices.is_complex(first):
                tensors = [torch.view_as_real(tensor) for tensor in tensors]
            (adapters.clamp if is_fused else clamp_each)(tensors, held)
        else:
            for piece in _widened_pieces(tensors):
                clamp_each([torch.view_as_real(piece) if name in COMPLEX_PARTS else piece], held)

    gradients.change(clamp_group, coalesce=True)


def _held(limit: float, dtype_name: str) -> float:
    """The limit as the dtype holds it. Exact rounding does not trace, so there torch rounds."""
    if not is_tracing():
        return round_to(limit, BY_NAME[dtype_name], overflow="saturate").real
    return limit if limit == INF else min(limit, FLOAT_FORMATS[dtype_name].largest)


def _working_type(like: Tensor) -> TorchDType:
    is_double = describe(like.dtype).name in ("float64", "complex128")
    return torch.float64 if is_double else torch.float32


def _widened_pieces(tensors: list[Tensor]) -> Iterator[Tensor]:
    """Float32 copies to change in place, each of which is then written back."""
    for tensor in tensors:
        for piece in [tensor] if is_tracing() else devices.pieces(tensor):
            wide = devices.widened(piece, torch.float32)
            yield wide
            piece.copy_(wide)
