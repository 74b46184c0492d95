"""fairscale's FullyShardedDataParallel and ShardedDataParallel. Only the modules know the group.

https://github.com/facebookresearch/fairscale/tree/v0.4.13/fairscale/nn/data_parallel
"""

from __future__ import annotations

from typing import Any

from ..._core.annotations import Module, Tensor
from ..._core.loaded import instances, is_instance
from ..._errors import CompatRuntimeError, CompatValueError
from ..groups import rank_set
from .part import Part, Question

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


def check(parameters: list[Tensor], question: Question) -> None:
    is_sharded = any(getattr(parameter, "_is_sharded", False) for parameter in parameters)
    if is_sharded and question.needs_every_group:
        raise CompatValueError(
            "these are shards of fairscale's FSDP, so each rank would get its own norm: "
            "pass the outermost wrapper, as in compat.clip_grad_norm_(model, max_norm)"
        )
