"""Checked casts of arrays and nested lists. The result is contiguous and in native byte order."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._backends.dispatch import find_backend, numbers_in
from .._backends.numpy.values import describe
from .._core.dtypes import DType
from .._core.formats import FLOAT_FORMATS, integer_range
from .._core.rounding import round_to
from .._errors import CompatError, CompatOverflowError, CompatTypeError, CompatValueError, quote
from .._scalars.reading import exact_number

_FRACTION = "is not a whole number"
_OVERFLOW = "is out of its range"


def cast(array: np.ndarray, target: DType) -> np.ndarray:
    """Round to a float type, or convert exactly to an integer one. bfloat16 comes as bit patterns.

    The caller adds the names of the input and the types to any error.
    """
    if target.in_numpy and array.dtype == target.name:
        return np.require(array, requirements="CA")
    if array.dtype.kind in "OSUT":
        array = _from_objects(array, target)
    elif array.dtype.kind == "V" and describe(array.dtype).kind in ("float", "int", "uint"):
        array = array.astype(np.float64)  # one of ml_dtypes' narrow types
    if array.dtype.kind not in ("biufc" if target.kind == "complex" else "biuf"):
        raise CompatTypeError(f"{quote(array.ravel()[:1].tolist())[1:-1]} is not a real number")

    with np.errstate(all="ignore"):
        if target.kind in ("bool", "int", "uint"):
            _check_integers(array, target)
            return np.require(array, target.name, "CA")
        is_bfloat16 = target.name == "bfloat16"
        result = np.require(
            _round_to_bfloat16(array) if is_bfloat16 else array,
            np.float32 if is_bfloat16 else target.name,
            "CA",
        )
        _refuse(array, np.isinf(result) & np.isfinite(array), CompatOverflowError, _OVERFLOW)
    return np.asarray(result.view(np.uint32) >> 16, np.uint16) if is_bfloat16 else result


def from_python(value: Any) -> np.ndarray:
    """A number or nested list as an array of the very same objects, so that none is narrowed."""
    try:
        return np.array(_unwrapped(value), dtype=object)
    except ValueError as error:
        raise CompatValueError(f"the list is not rectangular: {error}") from error


def _unwrapped(value: Any) -> Any:
    if isinstance(value, (list, tuple, range)):
        return [item if type(item) in (int, float) else _unwrapped(item) for item in value]
    backend = None if isinstance(value, (str, bytes)) else find_backend(value)
    if backend is None:
        return value
    return np.array(numbers_in(value), dtype=object).reshape(backend.shape_of(value)).tolist()


def _from_objects(array: np.ndarray, target: DType) -> np.ndarray:
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    if kinds <= {float, bool}:
        return array.astype(np.float64)
    if kinds == {int} and min(items) >= -(2**63) and max(items) < 2**63:
        return array.astype(np.int64)
    # No one numpy type holds such a mixture exactly, so each number is rounded on its own.
    held = [_held(item, target) for item in items]
    return np.array(held, target.name if target.in_numpy else np.float32).reshape(array.shape)


def _held(item: Any, target: DType) -> Any:
    if isinstance(item, list):
        raise CompatValueError(f"the list is not rectangular at {quote(item)}")
    number = exact_number(item, "each item")
    held = round_to(number, target, saturate=False)
    if target.kind in ("bool", "int", "uint") and held != number:
        raise CompatValueError(f"{quote(item)} {_FRACTION}")
    return held


def _check_integers(array: np.ndarray, target: DType) -> None:
    if array.size == 0:
        return
    if array.dtype.kind == "f":
        _refuse(
            array, ~np.isfinite(array) | (np.floor(array) != array), CompatValueError, _FRACTION
        )
    lowest, highest = integer_range(target)
    for extreme in (array.min(), array.max()):
        if not lowest <= int(extreme) <= highest:  # as Python ints, which compare exactly
            raise CompatOverflowError(f"{quote(extreme.item())} {_OVERFLOW}")


def _round_to_bfloat16(array: np.ndarray) -> np.ndarray:
    """Round in a type that holds the input exactly: by way of float32 would round twice."""
    format_ = FLOAT_FORMATS["bfloat16"]
    wide = array.astype(np.longdouble if array.dtype.kind in "iu" else np.float64)
    exponent = np.maximum(np.frexp(wide)[1] - 1, format_.min_exponent) - format_.mantissa
    rounded = np.ldexp(np.rint(np.ldexp(wide, -exponent)), exponent)
    return np.where(np.isnan(wide), np.nan, rounded)  # a NaN's payload may lie in the dropped bits


def _refuse(array: np.ndarray, is_bad: np.ndarray, error: type[CompatError], reason: str) -> None:
    if is_bad.any():
        raise error(f"{quote(array[is_bad][:1].tolist()[0])} {reason}")
