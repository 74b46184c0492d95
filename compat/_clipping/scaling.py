"""Multiplying and clamping gradients in place."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from .._backends.torch import adapters, has, torch
from .._backends.torch.tracing import is_tracing
from .._backends.torch.values import describe
from .._core.annotations import Tensor, TorchDType
from .._core.dtypes import BY_NAME
from .._core.formats import COMPLEX_PARTS, FLOAT_FORMATS
from .._core.rounding import INF, round_to
from . import devices
from .changing import change
from .gradients import Gradients
from .pieces import FUSED_BLOCK, block_size, split_all

_EPSILON = 1e-6  # what torch adds to the norm before it divides
# With a limit of this or more, the coefficient is a normal float32 for any norm under 1e31.
_EVERYDAY_LIMIT = 1e-6
# The lowest and highest power of two that each dtype holds. Any other dtype gets float32's.
_EXPONENTS = {"float16": (-24, 15), "float64": (-1022, 1023), "complex128": (-1022, 1023)}


class Coefficient(NamedTuple):
    """min(1, limit / (norm + epsilon)) / loss_scale. It may be too small for any one float."""

    limit: Tensor | float  # a tensor only in a trace
    norm: Tensor  # of the unscaled gradients
    loss_scale: Tensor | float | None


def scale(gradients: Gradients, coefficient: Coefficient, foreach: bool | None) -> None:
    """Multiply the gradients by the coefficient, in place."""
    if _is_surely_one(coefficient):
        return

    def multiply(tensors: list[Tensor]) -> None:
        first = tensors[0]
        factors = _factors(coefficient, first)
        if not devices.has_own_kernels(first):
            for piece in _widened_pieces(tensors):
                for factor in factors:
                    piece.mul_(factor)
            return
        multiply_all = adapters.multiply_each
        if devices.can_fuse(tensors, foreach):
            multiply_all = adapters.multiply
            if has.cpu_unscale and first.itemsize == 2 and devices.is_host(first):
                multiply_all = _multiply_16_bit
        tensors = split_all(tensors, FUSED_BLOCK)
        for factor in factors:
            multiply_all(tensors, factor)

    change(gradients, multiply)


def _multiply_16_bit(tensors: list[Tensor], factor: Tensor) -> None:
    """GradScaler's kernel. `_foreach_mul_` gives the same, but converts the factor each time."""
    unused_flag = factor.new_zeros(())
    torch._amp_foreach_non_finite_check_and_unscale_(tensors, unused_flag, factor)
    torch.autograd.graph.increment_version(tensors)  # so that autograd knows they changed


def _is_surely_one(coefficient: Coefficient) -> bool:
    limit, norm, loss_scale = coefficient
    if loss_scale is not None or isinstance(limit, torch.Tensor):
        return False
    return limit == INF or (devices.is_host(norm) and limit >= norm.item() + _EPSILON)


def _factors(coefficient: Coefficient, like: Tensor) -> list[Tensor]:
    """The coefficient, as two factors if it may be too small for one. Only the host reads it."""
    limit = devices.moved_to(like.device, coefficient.limit)
    divisor = devices.moved_to(like.device, coefficient.norm) + _EPSILON
    is_within = (divisor <= limit) | (limit == INF)
    numerator = limit.masked_fill(is_within, 1)
    denominator = divisor.masked_fill(is_within, 1)
    if coefficient.loss_scale is not None:
        denominator = denominator * devices.moved_to(like.device, coefficient.loss_scale)
    quotient = numerator / denominator

    dtype = _factor_type(like)
    lowest, highest = _EXPONENTS.get(describe(dtype).name, (-126, 127))
    if devices.is_host(like):
        fits = not quotient.item() < 2.0**lowest
    else:
        is_everyday = isinstance(coefficient.limit, float) and coefficient.limit >= _EVERYDAY_LIMIT
        fits = is_everyday and dtype is not torch.float16
    if fits:
        return [quotient.to(dtype)]
    # Take out a power of two, which changes no digit, for a pass of its own.
    power = torch.pow(2.0, quotient.log2().ceil().clamp(lowest, highest))
    return [(numerator / (denominator * power)).to(dtype), power.to(dtype)]


def _factor_type(like: Tensor) -> TorchDType:
    """A device fuses the multiply only for a factor of the gradients' own dtype."""
    is_narrow = describe(like.dtype).name not in ("float64", "complex128")
    if is_narrow and (devices.is_host(like) or not devices.has_own_kernels(like)):
        return torch.float32
    return like.dtype


def clamp(gradients: Gradients, limit: float, foreach: bool | None) -> None:
    """Clamp the gradients to between -limit and limit, in place."""

    def clamp_group(tensors: list[Tensor]) -> None:
        first = tensors[0]
        name = describe(first.dtype).name
        held = _held(limit, COMPLEX_PARTS.get(name, name))
        if not devices.has_own_kernels(first):
            for piece in _widened_pieces(tensors):
                adapters.clamp_each(_as_real([piece]), held)
            return
        clamp_all = adapters.clamp if devices.can_fuse(tensors, foreach) else adapters.clamp_each
        clamp_all(split_all(_as_real(tensors), FUSED_BLOCK), held)

    change(gradients, clamp_group, coalesce=True)


def _as_real(tensors: list[Tensor]) -> list[Tensor]:
    if devices.is_complex(tensors[0]):
        return [torch.view_as_real(tensor) for tensor in tensors]
    return tensors


def _held(limit: float, dtype_name: str) -> float:
    """The limit as the dtype holds it. Exact rounding does not trace, so there torch rounds."""
    if not is_tracing():
        return round_to(limit, BY_NAME[dtype_name], overflow="saturate").real
    if limit == INF:
        return limit
    return min(limit, FLOAT_FORMATS[dtype_name].largest)


def _widened_pieces(tensors: list[Tensor]) -> Iterator[Tensor]:
    """Float32 copies to change in place, each of which is then written back."""
    for piece in split_all(tensors, block_size(tensors[0].device)):
        wide = devices.widened(piece, torch.float32)
        yield wide
        piece.copy_(wide)
