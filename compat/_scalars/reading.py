"""Reading one number from whatever holds it, with no loss."""

from __future__ import annotations

from operator import index
from typing import Any

from .._backends.dispatch import backend_for, find_backend, numbers_in
from .._core.dtypes import BY_NAME
from .._core.loaded import is_instance, is_tensor
from .._errors import CompatTypeError, CompatValueError, quote, type_name


def exact_number(value: Any, what: str = "the value") -> Any:
    """An int, a float, a complex, or something finer that has `as_integer_ratio`."""
    if type(value) in (int, float):
        return value
    backend = find_backend(value)
    if backend is not None:
        count = backend.numel(value)
        if count != 1:
            raise CompatValueError(f"{what} must be one number, but it has {count} elements")
        value = numbers_in(value)[0]
    if is_instance(value, "decimal", "Decimal") and value.is_snan():
        raise CompatValueError(f"{what} is a signalling NaN, which no operation may read")
    if (
        isinstance(value, (int, float, complex))
        or hasattr(type(value), "as_integer_ratio")
        or is_instance(value, "fractions", "Fraction")
    ):
        return value
    raise CompatTypeError(f"{what} must be a number, not {type_name(value)} {quote(value)}")


def to_double(value: object, what: str) -> float:
    number = exact_number(value, what)
    # Python rounds an int correctly, and torch.compile can trace that.
    if isinstance(number, float) or (isinstance(number, int) and -(2**62) < number < 2**62):
        return float(number)
    from .._core.rounding import as_real, round_to

    return round_to(as_real(number, what), BY_NAME["float64"]).real


def read_norm_type(norm_type: object) -> float:
    if not isinstance(norm_type, str):
        return to_double(norm_type, "norm_type")
    try:
        return float(norm_type)
    except ValueError:
        raise CompatValueError(
            f"norm_type must be a number or 'inf', not {quote(norm_type)}"
        ) from None


def read_flag(value: object, name: str) -> bool:
    """Like `bool`, but an array of several numbers, or a freed tensor, gets our own error."""
    if value is True or value is False or isinstance(find_backend(value), type(None)):
        return bool(value)
    return bool(exact_number(value, name))


def whole_number(value: Any) -> int | None:
    """None for what is not of an integer type."""
    if isinstance(value, int):
        return int(value)
    if is_tensor(value):  # its own __index__ would read freed memory
        if backend_for(value).numel(value) != 1:
            return None
        value = exact_number(value)
    try:
        return index(value)
    except TypeError:
        return None
