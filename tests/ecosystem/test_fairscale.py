"""fairscale's sharded wrappers on two gloo ranks, against one process that uses torch alone."""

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
