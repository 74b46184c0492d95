"""The FSDP wrapper of torch 1.12 to 2.2, which assumes CUDA. Its own logic runs unchanged."""

import contextlib
import functools
import importlib
from unittest import mock

import pytest

import compat
from helpers import INF, refused
from ranks import on_ranks
from releases import has, is_from, require

torch = require("torch")
dist = torch.distributed
states = importlib.import_module("trainer_states")
pytestmark = pytest.mark.needs("the FSDP wrapper")


def all_gather(whole, shard, group=None, **_):
    dist.all_gather(list(whole.chunk(dist.get_world_size(group))), shard, group=group)


def reduce_scatter(shard, whole, group=None, **_):
    summed = whole.clone()
    dist.all_reduce(summed, group=group)
    shard.copy_(summed.chunk(dist.get_world_size(group))[dist.get_rank(group)])


@contextlib.contextmanager
def without_cuda():
    """Streams do nothing, the device is the CPU, and gloo gets the collectives that it lacks."""
    if has("torch.compile"):  # the wrapper loads it, and it checks CUDA's classes as it loads
        importlib.import_module("torch._dynamo")
    stream, cpu = mock.MagicMock(), torch.device("cpu")
    stubs = {name: lambda *_, **__: stream for name in ("Stream", "Event", "current_stream")}
    stubs.update(stream=lambda _: contextlib.nullcontext(), synchronize=lambda *_: None)
    stubs.update(current_device=lambda: cpu, is_available=lambda: True)
    collectives = {"_all_gather_base": all_gather, "all_gather_into_tensor": all_gather}
    collectives.update(_reduce_scatter_base=reduce_scatter, reduce_scatter_tensor=reduce_scatter)
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **stubs))
        stack.enter_context(mock.patch.multiple(dist, create=True, **collectives))
        stack.enter_context(mock.patch.object(torch.Tensor, "record_stream", lambda *_: None))
        for home in ("fully_sharded_data_parallel", "_init_utils"):
            with contextlib.suppress(ImportError, AttributeError):  # each release has one of these
                name = f"torch.distributed.fsdp.{home}"
                finder = (
                    "_get_compute_device" if home == "_init_utils" else "_get_default_cuda_device"
                )
                stack.enter_context(mock.patch(f"{name}.{finder}", lambda *_, **__: cpu))
        if hasattr(torch, "cpu"):
            stack.enter_context(mock.patch.multiple(torch.cpu, create=True, **stubs))
        yield


def wrapped():
    wrap = importlib.import_module("torch.distributed.fsdp").FullyShardedDataParallel
    if is_from("torch", "2.1"):  # which otherwise asks CUDA for the number of its device
        wrap = functools.partial(wrap, device_id=torch.device("cpu"))
    model = states.network()
    model[0] = wrap(model[0])
    return wrap(model)


@on_ranks(2)
def test_the_wrapper_is_right_and_its_shards_are_refused():
    if has("FSDP on the CPU"):
        pytest.skip("this release needs no stubs, and test_fsdp.py runs its wrapper")
    with without_cuda():
        model = wrapped()
        states.backward(model)
        with refused(ValueError, "shards of an FSDP wrapper"):
            compat.clip_grad_norm_(list(model.parameters()), INF)
        assert compat.clip_grad_norm_(model, 0.5).item() == pytest.approx(states.true_norm())
        assert compat.clip_grad_norm_(model, INF).item() == pytest.approx(0.5, rel=1e-5)
        assert compat.numel(model) == 103
        model.zero_grad()
        with model.no_sync():
            states.backward(model)
            with refused(RuntimeError, "no_sync"):
                compat.clip_grad_norm_(model, INF)
        with refused(RuntimeError, "no_sync"):
            compat.clip_grad_norm_(model, INF)
