import functools
import gc
import tracemalloc
import types
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

import compat
import onnx_models as onnx
from helpers import INF, NAN, TESTS, build, refused, run_code, torch_values
from onnx_models import BFLOAT16, BOOL, DOUBLE, FLOAT, FLOAT16, INT8, INT64, UINT8, UINT64
from releases import has, needs, require

ort, np = require("onnxruntime"), require("numpy")

NAMES = {FLOAT: "float", FLOAT16: "float16", INT8: "int8", INT64: "int64"}
NAMES.update({UINT8: "uint8", UINT64: "uint64", BOOL: "bool"})
identity = functools.lru_cache(None)(onnx.identity)


def through_run(session, feeds):
    return session.run(None, compat.coerce_feeds(session, feeds))[0]


def run_bound(session, binding):
    gc.collect(0)
    litter = [np.full(size, 77, np.uint8) for size in range(1, 64)]  # takes over any freed buffer
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    del litter
    return binding.copy_outputs_to_cpu()[0]


def through_binding(session, feeds):
    needs("OrtValue")
    binding = session.io_binding()
    compat.bind_feeds(binding, session, feeds)
    return run_bound(session, binding)


both_ways = pytest.mark.parametrize("feed", [through_run, through_binding], ids=["run", "bind"])


def widening(element):
    """A session that takes `element` and returns it as float."""
    nodes = [onnx.node("Cast", ["x"], ["y"], to=FLOAT)]
    versions = {"ir": 7, "opset": 13} if element == BFLOAT16 else {"ir": 9, "opset": 19}
    types = {"x": onnx.tensor(element)}, {"y": onnx.tensor(FLOAT)}
    needs(f"opset {versions['opset']}")
    return onnx.session(onnx.model(nodes, *types, **versions))


@both_ways
@pytest.mark.parametrize(
    ("element", "value", "expected"),
    [
        (FLOAT, np.array([0.1, NAN, -INF]), [13421773 / 2**27, NAN, -INF]),
        (FLOAT, np.array([1.5], ">f4"), [1.5]),
        (FLOAT, np.arange(4, dtype="f4").reshape(2, 2).T, [[0, 2], [1, 3]]),
        (FLOAT, np.ma.array([1.0, 2.0]), [1, 2]),
        (FLOAT, np.zeros((0, 2)), np.zeros((0, 2))),
        (FLOAT, 1.5, 1.5),
        (FLOAT, np.float32(1.5), 1.5),
        (FLOAT, (1, 2.5, True, NAN), [1, 2.5, 1, NAN]),
        (FLOAT, [np.ones(2), [np.int8(2), 3]], [[1, 1], [2, 3]]),
        (FLOAT, [2**70 + 2**46 + 1], [2.0**70 + 2.0**47]),
        (FLOAT, [], []),
        (DOUBLE, [0.1], [0.1]),
        (FLOAT16, np.array([1 + 2**-11 + 2**-40, 65519.9]), [1 + 2**-10, 65504]),
        (INT64, np.array([3.0, -(2.0**63)]), [3, -(2**63)]),
        (INT64, [2**53 + 1, 1.0], [2**53 + 1, 1]),
        (INT64, np.array([1, 2], np.int32), [1, 2]),
        (INT64, np.array([1, 2], np.longlong), [1, 2]),
        (INT64, range(3), [0, 1, 2]),
        (UINT64, [2**64 - 1, 0], [2**64 - 1, 0]),
        (BOOL, [0, 1], [False, True]),
    ],
)
def test_values_arrive_right(feed, element, value, expected):
    before = repr(value)
    feeds = {"x": value}
    found = feed(identity(element), feeds)
    assert found.shape == np.shape(expected)
    np.testing.assert_equal(found.tolist(), np.array(expected, object).tolist())
    assert feeds["x"] is value
    assert repr(value) == before


