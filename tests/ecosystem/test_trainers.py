"""Four gloo ranks: each library's own clipping, beside ours and beside one process."""

import pytest
import torch
import torch.distributed as dist
from small_training import MAX_NORM, backward, check, in_one_process, loss_of, network, size
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import compat
from ranks import on_ranks


def sharded(mesh, seed=0):
    model = network(seed)
    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def whole(parameters):
    return [p.grad.full_tensor() for p in parameters]


@pytest.mark.parametrize("shape", [(4,), (2, 2)], ids=["sharded", "hybrid"])
@on_ranks(4)
def test_fsdp2(shape):
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicate", "shard")[-len(shape) :])
    expected, [clipped] = in_one_process(0)
    for group in (None, dist.group.WORLD):
        ours, theirs = backward(sharded(mesh)), backward(sharded(mesh))
        their_norm = torch.nn.utils.clip_grad_norm_(theirs, MAX_NORM).full_tensor()
        check(compat.clip_grad_norm_(ours, MAX_NORM, group=group), their_norm, expected)
        torch.testing.assert_close([whole(ours), whole(theirs)], [clipped, clipped])


@on_ranks(4)
def test_torchtitan():
    from torchtitan.distributed.utils import clip_grad_norm_

    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "dp"))
    stage = mesh["pp"].get_local_rank()
    expected, clipped = in_one_process(0, 1)
    ours, theirs = (backward(sharded(mesh["dp"], stage)) for _ in range(2))
    their_norm = clip_grad_norm_(theirs, MAX_NORM, pp_mesh=mesh["pp"])
    check(compat.clip_grad_norm_(ours, MAX_NORM, group=mesh["pp"]), their_norm, expected)
    torch.testing.assert_close([whole(ours), whole(theirs)], [clipped[stage]] * 2)


@on_ranks(4)
def test_oss():
    from fairscale.optim import OSS

    expected, [clipped] = in_one_process(0)
    ours, theirs = backward(network()), backward(network())
    optimizer = OSS(theirs, torch.optim.SGD, lr=0.1)
    [mine] = [group["params"] for group in optimizer.optim.param_groups]
    owned = [i for i, p in enumerate(theirs) if any(p is each for each in mine)]
    norm = compat.clip_grad_norm_([ours[i] for i in owned], MAX_NORM, group=dist.group.WORLD)
    check(norm, optimizer.clip_grad_norm(MAX_NORM), expected)
    for i in owned:
        torch.testing.assert_close([ours[i].grad, theirs[i].grad], [clipped[i]] * 2)


@on_ranks(4)
def test_optimizer_sizes():
    from fairscale.optim import OSS
    from torch.distributed.optim import ZeroRedundancyOptimizer

    for wrap in (OSS, ZeroRedundancyOptimizer):
        parameters = backward(network())
        optimizer = wrap(parameters, torch.optim.Adam, lr=0.1)
        optimizer.step()
        state = [tensor for each in optimizer.optim.state.values() for tensor in each.values()]
        assert state and compat.total_bytes(optimizer) == size(*parameters, *state)


@on_ranks(4)
def test_fsdp2_sizes():
    model = torch.nn.Sequential(torch.nn.Linear(6, 8))
    gathered = size(*model.parameters())
    fully_shard(model, mesh=init_device_mesh("cpu", (4,)))
    assert compat.total_bytes(model) == gathered // 4
    loss = loss_of(model)
    assert compat.total_bytes(model) == gathered + gathered // 4
    loss.backward()
    assert compat.total_bytes(model, gradients=True) == gathered // 2


@on_ranks(4)
def test_bucket_sizes():
    model, found = torch.nn.parallel.DistributedDataParallel(network()), []

    def hook(state, bucket):
        found.append((compat.total_bytes(bucket), compat.byte_size(bucket)))
        future = torch.futures.Future()
        future.set_result(bucket.buffer())
        return future

    model.register_comm_hook(None, hook)
    assert [(size(*backward(model)),) * 2] == found
