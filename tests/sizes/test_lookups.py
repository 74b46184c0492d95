import operator

import pytest

from compat import params_bytes
from helpers import build, refused, torch_values
from releases import needs, require

np = require("numpy")

INDICES = [[1, 2, 2], [7, 9, 9]]


@pytest.mark.parametrize("rows", [10, 100, 10_000])
@pytest.mark.parametrize("framework", ["numpy", "torch", "onnxruntime"])
def test_a_lookup_reads_rows(framework, rows):
    path = {
        "numpy": "asarray",
        "torch": "from_numpy",
        "onnxruntime": "OrtValue.ortvalue_from_numpy",
    }
    if framework == "onnxruntime":
        needs("OrtValue")
    wrap = operator.attrgetter(path[framework])(require(framework))
    table = wrap(np.ones((rows, 16), np.float32))
    assert params_bytes(table) == rows * 64
    for indices in (INDICES, wrap(np.array(INDICES)), list(np.array(INDICES, np.uint8).ravel())):
        assert params_bytes(table, indices) == 384
        assert params_bytes(table, indices, unique=True) == 256


def test_edges():
    table = np.ones((10, 16), np.float32)
    assert params_bytes(table, []) == 0
    assert params_bytes(table, 3) == params_bytes(table, [-1, 9], unique=True) == 64
    assert params_bytes(table[:, 0], range(3)) == 12
    with refused(ValueError, "no rows"):
        params_bytes(np.float32(1), [0])


@pytest.mark.parametrize("indices", [[1, 2.0], [True], [None], "12", np.ones(2), np.ones(2, bool)])
def test_indices_that_are_not_integers(indices):
    with refused(TypeError, "indices must be integers"):
        params_bytes(np.ones((10, 16)), indices)


def test_a_quantized_row_brings_its_scale_and_zero_point():
    values = torch_values()
    assert params_bytes(values.make("qint8"), INDICES) == 60
    assert params_bytes(values.make("per-channel qint8"), INDICES) == 6 * (10 + 8 + 8)
    with refused(ValueError, "not stored as whole rows"):
        params_bytes(build("per-channel qint8", lambda: values.per_channel(axis=1)), INDICES)


@pytest.mark.parametrize(
    ("name", "message"),
    [("COO", "whole rows"), ("wrapper", "whole rows"), ("nested", "no single shape")],
)
def test_tables_without_plain_rows(name, message):
    table = torch_values().make(name)
    with refused(ValueError, message):
        params_bytes(table, [0])
