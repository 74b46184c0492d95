"""Reading and checking the numbers that a call is given."""

from __future__ import annotations

from .._backends.torch import torch
from .._backends.torch.reading import checked_extents
from .._backends.torch.tracing import is_compiling, is_tracing
from .._backends.torch.values import describe, is_dtensor
from .._core.annotations import Device, Tensor, TorchDType
from .._core.rounding import INF
from .._errors import CompatTypeError, CompatValueError, quote
from .._scalars.reading import read_norm_type, to_double
from . import devices, dtensors

_NAN = float("nan")


def read_order(norm_type: object) -> float:
    p = read_norm_type(norm_type)
    if not p > 0:
        raise CompatValueError(f"norm_type must be positive or 'inf', not {quote(norm_type)}")
    return p


def read_limit(value: object, name: str) -> float:
    limit = to_double(value, name)
    if not limit >= 0:
        raise CompatValueError(f"{name} must be zero or more, not {limit}")
    return limit


def read_max_norm(max_norm: object) -> Tensor | float:
    """A compiler cannot read a tensor, so there a negative limit becomes NaN and is not refused."""
    if is_compiling():
        limit = _unread_number(max_norm)
        if limit is not None:
            return limit.masked_fill(limit < 0, _NAN)
    return read_limit(max_norm, "max_norm")


def read_total_norm(total_norm: object, device: Device) -> Tensor:
    if isinstance(total_norm, torch.Tensor) and is_dtensor(total_norm):
        total_norm = dtensors.local_part(dtensors.reduced(total_norm))
    norm = _unread_number(total_norm)
    if norm is not None:
        return norm
    number = to_double(total_norm, "total_norm")
    if number < 0:
        raise CompatValueError(f"total_norm must be zero or more, not {number}")
    return devices.number_on(device, number)


def read_loss_scale(loss_scale: object) -> Tensor | float | None:
    if loss_scale is None:
        return None
    scale = _unread_number(loss_scale)
    if scale is not None:  # refusing a bad one would take a sync, so it makes the norm NaN
        return scale.masked_fill((scale <= 0) | (scale == INF), _NAN)
    number = to_double(loss_scale, "loss_scale")
    if not 0 < number < INF:
        raise CompatValueError(f"loss_scale must be positive and finite, not {number}")
    return number


def _unread_number(value: object) -> Tensor | None:
    """A one-element tensor that is not free to read, as a 0-dim tensor of the widest float."""
    if not isinstance(value, torch.Tensor) or devices.is_host(value) or is_dtensor(value):
        return None
    if not is_tracing():
        if value.numel() != 1 or describe(value.dtype).kind not in ("float", "int", "uint"):
            return None  # `to_double` says what is wrong with it
        checked_extents(value)
    return devices.moved_to(value.device, value.detach().reshape(()))


def read_result_type(dtype: object) -> TorchDType | None:
    if dtype is None or (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        return dtype
    raise CompatTypeError(f"dtype must be a floating-point torch.dtype, not {quote(dtype)}")
