"""Four ranks stay in step, whatever one of them holds or refuses."""

import math
from functools import partial
from unittest import mock

import pytest
import torch
import torch.distributed as dist

import compat
from compat import Shards, clip_grad_norm_, clip_tensors_, get_total_norm
from helpers import (
    DEVICE,
    assert_hears_of_a_refusal,
    counted_collectives,
    join_ranks,
    leave_ranks,
    refused,
)
from releases import has

rank = join_ranks()
world = dist.group.WORLD
x = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][rank // 2]
y = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][rank % 2]


def next_step_is_right():
    assert get_total_norm([Shards(torch.ones(1), x)], group=y).item() == pytest.approx(2)


for group, error, message in [
    ("world", TypeError, "must be a process group"),
    ([x, None], ValueError, "holds None"),
    ([x, world], ValueError, "share only this rank"),
    ((x, x), ValueError, "share only this rank"),
]:
    with refused(error, message):
        get_total_norm(torch.ones(1), group=group)
    with refused(error, message):
        get_total_norm(Shards(torch.ones(1), over=group))
ones = torch.ones(1)
with refused(ValueError, "two Shards"):
    get_total_norm([Shards(ones, x), Shards(ones, y)])
with refused(TypeError, "cannot hold another"):
    get_total_norm(Shards(Shards(ones, x), y))
assert get_total_norm([ones, Shards(ones, world)]).item() == 2

# One rank refuses. Rank 0 shares no group with it, and still hears.
for bad, limit, error in [
    (torch.arange(2), 1, TypeError),
    ("bias", 1, TypeError),
    (None, -1, ValueError),
]:
    mine = torch.ones(2)
    if rank == 3:
        with refused(error, "but one is|max_norm"):
            clip_tensors_([bad, Shards(mine, x)], limit, group=y)
    else:
        assert_hears_of_a_refusal(partial(clip_tensors_, [None, Shards(mine, x)], 1, group=y))
    if rank == 3 or DEVICE == "cpu":
        assert mine.tolist() == [1, 1]
    next_step_is_right()

# Where raising would take a sync, the others get NaN.
with mock.patch("compat._clipping.devices.is_host", lambda tensor: False):
    if rank == 1:
        with refused(TypeError, "int64"):
            get_total_norm(torch.arange(2), group=world)
    else:
        assert math.isnan(get_total_norm(ones, group=world).item())
    next_step_is_right()

flat = torch.full((1,), 100.0)
assert clip_tensors_(flat, 1, group=(x, y), loss_scale=100).item() == pytest.approx(2)
assert flat.item() == pytest.approx(0.5)
with counted_collectives() as count:
    clip_tensors_(Shards(flat, x), 1, group=y, total_norm=2)
assert (count(), flat.item()) == (0, pytest.approx(0.25))

if has("backend configs"):
    named = dist.new_group(backend="cpu:gloo")
    assert get_total_norm(ones, group=named).item() == 2

if has("DTensor"):
    from torch.distributed._tensor import DeviceMesh, DTensor, Shard, placement_types

    mesh = DeviceMesh(DEVICE, [0, 1, 2, 3])
    sixteen = DTensor.from_local(torch.ones(4), mesh, [Shard(0)], run_check=False)
    for group in (None, world, mesh, x, (x, y)):
        assert get_total_norm(sixteen, group=group).item() == pytest.approx(4)
    assert get_total_norm([sixteen, torch.full((1,), 1.5)], group=world).item() == pytest.approx(5)
    assert get_total_norm(Shards(sixteen, x)).item() == pytest.approx(4)

    weight = torch.nn.Parameter(sixteen.clone())
    weight.grad = None if rank == 2 else sixteen.clone()
    assert clip_grad_norm_(weight, 1).item() == pytest.approx(12**0.5)
    next_step_is_right()

if has("partial products"):
    product = [placement_types.Partial("product")]
    weight.grad = DTensor.from_local(torch.full((16,), 2.0), mesh, product, run_check=False)
    other = torch.nn.Parameter(torch.ones(1))
    other.grad = torch.ones(1)
    with refused(ValueError, "partial product"):
        clip_grad_norm_([other, weight], 0.1)
    assert other.grad.item() == 1
    assert compat.get_total_norm(weight.grad).item() == 64
leave_ranks()
