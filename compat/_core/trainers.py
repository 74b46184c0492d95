"""What sizes and clipping both need to know about trainers' objects. No trainer is imported."""

from __future__ import annotations

import sys
from typing import Any

from .loaded import instances, is_instance

# The module and class of torch's first FSDP, which wraps a model and flattens its parameters.
FSDP_WRAPPER = ("torch.distributed.fsdp", "FullyShardedDataParallel")
# The class of its shards. Up to torch 1.12 they have the same marks as fairscale's.
FLAT_PARAMETER = ("torch.distributed.fsdp", "FlatParameter")


def has_flattened_tensor_parallel_weights(flat_parameter: object) -> bool:
    """Whether the FSDP wrapper made this from DTensors, whose layout is then lost."""
    return any(getattr(flat_parameter, "_param_extensions", ()))


def flattened_layers(modules: list[Any]) -> list[Any]:
    """The layers whose weights are in the flat parameter of a wrapper outside these modules.

    With `use_orig_params=False`, such a layer keeps only views of it, as plain attributes. The
    first of the modules holds all the others.
    """
    if is_instance(modules[0], *FSDP_WRAPPER):
        return []
    layers = [layer for layer in modules if vars(layer).get("_fsdp_use_orig_params") is False]
    if not layers:
        return []
    holders = [layer for layer in layers if "_flat_param" in layer._parameters]
    holders += instances(modules, *FSDP_WRAPPER)
    covered = {id(inner) for holder in holders for inner in holder.modules()}
    return [layer for layer in layers if id(layer) not in covered and _has_weights(layer)]


def _has_weights(layer: Any) -> bool:
    held = [*vars(layer).values(), *layer._parameters.values()]
    return bool(instances(held, "torch", "Tensor"))


def fsdp2_units(modules: list[Any]) -> list[Any]:
    """The modules that `fully_shard` was applied to."""
    # Up to torch 2.5 the class is only in the private package.
    private = instances(modules, "torch.distributed._composable.fsdp", "FSDPModule")
    return private or instances(modules, "torch.distributed.fsdp", "FSDPModule")


def composable_state(module: Any, attribute: str) -> Any:
    """The state that `fully_shard` or `replicate` keeps on a module, known by one attribute."""
    # Not `module._get_fsdp_state()`, which reads a weak dictionary of all modules. torch 2.16's
    # compiler remembers a place in that, and the places shift when another model is collected.
    by_api = vars(module)[sys.modules["torch.distributed._composable.contract"].STATE_KEY]
    [state] = [state for state in by_api.values() if hasattr(state, attribute)]
    return state


def fsdp2_state(unit: Any) -> Any:
    return composable_state(unit, "_is_root")


def fsdp2_records(unit: Any) -> list[Any]:
    """FSDP2's record of each parameter that one unit manages."""
    return [record for group in fsdp2_groups(fsdp2_state(unit)) for record in group.fsdp_params]


def fsdp2_forms(record: Any) -> list[Any]:
    """One weight as its module may show it: sharded, gathered, or resharded over fewer ranks."""
    names = ("sharded_param", "_unsharded_param", "_sharded_post_forward_param")
    forms = [getattr(record, name, None) for name in names]
    return [form for form in forms if form is not None]


def fsdp2_groups(state: Any) -> list[Any]:
    """The parameter groups in the state of one module that `fully_shard` was applied to.

    https://github.com/pytorch/pytorch/blob/v2.13.0/torch/distributed/fsdp/_fully_shard/_fsdp_state.py
    """
    if hasattr(state, "_fsdp_param_groups"):
        return list(state._fsdp_param_groups)
    group = state._fsdp_param_group  # early releases have one group at most
    return [] if group is None else [group]


def is_split_by_megatron(parameter: object) -> bool:
    """Whether this is marked as one rank's part of a tensor-parallel weight.

    Megatron sets the mark even where its tensor-parallel group has a single rank.
    https://github.com/NVIDIA/Megatron-LM/blob/main/megatron/core/tensor_parallel/layers.py
    """
    return getattr(parameter, "tensor_model_parallel", False) is True


def ranks_of_layers(modules: list[Any]) -> list[tuple[Any, int]]:
    """Each weight of a layer that says over how many ranks it is split, with that number.

    Transformer Engine marks every weight as Megatron does, split or not, and keeps `tp_size` on
    the layer. Megatron's subclasses split experts themselves and then claim a size of 1.
    https://github.com/NVIDIA/TransformerEngine/blob/main/transformer_engine/pytorch/module/linear.py
    """
    return [
        (weight, layer.tp_size)
        for layer in modules
        if "tp_size" in vars(layer) and not type(layer).__module__.startswith("megatron.")
        for weight in layer.parameters(recurse=False)
    ]


def is_expert_of_megatron(parameter: object) -> bool:
    """Whether this belongs to an expert that the ranks beside this one do not have."""
    return getattr(parameter, "allreduce", True) is False


def megatron_ranks() -> int | None:
    """How many ranks share one of Megatron's split weights, or None if that cannot be seen."""
    distributed = sys.modules["torch"].distributed
    is_running = distributed.is_available() and distributed.is_initialized()
    if not is_running or distributed.get_world_size() == 1:
        return 1
    state = sys.modules.get("megatron.core.parallel_state")
    # A weight does not say which of these groups it is split over.
    names = ("_TENSOR_MODEL_PARALLEL_GROUP", "_EXPERT_TENSOR_PARALLEL_GROUP")
    groups = [getattr(state, name, None) for name in names]
    sizes = {distributed.get_world_size(group) for group in groups if group is not None}
    return int(sizes.pop()) if len(sizes) == 1 else None
