"""The whole size of plain parameters that hold only one rank's part. No collective runs."""

from __future__ import annotations

from typing import Any

from .._core import trainers
from .._core.buffers import product
from .._core.loaded import instances
from .._errors import CompatValueError, type_name
from .._versions.gates import constant_when_compiled


class Whole:
    """What only a module can tell of one of its parameters."""

    def __init__(self, elements: int, kept: Any) -> None:
        self.elements = elements  # over all ranks
        # A tensor of the dtype that it is kept in, which gathering may change. None if packed.
        self.kept = kept


@constant_when_compiled  # older compilers cannot trace a question about a tensor's attributes
def whole_count(parameter: Any) -> int | None:
    """The elements over all ranks, if a trainer has marked the parameter as a shard."""
    marks = vars(parameter)
    if not marks:
        return None
    if "_unpadded_unsharded_size" in marks:  # a flat parameter of torch's FSDP wrapper
        return product(marks["_unpadded_unsharded_size"])
    if marks.get("_is_sharded") and "_orig_size" in marks:  # fairscale's FSDP
        return product(marks["_orig_size"])
    if "_fsdp_flattened" in marks and parameter.dim() == 1:
        raise CompatValueError(
            "with use_orig_params=True, an FSDP wrapper's shard does not show its whole size: "
            "pass the wrapper, as in compat.numel(model)"
        )
    if trainers.is_split_by_megatron(parameter):
        ranks = trainers.megatron_ranks()
        if ranks is None:
            raise CompatValueError(
                "this weight is split by tensor parallelism, over a group that it does not show: "
                "multiply its own numel() by the size of that group"
            )
        return product([*parameter.shape, ranks])
    return None


def known_wholes(module: Any) -> dict[int, Whole]:
    """By the identity of each parameter."""
    modules = list(module.modules())
    _check_shows_everything(module, modules)
    wholes = {
        id(weight): Whole(product([*weight.shape, ranks]), weight)
        for weight, ranks in trainers.ranks_of_layers(modules)
        if trainers.is_split_by_megatron(weight)
    }
    for unit in instances(modules, *trainers.FSDP_WRAPPER):
        for flat in unit.params:
            wholes.update(_in_flat_parameter(flat))
    for unit in trainers.fsdp2_units(modules):
        for record in trainers.fsdp2_records(unit):
            whole = Whole(product(record.sharded_param.shape), record.sharded_param)
            wholes.update((id(form), whole) for form in trainers.fsdp2_forms(record))
    return wholes


def _in_flat_parameter(flat: Any) -> dict[int, Whole]:
    if trainers.has_flattened_tensor_parallel_weights(flat):
        raise CompatValueError(
            "this FSDP wrapper has flattened tensor-parallel weights, which hides their "
            "whole size: measure the model before you wrap it"
        )
    kept = getattr(flat, "_local_shard", flat)
    originals = getattr(flat, "_params", None) or []  # with use_orig_params=True
    counts = dict(zip(map(id, originals), getattr(flat, "_numels", [])))
    if hasattr(flat, "_unpadded_unsharded_size"):
        counts[id(flat)] = product(flat._unpadded_unsharded_size)
    return {identity: Whole(count, kept) for identity, count in counts.items()}


def _check_shows_everything(module: Any, modules: list[Any]) -> None:
    for layer in modules:
        if "_packed_params" in vars(layer):
            raise CompatValueError(
                f"a {type_name(layer)} keeps its weights packed, and not as parameters: "
                "measure the model before you quantize it, or use total_bytes"
            )
    for sharded in instances(modules, "torchrec.distributed.types", "ShardedModule"):
        tables = getattr(sharded, "module_sharding_plan", {}).values()
        if not tables or any(table.sharding_type != "data_parallel" for table in tables):
            raise CompatValueError(
                "torchrec has spread these tables over the ranks, and shows only this rank's part: "
                "measure the model before you shard it, as on the meta device"
            )
    if trainers.flattened_layers(modules):
        raise CompatValueError(
            "an FSDP wrapper has moved this layer's weights into its flat parameter: "
            "pass the wrapper, or measure the layer before you wrap it"
        )
    if any(map(trainers.is_expert_of_megatron, module.parameters())):
        raise CompatValueError(
            "other ranks hold other experts of this module, which it does not show: "
            "add up numel of each parameter, times the expert group's size for the experts"
        )
