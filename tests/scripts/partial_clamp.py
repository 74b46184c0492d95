"""clip_grad_value_ on a pending sum of 1 and 2, which rank 1 refuses in one way or another."""

import contextlib
import math
from unittest import mock

import torch
from torch.distributed._tensor import DeviceMesh, DTensor, placement_types

import compat
import torch_values
from helpers import DEVICE, join_ranks, leave_ranks, refused

rank = join_ranks()
mesh = DeviceMesh(DEVICE, [0, 1])
Partial = getattr(placement_types, "Partial", None) or placement_types._Partial


def make():
    grad = DTensor.from_local(torch.full((2,), rank + 1.0), mesh, [Partial()], run_check=False)
    weight = torch.nn.Parameter(grad.detach().clone())
    weight.grad = grad
    return weight


def refusing_call(fault):
    weight, limit, others = make(), 5, []
    if rank == 1 and fault == "freed":
        torch_values.freed(weight.grad._local_tensor)
    elif rank == 1 and fault == "clip_value":
        limit = -1
    elif rank == 1:
        others = ["bias"]
    return weight, lambda: compat.clip_grad_value_([*others, weight], limit)


for fault in ("freed", "clip_value", "one is a str"):
    if DEVICE == "cpu":  # both raise, and nothing changes
        weight, call = refusing_call(fault)
        with refused(Exception, fault if rank == 1 else "another rank"):
            call()
        assert weight.grad.placements[0].is_partial()
        assert rank == 1 or weight.grad._local_tensor.tolist() == [1, 1]

    weight, call = refusing_call(fault)
    raising = refused(Exception, fault) if rank == 1 else contextlib.nullcontext()
    with mock.patch("compat._clipping.devices.is_host", lambda tensor: False), raising:
        call()
    assert weight.grad.placements[0].is_replicate()
    assert all(map(math.isnan, (weight.grad.to_local() + 0).tolist()))

    weight = make()
    compat.clip_grad_value_(weight, 5)
    assert (weight.grad.to_local() + 0).tolist() == [3, 3]
leave_ranks()
