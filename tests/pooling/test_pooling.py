import importlib
import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compat
from helpers import INF, NAN, build, quietly, refused, torch_values
from releases import require

torch, np = require("torch"), require("numpy")

pytestmark = pytest.mark.on_device
POOLS = {1: compat.lp_pool1d, 2: compat.lp_pool2d, 3: compat.lp_pool3d}


def starts(length, kernel, stride, ceil_mode):
    count = (math.ceil if ceil_mode else math.floor)((length - kernel) / stride) + 1
    return [i * stride for i in range(count) if i * stride < length]


def by_definition(x, p, kernel, stride, ceil_mode):
    """The values for one channel, and the gradient of their sum."""
    corners = [starts(*sizes, ceil_mode) for sizes in zip(x.shape, kernel, stride)]
    pooled, gradient = [], np.zeros_like(x)
    for corner in itertools.product(*corners):
        where = tuple(slice(start, start + size) for start, size in zip(corner, kernel))
        window = x[where]
        if math.isinf(p):
            value = abs(window).max() if p > 0 else abs(window).min()
            gradient[where] += np.sign(window) * (abs(window) == value)
        else:
            weight = np.prod(kernel) / window.size  # torch scales a cut window up to a whole one
            value = (weight * (window**p).sum()) ** (1 / p)
            gradient[where] += weight * (window / value) ** (p - 1)
        pooled.append(value)
    return np.reshape(pooled, [len(each) for each in corners]), gradient


def with_gradient(pool, x, *arguments):
    x = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    pooled = pool(x, *arguments)
    pooled.sum().backward()
    return pooled.detach().cpu().numpy(), x.grad.cpu().numpy()


geometries = st.lists(
    st.tuples(st.integers(1, 7), st.integers(1, 4), st.integers(1, 5)), min_size=1, max_size=3
).map(lambda dims: [list(sizes) for sizes in zip(*dims)])


@settings(max_examples=300)
@given(geometries, st.sampled_from([1, 1.1, 2, 0.5, -1.5, INF, -INF]), st.booleans(), st.booleans())
def test_values_and_gradients_by_definition(geometry, p, ceil_mode, batched):
    shape, kernel, stride = geometry
    x = np.random.RandomState(0).uniform(0.5, 2, shape)
    if p in (2, INF, -INF):
        x *= np.random.RandomState(1).choice([-1, 1], shape)
    lead = (1, 1) if batched else (1,)
    arguments = POOLS[len(shape)], x.reshape(*lead, *shape), p, kernel, stride, ceil_mode
    expected = by_definition(x, p, kernel, stride, ceil_mode)
    if expected[0].size == 0:
        with refused(ValueError, "does not fit"):
            with_gradient(*arguments)
        return
    for found, right in zip(with_gradient(*arguments), expected):
        assert found.shape == (*lead, *right.shape)
        np.testing.assert_allclose(found.reshape(right.shape), right, rtol=1e-12)


@pytest.mark.needs("a right lp_pool")
@settings(max_examples=300)
@given(geometries, st.sampled_from([1, 1.1, 2, 3, 0.5, -2, INF, -INF]), st.booleans(), st.data())
def test_against_the_newest_torch(geometry, p, ceil_mode, data):
    lengths, kernel, stride = geometry
    shape = [2, 2, *(length + size - 1 for length, size in zip(lengths, kernel))]
    choices = data.draw(st.sampled_from([[0.0, 0.0, 1.5], [-2.0, 0.0, 0.5, 2.0], [1.0, 3.0, NAN]]))
    x = np.random.RandomState(data.draw(st.integers(0, 99))).choice(choices, shape)
    stride = data.draw(st.sampled_from([stride, None]))
    arguments = x, p, kernel[0] if len(kernel) == 1 else kernel, stride, ceil_mode
    theirs = with_gradient(getattr(torch.nn.functional, f"lp_pool{len(kernel)}d"), *arguments)
    for found, right in zip(with_gradient(POOLS[len(kernel)], *arguments), theirs):
        assert found.shape == right.shape
        np.testing.assert_allclose(found, right, rtol=1e-12, atol=1e-12)


