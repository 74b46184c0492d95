"""Asking each trainer's file about a module, or about parameters."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, TypeVar

from ..._backends.torch.tracing import identities, is_compiling
from ..._backends.torch.values import is_dtensor
from ..._core.annotations import Module, Tensor
from ..._errors import CompatError, CompatTypeError, type_name
from ..errors import DeferredError
from . import ddp, deepspeed, fairscale, fsdp, fsdp2, in_backward, megatron
from .protocol import Part, Question, Trainer, is_trained

TRAINERS: tuple[Trainer, ...] = (deepspeed, fairscale, fsdp, fsdp2, megatron, ddp, in_backward)
_MARKS = tuple(mark for trainer in TRAINERS for mark in trainer.MARKS)
_Answer = TypeVar("_Answer")


class Layout(NamedTuple):
    """One module's parameters, by who answers for them."""

    parts: list[tuple[Trainer, Part]]
    outside: list[Tensor]  # those that no trainer manages
    ignored: list[Tensor]  # trained inside a trainer's unit, which has left them alone


def layout_of(module: Module, question: Question, errors: DeferredError) -> Layout:
    parts: list[tuple[Trainer, Part]] = []
    shown: list[Tensor] = []
    units = []
    is_covered = False
    for trainer in TRAINERS:
        for unit in trainer.units(question.modules):
            units.append(unit)
            for part in errors.attempt(_ask, trainer.parts, unit, question) or []:
                parts.append((trainer, part))
                if part.shown is None and unit is module:
                    is_covered = True
                else:
                    shown += unit.parameters() if part.shown is None else part.shown
            errors.attempt(_ask, trainer.check_unit, unit, question)
    others = [] if is_covered else _without(list(module.parameters()), shown)
    # A DTensor tells its own layout.
    doubtful = [
        weight for weight in others if units and is_trained(weight) and not is_dtensor(weight)
    ]
    if not doubtful:
        return Layout(parts, others, [])
    in_units = [weight for unit in units for weight in unit.parameters()]
    ignored = _without(doubtful, _without(doubtful, in_units))
    return Layout(parts, _without(others, ignored), ignored)


def _without(tensors: list[Tensor], left_out: list[Tensor]) -> list[Tensor]:
    if not left_out:
        return tensors
    keys = set(identities(left_out))
    return [tensor for key, tensor in zip(identities(tensors), tensors) if key not in keys]


def _ask(
    function: Callable[[Any, Question], _Answer], unit: Module, question: Question
) -> _Answer | None:
    """What a trainer's file says of one unit. A trainer that has changed is refused by name."""
    try:
        return function(unit, question)
    except CompatError:
        parameters = list(unit.parameters())
        if parameters and not any(map(is_trained, parameters)):
            return None  # a frozen unit has no gradient to get wrong
        raise
    except (AttributeError, LookupError, TypeError) as error:
        raise CompatTypeError(
            f"cannot find the gradients of this {type_name(unit)} ({error!r}), so its library has "
            "changed: use its own clipping, or pass its gradients to clip_tensors_ with group="
        ) from error


def check_state(module: Module, question: Question) -> None:
    """Refuse a module if the gradients of some unit in it are not ready."""
    modules = list(module.modules())
    for trainer in TRAINERS:
        for unit in trainer.units(modules):
            _ask(trainer.check_unit, unit, question)


def with_their_gradients(parameters: list[Tensor], question: Question) -> list[Tensor]:
    """Parameters that came without their units, each in the form that has its gradient."""
    for trainer in TRAINERS:
        found = trainer.find_units(parameters)
        if found is not None:
            for unit in found.units:
                _ask(trainer.check_unit, unit, question)
            parameters = found.parameters
    return parameters


def check_parameters(parameters: list[Tensor], question: Question, but: Trainer | None) -> None:
    """Ask every trainer but the one that answers for them: Megatron's layers may be inside DDP."""
    marks = _marks_of(parameters)
    for trainer in TRAINERS:
        if trainer is not but:
            trainer.check_parameters(parameters, marks, question)


def _marks_of(parameters: list[Tensor]) -> set[str]:
    if is_compiling():  # a compiler traces `hasattr` of a tensor, and not `vars`
        return {mark for mark in _MARKS for parameter in parameters if hasattr(parameter, mark)}
    # One pass in C: a Python loop over thousands of parameters would show in the benchmarks.
    names: set[str] = set()
    names.update(*filter(None, map(vars, parameters)))
    return names


def check_none_found(listed: list[Tensor], bare: list[Tensor]) -> None:
    for trainer in TRAINERS:
        trainer.check_none_found(listed, bare)
