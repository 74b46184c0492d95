"""Making a value into what a model's input declares."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from onnxruntime import InferenceSession

from .._backends.dispatch import find_backend
from .._backends.onnxruntime import values
from .._backends.onnxruntime.variants import adapters
from .._core.dtypes import BY_NAME, STRING, DType
from .._core.loaded import is_instance, is_ort_value, is_tensor
from .._errors import CompatError, CompatTypeError, CompatValueError, quote, type_name
from . import casting


class Input:
    """One input of a model. `dtype` is None for what is not a dense tensor of numbers."""

    def __init__(self, arg: Any, has_default: bool) -> None:
        self.name: str = arg.name
        self.type: str = arg.type
        self.is_optional = self.type.startswith("optional(")
        self.has_default = has_default
        dtype = BY_NAME.get(self.type[len("optional(") : -1] if self.is_optional else self.type)
        self.dtype = None if dtype is STRING else dtype
        self.numpy_dtype = np.dtype(dtype.name) if dtype and dtype.in_numpy else None


_inputs: WeakKeyDictionary[Any, dict[str, Input]] = WeakKeyDictionary()


def coerce_all(session: InferenceSession, feeds: Any) -> dict[str, Any]:
    inputs = inputs_of(session)
    coerced = with_checked_names(inputs, feeds)
    for name, value in coerced.items():
        declared = inputs[name]
        is_right = type(value) is np.ndarray and value.dtype is declared.numpy_dtype
        if (is_right and value.flags.c_contiguous) or declared.dtype is None:
            continue
        value = coerce(declared, declared.dtype, value)
        if isinstance(value, np.ndarray) and not declared.dtype.in_numpy:
            value = adapters.raw_feed(value, declared.dtype, name)
        coerced[name] = value
    return coerced


def inputs_of(session: InferenceSession) -> dict[str, Input]:
    try:
        return _inputs[session]
    except (KeyError, TypeError):
        pass
    if not hasattr(session, "get_inputs"):
        raise CompatTypeError(f"expected an InferenceSession, not {type_name(session)}")
    inputs = [Input(arg, has_default=False) for arg in session.get_inputs()]
    inputs += [Input(arg, has_default=True) for arg in adapters.initializers(session)]
    return _inputs.setdefault(session, {declared.name: declared for declared in inputs})


def with_checked_names(inputs: dict[str, Input], feeds: Any) -> dict[str, Any]:
    """A copy of the feeds with their names checked, and None for optional inputs left out."""
    try:
        feeds = {**feeds}
    except TypeError:
        raise CompatTypeError(
            f"feeds must map names to values, not be {type_name(feeds)}"
        ) from None
    if feeds.keys() != inputs.keys():
        absent = [each for each in inputs.values() if not (each.name in feeds or each.has_default)]
        faults = [f"unknown input {quote(name)}" for name in feeds if name not in inputs]
        faults += [f"missing input {each.name!r}" for each in absent if not each.is_optional]
        if faults:
            listing = ", ".join(f"{each.name!r}: {each.type}" for each in inputs.values())
            raise CompatValueError(f"{', '.join(faults)}; the model takes {listing}")
        feeds.update({each.name: None for each in absent})  # some releases insist on it
    checked: dict[str, Any] = feeds
    return checked


def coerce(declared: Input, target: DType, value: Any, keep_tensor: bool = False) -> Any:
    """A right OrtValue as it is, else an array: of bit patterns, if numpy lacks the type.

    With `keep_tensor`, a torch tensor of the right type stays a tensor, made contiguous.
    """
    if declared.is_optional and (value is None or (is_ort_value(value) and values.is_empty(value))):
        return value
    source = type_name(value)
    try:
        backend = find_backend(value)
        if backend is not None:
            dtype = backend.dtype_of(value)
            source = str(value.dtype) if isinstance(value, np.ndarray) else dtype.name
            if dtype is target and is_ort_value(value):
                return value
            if dtype is target and is_tensor(value):
                from . import tensors

                tensor = tensors.resolved(value).contiguous()
                # An empty tensor has no address to bind.
                return tensor if keep_tensor and tensor.numel() else tensors.view_as_array(tensor)
            if dtype is target and not target.in_numpy:  # one of ml_dtypes' types
                return np.require(value, requirements="CA").view(f"uint{target.bits()}")
        if not target.in_numpy and target.name != "bfloat16":
            raise CompatTypeError("only a value that already has this type can be fed")
        return casting.cast(_as_array(value), target)
    except CompatError as error:
        raise type(error)(
            f"cannot feed {source} to input {declared.name!r} of type {declared.type}: {error}"
        ) from None


def _as_array(value: Any) -> Any:
    if is_tensor(value):
        from . import tensors

        return tensors.to_array(value)
    if is_ort_value(value):
        return values.to_array(value)
    if is_instance(value, "numpy.ma", "MaskedArray") and value.mask.any():
        raise CompatValueError("some of its elements are masked")
    return np.asarray(value) if hasattr(value, "__array__") else casting.from_python(value)
