"""A DeepSpeed engine. After `engine.backward`, its optimizer has the reduced gradients.

The tensors found here are the ones that `step` reads, in each of these files:
https://github.com/deepspeedai/DeepSpeed/blob/master/deepspeed/runtime/zero/stage_1_and_2.py
https://github.com/deepspeedai/DeepSpeed/blob/master/deepspeed/runtime/zero/stage3.py
https://github.com/deepspeedai/DeepSpeed/blob/master/deepspeed/runtime/bf16_optimizer.py
"""

from __future__ import annotations

import sys
from typing import Any

from ..._backends.torch import torch
from ..._core.annotations import Module, Tensor
from ..._core.loaded import instances, member
from ..._errors import CompatRuntimeError, CompatTypeError, CompatValueError, type_name
from ..._versions.gates import constant_when_compiled
from ..groups import ALONE, rank_set, real
from .protocol import Part, Question, is_trained, replicated

# ZeRO-3 marks a parameter with `ds_id`. ZeRO-1, ZeRO-2 and BF16_Optimizer use `_hp_mapping`.
MARKS = ("ds_id", "_hp_mapping")
# The classes of the optimizers. A subclass, such as ZenFlow's, keeps its gradients elsewhere.
_ZERO_1_OR_2 = "DeepSpeedZeroOptimizer"
_ZERO_3 = "DeepSpeedZeroOptimizer_Stage3"
_BFLOAT16 = "BF16_Optimizer"
_WITHOUT_ZERO = ("FP16_Optimizer", "FP16_UnfusedOptimizer")
_ONLY_FOR_INFERENCE = ("NoneType", "DummyOptim", "DeepSpeedZeRoOffload")
# Where each of those that move the gradients out of `.grad` lists its parameters.
_PARAMETER_GROUPS = {_ZERO_1_OR_2: "bit16_groups", _ZERO_3: "fp16_groups", _BFLOAT16: "bf16_groups"}
_ITS_OWN_CLIPPING = (
    'set "gradient_clipping" in its config, and leave out this call. Under the Trainer of '
    'transformers, set it to "auto", and give the limit as max_grad_norm'
)
_PASS_THE_ENGINE = "pass the engine, as in compat.clip_grad_norm_(engine, max_norm)"


def units(modules: list[Module]) -> list[Any]:
    return instances(modules, "deepspeed.runtime.engine", "DeepSpeedEngine")


def parts(engine: Any, question: Question) -> list[Part]:
    optimizer = engine.optimizer
    kind = type(optimizer).__name__
    if kind in _ONLY_FOR_INFERENCE:  # such as a reference model, which engine.backward refuses
        return [replicated(list(engine.parameters()), None)]
    _check_config(engine, question)
    if kind == _ZERO_1_OR_2:
        return [_zero_1_or_2(engine)]
    if kind == _ZERO_3:
        return [_zero_3(engine)]
    if kind == _BFLOAT16:  # each rank has the whole float32 sums; `.grad` is not reduced
        sums = list(optimizer.fp32_groups_gradients_flat)
        return [Part(list(engine.parameters()), ALONE, [], sums, engine.data_parallel_group)]
    if optimizer is engine.basic_optimizer or kind in _WITHOUT_ZERO:
        return [replicated(list(engine.parameters()), engine.data_parallel_group)]
    raise CompatTypeError(
        f"cannot find the gradients of DeepSpeed's {type_name(optimizer)}: {_way_out(engine)}"
    )


def _check_config(engine: Any, question: Question) -> None:
    if hasattr(engine, "pipeline_enable_backward_allreduce"):
        raise CompatValueError(
            f"a DeepSpeed pipeline reduces its gradients only as it steps: {_way_out(engine)}"
        )
    if not engine.enable_backward_allreduce:
        raise CompatValueError(
            "this DeepSpeed engine does not reduce its gradients, as with 1-bit Adam, so no clip "
            'can take the norm of their mean. Its own "gradient_clipping" cannot either'
        )
    if hasattr(engine, "amp_enabled") and engine.amp_enabled():  # which cannot be used with ZeRO
        raise CompatValueError(
            f"with apex amp, DeepSpeed steps on master weights of amp's own: {_ITS_OWN_CLIPPING}"
        )
    if engine.zero_optimization() and _uses_muon(engine):
        raise CompatValueError(
            f"with Muon, ZeRO turns the gradients into updates before any clip: {_way_out(engine)}"
        )
    if question.needs_every_group and (engine.has_moe_layers or engine.mp_world_size > 1):
        raise CompatValueError(
            "this DeepSpeed engine has experts or tensor parallelism, whose partitions mix split "
            f"and repeated weights: {_way_out(engine)}"
        )


