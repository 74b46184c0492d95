"""Questions about an element type, asked of a value or of any spelling of a dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from .._backends.dispatch import dtype_of
from .._core.annotations import NumpyDType, Target, TorchDType
from .._core.dtypes import STRING, UNPACKED, DType
from .._core.loaded import is_instance, shortcut
from .._errors import CompatValueError, check_choice
from .._features.selection import load

if TYPE_CHECKING:
    from typing import Literal


def element_bits(x: object) -> int:
    """Bits that one element takes in its own framework. `x` is a value or a dtype.

    >>> [compat.element_bits(x) for x in ("tensor(int4)", "torch.int4", "bool", " BF16 ", float)]
    [4, 8, 8, 16, 64]
    """
    return sized_dtype(x).bits()


def element_size(x: Any) -> int:
    """Bytes that one element takes, rounded up. `x` is a value or a dtype.

    >>> compat.element_size(torch.zeros(3)), compat.element_size("tensor(int4)")
    (4, 1)
    """
    if x.__class__ is shortcut.tensor or x.__class__ is shortcut.parameter:
        return x.itemsize  # type: ignore[no-any-return]
    return sized_dtype(x).bytes_for(1)


def sized_dtype(x: Any) -> DType:
    """`dtype_of` for a question about size alone, to which every float8 has one answer."""
    # torch 2.1 cannot trace `isinstance` of a dtype.
    is_name = not is_instance(x, "torch", "dtype") and isinstance(x, str)
    if is_name and x.strip().lower() in ("float8", "fp8"):
        return dtype_of("float8_e5m2")
    return dtype_of(x)


@overload
def convert_dtype(x: object, to: Literal["torch"]) -> TorchDType: ...
@overload
def convert_dtype(x: object, to: Literal["numpy"]) -> NumpyDType: ...
@overload
def convert_dtype(x: object, to: Literal["onnx"]) -> int: ...
@overload
def convert_dtype(x: object, to: Literal["onnxruntime"]) -> str: ...
def convert_dtype(x: object, to: Target) -> object:
    """The dtype of `x` for "torch", "numpy", "onnx" (a number) or "onnxruntime" (a type string).

    A type with no exact counterpart is refused, never replaced by a near one. ml_dtypes' narrow
    types and ONNX's are counterparts, though only ONNX packs them.

    >>> compat.convert_dtype("tensor(double)", "torch"), compat.convert_dtype("fp16", "onnx")
    (torch.float64, 10)
    """
    check_choice("target", to, ("torch", "numpy", "onnx", "onnxruntime"))
    dtype = dtype_of(x)
    found: object
    if to == "torch":
        found = dtype.torch_name and getattr(load("torch"), dtype.torch_name, None)
    elif to == "numpy":
        found = _numpy_dtype(dtype)
    elif to == "onnx":
        found = dtype.packed.onnx_number
    else:
        found = dtype.packed.onnx_string
    if found is None:
        raise CompatValueError(f"{dtype.name} has no {to} counterpart here: convert the data first")
    return found


def _numpy_dtype(dtype: DType) -> object:
    numpy = load("numpy")
    if dtype is STRING:
        return numpy.dtype("object")
    if dtype.in_numpy:
        return numpy.dtype(dtype.name)
    # ml_dtypes, once imported, teaches numpy bfloat16 and the narrower types.
    for name, unpacked in UNPACKED.items():
        if name in numpy.sctypeDict and (dtype is unpacked.packed or dtype.torch_name == name):
            return numpy.dtype(name)
    if dtype.kind == "float" and dtype.name in numpy.sctypeDict:
        return numpy.dtype(dtype.name)
    return None
