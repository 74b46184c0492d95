"""Asking each trainer's file about a module, or about bare parameters."""

from __future__ import annotations

from typing import Any, Callable

from ..._backends.torch.tracing import identities, is_compiling
from ..._core.annotations import Module, Tensor
from ..._errors import CompatError, CompatTypeError, type_name
from . import deepspeed, fairscale, fsdp, fsdp2, megatron
from .part import Part, Question

_WRAPPING_TRAINERS = (deepspeed, fairscale, fsdp, fsdp2)
# The attributes that trainers set on parameters.
_MARKS = (*deepspeed.MARKS, *fairscale.MARKS, *fsdp.MARKS, *megatron.MARKS)


def split(module: Module, question: Question) -> tuple[list[Part], list[Tensor]]:
    """The parts that trainers answer for, and the module's other parameters."""
    if deepspeed.is_zero_3(module):
        # ZeRO-3 changes a parameter's shape as it gathers it. Even listing the parameters would
        # make a compiler watch those shapes, and compile the clip again.
        return _found(deepspeed.parts_without_parameters, module, question), []
    parameters: list[Tensor] = list(module.parameters())
    parts: list[Part] = []
    modules = list(module.modules())
    for trainer in _WRAPPING_TRAINERS:
        for unit in trainer.units(modules):
            parts += _found(trainer.parts, unit, question)
    if not parts:
        return parts, parameters
    if _has_marks(parameters):  # Megatron's layers may sit inside another trainer's wrapper
        megatron.check(parameters, question)
    shown = set(identities([parameter for part in parts for parameter in part.shown]))
    return parts, [p for key, p in zip(identities(parameters), parameters) if key not in shown]


def _found(
    parts_of: Callable[[Any, Question], list[Part]], unit: Module, question: Question
) -> list[Part]:
    """What a trainer's file says of one unit. A trainer that has changed is refused by name."""
    try:
        return parts_of(unit, question)
    except CompatError:
        raise
    except (AttributeError, LookupError, TypeError) as error:
        raise CompatTypeError(
            f"cannot find the gradients of this {type_name(unit)} ({error!r}), so its library has "
            "changed: use its own clipping, or pass its gradients to clip_tensors_ with group="
        ) from error


def check_bare(parameters: list[Tensor], question: Question) -> None:
    """Refuse parameters whose marks show that their `.grad` alone would give a wrong answer."""
    if _has_marks(parameters):
        for trainer in (deepspeed, megatron, fairscale, fsdp):
            trainer.check(parameters, question)


def _has_marks(parameters: list[Tensor]) -> bool:
    if is_compiling():  # a compiler traces `hasattr` of a tensor, and not `vars`
        return any(hasattr(parameter, mark) for parameter in parameters for mark in _MARKS)
    # One pass in C: a Python loop over thousands of parameters would show in the benchmarks.
    names: set[str] = set()
    names.update(*filter(None, map(vars, parameters)))
    return not names.isdisjoint(_MARKS)