def _way_out(engine: Any) -> str:
    """What to do where this call cannot clip. DeepSpeed's own clip is not always right."""
    if _uses_muon(engine):
        return (
            'leave out this call, and set "gradient_clipping": 0 in its config. Under ZeRO, that '
            "clip would shrink Muon's updates, and not its gradients"
        )
    if _autocasts_to_float16(engine):
        return (
            'set the "dtype" of "torch_autocast" to "bfloat16", which needs no loss scale. Under '
            'ZeRO, "gradient_clipping" would clip the gradients before they are unscaled'
        )
    if engine.zero_optimization():
        return _ITS_OWN_CLIPPING
    return (
        f"{_ITS_OWN_CLIPPING}. In float16, in a pipeline or with experts, also use ZeRO stage 1: "
        "without ZeRO, DeepSpeed takes steps of the wrong size there"
    )


def _uses_muon(engine: Any) -> bool:
    """ZeRO-3 marks its optimizer. The other stages mark only the parameters."""
    is_zero_3 = type(engine.optimizer).__name__ == _ZERO_3
    marked = [engine.optimizer] if is_zero_3 else engine.parameters()
    return any(getattr(holder, "use_muon", False) for holder in marked)


def _zero_1_or_2(engine: Any) -> Part:
    optimizer, parameters = engine.optimizer, list(engine.parameters())
    if not optimizer.cpu_offload:
        return _partitioned(optimizer, parameters)
    # The copies to the host may be running. Before 0.20, DeepSpeed keeps no event to wait for.
    if hasattr(optimizer, "_wait_for_offload_copies"):
        optimizer._wait_for_offload_copies()
    else:
        sys.modules["deepspeed.accelerator"].get_accelerator().synchronize()
    return _offloaded(engine, parameters, optimizer.single_partition_of_fp32_groups)


def _zero_3(engine: Any) -> Part:
    # ZeRO-3 changes a parameter's shape as it gathers it. Even listing the parameters would make a
    # compiler watch those shapes, and compile the clip again. So the part lists none.
    optimizer = engine.optimizer
    if optimizer.swap_optimizer:
        raise CompatValueError(f"DeepSpeed keeps these gradients on NVMe: {_way_out(engine)}")
    if optimizer.offload_optimizer:
        return _offloaded(engine, None, optimizer.fp32_partitioned_groups_flat)
    return _partitioned(optimizer, None)


def _partitioned(optimizer: Any, parameters: list[Tensor] | None) -> Part:
    """Each parameter group has a list of pieces, padded with zeros. It is None after a step."""
    pieces = [piece for group in optimizer.averaged_gradients.values() for piece in group or []]
    return Part(parameters, rank_set(optimizer.dp_process_group, "engine's group"), [], pieces)


def _offloaded(engine: Any, parameters: list[Tensor] | None, masters: list[Any]) -> Part:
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
    return Part(parameters, ranks, [], partitions, None, after_change)


def check_unit(engine: Any, question: Question) -> None:
    if type(engine.optimizer).__name__ in _ONLY_FOR_INFERENCE:
        return
    if _scales_the_loss(engine):
        raise CompatValueError(
            "in float16, or after override_loss_scale, DeepSpeed's gradients hold its loss scale: "
            f"{_way_out(engine)}"
        )
    if getattr(engine, "inside_no_sync_ctxt", False):
        raise CompatRuntimeError(
            "DeepSpeed does not reduce gradients inside no_sync() or coalesce_grad_reduction(): "
            "clip outside that block, just before engine.step()"
        )
    if not _has_reduced(engine):
        raise CompatRuntimeError(
            "DeepSpeed is still accumulating, and has not reduced these gradients: write "
            "`if engine.is_gradient_accumulation_boundary(): compat.clip_grad_norm_(engine, ...)`"
        )
    if not _has_gradients(engine):
        raise CompatRuntimeError(
            "this DeepSpeed engine has no gradients, as after a step: clip between "
            "engine.backward(loss) and engine.step(). accelerate's backward does both, so there "
            f"{_way_out(engine)}"
        )
    if question.takes_norm and _trains_outside_the_optimizer(engine):
        raise CompatValueError(
            "ZeRO does not reduce the gradients of parameters that its optimizer lacks: give the "
            "optimizer every trained parameter, or freeze the others with requires_grad_(False)"
        )
    if 0 < engine.gradient_clipping() < question.allowed_norm:
        raise CompatValueError(
            f"DeepSpeed would then clip the 2-norm to {engine.gradient_clipping()}, which may be "
            'under your limit: set "gradient_clipping": 0 in its config'
        )


def _scales_the_loss(engine: Any) -> bool:
    return bool(
        engine.fp16_enabled()
        or _autocasts_to_float16(engine)
        or getattr(engine.optimizer, "external_loss_scale", None) not in (None, 1)
    )


