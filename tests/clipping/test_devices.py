"""What a device would be asked to do, seen by a spy on meta tensors, and beside CPU ones."""

import contextlib
import importlib
import weakref
from unittest import mock

import pytest

import compat
from helpers import INF, NAN, TESTS, python_command, run
from releases import has, needs, require

torch = require("torch")
devices, groups = (importlib.import_module(f"compat._clipping.{n}") for n in ("devices", "groups"))
ZERO_PARTITION = 3_500_000_000


@contextlib.contextmanager
def spy():
    """Gives the operators that run, each with its tensors, and the peak bytes that they make."""
    needs("meta kernels")
    flatten = importlib.import_module("torch.utils._pytree").tree_flatten
    seen = {"calls": [], "peak": 0, "live": 0}

    def release(size):
        seen["live"] -= size

    class Spy(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            result = operator(*arguments, **(options or {}))
            given, made = (
                [x for x in flatten(side)[0] if isinstance(x, torch.Tensor)]
                for side in (arguments, result)
            )
            if operator.is_view:
                for view in made:
                    view.base_to_keep = given  # a view keeps its base's memory alive
                return result
            facts = [(x.numel(), x.is_contiguous(), x.device.type, x.dtype) for x in given]
            seen["calls"].append((str(operator), facts))
            for tensor in made:
                if not any(tensor is each for each in given):
                    size = tensor.numel() * tensor.element_size()
                    seen["live"] += size
                    weakref.finalize(tensor, release, size)
            hidden = 0
            if "vector_norm" in str(operator) and (options or {}).get("dtype"):
                hidden = 8 * given[0].numel()  # it widens inside
            seen["peak"] = max(seen["peak"], seen["live"] + hidden)
            return result

    with Spy():
        yield seen


def fused_calls(seen):
    return [facts for name, facts in seen["calls"] if "_foreach" in name or "_amp_" in name]


def meta(*shape, dtype="bfloat16"):
    needs("meta kernels")
    return torch.empty(shape, dtype=getattr(torch, dtype), device="meta")


class Subclass(torch.nn.Parameter):
    pass


COUNT = 2**27  # even in 16 bits, one whole copy is over the limit
LARGE = {
    "flat": lambda dtype: [meta(COUNT + 1, dtype=dtype)],
    "transposed": lambda dtype: [meta(2**14, 2**13 + 1, dtype=dtype).t()],
    "with gaps": lambda dtype: [meta(2**14, 2**14 + 2, dtype=dtype)[:, ::2], meta(3, dtype=dtype)],
    "subclass": lambda dtype: [
        meta(COUNT + 1, dtype=dtype),
        Subclass(meta(3, dtype=dtype)),
    ],
    "interleaved": lambda dtype: list(meta(2**14, 2**13 + 4, dtype=dtype).chunk(3, 1)),
}


def test_many_tensors_are_not_joined_into_one_block():
    tensors = [meta(2**21) for _ in range(COUNT // 2**21)]
    with spy() as seen:
        compat.clip_tensors_(tensors, 1, 3)
    assert 0 < seen["peak"] <= 256e6


@pytest.mark.slow
@pytest.mark.parametrize("layout", LARGE)
@pytest.mark.parametrize(
    ("dtype", "p", "foreach"),
    [
        ("bfloat16", 2, None),
        ("bfloat16", 2, False),
        ("float16", 3, None),
        ("float64", 2, None),
        ("complex128", INF, None),
    ],
)
def test_no_path_allocates_over_256_mb(layout, dtype, p, foreach):
    tensors = LARGE[layout](dtype)
    with spy() as seen:
        compat.clip_tensors_(tensors, 1, p, foreach=foreach)
    assert 0 < seen["peak"] <= 256e6
    if layout == "with gaps" or dtype == "complex128":  # torch would widen these, and their list
        norms = [facts for name, facts in seen["calls"] if "_foreach_norm" in name]
        assert all(count == 3 for facts in norms for count, *_ in facts)


@pytest.mark.parametrize("shape", [(ZERO_PARTITION,), (1, ZERO_PARTITION), (3, 2**31)])
def test_a_fused_kernel_gets_no_tensor_past_32_bit_indices(shape):
    needs("fused norms")
    parameter = meta(*shape).requires_grad_()
    parameter.grad = meta(*shape)
    with spy() as seen:
        compat.clip_grad_norm_(parameter, 1)
        compat.clip_grad_value_(parameter, 1)
    assert len(fused_calls(seen)) == 4
    for facts in fused_calls(seen):
        pieces = [(count, is_dense) for count, is_dense, *_ in facts if count > 1]
        assert sum(count for count, _ in pieces) == parameter.numel()
        assert all(count < 2**31 - 2**16 and is_dense for count, is_dense in pieces)


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("foreach", [None, False])
def test_foreach_false_runs_no_fused_operator(device, dtype, foreach):
    needs("meta kernels")
    parameter = torch.ones(4, device=device, dtype=getattr(torch, dtype), requires_grad=True)
    parameter.grad = torch.ones_like(parameter)
    for call in (
        lambda: compat.clip_grad_norm_(parameter, 1, foreach=foreach),
        lambda: compat.clip_tensors_(parameter.grad, 0.5, foreach=foreach),
        lambda: compat.clip_grads_with_norm_(parameter, 1, 2, foreach=foreach),
        lambda: compat.clip_grad_value_(parameter, 1, foreach=foreach),
    ):
        with spy() as seen:
            call()
        if foreach is False or has("fused norms"):
            assert bool(fused_calls(seen)) == (foreach is None)


@pytest.mark.parametrize("scale", [0, -1, INF, NAN])
def test_a_bad_loss_scale_on_a_device_makes_the_norm_nan(scale, monkeypatch):
    monkeypatch.setattr(devices, "is_host", lambda tensor: False)
    flat = torch.ones(2)
    norm = compat.clip_tensors_(flat, 1, loss_scale=torch.tensor(float(scale)))
    assert (norm != norm).item() and (flat != flat).all()


def test_tensors_of_one_dtype_on_two_devices_are_never_mixed():
    tensors = [meta(4, dtype="float32"), torch.full((4,), 2.0), meta(4, dtype="float32")]
    with spy() as seen:
        norm = compat.get_total_norm(tensors)
        compat.clip_tensors_(
            tensors[1:], 2, total_norm=torch.tensor(4.0), loss_scale=torch.ones(())
        )
    assert norm.device.type == "meta"
    assert tensors[1].tolist() == pytest.approx([1] * 4)
    assert all(len({device for _, _, device, _ in facts}) <= 1 for _, facts in seen["calls"])


def test_a_number_moves_to_the_device_that_needs_it(monkeypatch):
    monkeypatch.setattr(devices, "is_host", lambda tensor: False)  # so the CPU is a second device
    with spy() as seen:
        norm = compat.get_total_norm([meta(4), torch.ones(4)])
        compat.clip_tensors_(meta(4), 1, total_norm=torch.ones(()), loss_scale=torch.ones(()))
    assert norm.device.type == "meta"
    assert all(len({device for _, _, device, _ in facts}) <= 1 for _, facts in seen["calls"])


@pytest.fixture
def world():
    """Eight ranks of torch's fake process group, which sends nothing."""
    needs("fake groups")
    store = importlib.import_module("torch.testing._internal.distributed.fake_pg").FakeStore()
    torch.distributed.init_process_group("fake", rank=0, world_size=8, store=store)
    yield torch.distributed.group.WORLD
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize("has_tensors", [True, False])
def test_the_message_is_sent_from_the_device_that_the_group_serves(world, has_tensors, monkeypatch):
    monkeypatch.setattr(torch.distributed, "get_backend_config", lambda group: "meta:other")
    with mock.patch("torch.distributed.all_reduce") as all_reduce:
        norm = compat.get_total_norm([meta(4)] if has_tensors else [], group=world)
    [((message,), _)] = all_reduce.call_args_list
    assert (message.device.type, message.shape, norm.device.type) == ("meta", (8, 2), "meta")


def test_the_message_goes_from_this_ranks_own_gpu(world, monkeypatch):
    monkeypatch.setattr(torch.distributed, "get_backend_config", lambda group: "cuda:nccl")
    mine, cpu = torch.device("cuda", 3), torch.device("cpu")
    assert groups.message_device(world, mine) == mine
    assert groups.message_device(world, cpu) == torch.device("cuda")
    bound = mock.Mock(spec=[], bound_device_id=torch.device("cuda", 5))
    assert groups.message_device(bound, mine) == torch.device("cuda", 5)


@pytest.mark.parametrize(
    ("config", "bound", "expected"),
    [
        ("cpu:gloo,cuda:nccl", "cuda:5", "cuda:5"),
        ("cpu:gloo,cuda:nccl", "xpu:5", "cpu"),
        ("cpu:gloo,cuda:gloo", "cuda:5", "cpu"),
        ("cpu:gloo", "cuda:5", "cpu"),
        ("cuda:nccl", "xpu:5", "cuda:3"),
        ("cuda:nccl", "cpu", "cuda:3"),
    ],
)
def test_a_bound_device_counts_only_if_the_group_serves_it(config, bound, expected, monkeypatch):
    needs("fake groups")
    monkeypatch.setattr(torch.distributed, "get_backend_config", lambda group: config)
    group = mock.Mock(spec=[], bound_device_id=torch.device(bound))
    assert groups.message_device(group, torch.device("cuda", 3)) == torch.device(expected)


@pytest.mark.slow
def test_the_fused_norms_scratch_stays_small_for_a_mixture_of_experts():
    needs("fused norms")
    tensors = [meta(1_572_864) for _ in range(4000)]
    tensors.insert(2000, meta(2**30))
    with spy() as seen:
        compat.get_total_norm(tensors)
    counts = [[count for count, *_ in facts] for facts in fused_calls(seen)]
    assert sorted(count for each in counts for count in each) == sorted(map(torch.numel, tensors))
    # CUDA keeps a double for each tensor, and each chunk of 65,536 in the largest.
    assert max(8 * len(each) * -(-max(each) // 65_536) for each in counts) <= 135e6
    assert len(counts) == 2


def test_a_call_asks_for_its_rank_no_more_often_in_a_large_group(world):
    with mock.patch("torch.distributed.get_rank", wraps=torch.distributed.get_rank) as get_rank:
        compat.get_total_norm(torch.ones(1), group=world)
    assert get_rank.call_count <= 2


def run_pytest(*arguments):
    command = python_command("-m", "pytest", "-p", "no:cacheprovider", *arguments)
    return run(command, expect=None, cwd=TESTS)


@pytest.mark.slow
def test_a_device_that_is_absent_is_an_error():
    done = run_pytest("--device", "ipu", "clipping/test_clipping.py")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "--device ipu is not usable here" in done.stderr


@pytest.mark.on_device
def test_a_marked_test_runs_on_the_named_device(request):
    norm = compat.get_total_norm(torch.ones(4))
    assert (norm.device.type, norm.item()) == (request.config.getoption("device"), 2)


@pytest.mark.slow
def test_value_tests_on_the_lazy_device():
    needs("default devices")
    names = "on_the_named_device or past_the_range or test_loss_scale or long_views"
    done = run_pytest("--device", "lazy", "clipping", "-k", names)
    assert done.returncode == 0, done.stdout