@both_ways
@pytest.mark.parametrize(
    ("element", "value", "error", "message"),
    [
        (FLOAT, [1.0, 1e40], OverflowError, r"list .* 1e\+40"),
        (FLOAT, [1, 1e40], OverflowError, r"list .* 1e\+40"),
        (FLOAT, np.array([INF, -1e40]), OverflowError, r"float64 .* -1e\+40"),
        (FLOAT16, np.array(70000), OverflowError, "int64 .* 70000"),
        (FLOAT16, 65520.0, OverflowError, "float .* 65520"),
        (FLOAT, [1.0, None], TypeError, "list .* None"),
        (FLOAT, None, TypeError, "NoneType .* None"),
        (FLOAT, ["1.5"], TypeError, "list .* '1.5'"),
        (FLOAT, np.array(["1.5"]), TypeError, "<U3 .* '1.5'"),
        (FLOAT, np.array([1j]), TypeError, "complex128 .* 1j"),
        (FLOAT, [[1.0], [1.0, 2.0]], ValueError, "list .* not rectangular"),
        (FLOAT, np.ma.array([1.0], mask=[1]), ValueError, "float64 .* masked"),
        (INT64, [1.9], ValueError, "list .* 1.9 is not a whole number"),
        (INT64, [1, 1.9], ValueError, "list .* 1.9 is not a whole number"),
        (INT64, np.array([NAN]), ValueError, "float64 .* nan"),
        (INT64, np.array([2.0**63]), OverflowError, r"float64 .* 9.223372036854776e\+18"),
        (INT64, np.array([2**63], np.uint64), OverflowError, f"uint64 .* {2**63}"),
        (INT8, [127, 128], OverflowError, "list .* 128"),
        (UINT8, np.int8(-1), OverflowError, "int8 .* -1"),
        (BOOL, 2, OverflowError, "int .* 2"),
    ],
)
def test_losses_are_errors(feed, element, value, error, message):
    naming = rf" to input 'x' of type tensor\({NAMES[element]}\): .*"
    with refused(error, "cannot feed " + message.replace(" .* ", naming)):
        feed(identity(element), {"x": value})


def test_a_right_array_is_not_copied():
    for element, dtype in [(FLOAT, np.float32), (INT64, np.longlong)]:
        array = np.ones(3, dtype)
        assert compat.coerce_feeds(identity(element), {"x": array})["x"] is array


@both_ways
def test_torch_tensors(feed):
    torch = require("torch")
    square = torch.arange(4.0).reshape(2, 2)
    for tensor in (square, square.double(), square.half(), square.long(), square.requires_grad_()):
        assert feed(identity(FLOAT), {"x": tensor.t()}).tolist() == [[0, 2], [1, 3]]
    assert feed(identity(FLOAT), {"x": list(square)}).tolist() == [[0, 1], [2, 3]]
    assert feed(identity(FLOAT), {"x": torch.tensor(2.0)}).tolist() == 2
    assert feed(identity(FLOAT), {"x": torch.ones(0, 2)}).shape == (0, 2)
    assert feed(identity(INT64), {"x": torch.arange(5)[3:]}).tolist() == [3, 4]
    with refused(OverflowError, r"float64 to input 'x' .* 1e\+40"):
        feed(identity(FLOAT), {"x": torch.tensor([1e40], dtype=torch.float64)})


@both_ways
def test_a_bfloat16_tensor_into_a_float_input(feed):
    torch = require("torch")
    tensor = build("bfloat16", lambda: torch.tensor([1.5, 2.0**100]).to(torch.bfloat16))
    assert feed(identity(FLOAT), {"x": tensor}).tolist() == [1.5, 2.0**100]


@both_ways
def test_a_lazily_negated_tensor(feed):
    torch = require("torch")
    tensor = build("lazy negation", lambda: torch.tensor([1 + 2j]).conj().imag)
    assert feed(identity(FLOAT), {"x": tensor}).tolist() == [-2]


@both_ways
@pytest.mark.parametrize("name", ["freed", "meta", "COO", "qint8", "wrapper", "nested"])
def test_tensors_with_no_plain_data(feed, name):
    tensor = torch_values().make(name)
    with refused(ValueError, "input 'x' .*(no data|plain dense)"):
        feed(identity(FLOAT), {"x": tensor})


