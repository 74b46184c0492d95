import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat import clip_grad_norm_, clip_grad_value_, clip_grads_with_norm_, get_total_norm
from gradients import both_paths, close, exact_norm, listed, owner, tensor
from helpers import INF, NAN, build, refused, run_code, torch_values
from releases import needs, require

torch, np = require("torch"), require("numpy")
values = torch_values()
pytestmark = pytest.mark.on_device


@pytest.mark.parametrize(
    "kind", [float, np.float64, str, lambda p: torch.tensor(p, dtype=torch.float64)]
)
def test_norm_type_stays_a_double(kind):
    norm = get_total_norm(tensor([3, 4], "float64"), kind(1.1))
    assert (norm.dtype, norm.shape) == (torch.float64, ())
    assert norm.item() == close(6.579242335643772, 1e-15)


@pytest.mark.parametrize("kind", [float, np.float64, lambda n: tensor([n], "float64")])
def test_limits_stay_doubles(kind):
    by_norm, by_total, by_value = (owner(tensor([3, -4], "float64")) for _ in range(3))
    clip_grad_norm_(by_norm, kind(0.1))
    clip_grads_with_norm_(by_total, kind(0.1), kind(5.0))
    clip_grad_value_(by_value, kind(0.1))
    expected = close([0.3 / 5.000001, -0.4 / 5.000001], 1e-15)
    assert listed(by_norm.grad) == listed(by_total.grad) == expected
    assert listed(by_value.grad) == [0.1, -0.1]


@both_paths
@pytest.mark.parametrize(
    ("dtype", "numbers", "max_norm", "tolerance"),
    [
        ("float32", [3e19, 4e19], 1, 2e-7),
        ("float32", [3e-30, 4e-30], 1e-7, 2e-7),
        ("float16", [6e4, 6e4], 1, 5e-4),
        ("float16", [6e4, 6e4], 1e-3, 5e-4),
        ("bfloat16", [1] * 1000, 1, 4e-3),
        ("float64", [3e200, 4e200], 1, 1e-15),
        ("float64", [1e300, 1e300], 1, 1e-15),
        ("float64", [3e-200, 4e-200], 1e-7, 1e-15),
    ],
)
def test_norms_and_coefficients_past_the_range_of_the_dtype(dtype, numbers, max_norm, tolerance):
    parameter = owner(tensor(numbers, dtype))
    held = listed(parameter.grad)
    expected = exact_norm(held, 2)
    assert clip_grad_norm_(parameter, max_norm).item() == close(expected, 1e-14)
    assert listed(parameter.grad) == close(
        [n / (expected + 1e-6) * max_norm for n in held], tolerance
    )


@pytest.mark.parametrize(
    "case",
    [
        ("float32", [3e38, -3e38], 1e-30, 2e-7),
        ("bfloat16", [3e38, 3e38], 1e-20, 4e-3),
        ("float64", [1e308, 1e308], 1e-200, 1e-15),
    ],
)
@pytest.mark.on_host
def test_on_the_host_even_a_coefficient_below_the_range_keeps_its_digits(case):
    test_norms_and_coefficients_past_the_range_of_the_dtype(*case)


@both_paths
@pytest.mark.parametrize(
    "case",
    [
        ("float32", [3e38, -3e38], 1e-30, 2e-7),
        ("float32", [3e38, -3e38], 9e-7, 2e-7),
        ("bfloat16", [3e38, 3e38], 1e-20, 2 * 2**-8),  # a device rounds the coefficient too
        ("float64", [1e308, 1e308], 1e-200, 1e-15),
    ],
)
def test_a_tiny_limit_keeps_the_coefficients_digits(case):
    test_norms_and_coefficients_past_the_range_of_the_dtype(*case)


@both_paths
@pytest.mark.parametrize("p", [1, 2, INF])
@pytest.mark.parametrize(
    ("dtype", "size"),
    [("float32", 10.0**power) for power in (-44, -30, -23, -20, -12, -10, 15, 18, 19, 37)]
    + [("float64", 10.0**power) for power in (-300, -162, -158, -140, -136, 150, 153, 155, 300)],
)
def test_many_elements_whose_squares_are_at_the_edge_of_the_range(dtype, size, p):
    numbers = torch.ones(10000, dtype=torch.float64).mul(3 * size).to(getattr(torch, dtype))
    tolerance = 5e-6 if dtype == "float32" else 1e-13
    expected = listed(numbers)[0] * 10000 ** (1 / p)
    assert get_total_norm(numbers, p).item() == close(expected, tolerance)


@both_paths
def test_an_everyday_limit_keeps_its_digits_for_a_norm_of_1e31():
    test_norms_and_coefficients_past_the_range_of_the_dtype("float32", [6e30, 8e30], 1e-6, 2e-7)


