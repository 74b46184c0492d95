"""What sizes and clipping both need to know about trainers' objects. No trainer is imported."""

from __future__ import annotations

import sys
from typing import Any

# The module and class of torch's first FSDP, which wraps a model and flattens its parameters.
FSDP_WRAPPER = ("torch.distributed.fsdp", "FullyShardedDataParallel")


def has_flattened_tensor_parallel_weights(flat_parameter: object) -> bool:
    """Whether the FSDP wrapper made this from DTensors, whose layout is then lost."""
    return any(getattr(flat_parameter, "_param_extensions", ()))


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