def test_a_right_tensor_is_not_copied():
    tensor = require("torch").ones(3, requires_grad=True)
    assert compat.coerce_feeds(identity(FLOAT), {"x": tensor})["x"].ctypes.data == tensor.data_ptr()


@both_ways
def test_ort_values(feed):
    needs("OrtValue")
    right, double = (ort.OrtValue.ortvalue_from_numpy(np.full(2, 1.5, d)) for d in "fd")
    assert compat.coerce_feeds(identity(FLOAT), {"x": right})["x"] is right
    for value in (right, double, [double, double]):
        assert set(feed(identity(FLOAT), {"x": value}).ravel()) == {1.5}


@both_ways
def test_wrong_names(feed):
    with refused(ValueError, r"missing input 'x'; the model takes 'x': tensor\(float\)"):
        feed(identity(FLOAT), {})
    with refused(ValueError, "unknown input 'X', missing input 'x'; the model takes 'x'"):
        feed(identity(FLOAT), {"X": 1})
    with refused(TypeError, "feeds must map names to values"):
        feed(identity(FLOAT), [1.0])


def test_what_is_no_session():
    with refused(TypeError, "expected an InferenceSession, not str"):
        compat.coerce_feeds("model.onnx", {})


def adder():
    type_ = onnx.tensor(FLOAT, [1])
    nodes, bias = [onnx.node("Add", ["x", "b"], ["y"])], [onnx.float_initializer("b", [10])]
    return onnx.session(onnx.model(nodes, {"x": type_, "b": type_}, {"y": type_}, bias, ir=4))


@both_ways
def test_overridable_initializers(feed):
    session = adder()
    assert feed(session, {"x": [1]}).tolist() == [11]
    needs("overridable initializers")
    assert feed(session, {"x": [1], "b": np.array([2.0])}).tolist() == [3]


@both_ways
def test_optional_inputs(feed):
    needs("optionals")
    types = {"x": onnx.optional(onnx.tensor(FLOAT))}, {"y": onnx.tensor(BOOL)}
    nodes = [onnx.node("OptionalHasElement", ["x"], ["y"])]
    session = onnx.session(onnx.model(nodes, *types, ir=8, opset=15))
    answers = [bool(feed(session, feeds)) for feeds in ({"x": [0.5]}, {"x": None}, {})]
    assert answers == [True, False, False]


def test_strings_and_maps_pass_through():
    text = np.array(["a", "bc"], object)
    assert compat.coerce_feeds(identity(onnx.STRING), {"x": text})["x"] is text
    assert through_run(identity(onnx.STRING), {"x": text}).tolist() == ["a", "bc"]
    nodes = [onnx.node("DictVectorizer", ["x"], ["y"], "ai.onnx.ml", string_vocabulary=["a", "b"])]
    types = {"x": onnx.mapping(onnx.STRING, onnx.tensor(FLOAT, []))}, {"y": onnx.tensor(FLOAT)}
    assert through_run(onnx.session(onnx.model(nodes, *types)), {"x": {"b": 2.0}}).tolist() == [
        [0, 2]
    ]


@pytest.mark.needs("sequences")
def test_sequences_pass_through():
    types = {"x": onnx.sequence(onnx.tensor(FLOAT))}, {"y": onnx.tensor(INT64)}
    nodes = [onnx.node("SequenceLength", ["x"], ["y"])]
    session = onnx.session(onnx.model(nodes, *types, ir=6, opset=11))
    assert through_run(session, {"x": [np.ones(1, "f"), np.ones(2, "f")]}) == 2


@pytest.mark.needs("sequences")
def test_each_item_of_a_sequence_is_coerced():
    types = {"x": onnx.sequence(onnx.tensor(FLOAT))}, {"y": onnx.tensor(FLOAT)}
    nodes = [onnx.node("SequenceAt", ["x", "i"], ["y"])]
    types[0]["i"] = onnx.tensor(INT64)
    session = onnx.session(onnx.model(nodes, *types, ir=6, opset=11))
    right = np.ones(2, "f")
    items = (np.array([0.5, 2.0]), [3, 4], np.array([1.5, 6], ">f4"), right)
    for index, item in enumerate(items):
        assert through_run(session, {"x": items, "i": index}).tolist() == list(item)
    assert compat.coerce_feeds(session, {"x": items, "i": 0})["x"][3] is right
    with refused(OverflowError, r"item 1 to input 'x' of type seq.*1e\+40"):
        compat.coerce_feeds(session, {"x": [right, [1e40]], "i": 0})


