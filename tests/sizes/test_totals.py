import argparse
import collections
import dataclasses
import importlib
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compat
from compat import bytes_breakdown, total_bytes
from compat._core.buffers import Buffer, footprint
from helpers import build, quietly, refused, torch_values
from releases import needs, require

np = require("numpy")


@pytest.fixture
def torch():
    return require("torch")


def tied_model(torch):
    model = torch.nn.Sequential(torch.nn.Embedding(10, 4), torch.nn.Linear(4, 10))
    model.register_buffer("steps", torch.zeros(3, dtype=torch.int64))
    return model


def tie(model):
    model[1].weight = model[0].weight
    return model


def test_tied_weights_count_once(torch):
    model = tie(tied_model(torch))
    model[0].weight.grad = torch.ones(10, 4)  # no part of a module
    for obj in (
        model,
        model.state_dict(),
        [model, model.state_dict()],
        model.state_dict().values(),
    ):
        assert bytes_breakdown(obj) == {("cpu", "float32"): 200, ("cpu", "int64"): 24}
        assert total_bytes(obj) == 224
    assert total_bytes(model.parameters()) == 200


def test_an_optimizer_is_its_parameters_and_state(torch):
    layer = torch.nn.Linear(4, 10)
    with quietly():
        optimizer = torch.optim.SGD(layer.parameters(), lr=0.1, momentum=0.9)
        assert total_bytes(optimizer) == 200
        layer(torch.ones(4)).sum().backward()
        optimizer.step()
    assert total_bytes(optimizer) == total_bytes([layer, optimizer]) == 400
    assert total_bytes(optimizer.state) == total_bytes(optimizer.state_dict()) == 200


def test_a_traced_module(torch):
    needs("jit.trace")
    with quietly():
        traced = torch.jit.trace(torch.nn.Sequential(torch.nn.Linear(4, 10)), torch.ones(1, 4))
    assert total_bytes(traced) == 200


def test_frameworks_share_memory(torch):
    array = np.ones(100, np.float32)
    mixed = {"a": array[:50], "b": (torch.from_numpy(array)[25:75], None, "text", 3, 1e-3)}
    assert total_bytes(mixed) == 300


def test_meta_tensors_are_tied_by_identity(torch):
    first, second = (build("meta", lambda: torch.empty(10, 10, device="meta")) for _ in range(2))
    assert bytes_breakdown([first, second, first, first[:2]]) == {("meta", "float32"): 800}
    needs("meta modules")
    assert total_bytes(tie(tied_model(torch).to("meta"))) == 224


def test_tied_meta_weights_through_a_state_dict(torch):
    needs("untyped storages")  # before it, a meta storage is out of reach
    assert total_bytes(tie(tied_model(torch).to("meta")).state_dict()) == 224


def test_fake_tensors_count_as_meta(torch):
    values = torch_values()
    assert bytes_breakdown([values.make("fake"), values.make("fake")]) == {("meta", "float32"): 800}


def test_no_more_than_a_storage_holds(torch):
    values = torch_values()
    assert total_bytes(values.make("expanded")) == total_bytes(values.make("windows")) == 40
    flat = torch.ones(100)
    views = [flat[:60], flat[60:], flat[::2]]  # as FSDP keeps them
    assert total_bytes(views) == 400
    values.freed(flat)
    assert (total_bytes(views), bytes_breakdown(views)) == (0, {})


def test_parts_are_listed_by_their_own_dtypes(torch):
    values = torch_values()
    assert bytes_breakdown(values.make("COO")) == {("cpu", "float32"): 12, ("cpu", "int64"): 48}
    assert total_bytes([torch.float32, torch.device("cpu"), torch.Size([3])]) == 0


def test_shared_bytes_of_two_dtypes_count_once():
    array = np.ones(10, np.float32)
    breakdown = bytes_breakdown([array[:5], array.view(np.uint8)[12:]])
    assert breakdown == {("cpu", "float32"): 20, ("cpu", "uint8"): 20}


def test_kinds_of_container():
    @dataclasses.dataclass
    class Batch:
        ids: object

    def four():
        return np.ones(4, np.uint8)

    containers = [Batch(four()), collections.deque([four()]), argparse.Namespace(weight=four())]
    containers += [collections.UserDict(a=four()), {1, "a"}, b"text", np.float32(1), np.dtype("f4")]
    assert total_bytes(containers) == 16
    assert total_bytes([]) == 0


@pytest.mark.parametrize("obj", [object(), 3, None, "text", bytearray(3)], ids=type)
def test_an_unsupported_object(obj):
    with refused(TypeError, f"cannot tell what memory a {type(obj).__name__} refers to"):
        total_bytes(obj)


def test_what_may_hide_tensors_is_refused_inside_a_container_too():
    generator = (np.ones(1) for _ in range(1))
    for obj in (object(), generator):
        with refused(TypeError, "cannot tell"):
            total_bytes({"nested": [obj]})
    assert len(list(generator)) == 1


