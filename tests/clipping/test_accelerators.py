"""The cost of the accelerator path, counted on fake tensors, and its behaviour when traced."""

import importlib

import pytest

import compat
from gradients import close, listed, owner, tensor
from helpers import INF, counting_compiler, quietly, run_code
from releases import has, needs, require

torch = require("torch")
devices, groups = (importlib.import_module(f"compat._clipping.{n}") for n in ("devices", "groups"))


def cost(clip, dtype, count, size):
    """The operators that a call runs, and its passes over the gradients. Views do not count."""
    needs("meta kernels")
    operators, elements = [], []
    flatten = importlib.import_module("torch.utils._pytree").tree_flatten

    class Counter(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            if not (operator.is_view or str(operator).startswith("prim.")):
                operators.append(str(operator))
                tensors = [x for x in flatten(arguments)[0] if isinstance(x, torch.Tensor)]
                assert all(x.device.type != "cpu" for x in tensors), "a copy from the host"
                elements.append(sum(x.numel() for x in tensors))
            return operator(*arguments, **(options or {}))

    # Only the newest wheel runs every operator on a fake CUDA device. Meta takes the same path.
    fake = importlib.import_module("torch._subclasses.fake_tensor").FakeTensorMode()
    is_cuda = has("fake CUDA")
    with fake if is_cuda else quietly():
        where = {"device": "cuda" if is_cuda else "meta", "dtype": getattr(torch, dtype)}
        parameters = [torch.empty(size, **where, requires_grad=True) for _ in range(count)]
        for parameter in parameters:
            parameter.grad = torch.empty(size, **where)
        with Counter():
            clip(parameters)
    assert "aten._local_scalar_dense.default" not in operators, "a sync"
    return len(operators), round(sum(elements) / (count * size), 2)


CLIPS = {
    **{f"p={p}": lambda x, p=p: compat.clip_grad_norm_(x, 1, p) for p in (1, 2, INF)},
    "loss scale": lambda x: compat.clip_grad_norm_(x, 1, loss_scale=128),
    "value": lambda x: compat.clip_grad_value_(x, 1),
}


@pytest.mark.parametrize("name", CLIPS)
@pytest.mark.parametrize(("dtype", "passes"), [("float32", 2), ("bfloat16", 2), ("float16", 3)])
@pytest.mark.slow
def test_the_cost_does_not_grow_with_the_model(name, dtype, passes):
    small, large = cost(CLIPS[name], dtype, 3, 10**5), cost(CLIPS[name], dtype, 3, 10**9)
    if not has("fused norms") and name != "value":
        # With no fused norm, each piece of 2**22 elements is widened and measured by itself.
        assert large[0] <= small[0] + 3 * 3 * (10**9 // 2**22)
        return
    assert small[0] == large[0]
    if has("fused norms"):
        assert cost(CLIPS[name], dtype, 73, 2_520_000) == large
        assert large[0] <= 40 and large[1] <= passes


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, 4, INF])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_route_without_fused_operators_gives_each_order(dtype, p, monkeypatch):
    monkeypatch.setattr(devices, "is_host", lambda tensor: False)
    values = [3, -4, 12, 0]
    gradients = [tensor(values[:1], dtype), tensor(values[1:], dtype)]
    expected = 12 if p == INF else sum(abs(value) ** p for value in values) ** (1 / p)
    assert compat.get_total_norm(gradients, p, foreach=False).item() == close(expected, 1e-6)


def test_a_device_without_float64(monkeypatch):
    monkeypatch.setattr(devices, "is_host", lambda tensor: False)
    monkeypatch.setitem(devices._has_float64, "cpu", False)
    for size in (1e19, 1e-30):
        parameter = owner(tensor([3 * size, 4 * size]))
        norm = compat.clip_grad_norm_(parameter, 1)
        assert (norm.dtype, norm.item()) == (torch.float32, close(5 * size, 1e-6))
        assert listed(parameter.grad) == close([n * min(size, 0.2) for n in (3, 4)], 1e-6)


@pytest.mark.parametrize(
    ("config", "kind"),
    [
        ("gloo", "cpu"),
        ("nccl", "cuda"),
        ("cpu:gloo", "cpu"),
        ("cpu:gloo,cuda:gloo", "cpu"),
        ("cuda:nccl", "cuda"),
        ("xpu:xccl", "xpu"),
        ("cpu:nccl,cuda:nccl", "cuda"),
        ("cpu:xccl,cuda:xccl,xpu:xccl", "xpu"),
        ("cpu:mpi,cuda:mpi", "cpu"),
        ("cpu:gloo,cuda:nccl", "cpu"),
        ("cpu:gloo,npu:hccl", "cpu"),
    ],
)
@pytest.mark.filterwarnings("ignore:CUDA initialization")  # torch 1.7's, if there is no driver
def test_a_message_goes_on_a_device_that_the_group_serves(config, kind):
    assert groups._device_type(config) == kind


