"""Making a value into what a model's input declares."""

from __future__ import annotations

import re
from typing import Any, Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from onnxruntime import InferenceSession

from .._backends.dispatch import find_backend
from .._backends.onnxruntime import adapters, values
from .._core.dtypes import BY_NAME, STRING, DType
from .._core.loaded import is_ort_value, is_tensor
from .._errors import CompatError, CompatTypeError, CompatValueError, quote, type_name
from .arrays import to_array


class Input:
    """One input of a model. `dtype` is None for what is not a dense tensor of numbers."""

    def __init__(self, arg: Any, has_default: bool) -> None:
        self.name: str = arg.name
        self.type: str = arg.type
        self.is_optional = self.type.startswith("optional(")
        self.has_default = has_default
        held = _inside("optional", self.type)
        self.dtype: DType | None = None
        self.numpy_dtype: object = None
        self.is_text = BY_NAME.get(held) is STRING
        self.item_dtype = BY_NAME.get(_inside("seq", held))  # for a sequence
        if held in BY_NAME and BY_NAME[held] is not STRING:
            self.dtype = BY_NAME[held]
            if self.dtype.in_numpy:
                self.numpy_dtype = np.dtype(self.dtype.name)


def _inside(wrapper: str, type_string: str) -> str:
    return re.sub(rf"^{wrapper}\((.*)\)$", r"\1", type_string)


_inputs: WeakKeyDictionary[Any, dict[str, Input]] = WeakKeyDictionary()


def coerce_all(session: InferenceSession, feeds: Any) -> dict[str, Any]:
    inputs = inputs_of(session)
    coerced = with_checked_names(inputs, feeds)
    for name, value in coerced.items():
        declared = inputs[name]
        is_right = type(value) is np.ndarray and value.dtype is declared.numpy_dtype
        if is_right and value.flags.c_contiguous:
            continue
        item_dtype = declared.item_dtype
        if declared.dtype is not None:
            coerced[name] = coerce(declared, declared.dtype, value)
        elif item_dtype and item_dtype.in_numpy and isinstance(value, (list, tuple)):
            coerced[name] = _coerce_sequence(declared, item_dtype, value)
        elif declared.is_text and not isinstance(value, np.ndarray) and hasattr(value, "__array__"):
            coerced[name] = _strings_of(declared, value)
    return coerced


def _strings_of(declared: Input, column: object) -> np.ndarray:
    """For a column of pandas, say. onnxruntime would read a missing value there as "nan"."""
    strings = np.asarray(column, dtype=object)
    for item in strings.flat:
        if not isinstance(item, str):
            error = CompatTypeError(f"{quote(item)} is no string")
            raise _cannot_feed(type_name(column), declared, error)
    return strings


def _coerce_sequence(declared: Input, target: DType, items: Sequence[object]) -> list[Any]:
    """onnxruntime takes a sequence as a list of arrays, and not of OrtValues."""
    arrays = []
    for index, item in enumerate(items):
        try:
            arrays.append(to_array(item, target))
        except CompatError as error:
            raise _cannot_feed(f"item {index}", declared, error) from None
    return arrays


def _cannot_feed(source: str, declared: Input, error: CompatError) -> CompatError:
    where = f"input {declared.name!r} of type {declared.type}"
    return type(error)(f"cannot feed {source} to {where}: {error}")


def inputs_of(session: InferenceSession) -> dict[str, Input]:
    try:
        return _inputs[session]
    except (KeyError, TypeError):
        pass
    if isinstance(session, type) or not hasattr(session, "get_inputs"):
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
        absent = [
            declared
            for declared in inputs.values()
            if not (declared.name in feeds or declared.has_default)
        ]
        faults = [f"unknown input {quote(name)}" for name in feeds if name not in inputs]
        faults += [
            f"missing input {declared.name!r}" for declared in absent if not declared.is_optional
        ]
        if faults:
            listing = ", ".join(
                f"{declared.name!r}: {declared.type}" for declared in inputs.values()
            )
            raise CompatValueError(f"{', '.join(faults)}; the model takes {listing}")
        feeds.update({declared.name: None for declared in absent})  # some releases want None fed
    checked: dict[str, Any] = feeds
    return checked


def coerce(
    declared: Input, target: DType, value: Any, can_stay: Callable[[Any], object] | None = None
) -> Any:
    """An array, or an OrtValue if it is one already or numpy lacks the type.

    A torch tensor of the right type that `can_stay` on its device stays a tensor, made contiguous.
    """
    if declared.is_optional and (value is None or (is_ort_value(value) and values.is_empty(value))):
        return value
    source = type_name(value)
    try:
        backend = find_backend(value)
        dtype = backend and backend.dtype_of(value)
        if isinstance(value, np.ndarray):
            source = str(value.dtype)
        elif dtype:
            source = dtype.name
        if dtype is target and is_ort_value(value):
            return value
        if dtype is not target and not target.in_numpy and target.name != "bfloat16":
            raise CompatTypeError("only a value that already has this type can be fed")
        wrap = None
        if not target.in_numpy:
            wrap = adapters.raw_feed(target, declared.name)
        if dtype is target and is_tensor(value):
            from . import tensors

            tensor = tensors.contiguous(value)
            if can_stay and can_stay(tensor):
                return tensor
            array = tensors.view_as_array(tensor)
        elif dtype is target and wrap:  # one of ml_dtypes' types
            bits = BY_NAME[f"uint{target.bits()}"]
            array = to_array(value.view(bits.name), bits)
        else:
            array = to_array(value, target)
        if wrap is None:
            return array
        return wrap(array)
    except CompatError as error:
        raise _cannot_feed(source, declared, error) from None