def test_a_window_of_zeros_has_no_gradient():
    pooled, gradient = with_gradient(compat.lp_pool1d, [[0, 0, 3, 4]], 2, 2)
    assert pooled.tolist() == [[0, 5]]
    np.testing.assert_allclose(gradient, [[0, 0, 0.6, 0.8]], rtol=1e-15)


def test_a_finite_order_takes_no_absolute_value():
    assert compat.lp_pool1d(torch.tensor([[-3.0, 1.0]]), np.float64(1), 2).tolist() == [[-2]]


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.on_host
def test_16_bit_input(name):
    x = build(name, lambda: torch.tensor([[384.0, 512.0]]).to(getattr(torch, name)))
    pooled = compat.lp_pool1d(x, 2, 2)
    assert (pooled.dtype, pooled.float().tolist()) == (x.dtype, [[640]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 2), "non-zero"),
        ((NAN, 2), "non-zero"),
        ((2, 0), "kernel_size must be a positive integer"),
        ((2, 2.0), "kernel_size must be a positive integer"),
        ((2, 2, (1, 1, 1)), "stride must be a positive integer, or 2 of them"),
    ],
)
def test_bad_arguments(arguments, message):
    with refused(ValueError, message):
        compat.lp_pool2d(torch.ones(1, 4, 4), *arguments)


def test_bad_input():
    with refused(ValueError, "3 or 4 dimensions"):
        compat.lp_pool2d(torch.ones(4, 4), 2, 2)
    with refused(TypeError, r"numpy\.ndarray"):
        compat.lp_pool2d(np.ones((1, 4, 4)), 2, 2)


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("freed", ValueError, "storage is freed"),
        ("COO", TypeError, "must be dense"),
        ("CSR", TypeError, "must be dense"),
        ("nested", TypeError, "must be dense"),
        ("qint8", TypeError, "real numbers"),
    ],
)
@pytest.mark.lazy_lacks("sparse tensors and storages")
def test_input_with_no_plain_elements(name, error, message):
    input = torch_values().make(name)
    with refused(error, message):
        compat.lp_pool1d(input, 2, 2)


def test_complex_input():
    input = build("complex64", lambda: torch.ones(1, 4, dtype=torch.complex64))
    with refused(TypeError, "real numbers"):
        compat.lp_pool1d(input, 2, 2)


def test_integer_input():
    input = torch.tensor([[3, 4, 0, 200]], dtype=torch.uint8)
    pooled = [compat.lp_pool1d(input, p, 2) for p in (2, -INF)]
    assert [(x.dtype, x.tolist()) for x in pooled] == [
        (torch.float32, [[5, 200]]),
        (torch.uint8, [[3, 0]]),
    ]


def test_a_kernel_may_be_any_integer_and_nothing_else():
    input = torch.tensor([[3.0, 4.0]])
    for kernel in (torch.tensor(2), np.int8(2), [np.array(2)]):
        assert compat.lp_pool1d(input, 2, kernel).tolist() == [[5]]
    for kernel in (torch.tensor(2.5), np.array(2.5), torch.tensor([2, 2]), "2", 2**31):
        with refused(ValueError, "kernel_size must be a positive integer"):
            compat.lp_pool1d(input, 2, kernel)


@pytest.mark.parametrize(("p", "expected"), [(1, 3.5e9), (INF, 4), (-INF, 3)])
def test_a_huge_kernel_takes_no_memory(p, expected):
    """Padding each of these rows to the kernel would take 8 TB."""
    input = torch.tensor([[3.0, 4.0]], dtype=torch.float64).repeat(1000, 1)
    assert compat.lp_pool1d(input, p, 10**9, ceil_mode=True).tolist() == [[expected]] * 1000


