"""Megatron. Its modules name no group, and only its optimizer knows which gradients are reduced.

https://github.com/NVIDIA/Megatron-LM/blob/main/megatron/core/optimizer/optimizer.py
"""

from __future__ import annotations

from typing import Any

from ..._backends.torch.tracing import identities
from ..._core.annotations import Module, Tensor
from ..._core.trainers import (
    is_expert_of_megatron,
    is_split_by_megatron,
    megatron_ranks,
    ranks_of_layers,
)
from ..._errors import CompatValueError
from ..._versions.gates import constant_when_compiled
from .protocol import Part, Question, is_trained

MARKS = ("main_grad", "decoupled_grad", "tensor_model_parallel", "allreduce")


def units(modules: list[Module]) -> list[Any]:
    """None of Megatron's modules tells a layout."""
    return []


def parts(unit: Any, question: Question) -> list[Part]:
    return []


def check_unit(unit: Any, question: Question) -> None:
    """There is no unit to check."""


def check_none_found(listed: list[Tensor], bare: list[Tensor]) -> None:
    """A parameter whose gradient Megatron has moved has the mark `main_grad`."""


def find_units(parameters: list[Tensor]) -> None:
    """There is no unit to find."""


def check_parameters(parameters: list[Tensor], marks: set[str], question: Question) -> None:
    if not any(mark in marks for mark in MARKS):
        return
    # Under the distributed optimizer only a slice of each main_grad is reduced, and nothing on the
    # parameter says which. So no group can make these right.
    if any(map(_has_gradient_elsewhere, parameters)):
        raise CompatValueError(
            "a parameter's gradient is in its main_grad or decoupled_grad, and not in .grad. Only "
            "Megatron's optimizer knows which parts are reduced, so no one call can clip them: "
            "set clip_grad in its OptimizerConfig, and leave out this call. For a main_grad, "
            "docs/clipping.md also has a recipe that replaces optimizer.step()"
        )
    if not question.needs_every_group:
        return
    trained = [parameter for parameter in parameters if is_trained(parameter)]
    if any(map(is_expert_of_megatron, trained)):
        raise CompatValueError(
            "these experts differ from rank to rank, so each rank would get its own norm: pass "
            "them as compat.Shards(experts, over=expert_group), beside the other parameters"
        )
    if _has_a_split_weight(trained, question.modules):
        raise CompatValueError(
            "these weights are split by tensor parallelism, so each rank would get its own norm. "
            "With split = [p for p in model.parameters() if "
            "getattr(p, 'tensor_model_parallel', False)], write compat.clip_grad_norm_("
            "[compat.Shards(split, over=tensor_group), model], max_norm)"
        )


def _has_gradient_elsewhere(parameter: Tensor) -> bool:
    if getattr(parameter, "decoupled_grad", None) is not None:  # the precision-aware optimizer's
        return True
    main_grad = getattr(parameter, "main_grad", None)
    return main_grad is not None and main_grad is not parameter.grad


def _has_a_split_weight(parameters: list[Tensor], modules: list[Module]) -> bool:
    marked = [parameter for parameter in parameters if is_split_by_megatron(parameter)]
    if not marked:
        return False
    told = ranks_of_layers(modules)
    ranks = dict(zip(identities([weight for weight, _ in told]), [count for _, count in told]))
    otherwise = _ranks_that_share_a_weight()
    return any(ranks.get(key, otherwise) != 1 for key in identities(marked))


@constant_when_compiled
def _ranks_that_share_a_weight() -> int | None:
    return megatron_ranks()
