"""The FSDP wrapper, in every way that it lays a module out, against the unwrapped module."""

import gc
import itertools
import warnings

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import ShardingStrategy
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

import compat
from helpers import DEVICE, assert_same_bits_on_every_rank, join_ranks, leave_ranks, refused

# torch 2.3 warns when an old wrapper is collected, which could happen in the middle of `strictly`.
gc.disable()
rank = join_ranks()
x = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][rank // 2]
y = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][rank % 2]
WHOLE = {"sharding_strategy": ShardingStrategy.NO_SHARD}
HYBRID = {"sharding_strategy": ShardingStrategy.HYBRID_SHARD, "process_group": (x, y)}
ZERO_2 = {"sharding_strategy": ShardingStrategy.SHARD_GRAD_OP}
# The options of the first layer's own unit, if it has one, and those of the outer unit.
LAYOUTS = [(None, {}), (WHOLE, {}), ({}, WHOLE), (WHOLE, WHOLE), (HYBRID, HYBRID), (ZERO_2, {})]
LAYOUTS += [({"process_group": x}, {"process_group": y}), ("ignored", {}), ({}, None)]


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(6, 10), torch.nn.Tanh(), torch.nn.Linear(10, 3))


def backward(model):
    model(torch.linspace(-2, 2, 30).view(5, 6)).pow(2).sum().backward()
    return model


def wrapped(inner, outer, use_orig_params):
    model = network()
    shared = {"device_id": model[0].weight.device, "use_orig_params": use_orig_params}
    if inner == "ignored":
        outer = {"ignored_modules": [model[0]]}
    elif inner is not None:
        model[0] = FSDP(model[0], **inner, **shared)
    return backward(model if outer is None else FSDP(model, **outer, **shared))


def local_gradients(model):
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])


def strictly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return compat.clip_grad_norm_(*arguments, **options)


expected = local_gradients(backward(network())).double().norm().item()
for layout, use_orig_params in itertools.product(LAYOUTS, (False, True)):
    print(layout, use_orig_params, flush=True)
    model = wrapped(*layout, use_orig_params)
    before = local_gradients(model)
    for given in (model, [model, *model.parameters()], compat.Shards(model, over=[])):
        assert strictly(given, float("inf")).item() == pytest.approx(expected, rel=1e-5)
    assert_same_bits_on_every_rank(strictly(model, expected / 2))
    assert local_gradients(model).tolist() == pytest.approx((before / 2).tolist(), rel=1e-5)

for use_orig_params in (False, True):
    # Two pipeline stages, each of which happens to hold the same gradients.
    stage = wrapped(WHOLE, {"process_group": x}, use_orig_params)
    for norm in (strictly(stage, 1e9, group=y), strictly(compat.Shards(stage, over=y), 1e9)):
        assert norm.item() == pytest.approx(expected * 2**0.5, rel=1e-5)

    model = wrapped(None, {}, use_orig_params)
    norm = strictly(model.parameters(), 1e9, group=dist.group.WORLD)
    assert norm.item() == pytest.approx(expected, rel=1e-5)
    with pytest.warns(UserWarning, match="pass the wrapped module"):
        compat.clip_grad_norm_(model.parameters(), 1)
    norm = strictly(wrapped(WHOLE, WHOLE, use_orig_params).parameters(), 1)
    assert norm.item() == pytest.approx(expected, rel=1e-5)

mesh = init_device_mesh(DEVICE, (2, 2), mesh_dim_names=("data", "tensor"))
model = parallelize_module(network(), mesh["tensor"], {"0": ColwiseParallel()})
model = FSDP(model, device_mesh=mesh["data"], device_id=model[2].bias.device, use_orig_params=True)
with refused(ValueError, "flattened tensor-parallel weights"):
    compat.clip_grad_norm_(model, 1)
leave_ranks()
