"""Checked casts of arrays. The result is contiguous and in native byte order."""

from __future__ import annotations

import numpy as np

from .._backends.numpy.values import describe
from .._core.dtypes import DType
from .._core.formats import FLOAT_FORMATS, integer_range
from .._errors import CompatError, CompatOverflowError, CompatTypeError, CompatValueError, quote

NOT_WHOLE = "is not a whole number"
_OVERFLOW = "is out of its range"


def cast(array: np.ndarray, target: DType) -> np.ndarray:
    """Round to a float type, or convert exactly to an integer one. bfloat16 comes as bit patterns.

    The caller adds the names of the input and the types to any error.
    """
    if target.in_numpy and array.dtype == target.name:
        return _contiguous(array, None)
    if target.name == "bfloat16" and array.dtype.name == "uint16":
        raise CompatTypeError(
            "uint16 may hold bit patterns or numbers. For bit patterns pass "
            "array.view(ml_dtypes.bfloat16), or a torch tensor's view(torch.bfloat16). "
            "For numbers pass array.astype('float32')"
        )
    if array.dtype.kind == "V" and describe(array.dtype).kind in ("float", "int", "uint"):
        array = array.astype(np.float64)  # one of ml_dtypes' narrow types
    is_real = array.dtype.kind in "biuf"
    if not is_real and not (array.dtype.kind == "c" and target.kind == "complex"):
        raise CompatTypeError(f"{quote(array.ravel()[:1].tolist())[1:-1]} is not a real number")

    with np.errstate(all="ignore"):
        if target.kind in ("bool", "int", "uint"):
            _check_integers(array, target)
            return _contiguous(array, target.name)
        if target.name == "bfloat16":
            result = _contiguous(_round_to_bfloat16(array), "float32")
        else:
            result = _contiguous(array, target.name)
        if np.isinf(result).any():
            _refuse(array, np.isinf(result) & np.isfinite(array), CompatOverflowError, _OVERFLOW)
    if target.name == "bfloat16":  # which is the upper half of a float32
        return np.asarray(result.view(np.uint32) >> 16, np.uint16)
    return result


def _contiguous(array: np.ndarray, dtype: str | None) -> np.ndarray:
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _check_integers(array: np.ndarray, target: DType) -> None:
    if array.size == 0:
        return
    if array.dtype.kind == "f":
        _refuse(
            array, ~np.isfinite(array) | (np.floor(array) != array), CompatValueError, NOT_WHOLE
        )
    lowest, highest = integer_range(target)
    for extreme in (array.min(), array.max()):
        if not lowest <= int(extreme) <= highest:  # as Python ints, which compare exactly
            raise CompatOverflowError(f"{quote(extreme.item())} {_OVERFLOW}")


def _round_to_bfloat16(array: np.ndarray) -> np.ndarray:
    """Round in a type that holds the input exactly: by way of float32 would round twice."""
    format_ = FLOAT_FORMATS["bfloat16"]
    wide_type = np.longdouble if array.dtype.kind in "iu" else np.float64
    wide: np.ndarray = array.astype(wide_type)
    exponent = np.maximum(np.frexp(wide)[1] - 1, format_.min_exponent) - format_.mantissa
    rounded = np.ldexp(np.rint(np.ldexp(wide, -exponent)), exponent)
    # A NaN's payload may lie in the dropped bits.
    return np.asarray(np.where(np.isnan(wide), np.nan, rounded))


def _refuse(array: np.ndarray, is_bad: np.ndarray, error: type[CompatError], reason: str) -> None:
    if is_bad.any():
        raise error(f"{quote(array[is_bad][:1].tolist()[0])} {reason}")