@pytest.mark.on_host
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_on_the_host_a_16_bit_product_rounds_once(dtype):
    parameter = owner(tensor([n / 16 for n in range(1, 256)], dtype))
    coefficient = torch.tensor(1 / 3.000001)
    expected = (parameter.grad.float() * coefficient).to(parameter.dtype)
    version = parameter.grad._version
    clip_grads_with_norm_(parameter, 1, 3)
    assert listed(parameter.grad) == listed(expected)
    assert parameter.grad._version > version  # or a second backward pass would use it unawares


orders = st.sampled_from([0.01, 0.5, 1, 1.1, 2, 3, 100.5, 1e9, INF])
doubles = st.floats(-1e308, 1e308).filter(lambda n: n == 0 or abs(n) > 1e-300)


@given(st.lists(st.lists(doubles, min_size=1, max_size=4), min_size=1, max_size=3), orders)
def test_float64_against_exact_arithmetic(lists, p):
    expected = exact_norm([n for numbers in lists for n in numbers], p)
    found = get_total_norm([tensor(numbers, "float64") for numbers in lists], p).item()
    assert found == close(expected, 1e-13)


@pytest.mark.parametrize(
    ("numbers", "p", "expected"),
    [
        ([0, 7.3], 1e-30, 7.3),
        ([2.0**-1040] * 4, 2**-10, 2.0**1008),
        ([5e-324], 50, 5e-324),
        ([3, 4], 1e300, 4),
        ([0, 0], 0.5, 0),
    ],
)
def test_extreme_orders(numbers, p, expected):
    assert get_total_norm(tensor(numbers, "float64"), p).item() == close(expected, 1e-13)


@pytest.mark.slow
def test_50_million_float32_values():
    numbers = np.random.default_rng(0).standard_normal(50_000_000, np.float32)
    squares = math.fsum(np.square(row, dtype=np.float64).sum() for row in numbers.reshape(500, -1))
    assert get_total_norm(torch.as_tensor(numbers)).item() == close(squares**0.5, 1e-6)
    for constant in (0.1, 1.7, 1e-3):
        numbers[:] = constant
        expected = float(numbers[0]) * 50_000_000**0.5
        assert get_total_norm(torch.as_tensor(numbers)).item() == close(expected, 5e-6)


@pytest.mark.parametrize("p", [1, 2, 2.5])
def test_a_long_float64_sum(p):
    numbers = torch.full((3_000_001,), 0.1, dtype=torch.float64)
    numbers[0] = 0.3
    expected = (3_000_000 * 0.1**p + 0.3**p) ** (1 / p)
    assert get_total_norm(numbers, p).item() == close(expected, 1e-13)


@pytest.mark.slow
@pytest.mark.on_host
def test_extra_memory_is_bounded():
    code = """
        import torch, compat

        def status(field):
            with open("/proc/self/status") as lines:
                return next(int(line.split()[1]) for line in lines if line.startswith(field))

        ones = torch.ones(10_000, 5_000)
        grads = ones, ones.half(), ones.view(5_000, 10_000).t(), torch.ones(10_000, 10_000)[:, ::2]
        compat.get_total_norm([ones[:2], grads[1][:2]], 3)  # load what loads lazily
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")  # resets the peak
        before = status("VmRSS")
        for grad in grads:
            parameter = torch.empty(grad.shape, dtype=grad.dtype, requires_grad=True)
            parameter.grad = grad
            for p in (2, 3):
                compat.clip_grad_norm_(parameter, 10 / p, p)
            compat.clip_grad_value_(parameter, 1e-5)
        print((status("VmHWM") - before) // 1024)
    """
    if not os.path.exists("/proc/self/clear_refs"):
        pytest.skip("this system lacks /proc, which tells the peak memory")
    assert int(run_code(code)) < 64


@both_paths
@pytest.mark.parametrize("foreach", [None, True, False])
@pytest.mark.parametrize("p", [1, 2, 2.5, INF])
@pytest.mark.lazy_lacks("sparse tensors")
def test_a_mixture_of_gradients(p, foreach):
    torch.manual_seed(0)
    grads = [
        torch.randn(70, 71),
        torch.randn(80, 64).t(),
        torch.randn(100, 100)[:, ::2],
        torch.randn(1, 1100, 2000)[:, :, ::2],
        torch.randn(3, 2).double(),
        torch.randn(3, 2).half().t(),
        torch.tensor(2.0),
        torch.ones(0, 3),
        values.coo([[1, 1, 2]], torch.tensor([[3.0], [4.0], [-5.0]]), (4, 1)),
    ]
    parameters = [*map(owner, grads), torch.ones(2, requires_grad=True)]
    before = [np.array(listed(grad)) for grad in grads]
    expected = np.linalg.norm(np.concatenate(before), p)
    norm = clip_grad_norm_(iter(parameters), 0.5 * expected, p, foreach=foreach)
    assert norm.item() == close(expected, 1e-6)
    for parameter, numbers in zip(parameters, before):
        tolerance = 1e-3 if parameter.dtype is torch.float16 else 2e-6
        np.testing.assert_allclose(listed(parameter.grad), numbers * 0.5, rtol=tolerance)


