"""The steps of each public call. Every argument is checked before a gradient changes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._backends.torch import torch
from .._backends.torch.reading import checked_extents
from .._backends.torch.tracing import is_tracing, uncompiled_before
from .._backends.torch.values import describe, is_dtensor
from .._core.rounding import INF
from .._errors import CompatRuntimeError, CompatTypeError, CompatValueError, quote
from .._scalars.reading import read_flag, read_norm_type, to_double
from . import devices, dtensors, scaling
from .call import Call

if TYPE_CHECKING:
    from .._core.annotations import Device, Tensor

_CALLER = 3  # frames from a step up to the user's code

guarded = uncompiled_before("2.13")  # older compilers can crash on a step


def measure(
    tensors: object,
    norm_type: object,
    error_if_nonfinite: bool,
    foreach: bool | None,
    dtype: object,
    group: object,
) -> Tensor:
    with torch.no_grad():
        call = Call(tensors, group, of_gradients=False)
        p = call.attempt(_read_order, norm_type) or 2.0
        must_be_finite = call.attempt(read_flag, error_if_nonfinite, "error_if_nonfinite")
        call.attempt(_check_result_type, dtype)
        call.check(will_scale=False)
        norm = call.total_norm(p, foreach)
        call.warn_of_a_likely_mistake(_CALLER)
        norm = norm if dtype is None else norm.to(dtype)
        if must_be_finite:
            _check_finite(norm, p)
        return norm


def clip(
    given: object,
    max_norm: object,
    *,
    of_gradients: bool,
    norm_type: object = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    group: object = None,
    total_norm: object = None,
    loss_scale: object = None,
) -> Tensor:
    with torch.no_grad():
        call = Call(given, group, of_gradients=of_gradients)
        limit = call.attempt(_read_limit, max_norm, "max_norm") or 0.0
        p = call.attempt(_read_order, norm_type) or 2.0
        must_be_finite = call.attempt(read_flag, error_if_nonfinite, "error_if_nonfinite")
        scale = None if loss_scale is None else call.attempt(_read_loss_scale, loss_scale)
        call.check(will_scale=limit != INF or scale is not None)
        if total_norm is None:
            norm = call.total_norm(p, foreach)
        else:
            norm = _read_norm(total_norm, call.first_device() or torch.device("cpu"))
        gradients = call.gradients()
        call.warn_of_a_likely_mistake(_CALLER)
        if scale is not None:
            norm = norm / devices.moved_to(norm.device, scale)
        if must_be_finite:
            _check_finite(norm, p)
        scaling.scale(gradients, limit, norm, scale, foreach)
        return norm


def clamp(parameters: object, clip_value: object, foreach: bool | None) -> None:
    with torch.no_grad():
        call = Call(parameters, None, of_gradients=True)
        limit = call.attempt(_read_limit, clip_value, "clip_value") or 0.0
        call.check(will_scale=False)
        call.replace_partial_gradients()
        gradients = call.gradients()
        call.warn_of_a_likely_mistake(_CALLER)
        scaling.clamp(gradients, limit, foreach)


def _read_order(norm_type: object) -> float:
    p = read_norm_type(norm_type)
    if not p > 0:
        raise CompatValueError(f"norm_type must be positive or 'inf', not {quote(norm_type)}")
    return p


def _read_limit(value: object, name: str) -> float:
    limit = to_double(value, name)
    if not limit >= 0:
        raise CompatValueError(f"{name} must be zero or more, not {limit}")
    return limit


def _read_norm(total_norm: object, device: Device) -> Tensor:
    if isinstance(total_norm, torch.Tensor) and is_dtensor(total_norm):
        total_norm = dtensors.local_part(dtensors.reduced(total_norm))
    norm = _unread_number(total_norm)
    if norm is not None:
        return norm
    number = to_double(total_norm, "total_norm")
    if number < 0:
        raise CompatValueError(f"total_norm must be zero or more, not {number}")
    return devices.number_on(device, number)


def _read_loss_scale(loss_scale: object) -> Tensor | float:
    scale = _unread_number(loss_scale)
    if scale is not None:  # refusing a bad one would take a sync, so it makes the norm NaN
        return scale.masked_fill((scale <= 0) | (scale == INF), float("nan"))
    number = to_double(loss_scale, "loss_scale")
    if not 0 < number < INF:
        raise CompatValueError(f"loss_scale must be positive and finite, not {number}")
    return number


def _unread_number(value: Tensor) -> Tensor | None:
    """A one-element tensor whose value would take a sync to read, as a 0-dim double."""
    if not isinstance(value, torch.Tensor) or devices.is_host(value) or is_dtensor(value):
        return None
    if not is_tracing():
        if value.numel() != 1 or describe(value.dtype).kind not in ("float", "int", "uint"):
            return None
        checked_extents(value)
    return devices.moved_to(value.device, value.detach().reshape(()))


def _check_result_type(dtype: object) -> None:
    if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise CompatTypeError(f"dtype must be a floating-point torch.dtype, not {quote(dtype)}")


def _check_finite(norm: Tensor, p: float) -> None:
    if not norm.item() < INF:
        raise CompatRuntimeError(
            f"the total norm of order {p} is non-finite ({norm.item()}), so nothing was clipped"
        )
