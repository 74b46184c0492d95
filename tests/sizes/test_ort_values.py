import pytest

import compat
import onnx_models
from helpers import refused, run_code
from releases import avoids, has, needs, require

ort, np = require("onnxruntime"), require("numpy")

pytestmark = pytest.mark.needs("OrtValue")
SIZES = (compat.byte_size, compat.dense_bytes, compat.storage_bytes)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_dense(shape):
    array = np.ones(shape, np.float32)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert [size(value) for size in SIZES] == [len(array.tobytes())] * 3
    assert compat.byte_size(value._ortvalue) == len(array.tobytes())


def test_a_value_over_part_of_an_array():
    array = np.ones((10, 10), np.float32)
    value = ort.OrtValue.ortvalue_from_numpy(array[:2])
    assert [size(value) for size in SIZES] == [80, 80, 400]
    assert compat.bytes_breakdown([value, array[1:3]]) == {("cpu", "float32"): 120}


@pytest.mark.parametrize(
    ("constructor", "indices", "expected"),
    [
        ("sparse_coo_from_numpy", [[0, 4, 8]], 12 + 24),
        ("sparse_coo_from_numpy", [[[0, 0], [1, 1], [2, 2]]], 12 + 48),
        ("sparse_csr_from_numpy", [[0, 1, 2], [0, 1, 2, 3]], 12 + 24 + 32),
    ],
)
def test_sparse(constructor, indices, expected):
    needs("SparseTensor")
    make = getattr(ort.SparseTensor, constructor)
    arrays = [np.ones(3, np.float32), *map(np.array, indices)]
    sparse = make(np.array([3, 3]), *arrays, ort.OrtDevice.make("cpu", 0))
    for value in (sparse, ort.OrtValue.ort_value_from_sparse_tensor(sparse)):
        assert [size(value) for size in SIZES] == [expected, 36, expected]
        assert compat.total_bytes([value, arrays]) == expected
        with refused(ValueError, "cannot read the elements of a sparse"):
            compat.coerce_feeds(onnx_models.identity(onnx_models.DOUBLE), {"x": value})


def test_block_sparse_hides_its_indices():
    needs("SparseTensor")
    native = ort.capi._pybind_state.SparseTensor
    arrays = np.ones((2, 2, 1), np.float32), np.zeros((2, 1), np.int32)
    device = ort.OrtDevice.make("cpu", 0)._get_c_device()
    value = native.blocksparse_from_numpy([4, 4], *arrays, device)
    with pytest.raises(RuntimeError):  # a release that shows them should get an answer
        value.get_blocksparse_data().indices()
    assert compat.dense_bytes(value) == 64
    for size in (compat.byte_size, compat.storage_bytes, compat.total_bytes):
        with refused(ValueError, "hides the buffers of ORT_SPARSE_BLOCK_SPARSE tensors"):
            size(value)


# Each of these makes a value whose own methods segfault or mislead.
MEASURE = """
import numpy as np, compat
from onnx_models import *

def output_of(model_session, feeds, run=True):
    binding = model_session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("y")
    if run:
        model_session.run_with_iobinding(binding)
    return binding, binding.get_outputs()[0]

ones = {{"x": np.ones((1, 2), np.float32)}}
floats = {{"x": tensor(FLOAT)}}
owner, value = {make}
for size in "byte_size dense_bytes storage_bytes total_bytes numel element_size as_double".split():
    try:
        print(getattr(compat, size)(value))
    except compat.CompatError as error:
        print(error)
"""
EMPTY_OPTIONAL = """None, session(model(
    [node("Optional", [], ["y"], type=tensor(FLOAT))], {}, {"y": optional(tensor(FLOAT))},
    ir=8, opset=15)).run_with_ort_values(["y"], {})[0]"""
UNRUN = "output_of(identity(FLOAT), {}, run=False)"
SEQUENCE = """output_of(session(model(
    [node("SequenceConstruct", ["x"], ["y"])], floats, {"y": sequence(tensor(FLOAT))},
    ir=6, opset=11)), ones)"""
MAPS = """output_of(session(model(
    [node("ZipMap", ["x"], ["y"], "ai.onnx.ml", classlabels_strings=["a", "b"])], floats,
    {"y": sequence(mapping(STRING, tensor(FLOAT)))})), ones)"""
STRINGS = """output_of(session(model(
    [node("Cast", ["x"], ["y"], to=STRING)], floats, {"y": tensor(STRING)},
    ir=4, opset=9)), ones)"""


def measure(make):
    return run_code(MEASURE.format(make=make)).splitlines()


EMPTY = "the OrtValue is an empty optional or an output that has not run"
NO_TENSOR = "the OrtValue is a sequence, a map or an output that has not run, and not a tensor"
NOTHING = ["0", EMPTY, "0", "0", EMPTY, EMPTY, EMPTY]


def test_an_empty_optional():
    needs("optionals")
    avoids("empty optionals")
    assert measure(EMPTY_OPTIONAL) == NOTHING


def test_an_output_that_has_not_run():
    can_tell = has("optionals")
    assert measure(UNRUN) == (NOTHING if can_tell else [NO_TENSOR] * 7)


@pytest.mark.parametrize("make", [SEQUENCE, MAPS], ids=["sequence", "maps"])
def test_a_value_that_is_no_tensor(make):
    assert measure(make) == [NO_TENSOR] * 7


def test_strings():
    *sizes, count, element_size, _ = measure(STRINGS)
    assert all("no fixed size" in answer for answer in [*sizes, element_size])
    assert count == "2"
