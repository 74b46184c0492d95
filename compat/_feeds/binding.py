"""Binding feeds to an IOBinding, which takes pointers on trust."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import onnxruntime

from .._core.loaded import is_ort_value
from .._errors import CompatTypeError, type_name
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
    if not hasattr(binding, "bind_input"):
        raise CompatTypeError(f"expected an IOBinding, not {type_name(binding)}")
    inputs = coercion.inputs_of(session)
    # Everything is checked first, so that an error leaves the binding as it was.
    given = coercion.with_checked_names(inputs, given)
    ready = {name: _bindable(inputs[name], value) for name, value in given.items()}
    kept = _kept_alive.setdefault(binding, {})
    if any(name not in ready or ready[name] is None for name in kept):
        # An input that is now left out must not keep its last value, and only all can be unbound.
        binding.clear_binding_inputs()
        kept.clear()
    for name, value in ready.items():
        if value is not None:
            _bind(binding, inputs[name], value)
            kept[name] = value


def _bindable(declared: Input, value: Any) -> Any:
    """An OrtValue, or a tensor or array whose memory is what the input declares, or None."""
    dtype = declared.dtype
    if dtype is None:
        if is_ort_value(value) or (value is None and declared.is_optional):
            return value
        raise CompatTypeError(
            f"input {declared.name!r} of type {declared.type} can be bound only as an OrtValue, "
            f"not a {type_name(value)}: use coerce_feeds and session.run"
        )
    value = coercion.coerce(declared, dtype, value, keep_tensor=True)
    if not (dtype.in_numpy or is_ort_value(value) or supports("onnxruntime.onnx_element_types")):
        raise too_old(
            "onnxruntime.onnx_element_types", f"feeding {dtype.name} to {declared.name!r}"
        )
    return value


def _bind(binding: onnxruntime.IOBinding, declared: Input, value: Any) -> None:
    dtype = declared.dtype
    if dtype is None or is_ort_value(value):
        binding.bind_ortvalue_input(declared.name, value)
        return
    if isinstance(value, np.ndarray):
        device, index, address = "cpu", 0, value.ctypes.data
    else:
        device, index, address = value.device.type, value.device.index or 0, value.data_ptr()
    element = (
        _BOUND_AS.get(dtype.name, declared.numpy_dtype) if dtype.in_numpy else dtype.onnx_number
    )
    binding.bind_input(declared.name, device, index, element, list(value.shape), address)