@both_paths
def test_under_the_limit_no_bit_changes():
    parameters = [owner(tensor([0.1, 0.3], dtype)) for dtype in ("float16", "float32", "float64")]
    before = [listed(parameter.grad) for parameter in parameters]
    for limit in (1, 1e300, INF):
        clip_grad_norm_(parameters, limit)
    assert [listed(parameter.grad) for parameter in parameters] == before


@both_paths
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex(dtype):
    grad = build(dtype, lambda: torch.tensor([3e30 + 4e30j, -12e30j], dtype=getattr(torch, dtype)))
    parameter = owner(grad.conj())
    assert get_total_norm(grad, "inf").item() == close(12e30, 1e-7)
    assert clip_grad_norm_(parameter, 13).item() == close(13e30, 1e-7)
    assert (parameter.grad + 0).tolist() == close([3 - 4j, 12j], 1e-6)
    clip_grad_value_(parameter, 2)
    assert (parameter.grad + 0).tolist() == [2 - 2j, 2j]


@pytest.mark.lazy_lacks("sparse tensors")
def test_repeated_sparse_indices_add_up_in_double():
    grad = build("sparse float16", lambda: values.coo([[0, 0]], tensor([6e4] * 2, "float16"), (2,)))
    assert get_total_norm(grad).item() == 12e4


@pytest.mark.lazy_lacks("writes to expanded views")
def test_an_expanded_gradient_is_scaled_once():
    parameter = owner(torch.ones(1).expand(4))
    clip_grad_norm_(parameter, 1)
    assert listed(parameter.grad) == close([0.5] * 4, 1e-6)


@pytest.mark.lazy_lacks("sparse tensors")
def test_csr():
    assert get_total_norm(values.make("CSR"), 1).item() == 8


@pytest.mark.lazy_lacks("sparse tensors")
def test_sparse_gradients_from_a_real_backward_pass():
    """Their values can be expanded, and shared between parameters."""
    tables = [torch.nn.Embedding(5, 2, sparse=True) for _ in range(2)]
    indices = torch.tensor([1, 1, 3])
    for weights in (None, torch.ones(3, 2)):
        for table in tables:
            table.weight.grad = None
        rows = tables[0](indices) + tables[1](indices)
        (rows if weights is None else rows * weights).sum().backward()
        norm = clip_grad_norm_([table.weight for table in tables], 20**0.5 / 2)
        assert norm.item() == close(20**0.5, 1e-7)
        for table in tables:
            assert listed(table.weight.grad) == close([0, 0, 1, 1, 0, 0, 0.5, 0.5, 0, 0], 1e-6)


def test_no_gradients():
    def nothings():
        return [], iter([]), torch.ones(1, requires_grad=True), [owner(torch.ones(0))]

    for p in (2, "inf"):
        for nothing in nothings():
            norm = clip_grad_norm_(nothing, 1, p)
            assert (norm.item(), norm.dtype, norm.shape) == (0, torch.float64, ())
    for nothing in nothings():
        clip_grad_value_(nothing, 1)
    assert get_total_norm([None, torch.ones(4, requires_grad=True)]).item() == 2


