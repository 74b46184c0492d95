import time
import warnings
from unittest import mock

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

    # Rank 1 comes late, so rank 0 reads its own number unless it waits for the sum.
    time.sleep(rank)
    pending = collectives.all_reduce(torch.tensor([1.0 + rank]), "sum", dist.group.WORLD)
    with mock.patch.object(type(pending), "__torch_dispatch__", side_effect=AssertionError):
        assert compat.clip_tensors_(pending, 1.5).item() == 3
    assert abs((pending + 0).item() - 1.5) < 1e-5
leave_ranks()