@both_ways
def test_a_bfloat16_input(feed):
    session = widening(BFLOAT16)
    numbers = [1 + 2**-8 + 2**-40, 1 + 2**-8, -(2.0**-133), NAN, INF]
    if not has("ONNX element types"):
        with refused(RuntimeError, r"bfloat16 .*'x' needs onnxruntime 1\.20 or later"):
            feed(session, {"x": numbers})
        return
    np.testing.assert_equal(feed(session, {"x": numbers}), [1 + 2**-7, 1, -(2.0**-133), NAN, INF])
    assert feed(session, {"x": 2**60 + 2**52 + 1}).tolist() == 2.0**60 + 2.0**53
    assert feed(session, {"x": [1, 2.5]}).tolist() == [1, 2.5]
    with refused(OverflowError, r"tensor\(bfloat16\): 3.4e\+38"):
        feed(session, {"x": 3.4e38})
    value = compat.coerce_feeds(session, {"x": [1.5]})["x"]
    assert (
        feed(session, {"x": value}).tolist()
        == feed(identity(FLOAT), {"x": value}).tolist()
        == [1.5]
    )


@pytest.mark.needs("ONNX element types")
@given(st.lists(st.floats(-3e38, 3e38), min_size=1))
def test_bfloat16_arrays_round_as_scalars_do(numbers):
    """The scalar rounding is separate code, which test_scalars.py checks against the bit layout."""
    expected = [compat.cast_scalar(number, "bfloat16") for number in numbers]
    assert through_run(widening(BFLOAT16), {"x": np.array(numbers)}).tolist() == expected


@both_ways
@pytest.mark.needs("ONNX element types", "float8_e4m3fn")
@pytest.mark.parametrize(("element", "name"), [(BFLOAT16, "bfloat16"), (17, "float8_e4m3fn")])
def test_tensors_of_types_that_numpy_lacks(feed, element, name):
    torch, session = require("torch"), widening(element)
    tensor = torch.arange(4.0).reshape(2, 2).to(getattr(torch, name))
    assert feed(session, {"x": tensor.t()}).tolist() == [[0, 2], [1, 3]]
    assert compat.coerce_feeds(session, {"x": tensor})["x"].data_ptr() == tensor.data_ptr()
    assert feed(session, {"x": tensor[:0]}).shape == (0, 2)
    if element != BFLOAT16:
        with refused(TypeError, "only a value that already has this type"):
            feed(session, {"x": [1.0]})


@both_ways
def test_ml_dtypes_arrays(feed):
    array = np.array([1.5, -2], require("ml_dtypes").bfloat16)
    for session in (widening(BFLOAT16), identity(FLOAT)):
        assert feed(session, {"x": array}).tolist() == [1.5, -2]


def test_binding_needs_a_release_that_has_it():
    old = compat.testing.override_version("onnxruntime", "1.5")
    with old, refused(RuntimeError, r"needs onnxruntime 1\.6 or later, and this is 1\.5"):
        compat.bind_feeds(None, identity(FLOAT), {"x": 1})


