"""The numbers that each element type can hold."""

from __future__ import annotations

from typing import NamedTuple

from .dtypes import DType


class FloatFormat(NamedTuple):
    """A binary float. The defaults are IEEE 754's."""

    mantissa: int  # stored bits
    min_exponent: int  # of the smallest normal number
    largest: float
    has_inf: bool = True
    has_nan: bool = True
    has_negative_zero: bool = True
    unsigned_from: float | None = None  # the lowest value, if it has no sign


FLOAT_FORMATS = {
    "float64": FloatFormat(52, -1022, (2 - 2.0**-52) * 2.0**1023),
    "float32": FloatFormat(23, -126, (2 - 2.0**-23) * 2.0**127),
    "bfloat16": FloatFormat(7, -126, (2 - 2.0**-7) * 2.0**127),
    "float16": FloatFormat(10, -14, 65504.0),
    "float8_e5m2": FloatFormat(2, -14, 57344.0),
    "float8_e5m2fnuz": FloatFormat(2, -15, 57344.0, has_inf=False, has_negative_zero=False),
    "float8_e4m3fn": FloatFormat(3, -6, 448.0, has_inf=False),
    "float8_e4m3fnuz": FloatFormat(3, -7, 240.0, has_inf=False, has_negative_zero=False),
    "float8_e5m3fnu": FloatFormat(3, -14, 114688.0, has_inf=False, unsigned_from=0.0),
    "float8_e8m0fnu": FloatFormat(0, -127, 2.0**127, has_inf=False, unsigned_from=2.0**-127),
    "float6e3m2": FloatFormat(2, -2, 28.0, has_inf=False, has_nan=False),
    "float6e2m3": FloatFormat(3, 0, 7.5, has_inf=False, has_nan=False),
    "float4e2m1": FloatFormat(1, 0, 6.0, has_inf=False, has_nan=False),
}

COMPLEX_PARTS = {
    "complex128": "float64",
    "complex64": "float32",
    "complex32": "float16",
    "bcomplex32": "bfloat16",
}


def integer_range(dtype: DType) -> tuple[int, int]:
    """The lowest and highest value of a bool or integer type."""
    if dtype.kind == "bool":
        return 0, 1
    # From the name, since torch.int4 takes a byte but holds four bits.
    width = int("".join(filter(str.isdigit, dtype.name)))
    count = 1 << width
    if dtype.kind == "uint":
        return 0, count - 1
    return -count // 2, count // 2 - 1
