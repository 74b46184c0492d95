"""Every known element type, and the names and numbers that stand for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._errors import CompatValueError, quote

if TYPE_CHECKING:
    from typing import Literal

    Kind = Literal["bool", "int", "uint", "float", "complex", "other"]


class DType:
    """An element type. There is one object for each, so compare them with `is`.

    Args:
        name: A spelling that means this type alone, in any framework.
        kind: "other" is for strings, raw bits and quantized types, which hold no plain number.
        bits: The width of one element, or None if the width varies.
        onnx: The type's number and name in ONNX, if ONNX has the type.
        torch: Whether torch has the type, under the last part of `name`.
        numpy: Whether numpy has the type, under `name`.
    """

    def __init__(
        self,
        name: str,
        kind: Kind,
        bits: int | None,
        onnx: tuple[int, str] | None = None,
        torch: bool = True,
        numpy: bool = False,
    ) -> None:
        self.name = name
        self.kind = kind
        self._bits = bits
        self.onnx_number = onnx and onnx[0]
        self.onnx_string = onnx and f"tensor({onnx[1]})"
        self.torch_name = name.rpartition(".")[2] if torch else None
        self.in_numpy = numpy
        # For a narrow type that takes a byte an element: ONNX's packed type of the same values.
        self.packed = self

    def bits(self) -> int:
        if self._bits is None:
            raise CompatValueError(
                f"{self.name} elements have no fixed size: measure the items one by one"
            )
        return self._bits

    def bytes_for(self, count: int) -> int:
        """The bytes that `count` elements take, packed end to end."""
        bits = self.bits()
        # Whole bytes need no rounding, which keeps a symbolic count a plain product.
        if bits % 8 == 0:
            return count * (bits // 8)
        return (count * bits + 7) // 8


STRING = DType("string", "other", None, (8, "string"), torch=False)

_DTYPES = (
    STRING,
    DType("bool", "bool", 8, (9, "bool"), numpy=True),
    DType("int8", "int", 8, (3, "int8"), numpy=True),
    DType("int16", "int", 16, (5, "int16"), numpy=True),
    DType("int32", "int", 32, (6, "int32"), numpy=True),
    DType("int64", "int", 64, (7, "int64"), numpy=True),
    DType("uint8", "uint", 8, (2, "uint8"), numpy=True),
    DType("uint16", "uint", 16, (4, "uint16"), numpy=True),
    DType("uint32", "uint", 32, (12, "uint32"), numpy=True),
    DType("uint64", "uint", 64, (13, "uint64"), numpy=True),
    DType("float16", "float", 16, (10, "float16"), numpy=True),
    DType("float32", "float", 32, (1, "float"), numpy=True),
    DType("float64", "float", 64, (11, "double"), numpy=True),
    DType("complex64", "complex", 64, (14, "complex64"), numpy=True),
    DType("complex128", "complex", 128, (15, "complex128"), numpy=True),
    DType("bfloat16", "float", 16, (16, "bfloat16")),
    DType("float8_e4m3fn", "float", 8, (17, "float8e4m3fn")),
    DType("float8_e4m3fnuz", "float", 8, (18, "float8e4m3fnuz")),
    DType("float8_e5m2", "float", 8, (19, "float8e5m2")),
    DType("float8_e5m2fnuz", "float", 8, (20, "float8e5m2fnuz")),
    DType("float8_e8m0fnu", "float", 8, (24, "float8e8m0")),
    # Types that only ONNX has. It packs several elements into a byte.
    DType("tensor(uint4)", "uint", 4, (21, "uint4"), torch=False),
    DType("tensor(int4)", "int", 4, (22, "int4"), torch=False),
    DType("tensor(uint2)", "uint", 2, (25, "uint2"), torch=False),
    DType("tensor(int2)", "int", 2, (26, "int2"), torch=False),
    DType("float4e2m1", "float", 4, (23, "float4e2m1"), torch=False),
    DType("float6e2m3", "float", 6, (27, "float6e2m3"), torch=False),
    DType("float6e3m2", "float", 6, (28, "float6e3m2"), torch=False),
    # Types that only torch has. Its narrow integers take a byte each. quint2x4 and quint4x2 pack.
    *(DType(f"torch.int{width}", "int", 8) for width in range(1, 8)),
    *(DType(f"torch.uint{width}", "uint", 8) for width in range(1, 8)),
    DType("float8_e5m3fnu", "float", 8),
    DType("complex32", "complex", 32),
    DType("bcomplex32", "complex", 32),
    DType("quint2x4", "other", 2),
    DType("quint4x2", "other", 4),
    *(DType(name, "other", 8) for name in ("qint8", "quint8", "float4_e2m1fn_x2")),
    *(DType(name, "other", 8) for name in ("bits8", "bits1x8", "bits2x4", "bits4x2")),
    DType("bits16", "other", 16),
    DType("qint32", "other", 32),
)

_SHORT_NAMES = {"half": "float16", "double": "float64", "short": "int16", "long": "int64"}
_ALIASES = {
    **{p + k: v for k, v in _SHORT_NAMES.items() for p in ("", "torch.", "numpy.", "np.")},
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "single": "float32",
    "fp64": "float64",
    "torch.float": "float32",
    "torch.int": "int32",
    "torch.chalf": "complex32",
    "torch.cfloat": "complex64",
    "torch.cdouble": "complex128",
    # safetensors' names
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (16, 32, 64)},
    **{f"f8_{name}": f"float8_{name}" for name in ("e5m2", "e4m3fnuz", "e5m2fnuz")},
    "f8_e4m3": "float8_e4m3fn",
    "f8_e8m0": "float8_e8m0fnu",
    "f6_e2m3": "float6e2m3",
    "f6_e3m2": "float6e3m2",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
}
# safetensors' names count bits. In lower case they are numpy's codes, which count bytes.
_SAFETENSORS_CAPITALS = {"I8": "int8", "U8": "uint8", "F4": "float4e2m1", "F16": "float16"}
# ml_dtypes' narrow types, which take a byte an element, each with its packed type in ONNX.
_ML_DTYPES = {
    "float4_e2m1fn": "float4e2m1",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    **{name: f"tensor({name})" for name in ("int2", "int4", "uint2", "uint4")},
}

# Names that mean different types in different frameworks, each with what to write in its place.
_AMBIGUOUS = {
    "float": "'float32' or 'float64'",
    "int": "'int32' or 'int64'",
    "uint": "'uint32' or 'uint64'",
    "byte": "'int8' or 'uint8'",
    "complex": "'complex64' or 'complex128'",
    **{
        name.lower(): f"{name!r} or {meant!r} for safetensors' type, or pass numpy's dtype object"
        for name, meant in _SAFETENSORS_CAPITALS.items()
    },
    **dict.fromkeys(("fp8", "float8"), "'float8_e4m3fn', 'float8_e5m2' or another full name"),
    **{
        name: f"'tensor({name})', which is packed, or 'torch.{name}', which takes a byte"
        for name in ("int2", "int4", "uint2", "uint4")
    },
}


def _index() -> dict[str, DType]:
    """Every spelling that is not ambiguous, with its type."""
    index = {}
    for dtype in _DTYPES:
        spellings = [dtype.name]
        if dtype.onnx_string:
            spellings += [dtype.onnx_string, dtype.onnx_string[len("tensor(") : -len(")")]]
        if dtype.torch_name:
            spellings += [f"torch.{dtype.torch_name}", dtype.torch_name]
        if dtype.in_numpy:
            spellings += [f"numpy.{dtype.name}", f"np.{dtype.name}"]
        index.update({name: dtype for name in spellings if name not in _AMBIGUOUS})
    return {**index, **{alias: index[name] for alias, name in _ALIASES.items()}}


def _unpacked(name: str, packed: DType) -> DType:
    is_in_torch = packed.kind != "float"
    dtype = DType(name, packed.kind, 8, torch=is_in_torch)
    dtype.packed = packed
    return dtype


BY_NAME = _index()
UNPACKED = {name: _unpacked(name, BY_NAME[packed]) for name, packed in _ML_DTYPES.items()}
BY_NAME.update({name: dtype for name, dtype in UNPACKED.items() if name not in _AMBIGUOUS})
_BY_NUMBER = {dtype.onnx_number: dtype for dtype in _DTYPES if dtype.onnx_number}


def from_name(text: str) -> DType:
    """The type that a name such as "bf16", "torch.half" or "tensor(float)" stands for."""
    name = _SAFETENSORS_CAPITALS.get(text.strip(), text.strip().lower())
    if name.startswith("optional(") and name.endswith(")"):
        name = name[len("optional(") : -1]
    name = name.replace("sparse_tensor(", "tensor(")
    if name in BY_NAME:
        return BY_NAME[name]
    if name in _AMBIGUOUS:
        raise CompatValueError(f"{quote(text)} depends on the framework: write {_AMBIGUOUS[name]}")
    if name.startswith(("seq(", "map(")):
        raise CompatValueError(f"{quote(text)} is a sequence or a map, not an element type")
    raise CompatValueError(
        f"unknown dtype {quote(text)}: pass the dtype object itself, "
        "or a name such as 'float32', 'torch.bfloat16' or 'tensor(int64)'"
    )


def from_onnx_number(number: int) -> DType:
    if number not in _BY_NUMBER:
        raise CompatValueError(
            f"unknown ONNX element type {quote(number)}: use 1 to {max(_BY_NUMBER)}, or a name"
        )
    return _BY_NUMBER[number]
