"""torch's FullyShardedDataParallel wrapper. Its parameters are plain shards that name no group.

https://github.com/pytorch/pytorch/blob/v2.13.0/torch/distributed/fsdp/_flat_param.py
"""

from __future__ import annotations

from typing import Any

from ..._backends.torch import adapters
from ..._core.annotations import Module, Tensor
from ..._core.loaded import instances
from ..._core.trainers import FSDP_WRAPPER, has_flattened_tensor_parallel_weights
from ..._errors import CompatRuntimeError, CompatValueError
from ..._versions.gates import constant_when_compiled
from ..groups import ALONE, rank_set
from .part import Part, Question

# The first marks a flat parameter. The second marks those of `use_orig_params=True` too.
MARKS = ("_unpadded_unsharded_size", "_fsdp_flattened")


def units(modules: list[Module]) -> list[Any]:
    return instances(modules, *FSDP_WRAPPER)


def parts(unit: Any, question: Question) -> list[Part]:
    """One unit's own parameters. A nested unit answers for itself."""
    if "SUMMON" in str(unit.training_state):
        _check_summoned(unit, question)
    shown: list[Tensor] = []
    for flat in unit.params:
        if question.takes_norm and has_flattened_tensor_parallel_weights(flat):
            raise CompatValueError(
                "this FSDP wrapper has flattened tensor-parallel weights, which hides how they "
                "are split: list the parameters in a Shards for each layout, or use fully_shard"
            )
        # The module shows the flat parameter, or with use_orig_params those that it is made of.
        shown += getattr(flat, "_params", None) or [flat]
    if "NO_SHARD" in str(getattr(unit, "sharding_strategy", "")):
        return [Part(shown, ALONE, shown, [])]
    # With hybrid sharding this group is the one that shards, and not the one that replicates.
    return [Part(shown, rank_set(unit.process_group, "FSDP unit's group"), shown, [])]


def _check_summoned(unit: Any, question: Question) -> None:
    """Gathered parameters have whole gradients, shards or none, as the caller's options decide."""
    if question.takes_norm or not getattr(unit, "_use_orig_params", False):
        raise CompatRuntimeError(
            "the FSDP wrapper is inside summon_full_params, which swaps its gradients: "
            "call compat.clip_grad_norm_(model, max_norm) outside that block"
        )


def check(parameters: list[Tensor], question: Question) -> None:
    if not question.needs_every_group:
        return
    flattened = [parameter for parameter in parameters if hasattr(parameter, "_fsdp_flattened")]
    flat = [parameter for parameter in parameters if hasattr(parameter, "_unpadded_unsharded_size")]
    if any(map(_is_sharded, flat)) or (len(flattened) > len(flat) and _has_a_shard(*flattened)):
        raise CompatValueError(
            "these are shards of an FSDP wrapper, so each rank would get its own norm: "
            "pass the outermost wrapper, as in compat.clip_grad_norm_(model, max_norm)"
        )


def _is_sharded(flat: Any) -> bool:
    # A shard of one element is as long as the whole, but only a sharded unit has this buffer.
    has_buffer = hasattr(flat, "_full_param_padded")
    return bool(has_buffer or flat.numel() < flat._unpadded_unsharded_size.numel())


@constant_when_compiled  # a compiler cannot see which tensors share a storage
def _has_a_shard(*flattened: Tensor) -> bool:
    """With `use_orig_params=True`, whether some parameter may be only a part of itself.

    Every shard has one dimension, but so has a whole bias. The parameters of one unit share a
    storage, so a bias is known to be whole if a parameter in its storage has kept its shape.
    """
    originals = [each for each in flattened if not hasattr(each, "_unpadded_unsharded_size")]
    if any(each.grad is not None and each.grad.shape != each.shape for each in originals):
        return True  # the parameter is gathered, and its gradient is not
    whole_units = {adapters.storage(each).address for each in originals if each.dim() != 1}
    return any(adapters.storage(each).address not in whole_units for each in originals)
