"""From any value, nested lists included, to a checked array.

The result is filled block by block: numpy converts each block, and no whole copy is made in a wider
type. Left to itself numpy would narrow numbers in silence, and read None as NaN.
"""

from __future__ import annotations

from itertools import chain
from typing import Any, Sequence

import numpy as np

from .._backends.onnxruntime import values
from .._core.buffers import product
from .._core.dtypes import DType
from .._core.limits import check_copy, check_depth, check_numbers, checked_length
from .._core.loaded import is_instance, is_ort_value, is_sharded_tensor, is_tensor
from .._core.rounding import round_to
from .._errors import CompatValueError, quote
from .._scalars.reading import exact_number
from .casting import NOT_WHOLE, cast

_BLOCK = 8192  # elements
_LISTS = (list, tuple, range)
_INTS = {int, np.int64}
_DOUBLES = {float, bool, np.float64, np.float32, np.float16}  # which a double holds exactly


def to_array(value: Any, target: DType) -> np.ndarray:
    """A contiguous array of the target type, or of bfloat16's bit patterns."""
    if isinstance(value, _LISTS):
        result = np.empty(_shape_of(value), target.name if target.in_numpy else np.uint16)
        _fill(result, value, target)
        return result
    array = _as_array(value)
    if array is None:
        return _one_by_one([value], target).reshape(())
    if not array.flags.c_contiguous:
        check_copy(array.size)
    if array.dtype.kind in "OSUT":
        check_numbers(array.size)
        return _from_numbers(array.ravel().tolist(), target).reshape(array.shape)
    return cast(array, target)


def _as_array(value: Any) -> np.ndarray | None:
    if is_tensor(value) or is_sharded_tensor(value):
        from . import tensors

        return tensors.copy_as_array(value)
    if is_ort_value(value):
        return values.to_array(value)
    if is_instance(value, "numpy.ma", "MaskedArray") and value.mask.any():
        raise CompatValueError("some of its elements are masked")
    if hasattr(type(value), "__array__"):
        return np.asarray(value)
    return None


def _shape_of(value: Any) -> list[int]:
    """By the first item at each depth. Filling checks the others against it."""
    shape: list[int] = []
    while isinstance(value, _LISTS):
        shape.append(checked_length(value))
        check_depth(len(shape))
        value = next(iter(value), None)
    check_numbers(product(max(length, 1) for length in shape))
    innermost = _as_array(value)
    if innermost is not None:
        shape += innermost.shape
    check_depth(len(shape))
    check_copy(product(max(length, 1) for length in shape))
    return shape


def _fill(result: np.ndarray, value: Any, target: DType) -> None:
    if not isinstance(value, _LISTS):
        array = to_array(value, target)
        if array.shape != result.shape:
            raise _not_rectangular(value)
        result[...] = array
        return
    if result.shape[:1] != (checked_length(value),):
        raise _not_rectangular(value)
    rows_at_once = _BLOCK // product(max(length, 1) for length in result.shape[1:])
    for start in range(0, len(value), max(rows_at_once, 1)):
        rows = value[start : start + max(rows_at_once, 1)]
        block = result[start : start + len(rows)]
        converted = None
        if rows_at_once:  # or one row is larger than a block
            converted = _from_rows(rows, block.shape[1:], target)
        if converted is not None:
            block[...] = converted.reshape(block.shape)
        else:
            for index, row in enumerate(rows):
                _fill(block[index, ...], row, target)


def _from_rows(items: Sequence[Any], shape: tuple[int, ...], target: DType) -> np.ndarray | None:
    """The elements of small rows that should each have this shape. None unless they are alike."""
    kinds = set(map(type, items))
    if not shape and kinds <= _INTS | _DOUBLES:
        return _from_numbers(items, target, kinds)
    if shape and kinds <= {list, tuple} and set(map(len, items)) == {shape[0]}:
        return _from_rows(list(chain.from_iterable(items)), shape[1:], target)
    are_numpy = all(kind is np.ndarray or issubclass(kind, np.number) for kind in kinds)
    if items and are_numpy and {(x.dtype, x.shape) for x in items} == {(items[0].dtype, shape)}:
        return to_array(np.array(items, items[0].dtype), target)
    return None


def _from_numbers(
    items: Sequence[Any], target: DType, kinds: set[type] | None = None
) -> np.ndarray:
    kinds = kinds or set(map(type, items))
    if not kinds <= _INTS | _DOUBLES:
        return _one_by_one(items, target)
    try:
        wide = np.array(items, np.int64 if kinds <= _INTS else np.float64)
    except OverflowError:
        return _one_by_one(items, target)
    if wide.dtype.kind == "i" or kinds <= _DOUBLES:
        return cast(wide, target)
    # A double may have rounded the largest ints, so each of those is converted by itself.
    past_53_bits = np.flatnonzero(np.frexp(wide)[1] > 53).tolist()
    large = [index for index in past_53_bits if type(items[index]) not in _DOUBLES]
    wide[large] = 0
    result = cast(wide, target)
    if large:
        result[large] = _one_by_one([items[index] for index in large], target)
    return result


def _one_by_one(items: Sequence[Any], target: DType) -> np.ndarray:
    held = [_held(item, target) for item in items]
    return cast(np.array(held, target.name if target.in_numpy else np.float32), target)


def _held(item: Any, target: DType) -> complex:
    if isinstance(item, _LISTS):
        raise _not_rectangular(item)
    number = exact_number(item, "each item")
    held = round_to(number, target)
    if target.kind in ("bool", "int", "uint") and held != number:
        raise CompatValueError(f"{quote(item)} {NOT_WHOLE}")
    return held


def _not_rectangular(item: object) -> CompatValueError:
    return CompatValueError(f"the list is not rectangular at {quote(item)}")