def test_a_tensor_order_keeps_its_gradient():
    p = torch.tensor([2.0], dtype=torch.float64, requires_grad=True)
    compat.lp_pool1d(torch.tensor([[3.0, 4.0]]), p, 2).sum().backward()
    slope = 5 * ((9 * math.log(3) + 16 * math.log(4)) / 50 - math.log(25) / 4)
    assert p.grad.item() == pytest.approx(slope, rel=1e-5)


@pytest.mark.needs("channels-last padding")
@pytest.mark.parametrize("p", [2, INF])
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_channels_last_is_kept(p, ceil_mode):
    input = torch.rand(2, 3, 5, 5).contiguous(memory_format=torch.channels_last)
    pooled = compat.lp_pool2d(input, p, 2, ceil_mode=ceil_mode)
    assert pooled.is_contiguous(memory_format=torch.channels_last)


def check_other_lengths(pool, p, ceil_mode=True):
    for length in (4, 5, 8, 9):
        x = np.arange(1.0, length + 1)
        found = pool(torch.tensor(x).reshape(1, 1, -1)).reshape(-1).cpu().numpy()
        np.testing.assert_allclose(found, by_definition(x, p, [2], [2], ceil_mode)[0], rtol=1e-12)


class Pool(torch.nn.Module):
    def __init__(self, p, ceil_mode=True):
        super().__init__()
        self.p, self.ceil_mode = p, ceil_mode

    def forward(self, x):
        return compat.lp_pool1d(x, self.p, 2, ceil_mode=self.ceil_mode)


@pytest.mark.needs("jit.trace")
@pytest.mark.parametrize("p", [2, INF])
def test_a_trace_holds_for_other_lengths(p):
    with quietly():
        traced = torch.jit.trace(Pool(p), torch.ones(1, 1, 4, dtype=torch.float64))
    check_other_lengths(traced, p)


@pytest.mark.slow
@pytest.mark.needs("traced pooling")
@pytest.mark.parametrize("p", [2, 2.5, INF])
def test_compiled_with_a_dynamic_length(p):
    def pool(x, p, kernel):
        return compat.lp_pool1d(x, p, kernel, ceil_mode=True)

    with quietly():
        importlib.import_module("torch._dynamo").reset()
        compiled = torch.compile(pool, backend="aot_eager", dynamic=True, fullgraph=True)
        check_other_lengths(lambda x: compiled(x, p, 2), p)


@pytest.mark.slow
@pytest.mark.needs("torch.compile")
@pytest.mark.parametrize("p", [2.5, -INF])
def test_compiled_values_and_gradients_in_two_dimensions(p):
    with quietly():
        importlib.import_module("torch._dynamo").reset()
        compiled = torch.compile(compat.lp_pool2d, backend="aot_eager", dynamic=True)
        for shape in [(5, 6), (7, 9)]:
            x = np.random.RandomState(0).uniform(1, 2, shape)
            given = torch.tensor(x[None, None], requires_grad=True)
            pooled = compiled(given, p, [3, 2], [2, 2], True)
            pooled.sum().backward()
            values, gradients = by_definition(x, p, [3, 2], [2, 2], True)
            np.testing.assert_allclose(pooled.detach()[0, 0], values, rtol=1e-12)
            np.testing.assert_allclose(given.grad[0, 0], gradients, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.needs("traced pooling")
@pytest.mark.parametrize("p", [2, INF])
def test_exported_with_a_dynamic_length(p):
    with quietly():
        length = torch.export.Dim("length", min=4, max=100)
        example = torch.ones(1, 1, 6, dtype=torch.float64)
        # torch's own ceil mode adds a guard on the length that export cannot prove.
        exported = torch.export.export(Pool(p, False), (example,), dynamic_shapes=[{2: length}])
        check_other_lengths(exported.module(), p, False)
