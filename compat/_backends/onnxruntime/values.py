"""Measuring OrtValues and onnxruntime's sparse tensors.

Most methods of an OrtValue segfault unless it holds a tensor, so `_contents` always goes first.
From 1.12 to 1.32 `is_tensor()` is True even for an empty optional, so ask `has_value()` first:
https://github.com/microsoft/onnxruntime/pull/8339
"""

from __future__ import annotations

import ctypes
from typing import Any, Sequence

import numpy as np
import onnxruntime

from ..._core.buffers import Buffer, address_space, product
from ..._core.dtypes import BY_NAME, STRING, DType, from_name
from ..._errors import CompatValueError
from ..numpy import values as arrays
from . import adapters, has

# For each sparse format: the method that gives its index view, and that view's buffers.
# Block-sparse tensors are left out: onnxruntime raises when it is asked for their indices.
_SPARSE_INDICES = {
    "ORT_SPARSE_COO": ("get_coo_data", ("indices",)),
    "ORT_SPARSE_CSRC": ("get_csrc_data", ("inner", "outer")),
}


def is_empty(x: onnxruntime.OrtValue) -> bool:
    """Whether this is an empty optional, or an output that has not run."""
    return has.optional and not _is_sparse(x) and not x.has_value()


def _is_sparse(x: onnxruntime.OrtValue) -> bool:
    return hasattr(x, "dense_shape")  # both SparseTensor classes have this; an OrtValue does not


def _contents(x: onnxruntime.OrtValue) -> Any:
    """A dense OrtValue or a sparse tensor, which is safe to ask about."""
    if is_empty(x):
        raise CompatValueError("the OrtValue is an empty optional or an output that has not run")
    if _is_sparse(x) or x.is_tensor():
        return x
    if has.sparse_tensor and x.is_sparse_tensor():
        return x.as_sparse_tensor()
    raise CompatValueError(
        "the OrtValue is a sequence, a map or an output that has not run, and not a tensor"
    )


def dtype_of(x: onnxruntime.OrtValue) -> DType:
    return from_name(_contents(x).data_type())


def shape_of(x: onnxruntime.OrtValue) -> Sequence[int]:
    x = _contents(x)
    if _is_sparse(x):
        return tuple(x.dense_shape())
    return tuple(x.shape())


def numel(x: onnxruntime.OrtValue) -> int:
    return product(shape_of(x))


def to_array(x: onnxruntime.OrtValue) -> np.ndarray:
    """A dense value's elements on the host, with bfloat16 widened to float32."""
    dtype = dtype_of(x)
    if not _is_sparse(_contents(x)):
        if dtype.in_numpy or dtype is STRING:
            return np.asarray(x.numpy())
        if dtype.name == "bfloat16" and x.device_name().lower() == "cpu":
            data = ctypes.string_at(x.data_ptr(), part_bytes(x))
            upper_halves = np.frombuffer(data, np.uint16).astype(np.uint32) << 16
            return upper_halves.view(np.float32).reshape(x.shape())
    raise CompatValueError(f"cannot read the elements of a {_contents(x).data_type()} OrtValue")


def parts(x: onnxruntime.OrtValue) -> Sequence[Any]:
    if is_empty(x):
        return []
    x = _contents(x)
    if x.data_type().endswith(str(STRING.onnx_string)):
        raise CompatValueError("string tensors have no fixed size: measure the strings themselves")
    if not _is_sparse(x):
        return [x]
    native = getattr(x, "_tensor", x)
    layout, device = native.format.name, native.device_name().lower()
    if device != "cpu" or layout not in _SPARSE_INDICES:
        raise CompatValueError(f"onnxruntime hides the buffers of {layout} tensors on {device}")
    view_method, index_methods = _SPARSE_INDICES[layout]
    view = getattr(native, view_method)()
    return [x.values(), *(getattr(view, method)() for method in index_methods)]


def part_bytes(part: onnxruntime.OrtValue | np.ndarray) -> int:
    if isinstance(part, np.ndarray):
        return arrays.part_bytes(part)
    return adapters.byte_size(part)


def locate(part: onnxruntime.OrtValue | np.ndarray) -> Buffer:
    if isinstance(part, np.ndarray):
        return arrays.locate(part)
    device, name, size = part.device_name().lower(), part.data_type(), part_bytes(part)
    if name in BY_NAME:  # a type that is newer than our table keeps onnxruntime's name
        name = BY_NAME[name].name
    address = part.data_ptr() if size else 0
    buffer = Buffer(part, device, name, address_space(device) or (device, address), address, size)
    source = getattr(part, "_numpy_obj", None)
    if isinstance(source, np.ndarray) and source.ctypes.data == buffer.start:
        buffer.keeps_alive(arrays.locate(source))  # the OrtValue borrows the memory
    return buffer
