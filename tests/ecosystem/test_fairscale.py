"""fairscale's sharded wrappers on two gloo ranks, against one process that uses torch alone."""

from contextlib import contextmanager
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from fairscale.internal import reduce_scatter_bucketer
from fairscale.nn.data_parallel import FullyShardedDataParallel, ShardedDataParallel
from fairscale.optim import OSS
from small_training import MAX_NORM, STEPS, batch, network, torchs_clip, trained_in_one_process
from without_cuda import stub_cuda

import compat
import trainer_states as states
from helpers import INF, refused
from ranks import on_ranks, rank


def train(model, optimizer):
    norms = []
    for step in range(STEPS):
        model.zero_grad()
        model(batch(step, rank())).pow(2).sum().backward()
        norms.append(compat.clip_grad_norm_(model, MAX_NORM).item())
        optimizer.step()
    true_weights, true_norms = trained_in_one_process(2, torchs_clip)
    assert norms == pytest.approx(true_norms, rel=1e-5)
    return true_weights


@pytest.mark.parametrize("reduce_buffer_size", [0, 2**10], ids=["one by one", "in buckets"])
@on_ranks(2)
def test_sharded_data_parallel(reduce_buffer_size):
    model = network()
    optimizer = OSS(model.parameters(), torch.optim.SGD, lr=1.0, momentum=0.9)
    wrapper = ShardedDataParallel(model, optimizer, reduce_buffer_size=reduce_buffer_size)
    true_weights = train(wrapper, optimizer)
    torch.testing.assert_close(list(model.parameters()), true_weights)


def fully_sharded(flatten):
    stub_cuda()
    options = {"flatten_parameters": flatten, "compute_device": torch.device("cpu")}
    options["process_group_reduce_scatter"] = dist.group.WORLD
    # gloo refuses the shapes that fairscale gives to the collectives for NCCL.
    reduce_scatter_bucketer.enable_nccl_base_collectives = False
    model = network()
    model[0] = FullyShardedDataParallel(model[0], **options)
    return FullyShardedDataParallel(model, **options)


@pytest.mark.parametrize("flatten", [False, True], ids=["each weight", "flattened"])
@on_ranks(2)
def test_fully_sharded_data_parallel(flatten):
    with mock.patch("torch.cuda.is_available", lambda: True):
        model = fully_sharded(flatten)
        model._lazy_init()
    true_weights = train(model, torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.9))
    assert compat.numel(model) == sum(map(compat.numel, model.parameters())) == 103
    for limit in (1.0, INF):
        with refused(ValueError, "outermost wrapper"):
            compat.clip_grad_norm_(model.parameters(), limit)
    with model.summon_full_params():
        torch.testing.assert_close(list(model.state_dict().values()), true_weights)
        with refused(RuntimeError, "summon_full_params"):
            compat.clip_grad_norm_(model, 1.0)


def sharded_ddp():
    model = states.network()
    optimizer = OSS(model.parameters(), torch.optim.SGD, lr=1.0)
    return ShardedDataParallel(model, optimizer), optimizer.param_groups


def fsdp():
    with mock.patch("torch.cuda.is_available", lambda: True):
        model = fully_sharded(flatten=False)
        model._lazy_init()
    return model, torch.optim.SGD(model.parameters(), lr=1.0).param_groups


def after(change):
    @contextmanager
    def state(model):
        change(model)
        states.backward(model)
        yield 1

    return state


@contextmanager
def summoned(model):
    states.backward(model)
    with model.summon_full_params():
        yield 1


ALL_REFUSED = "refused refused refused refused refused"
ONLY_THE_WRAPPER = "right refused refused refused refused"
UNMARKED = "unseen unseen unseen unseen"  # ShardedDataParallel leaves nothing on a parameter
TABLES = {
    sharded_ddp: {
        "a backward pass": (states.after_backward, f"right {UNMARKED}"),
        "no_sync: inside": (states.inside_no_sync, "refused unseen unseen refused unseen"),
        "no_sync: after": (states.after_no_sync, "refused unseen unseen refused unseen"),
        "no_sync: and then a reduction": (states.accumulated, f"right {UNMARKED}"),
    },
    fsdp: {
        "a backward pass": (states.after_backward, ONLY_THE_WRAPPER),
        "no_sync: inside": (states.inside_no_sync, ALL_REFUSED),
        "no_sync: after": (states.after_no_sync, ALL_REFUSED),
        "no_sync: and then a reduction": (states.accumulated, ONLY_THE_WRAPPER),
        "summon_full_params": (summoned, ALL_REFUSED),
        "set_gradient_divide_factors": (
            after(lambda model: model.set_gradient_divide_factors(1.0, 2.0, True)),
            ONLY_THE_WRAPPER,
        ),
    },
}


@pytest.mark.parametrize(("build", "name"), [(b, name) for b in TABLES for name in TABLES[b]])
@on_ranks(2)
def test_each_state(build, name):
    states.check_cells(build, *TABLES[build][name])


def test_every_public_way_to_change_state_has_a_cell():
    for kind, build in ((ShardedDataParallel, sharded_ddp), (FullyShardedDataParallel, fsdp)):
        found = states.ways_to_change_state(kind)
        assert found and found - states.covered_by(TABLES[build]) == set()