def test_cycles_and_depth():
    cycle = [np.ones(3)]
    cycle.append({"self": cycle})
    assert total_bytes(cycle) == 24
    deep = np.ones(1)
    for _ in range(100_000):
        deep = [deep]
    assert total_bytes(deep) == 8
    while isinstance(deep, list):  # take it apart, as old Pythons free it by recursion
        deep = deep.pop()


def test_many_views_of_one_buffer():
    flat = np.ones(20_001, np.float32)
    assert total_bytes([flat[i : i + 2] for i in range(20_000)]) == 80_004


def test_large_strided_views():
    """Too many runs to list: exact where views are disjoint or covered, and never too low."""
    table = np.ones((20_000, 6), np.uint8)
    assert total_bytes([table[:, :2], table[:, :2]]) == 40_000
    assert total_bytes([table[:, :2], table[:, 3:5]]) == 80_000
    assert total_bytes([table[:, 1], table]) == 120_000
    assert 60_000 <= total_bytes([table[:, :2], table[:, 1:3]]) <= 80_000


dims = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), max_size=3)
views = st.tuples(st.integers(0, 1), st.integers(0, 30), dims, st.sampled_from([1, 2, 4]))


@settings(max_examples=300)
@given(st.lists(views, max_size=6), st.booleans())
@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_against_a_set_of_byte_addresses(framework, described, flipped):
    library = require(framework)
    memory = [np.zeros(512, np.uint8) for _ in range(2)]
    found, addresses = [], set()
    for which, offset, dims, size in described:
        shape, strides = [count for count, _ in dims], [stride for _, stride in dims]
        for index in itertools.product(*map(range, shape)):
            element = offset + sum(i * stride for i, stride in zip(index, strides))
            addresses.update((which, element * size + byte) for byte in range(size))
        typed = memory[which].view({1: np.uint8, 2: np.int16, 4: np.float32}[size])[offset:]
        if framework == "torch":
            found.append(library.from_numpy(typed).as_strided(shape, strides))
        else:
            view = np.lib.stride_tricks.as_strided(typed, shape, [s * size for s in strides])
            found.append(view[::-1] if flipped and shape else view)
    assert total_bytes(found) == len(addresses)
    assert total_bytes(found) <= sum(compat.byte_size(view) for view in found)


def test_columns_of_a_long_table_are_exact():
    table = np.empty((10**6, 12), np.uint8)
    assert total_bytes(np.split(table, 3, axis=1)) == 12 * 10**6
    assert total_bytes([table[:, :3], table[:, 2:4], table[:, 9:]]) == 7 * 10**6


def slices(longest):
    ends = st.none() | st.integers(-longest, longest)
    return st.builds(slice, ends, ends, st.sampled_from([1, 1, 2, 3, -1, 7]))


@settings(max_examples=300)
@given(st.lists(st.tuples(slices(2), slices(3), slices(3)), min_size=2, max_size=4))
def test_past_the_cap_a_view_of_a_counted_array_adds_nothing(indices):
    memory = np.zeros((30_000, 4, 4), np.uint8)
    *outer, inner = indices
    counted = [memory[rows.start :: rows.step, b, c] for rows, b, c in outer]
    for view in counted:
        view[...] = 1
    total = total_bytes(counted)
    assert total >= memory.sum()
    rows, b, c = inner
    assert total_bytes([*counted, counted[0][:: rows.step, b, c]]) == total


@settings(max_examples=1000)
@given(st.lists(st.tuples(st.integers(0, 12), dims), min_size=2, max_size=2))
def test_a_view_is_never_wrongly_taken_to_lie_inside_another(described):
    buffers, addresses = [], []
    for offset, dims in described:
        shape, strides = [count + 1 for count, _ in dims], [stride for _, stride in dims]
        buffers.append(Buffer(None, "cpu", "uint8", "cpu", *footprint(offset, 1, shape, strides)))
        indices = itertools.product(*map(range, shape))
        addresses.append({offset + int(np.dot(index, strides)) for index in indices})
    assert not buffers[0].is_inside(buffers[1]) or addresses[0] <= addresses[1]


def test_one_dtype_on_two_devices(torch):
    tensors = [build("meta", lambda: torch.empty(3, device="meta")), torch.ones(5)]
    assert bytes_breakdown(tensors) == {("meta", "float32"): 12, ("cpu", "float32"): 20}


def test_plain_tensors_on_two_gpus_are_kept_apart(torch, monkeypatch):
    """Meta tensors with made-up addresses stand in for a second device that has real ones."""
    reading = importlib.import_module("compat._backends.torch.reading")
    tensors = [build("meta", lambda: torch.empty(3, device="meta")), torch.ones(3)]
    needs("untyped storages")
    monkeypatch.setattr(reading, "quick_extent", lambda tensor: (64, 76))
    assert bytes_breakdown(tensors) == {("meta", "float32"): 12, ("cpu", "float32"): 12}
