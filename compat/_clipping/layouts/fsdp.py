"""torch's FullyShardedDataParallel wrapper. Its parameters are plain shards that name no group.

https://github.com/pytorch/pytorch/blob/v2.13.0/torch/distributed/fsdp/_flat_param.py
"""

from __future__ import annotations

from typing import Any

from ..._backends.torch import adapters
from ..._core.annotations import Module, Tensor
from ..._core.loaded import instances, is_instance
from ..._core.trainers import (
    FLAT_PARAMETER,
    FSDP_WRAPPER,
    flattened_layers,
    has_flattened_tensor_parallel_weights,
)
from ..._errors import CompatRuntimeError, CompatValueError
from ..._versions.gates import constant_when_compiled
from ..groups import is_alone, rank_set
from .protocol import Part, Question, is_trained, replicated

# The first marks a flat parameter. The second marks those of `use_orig_params=True` too. Up to
# torch 1.12 a flat parameter has only the third.
MARKS = ("_unpadded_unsharded_size", "_fsdp_flattened", "_is_sharded")
_PASS_THE_WRAPPER = "pass the outermost wrapper, as in compat.clip_grad_norm_(model, max_norm)"
_LEAVE_NO_SYNC = (
    "the FSDP wrapper has not yet reduced these gradients: run the last forward and backward "
    "pass outside no_sync(), and clip after them"
)
_LEAVE_THE_SUMMONS = (
    "the FSDP wrapper is inside summon_full_params, which swaps its gradients: "
    "call compat.clip_grad_norm_(model, max_norm) outside that block"
)


def units(modules: list[Module]) -> list[Any]:
    """The wrappers, and the layers that came without the wrapper that has their weights."""
    return instances(modules, *FSDP_WRAPPER) + flattened_layers(modules)


def parts(unit: Any, question: Question) -> list[Part]:
    """One unit's own parameters. A nested unit answers for itself."""
    if not is_instance(unit, *FSDP_WRAPPER):
        return []
    # Gathered parameters have whole gradients, shards or none, as the caller's options decide.
    if question.takes_norm and _is_summoned(unit):
        raise CompatRuntimeError(_LEAVE_THE_SUMMONS)
    shown: list[Tensor] = []
    for flat in unit.params:
        if question.takes_norm and has_flattened_tensor_parallel_weights(flat):
            raise CompatValueError(
                "this FSDP wrapper has flattened tensor-parallel weights, which hides how they "
                "are split: list the parameters in a Shards for each layout, or use fully_shard"
            )
        shown += _shown(flat)
    if "NO_SHARD" in str(getattr(unit, "sharding_strategy", "")):
        return [replicated(shown, unit.process_group)]
    # With hybrid sharding the first group is the one that shards, and the second replicates.
    ranks = rank_set(unit.process_group, "FSDP unit's group")
    return [Part(shown, ranks, shown, [], vars(unit).get("_inter_node_pg"))]


def _shown(flat: Any) -> list[Tensor]:
    """The module shows the flat parameter, or with use_orig_params those that it is made of."""
    return getattr(flat, "_params", None) or [flat]


def _is_summoned(wrapper: Any) -> bool:
    return "SUMMON" in str(wrapper.training_state)


def check_unit(unit: Any, question: Question) -> None:
    if not is_instance(unit, *FSDP_WRAPPER):
        raise CompatValueError(
            "an FSDP wrapper has moved this layer's weights into its flat parameter, along with "
            f"their gradients: {_PASS_THE_WRAPPER}"
        )
    if _is_summoned(unit):
        if not getattr(unit, "_use_orig_params", False):
            raise CompatRuntimeError(_LEAVE_THE_SUMMONS)
        return
    # The flag has the first name from torch 1.13, and the second before.
    flags = ("_sync_gradients", "_require_backward_grad_sync")
    is_in_no_sync = not all(getattr(unit, flag, True) for flag in flags)
    for flat in [] if is_alone() else unit.params:
        may_be_unreduced = is_in_no_sync or _is_unreduced(flat)
        if may_be_unreduced and any(weight.grad is not None for weight in _shown(flat)):
            raise CompatRuntimeError(_LEAVE_NO_SYNC)


def _is_unreduced(parameter: Tensor) -> bool:
    """A backward pass under no_sync() leaves a whole gradient on a shard, and a flag set."""
    if parameter.grad is None:
        return False
    is_flagged = getattr(parameter, "_post_backward_called", False)
    return bool(is_flagged or parameter.grad.shape != parameter.shape)


def find_units(parameters: list[Tensor]) -> None:
    """A parameter does not lead to its wrapper."""


def check_parameters(parameters: list[Tensor], marks: set[str], question: Question) -> None:
    if not any(mark in marks for mark in MARKS) or is_alone():
        return
    flat = [weight for weight in parameters if _is_flat(weight)]
    flattened = [weight for weight in parameters if hasattr(weight, "_fsdp_flattened")]
    if question.needs_every_group:
        if any(is_trained(weight) and _is_sharded(weight) for weight in flat):
            raise CompatValueError(
                "these are shards of an FSDP wrapper, so each rank would get its own norm: "
                f"{_PASS_THE_WRAPPER}"
            )
        if len(flattened) > len(flat) and _may_have_a_shard(*flattened):
            raise CompatValueError(
                "these parameters of an FSDP wrapper do not show whether they are shards, or whole "
                f"as under NO_SHARD: {_PASS_THE_WRAPPER}"
            )
    if any(map(_is_unreduced, flat + flattened)):
        raise CompatRuntimeError(_LEAVE_NO_SYNC)


def check_none_found(listed: list[Tensor], bare: list[Tensor]) -> None:
    """The wrapper leaves the gradients in the `.grad` of the parameters that it shows."""


def _is_flat(parameter: Tensor) -> bool:
    is_an_early_one = hasattr(parameter, "_is_sharded") and is_instance(parameter, *FLAT_PARAMETER)
    return is_an_early_one or hasattr(parameter, "_unpadded_unsharded_size")


def _is_sharded(flat: Any) -> bool:
    if not hasattr(flat, "_unpadded_unsharded_size"):
        return bool(flat._is_sharded)
    # A shard of one element is as long as the whole, but only a sharded unit has this buffer.
    has_buffer = hasattr(flat, "_full_param_padded")
    return bool(has_buffer or flat.numel() < flat._unpadded_unsharded_size.numel())


@constant_when_compiled  # a compiler cannot see which tensors share a storage
def _may_have_a_shard(*flattened: Tensor) -> bool:
    """With `use_orig_params=True`, whether some trained parameter may be only a part of itself.

    Every shard has one dimension, but so has a whole bias. The parameters of one unit share a
    storage, so a bias is known to be whole if a parameter in its storage has kept its shape.
    """
    originals = [weight for weight in flattened if not hasattr(weight, "_unpadded_unsharded_size")]
    trained = list(filter(is_trained, originals))
    if any(weight.grad is not None and weight.grad.shape != weight.shape for weight in trained):
        return True  # the parameter is gathered, and its gradient is not
    whole_units = {adapters.storage(weight).address for weight in originals if weight.dim() != 1}
    return any(adapters.storage(weight).address not in whole_units for weight in trained)
