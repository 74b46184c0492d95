import numpy as np
import pytest
import torch
import torch.distributed as dist

import compat
from helpers import (
    INF,
    NAN,
    assert_same_bits_on_every_rank,
    counted_collectives,
    join_ranks,
    leave_ranks,
    refused,
)

rank = join_ranks()
only_rank_0 = dist.new_group([0])


def clip(numbers, *arguments, **options):
    """Clip this rank's shard, and check that it took one collective."""
    parameters = [torch.zeros(1, dtype=torch.float64, requires_grad=True) for _ in numbers]
    for parameter, number in zip(parameters, numbers):
        parameter.grad = torch.tensor([number], dtype=torch.float64)
    with counted_collectives() as count:
        norm = compat.clip_grad_norm_(parameters, *arguments, group=dist.group.WORLD, **options)
    assert count() == 1
    return norm, [parameter.grad.item() for parameter in parameters]


unit = np.random.RandomState(0).standard_normal(9)
for scale in (1, 1e200):
    for p in (0.5, 1, 1.1, 2, INF):
        for cut in (4, 0, 9):  # the last two leave a rank with no gradients
            shard = np.split(unit * scale, [cut])[rank]
            norm, clipped = clip(shard.tolist(), 0.1, p)
            expected = np.linalg.norm(unit, p) * scale
            assert norm.item() == pytest.approx(expected, rel=1e-13)
            assert clipped == pytest.approx(list(shard * 0.1 / (expected + 1e-6)), rel=1e-13)
            assert_same_bits_on_every_rank(norm)

for p in (2, INF):
    assert np.isnan(clip([[1.0], [NAN]][rank], 1, p)[1]).all()
    with refused(RuntimeError, "non-finite"):
        clip([[1.0], [INF]][rank], 1, p, error_if_nonfinite=True)

if rank == 0:
    assert compat.get_total_norm(torch.ones(4), group=only_rank_0).item() == 2
else:
    with refused(RuntimeError, "not a member"):
        compat.get_total_norm(torch.ones(4), group=only_rank_0)
leave_ranks()
