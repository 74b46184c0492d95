import pytest

import compat
from helpers import build, quietly, refused, run_code, torch_values
from releases import has, needs, require

torch = require("torch")
values = torch_values()

SIZES = (compat.byte_size, compat.dense_bytes, compat.storage_bytes)


@pytest.mark.parametrize("name", values.KINDS)
def test_every_kind(name):
    value, expected = values.make(name), values.KINDS[name].sizes
    found = tuple(size(value) for size in SIZES)
    assert found == expected
    assert all(type(size) is int for size in found)
    assert -(-compat.numel(value) * compat.element_bits(value) // 8) == expected[1]


@pytest.mark.parametrize("name", values.KINDS)
def test_measuring_runs_no_operator_that_computes(name):
    """Only views may be made: anything else would copy, allocate or sync."""
    value = values.make(name)
    ran = []

    needs("dispatch modes")
    from torch.utils._python_dispatch import TorchDispatchMode

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            ran.append(str(operator).split(".")[1])
            return operator(*args, **(kwargs or {}))

    with Recorder():
        for size in (*SIZES, compat.total_bytes):
            size(value)
    views = "_indices _values values crow_indices col_indices ccol_indices row_indices unbind"
    facts = "q_per_channel_scales q_per_channel_zero_points qscheme device layout size"
    facts += " sym_size sym_numel"
    assert set(ran) <= {*views.split(), *facts.split(), "as_strided", "detach"}


def test_an_uncoalesced_tensor_stays_so():
    value = values.make("uncoalesced COO")
    assert compat.total_bytes(value) == 60
    assert not value.is_coalesced()


def test_a_copy_on_write_tensor_is_not_copied():
    original = torch.ones(10, 10)
    clone = build("copy-on-write", lambda: torch._lazy_clone(original))
    assert [size(clone[:2]) for size in SIZES] == [80, 80, 400]
    assert compat.total_bytes([original, clone]) == 400
    assert torch._C._is_cow_tensor(clone)
    clone.add_(1)
    assert compat.total_bytes([original, clone]) == 800


def test_packed_rows_are_sent_without_their_padding():
    value = build("quint4x2", lambda: values.quantized(torch.quint4x2, 3, 3))
    with quietly():
        held = value.storage().size()
    assert [size(value) for size in SIZES] == [5, 5, held]


def test_mkldnn():
    value = build("mkldnn", lambda: torch.ones(10, 10).to_mkldnn())
    assert (compat.byte_size(value), compat.dense_bytes(value)) == (400, 400)
    if has("mkldnn sizes"):
        assert compat.storage_bytes(value) == compat.total_bytes([value, value.detach()]) == 400
    else:
        with refused(RuntimeError, "mkldnn tensor's memory needs torch 2.4"):
            compat.storage_bytes(value)


def test_blocked_mkldnn_counts_its_padding():
    nbytes = build("mkldnn sizes", lambda: torch.ops.mkldnn._nbytes)
    value = torch._C._nn.mkldnn_reorder_conv2d_weight(torch.ones(17, 17, 3, 3).to_mkldnn())
    assert nbytes(value) > compat.dense_bytes(value) == 17 * 17 * 9 * 4
    assert compat.byte_size(value) == compat.storage_bytes(value) == nbytes(value)


def test_a_jagged_tensor_with_holes():
    starts, lengths = torch.tensor([0, 1]), torch.tensor([2, 3])
    value = build(
        "jagged views",
        lambda: torch.nested.narrow(torch.ones(2, 5, 3), 1, starts, lengths, layout=torch.jagged),
    )
    assert compat.numel(value) == 15
    assert compat.byte_size(value) == 120 + 24 + 16


@pytest.mark.slow
def test_a_nested_tensor_does_not_crash_the_process():
    values.make("nested")
    code = """
        import compat, torch_values
        value = torch_values.make("nested")
        print(compat.storage_bytes(value), compat.total_bytes([value]), compat.element_size(value))
    """
    assert run_code(code) == "72 72 4\n"


def test_a_wrapper_that_hides_its_contents():
    value = values.wrapper(values.int8(100), flattens=False)
    for size in (compat.byte_size, compat.storage_bytes, compat.total_bytes):
        with refused(TypeError, "Wrapper is a wrapper that hides its contents"):
            size(value)
    assert compat.dense_bytes(value) == 400


def test_a_dispatching_subclass_that_holds_its_own_data():
    needs("wrapper")

    class Logged(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, *arguments):
            raise AssertionError("measuring ran an operator")

    assert compat.byte_size(torch.Tensor._make_subclass(Logged, torch.ones(5))) == 20


def test_a_lazy_parameter():
    layer = build("lazy modules", lambda: torch.nn.LazyLinear(3))
    for size in (*SIZES, compat.numel, compat.params_bytes):
        with refused(ValueError, "lazy parameter"):
            size(layer.weight)
    with refused(ValueError, "lazy parameter"):
        compat.total_bytes(layer)
    assert compat.element_size(layer.weight) == 4


def test_a_tensor_with_no_storage_to_show():
    def measure(row):
        assert compat.byte_size(row) == 12
        with refused(ValueError, "does not show the storage"):
            compat.storage_bytes(row)
        return row

    needs("torch.func")
    torch.func.vmap(measure)(torch.ones(2, 3))


def test_what_if():
    value = torch.ones(10, 10)
    assert compat.dense_bytes(value, dtype=torch.float64) == 800
    assert compat.dense_bytes(value, shape=torch.Size([3, 5])) == 60
    assert compat.dense_bytes(torch.int16, shape=()) == 2
    assert compat.dense_bytes(value, shape=[torch.tensor(3)], dtype="tensor(uint2)") == 1
    with refused(ValueError, "dimension -1"):
        compat.dense_bytes(value, shape=(-1, 3))
    for shape in (3, (2.0,), (None,), (True,), "12"):
        with refused(TypeError, "not a sequence of integers"):
            compat.dense_bytes(value, shape=shape)
    with refused(TypeError, "not list"):
        compat.byte_size([value])


@pytest.mark.on_device
@pytest.mark.parametrize("name", ["dense", "parameter", "two rows", "a column", "0-dim", "empty"])
def test_logical_sizes_and_numbers_on_any_device(name):
    value = values.make(name)
    assert (compat.byte_size(value), compat.dense_bytes(value)) == values.KINDS[name].sizes[:2]
    assert compat.as_double(value.sum()) == compat.numel(value)
