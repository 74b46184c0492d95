"""One function for each onnxruntime adapter in the table of changes."""

from __future__ import annotations

from typing import Any

import onnxruntime

from ..._core.buffers import product
from ..._core.dtypes import DType, from_name
from ..._features.selection import bind, too_old


def tensor_size_in_bytes(value: Any) -> Any:
    """For releases that tell a tensor's size, even if its type is newer than our table."""
    return value.tensor_size_in_bytes()


def size_from_shape(value: Any) -> Any:
    """For releases that kept the size internal."""
    return from_name(value.data_type()).bytes_for(product(value.shape()))


def onnx_element_types(bits: Any, dtype: DType, name: str) -> Any:
    """For releases that can read an array of bit patterns as a type that numpy lacks."""
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, dtype.onnx_number)


def numpy_types_only(bits: Any, dtype: DType, name: str) -> Any:
    """For releases that cannot."""
    raise too_old("onnxruntime.onnx_element_types", f"feeding the {dtype.name} input {name!r}")


def overridable_initializers(session: Any) -> list[Any]:
    """For releases that list these apart from `get_inputs()`."""
    return list(session.get_overridable_initializers())


def no_initializers(session: Any) -> list[Any]:
    """For releases that do not list them."""
    return []


picked = bind("onnxruntime", globals())
