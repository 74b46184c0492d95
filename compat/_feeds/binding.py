"""Binding feeds to an IOBinding, which takes pointers on trust."""

from __future__ import annotations

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import onnxruntime

from .._backends.dispatch import dtype_of
from .._core.loaded import is_ort_value, is_tensor
from .._errors import CompatRuntimeError, CompatTypeError, type_name
from .._features.selection import supports, too_old
from . import coercion
from .coercion import Input

# Some builds know the 64-bit integers only by these names.
_BOUND_AS = {"int64": np.longlong, "uint64": np.ulonglong}
# What each binding's pointers point into, by input name.
_kept_alive: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def bind_all(
    binding: onnxruntime.IOBinding, session: onnxruntime.InferenceSession, given: Any
) -> None:
    if not supports("onnxruntime.ort_value"):
        raise too_old("onnxruntime.ort_value", "bind_feeds")
    if isinstance(binding, type) or not hasattr(binding, "bind_input"):
        raise CompatTypeError(f"expected an IOBinding, not {type_name(binding)}")
    inputs = coercion.inputs_of(session)
    # Everything is checked first, so that an error leaves the binding as it was.
    given = coercion.with_checked_names(inputs, given)
    ready = {name: _bindable(session, inputs[name], value) for name, value in given.items()}
    ready = {name: value for name, value in ready.items() if value is not None}
    _wait_for_torch(ready)
    before = _kept_alive.get(binding, {})
    try:
        # An input that is now left out must be unbound, and onnxruntime can only unbind them all.
        _bind_each(binding, session, ready, clear=not before.keys() <= ready.keys())
    except Exception as error:  # onnxruntime's errors have no common base
        _bind_each(binding, session, before, clear=True)
        raise CompatRuntimeError(f"onnxruntime refused to bind the feeds: {error}") from error
    _kept_alive[binding] = ready


def _bindable(session: onnxruntime.InferenceSession, declared: Input, value: Any) -> Any:
    """An OrtValue, or a tensor or array whose memory is what the input declares, or None."""
    if declared.dtype is not None:
        return coercion.coerce(declared, declared.dtype, value, partial(_device_for, session))
    if is_ort_value(value) or (value is None and declared.is_optional):
        return value
    raise CompatTypeError(
        f"input {declared.name!r} of type {declared.type} can be bound only as an OrtValue, "
        f"not a {type_name(value)}: use coerce_feeds and session.run"
    )


def _device_for(session: onnxruntime.InferenceSession, tensor: Any) -> str | None:
    """onnxruntime's name for the accelerator on which the session can read this tensor."""
    from .tensors import bound_device, device_kind

    kind = device_kind(tensor)
    if kind == "cpu" or not tensor.numel():  # an empty tensor has no address to bind
        return None
    return bound_device(kind, tensor.device.index or 0, session.get_provider_options())


def _wait_for_torch(ready: dict[str, Any]) -> None:
    """Once for each device. Only a value that is bound on an accelerator is still a tensor."""
    by_device = {value.device: value for value in ready.values() if is_tensor(value)}
    for tensor in by_device.values():
        from .tensors import finish_writing

        finish_writing(tensor)


def _bind_each(
    binding: onnxruntime.IOBinding,
    session: onnxruntime.InferenceSession,
    ready: dict[str, Any],
    clear: bool,
) -> None:
    if clear:
        binding.clear_binding_inputs()
    for name, value in ready.items():
        if is_ort_value(value):
            binding.bind_ortvalue_input(name, value)
            continue
        device: str | None
        if isinstance(value, np.ndarray):
            device, index, address = "cpu", 0, value.ctypes.data
        else:
            device, index = _device_for(session, value), value.device.index or 0
            address = value.data_ptr()
        dtype = dtype_of(value)
        element: object = dtype.onnx_number
        if dtype.in_numpy:
            element = _BOUND_AS.get(dtype.name) or np.dtype(dtype.name)
        binding.bind_input(name, device, index, element, list(value.shape), address)
