"""From a value to its framework's adapter, without importing a framework that isn't loaded.

Everything a torch tensor passes through here must trace under torch.compile. On torch 2.1
that rules out caches keyed by type, `type()` of a computed tensor (so `__class__` is used),
`isinstance` of a dtype, and comparing a module with None.
"""

from __future__ import annotations

import sys

from .._core import dtypes
from .._errors import CompatTypeError, quote, type_name
from .._features.selection import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Protocol, Sequence

    from .._core.buffers import Buffer

    class Adapter(Protocol):
        """What each framework's values module provides."""

        def dtype_of(self, x: Any) -> dtypes.DType: ...
        def shape_of(self, x: Any) -> Sequence[int]: ...
        def numel(self, x: Any) -> int: ...
        def numbers(self, x: Any) -> list[Any]:
            """The elements, flat, as Python numbers. This copies, and syncs a device."""

        def parts(self, x: Any) -> Sequence[Any]:
            """The dense buffers that the value is made of."""

        def part_bytes(self, part: Any) -> int: ...
        def locate(self, part: Any) -> Buffer: ...


class _Shortcut:
    """The exact tensor types whose size can be read with no dispatch. Set once torch is seen."""

    def __init__(self) -> None:
        # Two distinct classes before as after, since this may be filled in during a trace.
        self.tensor: object = type("NoTensor", (), {})
        self.parameter: object = type("NoParameter", (), {})
        self.strided: object = None


shortcut = _Shortcut()

_ORT = "onnxruntime"
_ORT_NATIVE = "onnxruntime.capi.onnxruntime_pybind11_state"


def is_a(x: object, module: str, name: str) -> bool:
    """`isinstance`, against a class from a module that may be unloaded, too old or mocked."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and (x.__class__ is kind or isinstance(x, kind))


def is_sharded_tensor(x: object) -> bool:
    return is_a(x, "torch.distributed._shard.sharded_tensor", "ShardedTensor")


def is_ort_value(x: object) -> bool:
    return any(is_a(x, m, c) for m in (_ORT, _ORT_NATIVE) for c in ("OrtValue", "SparseTensor"))


def find_adapter(x: object) -> Adapter | None:
    if is_a(x, "torch", "Tensor") or is_sharded_tensor(x):  # which was once not a Tensor
        from .torch import values as torch_values

        return torch_values
    if is_a(x, "numpy", "ndarray") or is_a(x, "numpy", "generic"):
        from .numpy import values as numpy_values

        return numpy_values
    if is_ort_value(x):
        from .onnxruntime import values as ort_values

        return ort_values
    return None


def adapter_for(x: object) -> Adapter:
    adapter = find_adapter(x)
    if isinstance(adapter, type(None)):
        raise CompatTypeError(
            f"expected a torch tensor, a numpy array or an OrtValue, not {type_name(x)}: "
            "total_bytes measures containers, and dense_bytes a dtype with a shape"
        )
    return adapter


def dtype_of(x: Any) -> dtypes.DType:
    """The element type of a value, or the one that any spelling of a dtype stands for."""
    if is_a(x, "torch", "dtype"):
        from .torch import values as torch_values

        return torch_values.describe(x)
    if isinstance(x, str):  # before values, because numpy's strings are both
        return _from_name(x)
    adapter = find_adapter(x)
    return _from_other_spelling(x) if isinstance(adapter, type(None)) else adapter.dtype_of(x)


def _from_other_spelling(x: Any) -> dtypes.DType:
    if isinstance(x, int) and not isinstance(x, bool):
        return dtypes.from_onnx_number(x)
    if x is float or x is int or x is bool or x is complex:
        return dtypes.BY_NAME[
            {float: "float64", int: "int64", complex: "complex128"}.get(x, "bool")
        ]
    if is_a(x, "numpy", "dtype") or (isinstance(x, type) and _is_numpy_scalar_type(x)):
        from .numpy import values as numpy_values

        return numpy_values.describe(load("numpy").dtype(x))
    if is_a(x, _ORT, "NodeArg"):
        return dtypes.from_name(x.type)
    raise CompatTypeError(
        f"{type_name(x)} {quote(x)} has no dtype: pass a tensor, an array, an OrtValue, "
        "a dtype, or a name such as 'float32'"
    )


def _from_name(text: str) -> dtypes.DType:
    name = text.strip().lower()
    if name.startswith("torch.") and name not in dtypes.BY_NAME:
        newer = getattr(sys.modules.get("torch"), "__dict__", {}).get(name[len("torch.") :])
        if is_a(newer, "torch", "dtype"):
            return dtype_of(newer)
    return dtypes.from_name(text)


def _is_numpy_scalar_type(kind: type) -> bool:
    # Abstract types such as numpy.floating have no size, and are not among these.
    return kind in getattr(sys.modules.get("numpy"), "sctypeDict", {}).values()
