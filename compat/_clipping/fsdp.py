"""How a module's parameters are split. Only the FSDP wrapper hides that from its parameters."""

from __future__ import annotations

from typing import Any

from .._backends.torch.tracing import identities
from .._core.annotations import Module, Tensor
from .._core.loaded import is_instance
from .._errors import CompatValueError
from .groups import ALONE, RankSet, rank_set


def layout(module: Module) -> list[tuple[list[Tensor], RankSet]]:
    """The parameters of each sharded unit with its ranks, and then all the others."""
    parameters: list[Tensor] = list(module.parameters())
    remaining = dict(zip(identities(parameters), parameters))
    found = []
    for unit in module.modules():
        if is_instance(unit, "torch.distributed.fsdp", "FullyShardedDataParallel"):
            found += _take_shards(unit, remaining)
    return [*found, (list(remaining.values()), ALONE)]


def _take_shards(unit: Any, remaining: dict[object, Tensor]) -> list[tuple[list[Tensor], RankSet]]:
    owned = []
    for flat in unit.params:
        if any(getattr(flat, "_param_extensions", ())):
            raise CompatValueError(
                "this FSDP wrapper has flattened tensor-parallel weights, which hides how they "
                "are split: list the parameters in a Shards for each layout, or use fully_shard"
            )
        # The module shows the flat parameter, or with use_orig_params those that it is made of.
        owned += [flat, *(getattr(flat, "_params", None) or [])]
    if "NO_SHARD" in str(getattr(unit, "sharding_strategy", "")):
        return []
    shards = [remaining.pop(key) for key in identities(owned) if key in remaining]
    # With hybrid sharding this group is the one that shards, and not the one that replicates.
    return [(shards, rank_set(unit.process_group, "FSDP unit's group"))]


def is_shard(parameter: Tensor) -> bool:
    """Whether this is surely only one rank's part of an FSDP wrapper's parameter."""
    whole_size = getattr(parameter, "_unpadded_unsharded_size", None)
    if whole_size is not None:
        return bool(parameter.numel() < whole_size.numel())
    # With use_orig_params, a parameter that lies wholly on other ranks is empty.
    return hasattr(parameter, "_fsdp_flattened") and parameter.numel() == 0
