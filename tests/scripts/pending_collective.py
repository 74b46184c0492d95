import warnings

import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as collectives

import compat
from helpers import join_ranks, leave_ranks

rank = join_ranks()
pending = collectives.all_reduce(torch.tensor([1.0 + rank]), "sum", dist.group.WORLD)
assert isinstance(pending, collectives.AsyncCollectiveTensor)

with warnings.catch_warnings():
    warnings.simplefilter("error")
    assert compat.byte_size(pending) == compat.storage_bytes(pending) == 4
    assert compat.as_double(pending) == 3
leave_ranks()
