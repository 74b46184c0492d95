"""Rounding one exact number, once, to an element type. It is done in integers."""

from __future__ import annotations

from math import copysign, ldexp
from typing import Any

from .._errors import CompatOverflowError, CompatTypeError, CompatValueError, quote
from .dtypes import DType
from .formats import COMPLEX_PARTS, FLOAT_FORMATS, integer_range
from .loaded import is_instance

INF = float("inf")
_PAST_EVERY_RANGE = 1100  # as a power of two


def round_to(
    number: Any, dtype: DType, overflow: str = "raise", underflow: str = "zero"
) -> complex:
    """The nearest value of the type, with ties to even. The modes are those of `cast_scalar`."""
    if dtype.name in COMPLEX_PARTS:
        parts: tuple[Any, Any] = (number, 0)
        if isinstance(number, complex):
            parts = number.real, number.imag
        name = COMPLEX_PARTS[dtype.name]
        return complex(*(_round_float(part, name, overflow, underflow) for part in parts))
    number = as_real(number, f"a value for {dtype.name}")
    if dtype.name in FLOAT_FORMATS:
        return _round_float(number, dtype.name, overflow, underflow)
    if dtype.kind not in ("bool", "int", "uint"):
        raise CompatValueError(f"{dtype.name} is not a number format that a value can be cast to")
    if number != number:
        raise CompatValueError(f"{dtype.name} cannot hold NaN")
    count = _steps(number, 0, underflow, dtype.name)
    held = _within(count, *integer_range(dtype), overflow, number, dtype.name)
    return bool(held) if dtype.kind == "bool" else int(held)


def as_real(number: Any, what: str) -> Any:
    if isinstance(number, complex):
        raise CompatTypeError(f"{what} must be real, not {number}")
    return number


def _round_float(number: Any, name: str, overflow: str, underflow: str) -> float:
    format_ = FLOAT_FORMATS[name]
    if number != number:
        if not format_.has_nan:
            raise CompatValueError(f"{name} cannot hold NaN")
        return float("nan")
    if number in (INF, -INF) and format_.has_inf:
        return float(number)
    spacing = max(_exponent(number), format_.min_exponent) - format_.mantissa
    count = _steps(number, spacing, underflow, name)
    rounded = count << spacing if spacing >= 0 else ldexp(count, spacing)
    is_signed = format_.unsigned_from is None
    lowest = -format_.largest if is_signed else format_.unsigned_from
    held = float(_within(rounded, lowest, format_.largest, overflow, number, name))
    if held == 0 and is_signed and format_.has_negative_zero:
        return copysign(0.0, float(number))
    return held


def _exponent(number: Any) -> int:
    """Of the largest power of two that is not above the number's size."""
    top, bottom = _ratio(number)
    exponent = top.bit_length() - bottom.bit_length()
    return exponent - (abs(top) << max(-exponent, 0) < bottom << max(exponent, 0))


def _steps(number: Any, spacing: int, underflow: str, name: str) -> int:
    """The nearest whole number of steps of 2**`spacing`, with ties to even."""
    top, bottom = _ratio(number)
    top, bottom = top << max(-spacing, 0), bottom << max(spacing, 0)
    count, rest = divmod(top, bottom)
    is_tie = 2 * rest == bottom
    if 2 * rest > bottom or (is_tie and count % 2 == 1):
        count += 1
    if count or not top or underflow == "zero":
        return count
    if underflow == "raise":
        raise CompatValueError(f"{quote(number)} underflows: {name} would hold it as zero")
    return _sign(top)


def _within(value: Any, lowest: Any, highest: Any, overflow: str, given: Any, name: str) -> Any:
    if lowest <= value <= highest or overflow == "saturate":
        return min(max(value, lowest), highest)
    raise CompatOverflowError(f"{quote(given)} is outside {name}'s range, {lowest} to {highest}")


def _ratio(number: Any) -> tuple[int, int]:
    """The numerator and denominator of a number, or of a cheaper one that always rounds alike."""
    if number not in (INF, -INF):
        if is_instance(number, "decimal", "Decimal"):
            import decimal

            # Cut it to 1,200 digits, in a way that never makes a tie. A real tie has under 800.
            number = decimal.Context(1200, decimal.ROUND_05UP, -400, 400, traps=[]).plus(number)
        if hasattr(number, "denominator"):  # on Python 3.7 these have no as_integer_ratio
            top, bottom = number.numerator, number.denominator
        else:
            top, bottom = number.as_integer_ratio()
        if int(top).bit_length() - int(bottom).bit_length() < _PAST_EVERY_RANGE:
            return int(top), int(bottom)
    return _sign(number) << _PAST_EVERY_RANGE, 1


def _sign(number: Any) -> int:
    return 1 if number > 0 else -1
