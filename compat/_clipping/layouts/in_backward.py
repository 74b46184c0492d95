"""Optimizers that step during the backward pass, and then drop the gradient.

torch's `_apply_optimizer_in_backward` marks their parameters, and so do torchrec's fused tables.
An optimizer that a user runs from `register_post_accumulate_grad_hook` leaves only that hook.
"""

from __future__ import annotations

from typing import Any

from ..._core.annotations import Module, Tensor
from ..._errors import CompatValueError
from ..._versions.gates import constant_when_compiled
from .protocol import Part, Question

MARKS = ("_in_backward_optimizers",)


def units(modules: list[Module]) -> list[Any]:
    """These optimizers belong to parameters, and to no module."""
    return []


def parts(unit: Any, question: Question) -> list[Part]:
    return []


def check_unit(unit: Any, question: Question) -> None:
    """There is no unit to check."""


def find_units(parameters: list[Tensor]) -> None:
    """There is no unit to find."""


def check_parameters(parameters: list[Tensor], marks: set[str], question: Question) -> None:
    if "_in_backward_optimizers" in marks:
        raise CompatValueError(
            "an optimizer has consumed some of these gradients during the backward pass, as in "
            "torchrec's fused tables, so no norm can include them. To clip the others alone, pass "
            "[p for p in model.parameters() if not hasattr(p, '_in_backward_optimizers')]"
        )


def check_none_found(listed: list[Tensor], bare: list[Tensor]) -> None:
    if _has_a_hook(*listed):
        raise CompatValueError(
            "no gradient was found, and a hook from register_post_accumulate_grad_hook may have "
            "consumed them: step the optimizer after the backward pass, and clip before that"
        )


@constant_when_compiled  # a compiler cannot read a tensor's hooks
def _has_a_hook(*parameters: Tensor) -> bool:
    trained = [weight for weight in parameters if weight.requires_grad]
    return any(getattr(weight, "_post_accumulate_grad_hooks", None) for weight in trained)
