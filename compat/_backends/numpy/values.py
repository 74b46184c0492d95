"""Measuring numpy arrays and scalars."""

from __future__ import annotations

import mmap
from typing import TYPE_CHECKING, Sequence

import numpy as np

from ..._core.buffers import Buffer, footprint, product
from ..._core.dtypes import BY_NAME, STRING, UNPACKED, DType
from ..._core.loaded import is_tensor
from ..._errors import CompatValueError

if TYPE_CHECKING:
    from ..._core.dtypes import Kind

_KINDS: dict[str, Kind] = {"f": "float", "c": "complex"}
_described: dict[np.dtype, DType] = {}  # numpy builds a dtype's name anew each time, slowly


def describe(dtype: np.dtype) -> DType:
    if dtype.kind in "SUT" or dtype.hasobject:
        return STRING  # object arrays are how numpy and onnxruntime exchange strings
    if dtype not in _described:
        listed = UNPACKED.get(dtype.name) or BY_NAME.get(dtype.name)
        if listed is None or listed.bits() != 8 * dtype.itemsize:
            kind = _KINDS.get(dtype.kind, "other")
            listed = DType(dtype.name, kind, 8 * dtype.itemsize, torch=False, numpy=True)
        _described[dtype] = listed
    return _described[dtype]


def dtype_of(x: np.ndarray) -> DType:
    return describe(x.dtype)


def shape_of(x: np.ndarray) -> Sequence[int]:
    return tuple(x.shape)


def numel(x: np.ndarray) -> int:
    return product(x.shape)


def numbers(x: np.ndarray) -> list[complex]:
    if dtype_of(x).kind == "other":
        raise CompatValueError(f"an array of {x.dtype} holds no plain numbers")
    return list(np.ravel(x).tolist())


def parts(x: np.ndarray) -> Sequence[np.ndarray]:
    dtype_of(x).bits()  # refuses strings and objects, which have no fixed size
    if type(x) is np.ndarray:
        return [x]
    mask = getattr(x, "mask", None)  # a masked array keeps a second buffer
    if isinstance(mask, np.ndarray):
        return [np.asarray(x), mask]
    return [np.asarray(x)]


def part_bytes(part: np.ndarray) -> int:
    return dtype_of(part).bytes_for(part.size)


def locate(part: np.ndarray) -> Buffer:
    buffer = _extent(part)
    buffer.keeps_alive(_outermost(part))
    return buffer


def _extent(array: np.ndarray) -> Buffer:
    start, name = array.__array_interface__["data"][0], dtype_of(array).name
    if part_bytes(array) == 0:
        return Buffer(array, "cpu", name, "cpu", start, 0)
    where = footprint(start, array.itemsize, array.shape, array.strides)
    return Buffer(array, "cpu", name, "cpu", *where)


def _outermost(array: np.ndarray) -> Buffer:
    """Follow the chain of views to the outermost memory whose extent can be known."""
    owner: object = array
    while owner is not None:
        if isinstance(owner, np.ndarray):
            array = owner
        elif isinstance(owner, (bytes, bytearray, mmap.mmap)):
            array = np.frombuffer(owner, np.uint8)
        elif is_tensor(owner):  # from tensor.numpy()
            from ..torch import values as tensors

            return tensors.locate(owner)
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return _extent(array)
