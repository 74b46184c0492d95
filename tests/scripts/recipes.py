"""The manual's recipes that no example trains with. Every gradient is one element, and is 1."""

import pytest
import torch
import torch.distributed as dist

import compat
from helpers import assert_hears_of_a_refusal, join_ranks, leave_ranks, refused

rank = join_ranks()
tensor_group = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][rank // 2]
expert_group = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][rank % 2]


def weights(count):
    made = [torch.zeros(1, requires_grad=True) for _ in range(count)]
    for weight in made:
        weight.grad = torch.ones(1)
    return made


def check(norm, count, tensors):
    assert norm.item() == pytest.approx(count**0.5)
    assert [each.item() for each in tensors] == pytest.approx([count**-0.5] * len(tensors), 1e-5)


attention_weights, expert_weights, routers = weights(1), weights(rank), weights(3)
dense = compat.Shards(attention_weights, over=tensor_group)
experts = compat.Shards(expert_weights, over=(expert_group, tensor_group))
norm = compat.clip_grad_norm_([dense, experts, *routers], 1.0)
check(norm, 2 + 6 + 3, [each.grad for each in attention_weights + expert_weights + routers])

my_partitions, data_group = [torch.ones(1)], dist.group.WORLD
norm = compat.clip_tensors_(my_partitions, 1.0, group=data_group)
check(norm, 4, my_partitions)

parameters = weights(2)
squares = compat.get_total_norm([p.grad for p in parameters]).reshape(1) ** 2
dist.all_reduce(squares)  # or Horovod's, or MPI's
compat.clip_grads_with_norm_(parameters, 1.0, squares.sqrt())
check(squares.sqrt(), 8, [each.grad for each in parameters])

# The clip that docs/architecture.md works through.
halves, gain = torch.tensor([1.0, 2.0, 4.0, 0.0][rank]), torch.tensor([2.0, 12.0][rank // 2])
norm = compat.get_total_norm([compat.Shards(halves, tensor_group), gain], group=expert_group)
assert norm.item() == pytest.approx(13)

# A refusal reaches only the ranks whose norm depends on the refusing one.
mine = torch.arange(1) if rank == 3 else torch.ones(1)
if rank < 2:
    check(compat.clip_tensors_(mine, 1.0, group=tensor_group), 2, [mine])
elif rank == 2:
    assert_hears_of_a_refusal(lambda: compat.clip_tensors_(mine, 1.0, group=tensor_group))
else:
    with refused(TypeError, "int64"):
        compat.clip_tensors_(mine, 1.0, group=tensor_group)

# The same norms give the same bits, whichever rank holds which.
torch.manual_seed(0)
for numbers in torch.rand(50, 4, dtype=torch.float64):
    norms = [
        compat.get_total_norm(numbers[(rank + turn) % 4], 1, group=data_group) for turn in range(4)
    ]
    assert len({norm.item() for norm in norms}) == 1

# Only the first two ranks list a Shards over their pair. The grid's groups keep their order.
mine = torch.full((1,), rank + 1.0)
given = [compat.Shards(mine * 2, [expert_group, tensor_group])]
pair = 0
if rank in (0, 1):
    given, pair = [compat.Shards(mine, tensor_group), *given], 5
assert compat.get_total_norm(given).item() == pytest.approx((pair + 4 * 30) ** 0.5)
leave_ranks()
