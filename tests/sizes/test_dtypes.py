import pytest

import compat
import onnx_models
from compat._core import dtypes
from helpers import quietly, refused
from releases import has_fault, needs, require

# From onnx.proto: each element type's name and bits, in the order of their numbers.
ONNX = """
float:32 uint8:8 int8:8 uint16:16 int16:16 int32:32 int64:64 string:0 bool:8 float16:16 double:64
uint32:32 uint64:64 complex64:64 complex128:128 bfloat16:16 float8e4m3fn:8 float8e4m3fnuz:8
float8e5m2:8 float8e5m2fnuz:8 uint4:4 int4:4 float4e2m1:4 float8e8m0:8 uint2:2 int2:2 float6e2m3:6
float6e3m2:6
"""
ONNX_TYPES = [(n, e.split(":")[0], int(e.split(":")[1])) for n, e in enumerate(ONNX.split(), 1)]
# No release makes an OrtValue of complex or 6-bit numbers.
ALLOCATABLE = [row for row in ONNX_TYPES if row[2] not in (0, 6) and "complex" not in row[1]]
NUMPY_NAMES = """
bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128
""".split()


@pytest.mark.parametrize(("number", "name", "bits"), ONNX_TYPES)
def test_every_onnx_type(number, name, bits):
    spellings = [number, f"tensor({name})", f"optional(tensor({name}))", f"sparse_tensor({name})"]
    for spelling in spellings:
        assert compat.convert_dtype(spelling, "onnx") == number
        assert compat.convert_dtype(spelling, "onnxruntime") == f"tensor({name})"
        if name == "string":
            with refused(ValueError, "no fixed size"):
                compat.element_size(spelling)
            continue
        assert compat.element_bits(spelling) == bits
        assert compat.element_size(spelling) == -(-bits // 8)
        assert compat.dense_bytes(spelling, shape=(3, 3)) == -(-9 * bits // 8)


def measured_bits(torch, dtype):
    """From torch's own buffers, or from the name where the release cannot make one."""
    name = str(dtype)[len("torch.") :]
    with quietly():
        if name.startswith("q") and hasattr(torch, "quantize_per_tensor"):
            storage = torch.quantize_per_tensor(torch.zeros(8), 1.0, 0, dtype).storage()
        else:
            try:
                storage = torch.empty(8, dtype=dtype)
            except RuntimeError:
                return int("".join(filter(str.isdigit, name)))
            if not hasattr(storage, "untyped_storage"):
                return 8 * storage.element_size()
            storage = storage.untyped_storage()
        return storage.size() * storage.element_size()


def torch_dtypes(torch):
    return {name: each for name, each in vars(torch).items() if isinstance(each, torch.dtype)}


def test_every_dtype_of_the_installed_torch():
    torch = require("torch")
    found = torch_dtypes(torch)
    assert len(set(found.values())) >= 11
    for name, dtype in found.items():
        bits = measured_bits(torch, dtype)
        for spelling in (dtype, str(dtype), f"torch.{name}"):
            assert compat.element_bits(spelling) == bits, spelling
            assert compat.element_size(spelling) == -(-bits // 8)
            assert compat.convert_dtype(spelling, "torch") is dtype


def test_a_tensor_of_every_dtype():
    torch = require("torch")
    measured = 0
    for dtype in set(torch_dtypes(torch).values()):
        if str(dtype).startswith("torch.q"):
            continue  # test_tensors.py quantizes these properly
        try:
            with quietly():
                tensor = torch.empty(8, dtype=dtype)
        except RuntimeError:
            continue  # named by this release, but not implemented
        bits = measured_bits(torch, dtype)
        assert compat.element_bits(tensor) == 8 * compat.element_size(tensor) == bits
        assert compat.byte_size(tensor) == compat.dense_bytes(tensor) == bits, dtype
        if str(dtype) == "torch.complex32" and has_fault("complex32 storages"):
            with refused(ValueError, "does not show the storage"):
                compat.total_bytes(tensor)
        else:
            assert compat.storage_bytes(tensor) == compat.total_bytes(tensor) == bits, dtype
        measured += 1
    assert measured >= 8


def test_a_torch_dtype_newer_than_the_table(monkeypatch):
    torch = require("torch")
    monkeypatch.delitem(dtypes.BY_NAME, "torch.int16")
    if not hasattr(torch.int16, "itemsize"):
        with refused(ValueError, "cannot tell its size"):
            compat.element_bits(torch.int16)
        return
    assert compat.element_bits(torch.int16) == compat.element_bits("torch.int16") == 16
    assert compat.convert_dtype(torch.int16, "torch") is torch.int16
    assert compat.total_bytes(torch.zeros(3, dtype=torch.int16)) == 6


@pytest.mark.parametrize("name", [*NUMPY_NAMES, "longdouble", "datetime64[s]", ">f4", "i1,f8"])
def test_numpy_dtypes(name):
    np = require("numpy")
    array = np.zeros(3, name)
    size = len(array.tobytes()) // 3
    for spelling in (array, array[0], array.dtype):
        assert compat.element_size(spelling) == size
    if name in NUMPY_NAMES:
        for spelling in (name, f"np.{name}", array.dtype.type, compat.convert_dtype(name, "onnx")):
            assert compat.convert_dtype(spelling, "numpy") == array.dtype


def test_what_numpy_gives_no_size():
    np = require("numpy")
    for value in (np.array(["a"]), np.array([b"a"]), np.array([None]), np.dtype("O,f4")):
        with refused(ValueError, "no fixed size"):
            compat.element_size(value)
    with refused(TypeError, "has no dtype"):
        compat.element_size(np.floating)
    assert compat.convert_dtype("tensor(string)", "numpy") == np.dtype(object)


def test_ml_dtypes_take_a_byte_at_least():
    np, ml_dtypes = require("numpy"), require("ml_dtypes")
    assert compat.convert_dtype(np.zeros(1, ml_dtypes.bfloat16), "onnx") == 16
    assert compat.convert_dtype("bf16", "numpy") == ml_dtypes.bfloat16
    for dtype in (ml_dtypes.int4, ml_dtypes.float4_e2m1fn):
        assert compat.byte_size(np.zeros(4, dtype)) == 4


@pytest.mark.parametrize(
    ("spelling", "type_string"),
    [
        ("FP32", "float"),
        (" bf16 ", "bfloat16"),
        ("double", "double"),
        ("Half", "float16"),
        ("torch.float", "float"),
        ("torch.long", "int64"),
        ("float8_e4m3fn", "float8e4m3fn"),
        (float, "double"),
        (int, "int64"),
        (bool, "bool"),
        (complex, "complex128"),
    ],
)
def test_names_as_people_type_them(spelling, type_string):
    assert compat.convert_dtype(spelling, "onnxruntime") == f"tensor({type_string})"


@pytest.mark.parametrize(
    ("spelling", "error", "message"),
    [
        ("float", ValueError, "'float32' or 'float64'"),
        ("INT", ValueError, "'int32' or 'int64'"),
        ("int4", ValueError, r"'tensor\(int4\)'.*'torch.int4'"),
        ("float33", ValueError, "unknown dtype 'float33'"),
        ("torch.nn", ValueError, "unknown dtype"),
        ("seq(tensor(float))", ValueError, "sequence"),
        (0, ValueError, "unknown ONNX element type 0"),
        (99, ValueError, "unknown ONNX element type 99"),
        (True, TypeError, "bool True has no dtype"),
        (1.0, TypeError, "has no dtype"),
        (None, TypeError, "has no dtype"),
    ],
)
def test_refusals(spelling, error, message):
    with refused(error, message):
        compat.element_bits(spelling)


def test_no_near_match_is_passed_off_as_a_conversion():
    for spelling, to in [("torch.int4", "onnx"), ("tensor(int4)", "torch"), ("qint8", "onnx")]:
        with refused(ValueError, f"no {to} counterpart"):
            compat.convert_dtype(spelling, to)
    with refused(ValueError, "torch, numpy, onnx, onnxruntime"):
        compat.convert_dtype("float32", "jax")


def test_a_node_arg():
    require("onnxruntime")
    [arg] = onnx_models.identity(onnx_models.DOUBLE, ["batch", 3]).get_inputs()
    assert compat.element_size(arg) == 8
    assert compat.dense_bytes(arg, shape=[2, 3]) == 48
    with refused(TypeError, "give every dimension a size"):
        compat.dense_bytes(arg, shape=arg.shape)
    with refused(TypeError, "dense_bytes a dtype with a shape"):
        compat.byte_size(arg)


@pytest.mark.parametrize(("number", "name", "bits"), ALLOCATABLE)
def test_an_ort_value_of_every_type(number, name, bits):
    ort, np = require("onnxruntime"), require("numpy")
    needs("OrtValue", *([] if number < 14 else [f"OrtValues of {name}"]))
    make = ort.OrtValue.ortvalue_from_shape_and_type
    numpy_name = {"float": "float32", "double": "float64"}.get(name, name)
    # Some old builds know the 64-bit integers only by C's names.
    spelling = {"int64": "longlong", "uint64": "ulonglong"}.get(numpy_name, numpy_name)
    value = make([3, 3], np.dtype(spelling).type if numpy_name in NUMPY_NAMES else number)
    assert (compat.element_bits(value), compat.numel(value)) == (bits, 9)
    for size in (compat.byte_size, compat.dense_bytes, compat.storage_bytes, compat.total_bytes):
        assert size(value) == -(-9 * bits // 8)
    with compat.testing.override_version("onnxruntime", "1.6"):
        assert compat.byte_size(value) == -(-9 * bits // 8)


SAFETENSORS = """BOOL:bool U8:uint8 I8:int8 U16:uint16 I16:int16 U32:uint32 I32:int32 U64:uint64
I64:int64 F16:float16 BF16:bfloat16 F32:float F64:double C64:complex64 F8_E4M3:float8e4m3fn
F8_E5M2:float8e5m2 F8_E8M0:float8e8m0 F4:float4e2m1 F6_E2M3:float6e2m3 F6_E3M2:float6e3m2"""


@pytest.mark.parametrize("pair", SAFETENSORS.split())
def test_safetensors_names(pair):
    name, type_string = pair.split(":")
    assert compat.convert_dtype(name, "onnxruntime") == f"tensor({type_string})"
    if name in ("I8", "U8", "F4", "F16"):
        with refused(ValueError, "depends on the framework"):
            compat.element_size(name.lower())
    else:
        assert compat.element_bits(name.lower()) == compat.element_bits(name)


def test_every_float8_has_one_size():
    assert (compat.element_bits("float8"), compat.dense_bytes("FP8", shape=[3])) == (8, 3)
    with refused(ValueError, "depends on the framework"):
        compat.cast_scalar(1, "float8")


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("int4", 22),
        ("uint4", 21),
        ("int2", 26),
        ("float4_e2m1fn", 23),
        ("float6_e2m3fn", 27),
        ("float6_e3m2fn", 28),
    ],
)
def test_ml_dtypes_narrow_types(name, number):
    np, dtype = require("numpy"), getattr(require("ml_dtypes"), name)
    assert compat.convert_dtype(dtype, "onnx") == number
    assert compat.convert_dtype(number, "numpy") == compat.convert_dtype(dtype, "numpy") == dtype
    for value in [0, 1] if "int" in name else [0.3, -1.25, 2.6, 5]:
        assert compat.cast_scalar(value, dtype) == np.array(value, dtype).astype(float)
    with refused(OverflowError, "outside"):
        compat.cast_scalar(99, dtype)
