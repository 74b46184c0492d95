"""fairscale's FullyShardedDataParallel and ShardedDataParallel. Only the modules know the group.

https://github.com/facebookresearch/fairscale/tree/v0.4.13/fairscale/nn/data_parallel
"""

from __future__ import annotations

from typing import Any

from ..._core.annotations import Module, Tensor
from ..._core.loaded import instances, is_instance
from ..._core.trainers import FLAT_PARAMETER
from ..._errors import CompatRuntimeError, CompatValueError
from ..groups import is_alone, rank_set
from .protocol import Part, Question, is_trained

MARKS = ("_is_sharded",)
_PACKAGE = "fairscale.nn.data_parallel"


def units(modules: list[Module]) -> list[Any]:
    wrappers = instances(modules, _PACKAGE, "FullyShardedDataParallel")
    return wrappers + instances(modules, _PACKAGE, "ShardedDataParallel")


def parts(unit: Any, question: Question) -> list[Part]:
    if is_instance(unit, _PACKAGE, "ShardedDataParallel"):
        return [_owned_by_this_rank(unit)]
    if "SUMMON" in str(unit.training_state):
        raise CompatRuntimeError(
            "fairscale's FSDP is inside summon_full_params, which hides its gradients: "
            "call compat.clip_grad_norm_(model, max_norm) outside that block"
        )
    if question.needs_every_group and not getattr(unit, "children_share_process_group", True):
        raise CompatValueError(
            "the units of this fairscale FSDP have different process groups, as experts do: "
            "pass a compat.Shards(unit.params, over=group) for each unit"
        )
    shards = list(unit.params)
    return [Part(shards, rank_set(unit.process_group, "FSDP unit's group"), shards, [])]


def _owned_by_this_rank(unit: Any) -> Part:
    """Each gradient is reduced onto one rank. What the other ranks keep of it is never used."""
    owners = unit._trainable_param_to_rank
    mine = [parameter for parameter, rank in owners.items() if rank == unit._rank]
    return Part(list(owners), rank_set(unit._process_group, "wrapper's group"), mine, [])


def check_unit(unit: Any, question: Question) -> None:
    if is_instance(unit, _PACKAGE, "ShardedDataParallel"):
        weights = list(unit._trainable_param_to_rank)
        # The second flag lasts from the end of the block to the next forward pass.
        is_accumulating = unit._should_accumulate_grads or unit._accumulate_grads_flipped
    else:
        weights = unit.params
        is_accumulating = not unit._require_backward_grad_sync or _has_a_whole_gradient(weights)
    if is_accumulating and not is_alone() and any(weight.grad is not None for weight in weights):
        raise CompatRuntimeError(
            "fairscale has not yet reduced these gradients: run the last forward and backward "
            "pass outside no_sync(), and clip after them"
        )


def _has_a_whole_gradient(shards: list[Any]) -> bool:
    """A backward pass under no_sync() leaves the gradient of the gathered weight on its shard."""
    return any(
        shard.grad is not None and shard.grad.shape != getattr(shard, "_fp32_shard", shard).shape
        for shard in shards
    )


def find_units(parameters: list[Tensor]) -> None:
    """fairscale keeps no list of its wrappers."""


def check_parameters(parameters: list[Tensor], marks: set[str], question: Question) -> None:
    if "_is_sharded" not in marks or not question.needs_every_group:
        return
    if any(_is_its_shard(weight) and is_trained(weight) for weight in parameters):
        raise CompatValueError(
            "these are shards of fairscale's FSDP, so each rank would get its own norm: "
            "pass the outermost wrapper, as in compat.clip_grad_norm_(model, max_norm)"
        )


def _is_its_shard(parameter: Tensor) -> bool:
    return getattr(parameter, "_is_sharded", False) and not is_instance(parameter, *FLAT_PARAMETER)


def check_none_found(listed: list[Tensor], bare: list[Tensor]) -> None:
    """fairscale leaves the gradients in `.grad`."""
