"""Random layouts on a 2x2 grid of ranks, against every distinct element listed in one process."""

import itertools
import random

import numpy as np
import pytest
import torch
import torch.distributed as dist

import compat
from helpers import (
    DEVICE,
    INF,
    assert_same_bits_on_every_rank,
    counted_collectives,
    join_ranks,
    leave_ranks,
)
from releases import has

rank = join_ranks()
here = {"y": rank // 2, "x": rank % 2}
x = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][here["y"]]
y = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][here["x"]]
# Each way to name some ranks: the argument, the grid's axes that it covers, and its groups.
SPANS = [(x, "x", "x"), (y, "y", "y"), (dist.group.WORLD, "yx", "w"), ([x, y], "yx", "xy")]
MESHES = []
if has("DTensor"):
    from torch.distributed._tensor import DeviceMesh, Replicate, Shard, distribute_tensor

    grid = DeviceMesh(DEVICE, [[0, 1], [2, 3]])
    MESHES = [(grid, "yx", "xy"), (DeviceMesh(DEVICE, [0, 1, 2, 3]), "yx", "w")]
if has("mesh slices"):
    named = DeviceMesh(DEVICE, [[0, 1], [2, 3]], mesh_dim_names=("y", "x"))
    MESHES += [(named[axis], axis, axis) for axis in "xy"]


def pieces(draw, axes, shape=None):
    """Different numbers for each place along the axes. Gives this rank's, and all of them."""
    state = np.random.RandomState(draw.randrange(2**32))
    axes = sorted(set(axes))
    places = itertools.product((0, 1), repeat=len(axes))
    found = {place: state.standard_normal(shape or state.randint(3)) for place in places}
    return found[tuple(here[axis] for axis in axes)], [each.ravel() for each in found.values()]


def owner(grad):
    parameter = torch.nn.Parameter(grad.clone())
    parameter.grad = grad
    return parameter


def local(grad):
    return np.array((grad.to_local() + 0 if hasattr(grad, "to_local") else grad).tolist())


def check(draw):
    group, outer, groups = draw.choice([(None, "", ""), *SPANS, *MESHES])
    given, parameters, elements = [], [], []
    for _ in range(draw.randint(1, 5)):
        kind = draw.choice(["plain", "shards", "dtensor"] if MESHES else ["plain", "shards"])
        over, axes, used = (None, "", "")
        if kind != "plain":
            over, axes, used = draw.choice(MESHES if kind == "dtensor" else SPANS + MESHES)
        if kind == "dtensor":
            mine, everyone = pieces(draw, set(outer) - set(axes), (8, 4))
            placements = [draw.choice([Replicate(), Shard(dim)]) for dim in range(over.ndim)]
            new = [owner(distribute_tensor(torch.tensor(mine), over, placements))]
        else:
            mine, everyone = pieces(draw, outer + axes)
            new = [owner(torch.tensor([number], dtype=torch.float64)) for number in mine]
        given += [compat.Shards(new, over)] if kind == "shards" else new
        parameters += new
        elements += everyone
        groups += used

    p = draw.choice([1, 2, 2.5, INF])
    expected = np.linalg.norm(np.concatenate([*elements, [0.0]]), p)
    before = [local(parameter.grad) for parameter in parameters]
    with counted_collectives() as count:
        norm = compat.clip_grad_norm_(given, 0.25, p, group=group)
    assert count() == len(set(groups))
    assert norm.item() == pytest.approx(expected, rel=1e-13)
    assert_same_bits_on_every_rank(norm)
    for parameter, numbers in zip(parameters, before):
        scaled = numbers * min(1, 0.25 / (expected + 1e-6))
        np.testing.assert_allclose(local(parameter.grad), scaled, rtol=1e-12)


for seed in range(120):
    print("seed", seed)
    check(random.Random(seed))
leave_ranks()
