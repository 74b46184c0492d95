"""The numbers that each element type can hold."""

from __future__ import annotations

from .dtypes import DType


class FloatFormat:
    """A binary float with `mantissa` stored bits, whose smallest normal is 2**`min_exponent`."""

    def __init__(self, mantissa: int, min_exponent: int, largest: float, has: str) -> None:
        self.mantissa = mantissa
        self.min_exponent = min_exponent
        self.largest = largest
        special = has.split()
        self.has_inf = "inf" in special
        self.has_nan = "nan" in special
        self.has_negative_zero = "-0" in special
        if "negatives" in special:
            self.lowest = -largest
        else:
            self.lowest = 0.0 if "0" in special else 2.0**min_exponent


_IEEE = "negatives 0 -0 inf nan"

FLOAT_FORMATS = {
    "float64": FloatFormat(52, -1022, (2 - 2.0**-52) * 2.0**1023, _IEEE),
    "float32": FloatFormat(23, -126, (2 - 2.0**-23) * 2.0**127, _IEEE),
    "bfloat16": FloatFormat(7, -126, (2 - 2.0**-7) * 2.0**127, _IEEE),
    "float16": FloatFormat(10, -14, 65504.0, _IEEE),
    "float8_e5m2": FloatFormat(2, -14, 57344.0, _IEEE),
    "float8_e5m2fnuz": FloatFormat(2, -15, 57344.0, "negatives 0 nan"),
    "float8_e4m3fn": FloatFormat(3, -6, 448.0, "negatives 0 -0 nan"),
    "float8_e4m3fnuz": FloatFormat(3, -7, 240.0, "negatives 0 nan"),
    "float8_e5m3fnu": FloatFormat(3, -14, 114688.0, "0 nan"),
    "float8_e8m0fnu": FloatFormat(0, -127, 2.0**127, "nan"),
    "float6e3m2": FloatFormat(2, -2, 28.0, "negatives 0 -0"),
    "float6e2m3": FloatFormat(3, 0, 7.5, "negatives 0 -0"),
    "float4e2m1": FloatFormat(1, 0, 6.0, "negatives 0 -0"),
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
    width = int(dtype.name.rpartition("int")[2].rstrip(")"))
    return (
        (0, (1 << width) - 1) if dtype.kind == "uint" else (-1 << width - 1, (1 << width - 1) - 1)
    )
