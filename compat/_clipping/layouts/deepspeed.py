"""A DeepSpeed engine. After `engine.backward`, its optimizer has the reduced gradients.

The tensors found here are the ones that `step` reads, in each of these files:
https://github.com/deepspeedai/DeepSpeed/blob/master/deepspeed/runtime/zero/stage_1_and_2.py
https://github.com/deepspeedai/DeepSpeed/blob/master/deepspeed/runtime/zero/stage3.py
https://github.com/deepspeedai/DeepSpeed/blob/master/deepspeed/runtime/bf16_optimizer.py
"""

from __future__ import annotations

from typing import Any

from ..._core.annotations import Module, Tensor
from ..._core.loaded import instances
from ..._errors import CompatRuntimeError, CompatTypeError, CompatValueError, type_name
from ..groups import ALONE, rank_set
from .part import Part, Question

# ZeRO-3 marks a parameter with `ds_id`. ZeRO-1, ZeRO-2 and BF16_Optimizer use `_hp_mapping`.
MARKS = ("ds_id", "_hp_mapping")
_ZERO_3 = "DeepSpeedZeroOptimizer_Stage3"  # the class of its optimizer
_ITS_OWN_CLIPPING = 'set "gradient_clipping" in its config, and leave out this call'


def units(modules: list[Module]) -> list[Any]:
    return instances(modules, "deepspeed.runtime.engine", "DeepSpeedEngine")


def is_zero_3(module: Module) -> bool:
    """Whether the module is itself an engine that runs ZeRO-3."""
    optimizers = [getattr(engine, "optimizer", None) for engine in units([module])]
    return any(type(optimizer).__name__ == _ZERO_3 for optimizer in optimizers)


def parts(engine: Any, question: Question) -> list[Part]:
    return _parts(engine, list(engine.parameters()), question)


def parts_without_parameters(engine: Any, question: Question) -> list[Part]:
    """`parts` for ZeRO-3, whose optimizer alone tells where the gradients are."""
    return _parts(engine, [], question)


def _parts(engine: Any, parameters: list[Tensor], question: Question) -> list[Part]:
    optimizer = engine.optimizer
    _check_engine(engine, parameters, question)
    kind = type(optimizer).__name__  # a subclass, such as ZenFlow's, keeps its gradients elsewhere
    if kind == "DeepSpeedZeroOptimizer":
        return _zero_1_or_2(engine, parameters)
    if kind == _ZERO_3:
        return _zero_3(engine, parameters)
    if kind == "BF16_Optimizer":  # each rank has the whole float32 sums; `.grad` is not reduced
        return [Part(parameters, ALONE, [], list(optimizer.fp32_groups_gradients_flat))]
    if optimizer is engine.basic_optimizer or kind in ("FP16_Optimizer", "FP16_UnfusedOptimizer"):
        return [Part(parameters, ALONE, parameters, [])]  # without ZeRO, as in DDP
    raise CompatTypeError(
        f"cannot find the gradients of DeepSpeed's {type_name(optimizer)}: {_ITS_OWN_CLIPPING}"
    )


def _check_engine(engine: Any, parameters: list[Tensor], question: Question) -> None:
    optimizer = engine.optimizer
    scalers = [
        getattr(engine, "torch_autocast_z0_gradscaler", None),
        getattr(optimizer, "torch_autocast_gradscaler", None),
    ]
    if engine.fp16_enabled() or any(scaler is not None for scaler in scalers):
        raise CompatValueError(
            f"in float16, DeepSpeed's gradients hold its loss scale: {_ITS_OWN_CLIPPING}"
        )
    if not engine.enable_backward_allreduce:  # as in a pipeline, or with 1-bit Adam
        raise CompatValueError(
            f"this DeepSpeed engine reduces its gradients only as it steps: {_ITS_OWN_CLIPPING}"
        )
    if not _has_reduced(engine):
        raise CompatRuntimeError(
            "DeepSpeed is still accumulating, and has not reduced these gradients: write "
            "`if engine.is_gradient_accumulation_boundary(): compat.clip_grad_norm_(engine, ...)`"
        )
    # ZeRO-3 marks its optimizer too. The other stages mark only the parameters.
    if any(getattr(each, "use_muon", False) for each in (optimizer, *parameters)):
        raise CompatValueError(
            f"with Muon, DeepSpeed turns gradients into updates early: {_ITS_OWN_CLIPPING}"
        )
    if question.needs_every_group and (engine.has_moe_layers or engine.mp_world_size > 1):
        raise CompatValueError(
            "this DeepSpeed engine has experts or tensor parallelism, whose partitions mix split "
            f"and repeated weights: {_ITS_OWN_CLIPPING}"
        )


