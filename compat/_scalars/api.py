"""One number, kept as a double or narrowed on request."""

from typing import SupportsFloat, overload

from .._backends.dispatch import dtype_of
from .._core.annotations import IntegerType, Overflow, Underflow
from .._errors import check_choice
from .reading import exact_number, to_double


def as_double(value: SupportsFloat) -> float:
    """A Python, numpy or one-element tensor number as a `float`, never by way of float32.

    Reading a tensor on an accelerator syncs the host.

    >>> compat.as_double(torch.tensor([0.1], dtype=torch.float64)), compat.as_double(np.int8(3))
    (0.1, 3.0)
    """
    return to_double(value, "the value")


# The result is typed as an int for the integer types' names, and otherwise like the value.
@overload
def cast_scalar(  # type: ignore[overload-overlap]
    value: SupportsFloat,
    dtype: IntegerType,
    *,
    overflow: Overflow = ...,
    underflow: Underflow = ...,
) -> int: ...
@overload
def cast_scalar(
    value: SupportsFloat, dtype: object, *, overflow: Overflow = ..., underflow: Underflow = ...
) -> float: ...
@overload
def cast_scalar(
    value: complex, dtype: object, *, overflow: Overflow = ..., underflow: Underflow = ...
) -> complex: ...
def cast_scalar(
    value: object, dtype: object, *, overflow: Overflow = "raise", underflow: Underflow = "zero"
) -> complex:
    """The Python number that `dtype` would hold: the nearest one, with ties to even.

    Infinity and NaN stay as they are in a type that has them.

    Args:
        overflow: For a value past the type's range: "raise" an `OverflowError`, or "saturate" to
            the end of the range.
        underflow: For a non-zero value that rounds to zero: give "zero", "raise" a `ValueError`,
            or "saturate" to the smallest value of that sign.

    >>> compat.cast_scalar(0.1, "float16"), compat.cast_scalar(2.5, "int8")
    (0.0999755859375, 2)
    >>> compat.cast_scalar(1e9, "float16", overflow="saturate")
    65504.0
    >>> compat.cast_scalar(1e-8, "float16", underflow="saturate") == 2**-24
    True
    """
    from .._core.rounding import round_to

    check_choice("overflow mode", overflow, ("raise", "saturate"))
    check_choice("underflow mode", underflow, ("zero", "raise", "saturate"))
    return round_to(exact_number(value), dtype_of(dtype).packed, overflow, underflow)
