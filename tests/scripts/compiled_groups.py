"""One compiled function, given one group after another. Rank r holds the number r + 1."""

import math

import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

import compat
from helpers import DEVICE, counting_compiler, join_ranks, leave_ranks

rank = join_ranks()
mesh = dist.init_device_mesh(DEVICE, (2, 2), mesh_dim_names=("y", "x"))
ROW, COLUMN, ALL = [rank & 2, rank | 1], [rank & 1, rank | 2], range(4)
x, y = mesh["x"].get_group(), mesh["y"].get_group()
GROUPS = [(x, ROW), (y, COLUMN), (dist.group.WORLD, ALL), (mesh, ALL), (mesh["y"], COLUMN)]
GROUPS += [([x, y], ALL)]


def mine():
    return torch.full((1,), rank + 1.0)


def check(clip, tensor, argument, expected):
    norm = clip(tensor, argument)
    local = tensor.to_local() if isinstance(tensor, DTensor) else tensor
    assert [norm.item(), local.item()] == pytest.approx([expected, (rank + 1) / expected / 2], 1e-5)


def norm_of(ranks):
    return math.sqrt(sum((each + 1) ** 2 for each in ranks))


for call in (
    lambda tensor, group: compat.clip_tensors_(tensor, 0.5, group=group),
    lambda tensor, group: compat.clip_tensors_(compat.Shards([tensor], over=group), 0.5),
):
    clip, graphs = counting_compiler(call)
    for group, ranks in GROUPS * 2:
        check(clip, mine(), group, norm_of(ranks))
    assert len(graphs) == len(GROUPS)

clip, graphs = counting_compiler(lambda t, group: compat.clip_tensors_([t], 0.5, group=group))
for on, placements, group, expected in [
    (mesh["x"], [Shard(0)], None, norm_of(ROW)),
    (mesh["y"], [Shard(0)], None, norm_of(COLUMN)),
    (mesh["x"], [Shard(0)], mesh["y"], norm_of(ALL)),
    (mesh, [Shard(0), Shard(0)], dist.group.WORLD, norm_of(ALL)),
    (mesh, [Replicate(), Shard(0)], None, norm_of([0, 1])),
    (mesh["x"], [Partial()], None, sum(ROW) + 2),
]:
    for _ in range(2):
        check(clip, DTensor.from_local(mine(), on, placements), group, expected)
assert len(graphs) == 6

weight = torch.nn.Parameter(DTensor.from_local(mine(), mesh["x"], [Replicate()]))
weight.grad = DTensor.from_local(mine(), mesh["x"], [Partial()])
clamp, _ = counting_compiler(lambda weight: compat.clip_grad_value_([weight], 5.0))
clamp(weight)
assert weight.grad.full_tensor().item() == min(5, sum(ROW) + 2)
leave_ranks()
