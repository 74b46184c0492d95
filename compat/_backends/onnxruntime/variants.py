"""onnxruntime's adapters, and their binding to the rows of the table of changes."""

from __future__ import annotations

from typing import Any, Callable

import onnxruntime
from numpy import ndarray

from ..._core.buffers import product
from ..._core.dtypes import DType, from_name
from ..._features.selection import bind_now_and_on_override, pick, too_old


def _ask_size(value: onnxruntime.OrtValue) -> int:
    """From 1.23, which tells a tensor's size even if its type is newer than our table."""
    return int(value.tensor_size_in_bytes())


def _compute_size(value: onnxruntime.OrtValue) -> int:
    """Up to 1.22, which keeps the size internal."""
    return from_name(value.data_type()).bytes_for(product(value.shape()))


def _bit_pattern_wrapper(dtype: DType, name: str) -> Callable[[ndarray], onnxruntime.OrtValue]:
    """From 1.20, which can read an array of bit patterns as a type that numpy lacks."""
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
    return lambda bits: wrap(bits, dtype.onnx_number)


def _refuse_bit_patterns(dtype: DType, name: str) -> Callable[[ndarray], onnxruntime.OrtValue]:
    """Up to 1.19."""
    raise too_old("onnxruntime.onnx_element_types", f"feeding the {dtype.name} input {name!r}")


def _list_initializers(session: onnxruntime.InferenceSession) -> list[Any]:
    """From 1.0, which lists these apart from `get_inputs()`."""
    return list(session.get_overridable_initializers())


def _list_no_initializers(session: onnxruntime.InferenceSession) -> list[Any]:
    """For 0.5."""
    return []


class _Adapters:
    def bind(self) -> None:
        self.byte_size = pick(
            "onnxruntime", tensor_size_in_bytes=_ask_size, size_from_shape=_compute_size
        )
        self.raw_feed = pick(
            "onnxruntime",
            onnx_element_types=_bit_pattern_wrapper,
            numpy_types_only=_refuse_bit_patterns,
        )
        self.initializers = pick(
            "onnxruntime",
            overridable_initializers=_list_initializers,
            no_initializers=_list_no_initializers,
        )


adapters = _Adapters()
bind_now_and_on_override(adapters.bind)
