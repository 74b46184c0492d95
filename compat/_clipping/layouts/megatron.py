"""Megatron. Its modules name no group, and only its optimizer knows which gradients are reduced.

https://github.com/NVIDIA/Megatron-LM/blob/main/megatron/core/optimizer/optimizer.py
"""

from __future__ import annotations

from ..._core.annotations import Tensor
from ..._core.trainers import is_expert_of_megatron, is_split_by_megatron, megatron_ranks
from ..._errors import CompatValueError
from ..._versions.gates import constant_when_compiled
from .part import Question

MARKS = ("main_grad", "tensor_model_parallel", "allreduce")


def check(parameters: list[Tensor], question: Question) -> None:
    # Under the distributed optimizer only a slice of each main_grad is reduced, and nothing on the
    # parameter says which. So no group can make these right.
    if any(map(_has_gradient_elsewhere, parameters)):
        raise CompatValueError(
            "a parameter's gradient is in its main_grad, and not in .grad. With Megatron, call "
            "optimizer.prepare_grads(), then norm = compat.get_total_norm("
            "optimizer.get_main_grads_for_grad_norm(), "
            "group=optimizer.get_grad_stats_parallel_group()), then "
            "compat.clip_grads_with_norm_(optimizer.get_parameters(), max_norm, norm)"
        )
    if not question.needs_every_group:
        return
    if any(map(is_expert_of_megatron, parameters)):
        raise CompatValueError(
            "these experts differ from rank to rank, so each rank would get its own norm: pass "
            "them as compat.Shards(experts, over=expert_group), beside the other parameters"
        )
    if any(map(is_split_by_megatron, parameters)) and _ranks_that_share_a_weight() != 1:
        raise CompatValueError(
            "these weights are split by tensor parallelism, so each rank would get its own norm. "
            "With split = [p for p in model.parameters() if "
            "getattr(p, 'tensor_model_parallel', False)], write compat.clip_grad_norm_("
            "[compat.Shards(split, over=tensor_group), model], max_norm)"
        )


def _has_gradient_elsewhere(parameter: Tensor) -> bool:
    main_grad = getattr(parameter, "main_grad", None)
    return main_grad is not None and main_grad is not parameter.grad


@constant_when_compiled
def _ranks_that_share_a_weight() -> int | None:
    return megatron_ranks()