@pytest.mark.needs("OrtValue")
class TestBinding:
    @pytest.mark.parametrize("framework", ["numpy", "torch"])
    def test_a_right_value_is_bound_in_place(self, framework):
        library, session = require(framework), identity(FLOAT)
        value, binding = library.ones(2, dtype=library.float32), session.io_binding()
        compat.bind_feeds(binding, session, {"x": value})
        value[0] = 5
        assert run_bound(session, binding).tolist() == [5, 1]

    def test_buffers_live_as_long_as_they_are_bound(self):
        session = identity(FLOAT)
        binding, watched = session.io_binding(), []
        for _ in range(2):
            array = np.ones(2, np.float32)
            watched.append(weakref.ref(array))
            compat.bind_feeds(binding, session, {"x": array})
        del array
        assert [ref() is not None for ref in watched] == [False, True]
        del binding
        assert watched[1]() is None

    def test_a_tensor_whose_data_is_swapped_stays_bound(self):
        torch, session = require("torch"), identity(FLOAT)
        tensor, binding = torch.ones(10**6), session.io_binding()
        compat.bind_feeds(binding, session, {"x": tensor})
        tensor.data = torch.zeros(1)
        assert run_bound(session, binding).sum() == 10**6

    def test_an_error_binds_nothing_and_an_omitted_input_is_unbound(self):
        session = adder()
        binding = session.io_binding()
        compat.bind_feeds(binding, session, {"x": [1], "b": [2]})
        with refused(OverflowError, "'b'"):
            compat.bind_feeds(binding, session, {"x": [5], "b": [1e40]})
        assert run_bound(session, binding).tolist() == [3]
        compat.bind_feeds(binding, session, {"x": [1]})
        assert run_bound(session, binding).tolist() == [11]

    def test_what_cannot_be_bound(self):
        with refused(TypeError, r"tensor\(string\) can be bound only as an OrtValue"):
            through_binding(identity(onnx.STRING), {"x": np.array(["a"])})
        with refused(TypeError, "expected an IOBinding, not dict"):
            compat.bind_feeds({}, identity(FLOAT), {"x": 1})

    def test_a_refusal_by_onnxruntime_leaves_the_binding_as_it_was(self):
        session = adder()
        binding = session.io_binding()
        compat.bind_feeds(binding, session, {"x": [1], "b": [2]})
        inner = ort.OrtValue.ortvalue_from_numpy(np.ones(1, "f"))._ortvalue  # runs, but won't bind
        with refused(RuntimeError, "onnxruntime refused to bind"):
            compat.bind_feeds(binding, session, {"x": [5], "b": inner})
        assert run_bound(session, binding).tolist() == [3]

    @pytest.mark.parametrize("element", [FLOAT, BFLOAT16])
    def test_a_bound_tensor_cannot_be_resized_from_under_the_binding(self, element):
        torch = require("torch")
        if element == BFLOAT16:
            needs("ONNX element types")
        session = identity(FLOAT) if element == FLOAT else widening(BFLOAT16)
        tensor = torch.ones(2, dtype=torch.float32 if element == FLOAT else torch.bfloat16)
        binding = session.io_binding()
        compat.bind_feeds(binding, session, {"x": tensor})
        with pytest.raises(RuntimeError, match="not resizable"):
            torch_values().freed(tensor)
        assert run_bound(session, binding).tolist() == [1, 1]


@both_ways
def test_a_tensor_that_is_copied_can_still_be_resized(feed):
    torch = require("torch")
    double, square, row, empty = torch.ones(2).double(), torch.ones(2, 2), *map(torch.ones, (2, 0))
    for value in (double, square.t(), [row, row], empty):
        feed(identity(FLOAT), {"x": value})
    assert [x.resize_(1000).numel() for x in (double, square, row, empty)] == [1000] * 4


@pytest.mark.slow
@both_ways
def test_a_device_that_the_session_lacks_is_copied_from(feed):
    needs("lazy devices")
    code = f"""
        import sys, torch, torch._lazy.ts_backend
        sys.path.append({str(TESTS / "feeds")!r})
        import test_feeds as feeds
        torch._lazy.ts_backend.init()
        tensor = torch.ones(2, device="lazy") * 3
        print(feeds.{feed.__name__}(feeds.identity(feeds.FLOAT), dict(x=tensor)).tolist())
    """
    assert run_code(code) == "[3.0, 3.0]\n"


