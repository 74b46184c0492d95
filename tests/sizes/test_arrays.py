import pytest

import compat
from helpers import refused
from releases import require

np = require("numpy")

SIZES = (compat.byte_size, compat.dense_bytes, compat.storage_bytes)


def table():
    return np.ones((10, 10), np.float32)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (table()[3:5], (80, 80, 400)),
        (table()[::-1, ::2].T, (200, 200, 400)),
        (table()[:, :0], (0, 0, 400)),
        (table()[2:].view(np.uint8)[0], (40, 40, 400)),
        (np.broadcast_to(np.ones(10, np.float32), (100, 10)), (4000, 4000, 40)),
        (np.lib.stride_tricks.as_strided(table()[1:], (3, 4), (4, 4)), (48, 48, 400)),
        (np.frombuffer(bytes(100), np.int16, 5, 20), (10, 10, 100)),
        (np.frombuffer(memoryview(bytearray(100))[20:30], np.int16), (10, 10, 100)),
        (np.float64(1), (8, 8, 8)),
        (np.ma.array(np.ones(4), mask=[0, 1, 0, 0]), (36, 32, 36)),
    ],
)
def test_views(array, expected):
    found = tuple(size(array) for size in SIZES)
    assert found == expected
    assert all(type(size) is int for size in found)


def test_a_memory_map(tmp_path):
    mapped = np.memmap(tmp_path / "file", np.float32, "w+", shape=(10, 10))
    assert [size(mapped[:2]) for size in SIZES] == [80, 80, 400]


def test_an_array_over_a_tensors_memory():
    assert compat.storage_bytes(require("torch").ones(10, 10)[:2].numpy()) == 400


def test_strings():
    for size in (*SIZES, compat.total_bytes):
        with refused(ValueError, "no fixed size"):
            size(np.array(["a", "bc"]))


def test_a_numpy_shape_does_not_wrap():
    assert compat.dense_bytes("float32", shape=np.array([2**40, 2**40])) == 2**82