@both_paths
@pytest.mark.parametrize("p", [0.5, 2, 3, INF])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("bad", "others"), [(NAN, NAN), (INF, 0)])
def test_non_finite_gradients(dtype, p, bad, others):
    parameters = [owner(tensor([1, 2])), owner(tensor([3, bad], dtype))]
    with refused(RuntimeError, "non-finite"):
        clip_grad_norm_(parameters, 5, p, error_if_nonfinite=True)
    assert listed(parameters[0].grad) == [1, 2]
    assert clip_grad_norm_(parameters, 5, p).item() == close(bad, 0)
    assert listed(parameters[0].grad) + listed(parameters[1].grad) == close([others] * 3 + [NAN], 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: clip_grad_norm_(p, -1), ValueError, "max_norm must be zero or more, not -1"),
        (lambda p: clip_grad_norm_(p, NAN), ValueError, "max_norm .* nan"),
        (lambda p: clip_grad_norm_(p, "1"), TypeError, "max_norm must be a number"),
        (lambda p: clip_grad_norm_(p, 1, 0), ValueError, "norm_type must be positive"),
        (lambda p: clip_grad_norm_(p, 1, -INF), ValueError, "norm_type must be positive"),
        (lambda p: clip_grad_norm_(p, 1, NAN), ValueError, "norm_type must be positive"),
        (lambda p: clip_grad_norm_(p, 1, "fro"), ValueError, "norm_type must be a number"),
        (lambda p: clip_grad_norm_([p, "bias"], 1), TypeError, "one is a str"),
        (lambda p: clip_grad_norm_(3, 1), TypeError, "expected tensors, not int"),
        (lambda p: clip_grad_norm_(p, 1, group=object()), RuntimeError, "not initialized"),
        (lambda p: clip_grads_with_norm_(p, -1, 5), ValueError, "max_norm"),
        (lambda p: clip_grads_with_norm_(p, 1, -5), ValueError, "total_norm"),
        (lambda p: clip_grads_with_norm_(p, 1, -1e-9), ValueError, "total_norm"),
        (lambda p: clip_grad_norm_(p, -1e-9), ValueError, "max_norm"),
        (lambda p: clip_grads_with_norm_(p, 1, torch.ones(2)), ValueError, "2 elements"),
        (lambda p: clip_grad_value_(p, -1), ValueError, "clip_value"),
        (lambda p: clip_grad_value_(p, NAN), ValueError, "clip_value"),
        (lambda p: get_total_norm([p, torch.arange(2)]), TypeError, "torch.int64"),
    ],
)
def test_bad_arguments_change_nothing(call, error, message):
    parameter = owner(tensor([3, 4]))
    with refused(error, message):
        call(parameter)
    assert listed(parameter.grad) == [3, 4]


@pytest.mark.on_host
def test_other_layouts_are_refused():
    with refused(TypeError, "mkldnn"):
        get_total_norm(build("mkldnn", lambda: torch.ones(2).to_mkldnn()))


@pytest.mark.slow
def test_a_freed_gradient_is_refused_before_any_changes():
    script = """
        import torch, compat, torch_values
        whole, freed = (torch.zeros(999, requires_grad=True) for _ in range(2))
        whole.grad, freed.grad = torch.ones(999), torch.ones(999)
        torch_values.freed(freed.grad)
        for clip, *limits in [
            (compat.clip_grad_norm_, 1),
            (compat.clip_grads_with_norm_, 1, 100),
            (compat.clip_grad_value_, 0.5),
        ]:
            try:
                clip([whole, freed], *limits)
            except compat.CompatError as error:
                print("freed" in str(error), whole.grad.min().item())
    """
    assert run_code(script) == "True 1.0\n" * 3


def test_code_that_matches_torchs_error_matches_ours():
    needs("error_if_nonfinite")
    messages = []
    for clip in (torch.nn.utils.clip_grad_norm_, clip_grad_norm_):
        with pytest.raises(RuntimeError) as caught:
            clip(owner(tensor([INF])), 1, error_if_nonfinite=True)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.lazy_lacks("nested tensors")
def test_nested_tensors_are_refused():
    with refused(TypeError, "one is nested"):
        get_total_norm(values.make("nested"))


@both_paths
def test_a_limit_of_zero():
    parameter = owner(tensor([3, 4]))
    clip_grad_norm_(parameter, 0)
    assert listed(parameter.grad) == [0, 0]


@pytest.mark.parametrize(
    ("dtype", "largest"),
    [("float16", 65504), ("bfloat16", 255 * 2.0**120), ("float32", (2**24 - 1) * 2.0**104)],
)
def test_clip_value(dtype, largest):
    parameter = owner(tensor([-INF, -3, 0.25, NAN, INF], dtype))
    for limit, held in [(INF, INF), (1e300, largest), (2, 2)]:
        clip_grad_value_([parameter], limit)
        assert listed(parameter.grad) == close([-held, -min(3, held), 0.25, NAN, held], 0)


@pytest.mark.lazy_lacks("sparse tensors")
def test_clip_value_limits_the_sum_of_repeated_indices():
    grad = values.coo([[1, 1, 2]], tensor([1.5, 1.5, -5]), (3,))
    parameter = owner(grad)
    clip_grad_value_(parameter, 2)
    assert listed(parameter.grad) == listed(grad) == [0, 2, -2]


def test_no_host_sync_unless_asked():
    """A meta tensor stands in for an accelerator's: reading one back raises."""
    needs("meta kernels")
    parameters = [torch.empty(5000, device="meta", dtype=d) for d in (torch.float32, torch.float16)]
    for parameter in parameters:
        parameter.grad = torch.empty_like(parameter)
    for p in (0.5, 2, 3, INF):
        norm = clip_grad_norm_(parameters, 1, p)
        assert (norm.device.type, norm.dtype, norm.shape) == ("meta", torch.float64, ())
    clip_grads_with_norm_(parameters, 1, norm.float())
    clip_grad_value_(parameters, 1)
    with pytest.raises(RuntimeError, match=r"meta|Meta"):
        clip_grad_norm_(parameters, 1, error_if_nonfinite=True)
