"""Rounding one exact number, once, to an element type."""

from __future__ import annotations

from .._errors import CompatOverflowError, CompatTypeError, CompatValueError, quote
from .dtypes import DType
from .formats import COMPLEX_PARTS, FLOAT_FORMATS, FloatFormat, integer_range

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

INF = float("inf")


def round_to(number: Any, dtype: DType, saturate: bool) -> int | float | complex:
    """Round an exact number to the nearest value of the type, with ties to even."""
    if dtype.name in COMPLEX_PARTS:
        parts = (number.real, number.imag) if isinstance(number, complex) else (number, 0)
        return complex(*(_round_float(part, COMPLEX_PARTS[dtype.name], saturate) for part in parts))
    number = as_real(number, f"a value for {dtype.name}")
    if dtype.name in FLOAT_FORMATS:
        return _round_float(number, dtype.name, saturate)
    if dtype.kind not in ("bool", "int", "uint"):
        raise CompatValueError(f"{dtype.name} is not a number format that a value can be cast to")
    if number != number:
        raise CompatValueError(f"{dtype.name} cannot hold NaN")
    lowest, highest = integer_range(dtype)
    rounded = number if number in (INF, -INF) else round(_fraction(number))
    held = int(_within(rounded, lowest, highest, saturate, number, dtype.name))
    return bool(held) if dtype.kind == "bool" else held


def _round_float(number: Any, name: str, saturate: bool) -> float:
    from math import copysign

    format_ = FLOAT_FORMATS[name]
    if number != number:
        if not format_.has_nan:
            raise CompatValueError(f"{name} cannot hold NaN")
        return float("nan")
    if number in (INF, -INF) and format_.has_inf:
        return float(number)
    rounded = float(number) if number in (INF, -INF) else _nearest(_fraction(number), format_)
    held = float(_within(rounded, format_.lowest, format_.largest, saturate, number, name))
    return copysign(0.0, float(number)) if held == 0 and format_.has_negative_zero else held


def _nearest(exact: Any, format_: FloatFormat) -> Any:
    two = _fraction(2)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    if abs(exact) < two**exponent:
        exponent -= 1
    spacing = two ** (max(exponent, format_.min_exponent) - format_.mantissa)
    return round(exact / spacing) * spacing


def _within(value: Any, lowest: Any, highest: Any, saturate: bool, given: Any, name: str) -> Any:
    if lowest <= value <= highest or saturate:
        return min(max(value, lowest), highest)
    raise CompatOverflowError(f"{quote(given)} is outside {name}'s range, {lowest} to {highest}")


def as_real(number: Any, what: str) -> Any:
    if isinstance(number, complex):
        raise CompatTypeError(f"{what} must be real, not {number}")
    return number


def _fraction(number: Any) -> Any:
    from fractions import Fraction

    return (
        Fraction(number)
        if isinstance(number, (int, Fraction))
        else Fraction(*number.as_integer_ratio())
    )