@pytest.mark.parametrize(
    ("kind", "index", "provider", "options", "expected"),
    [
        ("cuda", 0, "CUDA", {}, "cuda"),
        ("cuda", 1, "CUDA", {"device_id": "1"}, "cuda"),
        ("cuda", 1, "CUDA", {"device_id": "0"}, None),
        ("cuda", 0, "CPU", {}, None),
        ("rocm", 0, "ROCM", {}, "cuda"),
        ("rocm", 0, "CUDA", {}, None),
        ("rocm", 0, "MIGraphX", {}, None),
        ("npu", 0, "CANN", {}, "cann"),
        ("mps", 0, "CoreML", {}, None),
    ],
)
def test_which_devices_are_bound_in_place(kind, index, provider, options, expected):
    require("torch")
    from compat._feeds.tensors import bound_device

    assert bound_device(kind, index, {f"{provider}ExecutionProvider": options}) == expected


def test_binding_waits_once_for_the_stream_of_each_device(monkeypatch):
    """No GPU is at hand, so the CPU is given a stream. No option of a session skips the wait."""
    torch, waits = require("torch"), []
    from compat._feeds.binding import _wait_for_torch

    stream = types.SimpleNamespace(synchronize=lambda: waits.append(1), cuda_stream=7)
    device = types.SimpleNamespace(current_stream=lambda device: stream)
    monkeypatch.setattr(torch, "cpu", device, raising=False)
    _wait_for_torch({"x": torch.ones(1), "y": torch.ones(1), "on the host": np.ones(1)})
    assert waits == [1]


class Column:
    """It has `__array__`, as a column of pandas has. `tox -e ecosystem` feeds the real one."""

    def __init__(self, *items):
        self.items = items

    def __array__(self, dtype=None, copy=None):
        return np.array(self.items, object)


def test_a_column_of_strings():
    session = onnx.identity(onnx.STRING)
    feeds = compat.coerce_feeds(session, {"x": Column("a", "bc")})
    assert session.run(None, feeds)[0].tolist() == ["a", "bc"]
    with refused(TypeError, "input 'x'.*nan is no string"):
        compat.coerce_feeds(session, {"x": Column("a", float("nan"))})


@both_ways
@pytest.mark.needs("ONNX element types")
def test_uint16_for_bfloat16_is_ambiguous(feed):
    bits = np.array([16256], np.uint16)
    values = [bits, bits.astype(">u2"), bits[0], [bits], list(bits), [[1.0], bits], [1.0, bits[0]]]
    for value in [*values, ort.OrtValue.ortvalue_from_numpy(bits)]:
        with refused(TypeError, r"view\(ml_dtypes.bfloat16\).*astype\('float32'\)"):
            feed(widening(BFLOAT16), {"x": value})
    assert feed(widening(BFLOAT16), {"x": bits.astype("float32")}).tolist() == [16256]


@pytest.mark.parametrize("shape", [(20000,), (9000, 3), (3, 9000), (50, 20, 20), (3, 0), (2, 1, 1)])
def test_lists_that_span_several_blocks(shape):
    array = np.arange(np.prod(shape)).reshape(shape)
    mixed = [row if index % 2 else row.tolist() for index, row in enumerate(array)]
    for value in (array.tolist(), list(array), tuple(array / 1), mixed):
        fed = compat.coerce_feeds(identity(FLOAT), {"x": value})["x"]
        assert (fed.dtype, fed.shape, fed.tolist()) == (np.float32, shape, array.tolist())
    for last in (np.ones((1, *shape[1:])), np.ones((2, *shape[1:])).tolist()):
        with refused(ValueError, "not rectangular"):
            compat.coerce_feeds(identity(FLOAT), {"x": [*array.tolist(), last]})


def test_a_large_int_among_floats_is_rounded_once():
    numbers = [0.5, -INF, NAN, 1e30, 2**60 + 2**36 + 1, np.int64(2**60 + 2**36 + 1)]
    assert through_run(identity(FLOAT), {"x": numbers}).tolist()[-2:] == [2**60 + 2**37] * 2


def test_a_list_takes_little_memory_beyond_the_result():
    images = [np.ones((3, 224, 224), np.float32) for _ in range(32)]
    for value in ([1] + [0.5] * 100_000, images, [x.astype(float) for x in images]):
        tracemalloc.start()
        fed = compat.coerce_feeds(identity(FLOAT), {"x": value})["x"]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2 * fed.nbytes
