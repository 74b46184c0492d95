import warnings

import torch
from torch.distributed._tensor import DeviceMesh, Replicate, Shard, distribute_tensor

import compat
from helpers import join_ranks, leave_ranks

rank = join_ranks()
mesh = DeviceMesh("cpu", [0, 1])
cases = [
    (distribute_tensor(torch.ones(rows, 4), mesh, [placement]), rows * 16, local[rank])
    for rows, placement, local in [
        (5, Shard(0), (48, 32)),
        (5, Shard(1), (40, 40)),
        (5, Replicate(), (80, 80)),
        # The first DTensor release cannot make an empty shard.
        *([(1, Shard(0), (16, 0))] if hasattr(torch.Tensor, "itemsize") else []),
    ]
]

with warnings.catch_warnings():
    warnings.simplefilter("error")
    for value, whole, local in cases:
        assert compat.byte_size(value) == compat.total_bytes([value, value.to_local()]) == local
        assert compat.dense_bytes(value) == 4 * compat.numel(value) == whole
        assert compat.storage_bytes(value) == value.to_local().untyped_storage().nbytes()
        assert compat.byte_size(torch.nn.Parameter(value)) == local
leave_ranks()
