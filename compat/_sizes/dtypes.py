"""Questions about an element type, asked of a value or of any spelling of a dtype."""

from __future__ import annotations

from .._backends.dispatch import dtype_of
from .._core.annotations import overload
from .._core.dtypes import STRING
from .._core.loaded import shortcut
from .._errors import CompatValueError, check_choice
from .._features.selection import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    from .._core.annotations import NumpyDType, TorchDType


def element_bits(x: object) -> int:
    """Bits that one element takes in its own framework. `x` is a value or a dtype.

    >>> [compat.element_bits(x) for x in ("tensor(int4)", "torch.int4", "bool", " BF16 ", float)]
    [4, 8, 8, 16, 64]
    """
    return dtype_of(x).bits()


def element_size(x: Any) -> int:
    """Bytes that one element takes, rounded up. `x` is a value or a dtype.

    >>> compat.element_size(torch.zeros(3)), compat.element_size("tensor(int4)")
    (4, 1)
    """
    if x.__class__ is shortcut.tensor or x.__class__ is shortcut.parameter:
        return x.itemsize  # type: ignore[no-any-return]
    return dtype_of(x).bytes_for(1)


@overload
def convert_dtype(x: object, to: Literal["torch"]) -> TorchDType: ...
@overload
def convert_dtype(x: object, to: Literal["numpy"]) -> NumpyDType: ...
@overload
def convert_dtype(x: object, to: Literal["onnx"]) -> int: ...
@overload
def convert_dtype(x: object, to: Literal["onnxruntime"]) -> str: ...
@overload
def convert_dtype(x: object, to: str) -> object: ...
def convert_dtype(x: object, to: str) -> object:
    """The dtype of `x` for "torch", "numpy", "onnx" (a number) or "onnxruntime" (a type string).

    A type with no exact counterpart is refused, never replaced by a near one.

    >>> compat.convert_dtype("tensor(double)", "torch"), compat.convert_dtype("fp16", "onnx")
    (torch.float64, 10)
    """
    check_choice("target", to, ("torch", "numpy", "onnx", "onnxruntime"))
    dtype = dtype_of(x)
    found: object
    if to == "torch":
        found = dtype.torch_name and getattr(load("torch"), dtype.torch_name, None)
    elif to == "numpy":
        numpy = load("numpy")
        # ml_dtypes, once imported, teaches numpy bfloat16 and the float8s.
        is_taught = dtype.kind == "float" and dtype.name in numpy.sctypeDict
        name = "object" if dtype is STRING else dtype.name
        found = numpy.dtype(name) if dtype.in_numpy or is_taught or dtype is STRING else None
    else:
        found = dtype.onnx_number if to == "onnx" else dtype.onnx_string
    if found is None:
        raise CompatValueError(f"{dtype.name} has no {to} counterpart here: convert the data first")
    return found
