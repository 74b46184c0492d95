"""The jobs that onnxruntime's releases do in different ways. Each function picks the newest way.

The table in `_features/changes.py` says where each `has` starts, and links to the upstream change.
"""

from __future__ import annotations

from typing import Any, Callable

import onnxruntime
from numpy import ndarray

from ..._core.buffers import product
from ..._core.dtypes import DType, from_name
from ..._features.selection import too_old
from . import has


def byte_size(value: onnxruntime.OrtValue) -> int:
    """The bytes of a dense tensor."""
    if has.tensor_size_in_bytes:  # this also answers for a type that is newer than our table
        return int(value.tensor_size_in_bytes())
    return from_name(value.data_type()).bytes_for(product(value.shape()))


def raw_feed(dtype: DType, name: str) -> Callable[[ndarray], onnxruntime.OrtValue]:
    """A function that feeds an array of bit patterns to an input whose type numpy lacks."""
    if not has.onnx_element_types:
        raise too_old("onnxruntime.onnx_element_types", f"feeding the {dtype.name} input {name!r}")
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
    return lambda bits: wrap(bits, dtype.onnx_number)


def initializers(session: onnxruntime.InferenceSession) -> list[Any]:
    """The inputs that have a default value. `get_inputs()` leaves them out."""
    if has.overridable_initializers:
        return list(session.get_overridable_initializers())
    return []