def _autocasts_to_float16(engine: Any) -> bool:
    """It then has a GradScaler. ZeRO's optimizer keeps that, and without ZeRO the engine does."""
    return (
        getattr(engine.optimizer, "torch_autocast_gradscaler", None) is not None
        or getattr(engine, "torch_autocast_z0_gradscaler", None) is not None
    )


def _has_reduced(engine: Any) -> bool:
    """Whether the last backward pass was at an accumulation boundary.

    The engine's own answer reads its count of steps, which would recompile a clip at every step.
    """
    # ZeRO's optimizers record it. Early releases set it on any optimizer, under the second name.
    for name in ("_is_gradient_accumulation_boundary", "is_gradient_accumulation_boundary"):
        recorded = getattr(engine.optimizer, name, None)
        if isinstance(recorded, bool):
            return recorded
    is_managed = not hasattr(engine, "managed_gradient_accumulation")
    is_managed = is_managed or engine.managed_gradient_accumulation()
    is_by_count = is_managed and engine._is_gradient_accumulation_boundary is None
    if is_by_count and engine.gradient_accumulation_steps() == 1:
        return True
    return bool(engine.is_gradient_accumulation_boundary())


def _has_gradients(engine: Any) -> bool:
    optimizer = engine.optimizer
    kind = type(optimizer).__name__
    if kind == _BFLOAT16:
        return any(any(group) for group in optimizer.fp32_groups_has_gradients)
    if kind not in (_ZERO_1_OR_2, _ZERO_3):
        return any(parameter.grad is not None for parameter in engine.parameters())
    if kind == _ZERO_1_OR_2 and optimizer.cpu_offload:
        # A rank whose partition is all padding cannot tell, and leaves that to the others.
        return bool(optimizer.norm_for_param_grads) or not any(optimizer.params_in_partition)
    if kind == _ZERO_3 and optimizer.offload_optimizer:
        return bool(optimizer.norm_for_param_grads)
    return any(group is not None for group in optimizer.averaged_gradients.values())


@constant_when_compiled  # so that the compiler does not watch ZeRO-3's parameters
def _trains_outside_the_optimizer(engine: Any) -> bool:
    engine = real(engine)
    attribute = _PARAMETER_GROUPS.get(type(engine.optimizer).__name__)
    if attribute is None:  # without ZeRO, the engine reduces all of the module's gradients
        return False
    held = {id(weight) for group in getattr(engine.optimizer, attribute) for weight in group}
    return any(weight.requires_grad and id(weight) not in held for weight in engine.parameters())


def find_units(parameters: list[Tensor]) -> None:
    """A parameter does not lead to its engine."""


def check_parameters(parameters: list[Tensor], marks: set[str], question: Question) -> None:
    if "ds_id" in marks or "_hp_mapping" in marks:
        trained = [parameter for parameter in parameters if is_trained(parameter)]
        if any(hasattr(parameter, mark) for parameter in trained for mark in MARKS):
            raise CompatValueError(
                f"DeepSpeed keeps these parameters' gradients out of .grad: {_PASS_THE_ENGINE}"
            )
    if question.needs_every_group and _has_joined() and any(map(_may_be_a_partition, parameters)):
        raise CompatValueError(
            "these look like the partitions in a DeepSpeed optimizer's param_groups, so each rank "
            f"would get its own norm: {_PASS_THE_ENGINE}. If they are tensors of your own, "
            "make them Parameters, or pass compat.Shards(tensors, over=[])"
        )


def _may_be_a_partition(tensor: Tensor) -> bool:
    """A flat master weight has no mark. Any `.grad` of it is offloaded, or is in a buffer."""
    if tensor.__class__ is not torch.Tensor or tensor.dim() != 1 or tensor.grad is None:
        return False
    # ZeRO-1 and ZeRO-2 pad a partition to an even length, and ZeRO-3 marks its own. So a single
    # number, such as a learnt temperature, is the user's.
    if tensor.numel() == 1:
        return False
    return tensor.grad.device.type == "cpu" or tensor.grad._base is not None


def check_none_found(listed: list[Tensor], bare: list[Tensor]) -> None:
    # An engine has answered for its own parameters, and frozen ones never had a gradient.
    may_be_its_own = not listed or any(parameter.requires_grad for parameter in bare)
    if may_be_its_own and _has_joined():
        raise CompatValueError(
            "no gradient was found, and DeepSpeed, which runs in this job, keeps them out of its "
            f"optimizer's param_groups and drops them as it steps: {_PASS_THE_ENGINE}. For "
            "parameters that are not DeepSpeed's, pass their gradients to clip_tensors_"
        )


def _has_joined() -> bool:
    """Whether DeepSpeed is running here, and is not merely imported."""
    return member("deepspeed.comm.comm", "cdb") is not None
