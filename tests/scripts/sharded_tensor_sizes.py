import warnings

from torch.distributed._shard import sharded_tensor
from torch.distributed._shard.sharding_spec import ChunkShardingSpec

import compat
from helpers import join_ranks, leave_ranks

rank = join_ranks()
spec = ChunkShardingSpec(dim=0, placements=["rank:0/cpu", "rank:1/cpu"])
cases = [
    (sharded_tensor.ones(spec, 5, 4), 80, (48, 32)),
    (sharded_tensor.ones(spec, 1, 4), 16, (16, 0)),
]

with warnings.catch_warnings():
    warnings.simplefilter("error")
    for value, whole, local in cases:
        assert compat.byte_size(value) == compat.storage_bytes(value) == local[rank]
        assert compat.total_bytes({"weight": value}) == local[rank]
        assert (
            compat.dense_bytes(value) == compat.element_size(value) * compat.numel(value) == whole
        )
leave_ranks()
