"""Measuring numpy arrays and scalars."""

from __future__ import annotations

import mmap
from typing import Any, Sequence

import numpy as np

from ..._core.buffers import Buffer, footprint, product
from ..._core.dtypes import BY_NAME, STRING, DType
from ..._errors import CompatValueError
from ..dispatch import find_adapter

_KINDS = {"f": "float", "c": "complex"}
_described: dict[Any, DType] = {}  # numpy builds a dtype's name anew each time, slowly


def describe(dtype: Any) -> DType:
    if dtype.kind in "SUT" or dtype.hasobject:
        return STRING  # object arrays are how numpy and onnxruntime exchange strings
    if dtype not in _described:
        listed = BY_NAME.get(dtype.name)
        # ml_dtypes shares some of ONNX's names, but gives every element a whole byte.
        if listed is None or listed.bits() != 8 * dtype.itemsize:
            kind = _KINDS.get(dtype.kind, "other")
            listed = DType(dtype.name, kind, 8 * dtype.itemsize, torch=False, numpy=True)
        _described[dtype] = listed
    return _described[dtype]


def dtype_of(x: Any) -> DType:
    return describe(x.dtype)


def shape_of(x: Any) -> Sequence[int]:
    return tuple(x.shape)


def numel(x: Any) -> int:
    return product(x.shape)


def numbers(x: Any) -> list[Any]:
    if dtype_of(x).kind == "other":
        raise CompatValueError(f"an array of {x.dtype} holds no plain numbers")
    return list(np.ravel(x).tolist())


def parts(x: Any) -> Sequence[Any]:
    if type(x) is np.ndarray:
        return [x]
    mask = getattr(x, "mask", None)  # a masked array keeps a second buffer
    return [np.asarray(x), mask] if isinstance(mask, np.ndarray) else [np.asarray(x)]


def part_bytes(part: Any) -> int:
    return dtype_of(part).bytes_for(part.size)


def locate(part: Any) -> Buffer:
    label = "cpu", dtype_of(part).name
    return Buffer(part, label, "cpu", *_footprint(part), allocation=_allocation(part))


def _footprint(array: Any) -> tuple[int, int, tuple[tuple[int, int], ...]]:
    start = array.__array_interface__["data"][0]
    if part_bytes(array) == 0:
        return start, 0, ()
    return footprint(start, array.itemsize, array.shape, array.strides)


def _allocation(array: Any) -> tuple[int, int]:
    """Follow the chain of views to the outermost memory whose extent can be known."""
    owner = array
    while owner is not None:
        if isinstance(owner, np.ndarray):
            array = owner
        elif isinstance(owner, (bytes, bytearray, mmap.mmap)):
            array = np.frombuffer(owner, np.uint8)
        elif hasattr(owner, "storage_offset"):  # from tensor.numpy()
            adapter = find_adapter(owner)
            if adapter is not None:
                return adapter.locate(owner).allocation
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return Buffer(array, ("cpu", ""), "cpu", *_footprint(array)).allocation
