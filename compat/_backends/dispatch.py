"""From a value to its framework's backend, without importing a framework that isn't loaded.

Everything a torch tensor passes through here must trace under torch.compile. On torch 2.1
that rules out caches keyed by type and `isinstance` of a dtype. On 2.1 and 2.2 it rules out
comparing a module with None, so `isinstance(backend, type(None))` stands for `backend is None`.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Sequence

from .._core import dtypes
from .._core.buffers import Buffer
from .._core.loaded import ORT, is_instance, is_ort_value, is_sharded_tensor, is_tensor
from .._errors import CompatTypeError, quote, type_name
from .._features.selection import load

if TYPE_CHECKING:
    from typing import Protocol
else:
    Protocol = object  # Python 3.7 lacks it


class Backend(Protocol):
    """What each framework's values module provides."""

    def dtype_of(self, x: Any) -> dtypes.DType: ...
    def shape_of(self, x: Any) -> Sequence[int]: ...
    def numel(self, x: Any) -> int: ...
    def parts(self, x: Any) -> Sequence[Any]:
        """The dense buffers that the value is made of."""

    def part_bytes(self, part: Any) -> int: ...
    def locate(self, part: Any) -> Buffer: ...


_PYTHON_TYPES = {"float": "float64", "int": "int64", "complex": "complex128", "bool": "bool"}


def find_backend(x: object) -> Backend | None:
    if is_tensor(x) or is_sharded_tensor(x):
        from .torch import values as torch_values

        return torch_values
    if is_instance(x, "numpy", "ndarray") or is_instance(x, "numpy", "generic"):
        from .numpy import values as numpy_values

        return numpy_values
    if is_ort_value(x):
        from .onnxruntime import values as ort_values

        return ort_values
    return None


def backend_for(x: object) -> Backend:
    backend = find_backend(x)
    if isinstance(backend, type(None)):
        raise CompatTypeError(
            f"expected a torch tensor, a numpy array or an OrtValue, not {type_name(x)}: "
            "total_bytes measures containers, and dense_bytes a dtype with a shape"
        )
    return backend


def numbers_in(x: Any) -> list[Any]:
    """A value's elements, flat, as Python numbers. This copies, and syncs a device."""
    if is_tensor(x) or is_sharded_tensor(x):
        from .torch import reading

        return reading.numbers(x)
    from .numpy import values as numpy_values

    if is_ort_value(x):
        from .onnxruntime import values as ort_values

        x = ort_values.to_array(x)
    return numpy_values.numbers(x)


def dtype_of(x: Any) -> dtypes.DType:
    """The element type of a value, or the one that any spelling of a dtype stands for."""
    if is_instance(x, "torch", "dtype"):
        from .torch import values as torch_values

        return torch_values.describe(x)
    if isinstance(x, str):  # before values, because numpy's strings are both
        return _from_name(x)
    backend = find_backend(x)
    if isinstance(backend, type(None)):
        return _from_other_spelling(x)
    return backend.dtype_of(x)


def _from_other_spelling(x: Any) -> dtypes.DType:
    if isinstance(x, int) and not isinstance(x, bool):
        return dtypes.from_onnx_number(x)
    if x is float or x is int or x is bool or x is complex:
        return dtypes.BY_NAME[_PYTHON_TYPES[x.__name__]]
    if is_instance(x, "numpy", "dtype") or (isinstance(x, type) and _is_numpy_scalar_type(x)):
        from .numpy import values as numpy_values

        return numpy_values.describe(load("numpy").dtype(x))
    if is_instance(x, ORT, "NodeArg"):
        return dtypes.from_name(x.type)
    raise CompatTypeError(
        f"{type_name(x)} {quote(x)} has no dtype: pass a tensor, an array, an OrtValue, "
        "a dtype, or a name such as 'float32'"
    )


def _from_name(text: str) -> dtypes.DType:
    name = text.strip().lower()
    if name.startswith("torch.") and name not in dtypes.BY_NAME:
        newer = getattr(sys.modules.get("torch"), "__dict__", {}).get(name[len("torch.") :])
        if is_instance(newer, "torch", "dtype"):
            return dtype_of(newer)
    return dtypes.from_name(text)


def _is_numpy_scalar_type(kind: type) -> bool:
    # Abstract types such as numpy.floating have no size, and are not among these.
    return kind in getattr(sys.modules.get("numpy"), "sctypeDict", {}).values()