@pytest.mark.parametrize("has_cuda", [False, True])
def test_a_third_party_backend_gets_the_accelerator_that_is_there(has_cuda, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    for config in ("smddp", "cpu:smddp,cuda:smddp"):
        assert groups._device_type(config) == ("cuda" if has_cuda else "cpu")
    assert groups._device_type("cpu:gloo,cuda:gloo") == "cpu"


def test_a_group_for_both_devices_asks_nothing_of_cuda(monkeypatch):
    monkeypatch.setattr(torch, "cuda", None)
    assert groups._device_type("cpu:gloo,cuda:nccl") == "cpu"


def test_ascend_gets_no_float64():
    assert not devices._supports_float64("npu", 0)


@pytest.mark.slow
def test_any_other_order_takes_few_operators():
    operators, _ = cost(lambda x: compat.clip_grad_norm_(x, 1, 3), "bfloat16", 200, 10**6)
    assert operators <= 10 * 200


TRACED = {
    "norm": (lambda p, n: compat.get_total_norm([p.grad], n), [3, 4]),
    "clip": (lambda p, n: compat.clip_grad_norm_([p], n, 2), [1.2, 1.6]),
    "p = 1": (lambda p, n: compat.clip_grad_norm_([p], 3.5, n - 1), [1.5, 2]),
    "scaled": (lambda p, n: compat.clip_tensors_([p.grad], 9, loss_scale=n), [1.5, 2]),
    "given norm": (lambda p, n: compat.clip_grads_with_norm_([p], 1, n), [1.5, 2]),
    "value": (lambda p, n: compat.clip_grad_value_([p], n), [2, 2]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TRACED)
def test_torch_compile(name):
    needs("torch.compile")
    call, expected = TRACED[name]
    for number, dynamic in [(2, False), (2.0, False), (2, True), (2.0, True)]:
        with quietly():
            importlib.import_module("torch._dynamo").reset()
            whole = has("traced clipping")
            compiled = torch.compile(call, backend="aot_eager", fullgraph=whole, dynamic=dynamic)
            parameter = owner(tensor([3, 4]))
            norm = compiled(parameter, number)
        assert listed(parameter.grad) == close(expected, 2e-6)
        assert norm is None or norm.item() == {"p = 1": 7, "scaled": 2.5}.get(name, 5)


@pytest.mark.slow
def test_a_loop_stops_recompiling_even_where_the_graph_breaks():
    needs("torch.compile")
    dynamo = importlib.import_module("torch._dynamo")
    dynamo.reset()
    model, frames = torch.nn.Linear(3, 3), []
    with quietly():
        clip = torch.compile(lambda: compat.clip_grad_norm_(model, 1.0), backend="eager")
        for _ in range(6):
            model.zero_grad()
            model(torch.ones(3)).sum().backward()
            assert clip().item() == close(12**0.5, 1e-6)  # twelve gradients of 1
            frames.append(dynamo.utils.counters["frames"]["total"])
    assert frames[-1] == frames[1]


@pytest.mark.slow
def test_an_override_around_the_first_call_does_not_stop_later_compiling():
    needs("traced clipping")
    script = """
        import torch, compat
        from compat.testing import override_version
        with override_version("torch", "1.8"):
            compat.get_total_norm(torch.ones(2))
        norm = torch.compile(lambda x: compat.get_total_norm(x), backend="eager", fullgraph=True)
        print(norm(torch.ones(4)).item())
    """
    assert run_code(script) == "2.0\n"


def test_fake_tensors():
    needs("traced clipping")
    with importlib.import_module("torch._subclasses.fake_tensor").FakeTensorMode():
        for call, _ in TRACED.values():
            norm = call(owner(torch.ones(2)), 2)
            assert norm is None or (norm.shape, norm.dtype) == ((), torch.float64)


def test_jit_trace_bakes_in_no_branch():
    needs("jit.trace")

    def clipped(x):
        x = x * 1
        compat.clip_tensors_(x, 1)
        return x

    with quietly():
        traced = torch.jit.trace(clipped, tensor([0.1, 0.1]))
        assert listed(traced(tensor([3, 4]))) == close([0.6, 0.8], 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "p"), [("float64", 2), ("float32", 3), ("float64", INF)])
def test_a_compiled_norm_that_torch_cannot_take_itself(dtype, p):
    needs("torch.compile")
    norm, _ = counting_compiler(lambda tensors: compat.get_total_norm(tensors, p), fullgraph=False)
    gradients = [tensor([[3, -4], [0, 12]], dtype), tensor([], dtype)]
    expected = 12 if p == INF else (3**p + 4**p + 12**p) ** (1 / p)
    assert norm(gradients).item() == close(expected, 1e-6)