def _has_reduced(engine: Any) -> bool:
    """Whether the last backward pass was at an accumulation boundary.

    The engine's own answer reads its count of steps, which would recompile a clip at every step.
    """
    recorded = getattr(engine.optimizer, "_is_gradient_accumulation_boundary", None)
    if recorded is not None:  # as ZeRO's optimizers have it
        return bool(recorded)
    is_managed = not hasattr(engine, "managed_gradient_accumulation")
    is_managed = is_managed or engine.managed_gradient_accumulation()
    is_by_count = is_managed and engine._is_gradient_accumulation_boundary is None
    if is_by_count and engine.gradient_accumulation_steps() == 1:
        return True
    return bool(engine.is_gradient_accumulation_boundary())


def _zero_1_or_2(engine: Any, parameters: list[Tensor]) -> list[Part]:
    optimizer = engine.optimizer
    if optimizer.cpu_offload:
        if hasattr(optimizer, "_wait_for_offload_copies"):  # the copies to the host may be running
            optimizer._wait_for_offload_copies()
        return _offloaded(engine, parameters, optimizer.single_partition_of_fp32_groups)
    return _partitioned(optimizer, parameters)


def _zero_3(engine: Any, parameters: list[Tensor]) -> list[Part]:
    optimizer = engine.optimizer
    if optimizer.swap_optimizer:
        raise CompatValueError(f"DeepSpeed keeps these gradients on NVMe: {_ITS_OWN_CLIPPING}")
    if optimizer.offload_optimizer:
        return _offloaded(engine, parameters, optimizer.fp32_partitioned_groups_flat)
    return _partitioned(optimizer, parameters)


def _partitioned(optimizer: Any, parameters: list[Tensor]) -> list[Part]:
    """Each parameter group has a list of pieces, padded with zeros. It is None after a step."""
    pieces = [each for group in optimizer.averaged_gradients.values() for each in group or []]
    return [Part(parameters, rank_set(optimizer.dp_process_group, "engine's group"), [], pieces)]


def _offloaded(engine: Any, parameters: list[Tensor], masters: list[Any]) -> list[Part]:
    """Each parameter group has a flat master weight on the host, whose `.grad` is the partition."""
    optimizer = engine.optimizer
    norms = optimizer.norm_for_param_grads  # by parameter, and emptied by each step

    def refresh_norms() -> None:
        # DeepSpeed took these norms during the backward pass, and would clip by them again.
        for key in norms:
            group, *_, start, count = optimizer.grad_position[key]
            norms[key] = masters[group].grad.view(-1).narrow(0, start, count).double().norm()

    partitions = [master.grad for master in masters] if norms else []
    ranks = rank_set(optimizer.dp_process_group, "engine's group")
    after_change = refresh_norms if engine.gradient_clipping() > 0 else None
    return [Part(parameters, ranks, [], partitions, after_change)]


def check(parameters: list[Tensor], question: Question) -> None:
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    if any(hasattr(parameter, mark) for parameter in trained for mark in MARKS):
        raise CompatValueError(
            "DeepSpeed keeps these parameters' reduced gradients out of .grad: "
            "pass the engine, as in compat.clip_grad_norm_(engine, max_norm)"
        )
