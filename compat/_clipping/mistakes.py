"""A call that finds no gradient gives 0 only where there is surely none."""

from __future__ import annotations

from .._backends.torch import torch
from .._core.annotations import Tensor
from .._errors import CompatValueError
from .inputs import Inputs
from .layouts import trainers


def check_none_is_missed(inputs: Inputs) -> None:
    if inputs.local or inputs.on_meshes:
        return
    if not all(map(_is_parameter, inputs.listed)):
        raise CompatValueError(
            "no tensor has a .grad, so nothing would be clipped: if these are the gradients "
            "themselves, pass their parameters, or use compat.clip_tensors_(gradients, max_norm). "
            "If they are master weights with no gradient yet, call requires_grad_() on each"
        )
    trainers.check_none_found(inputs.listed, inputs.bare)


def _is_parameter(item: Tensor) -> bool:
    """A parameter may rightly have no gradient yet. A tensor that can never have one is a slip."""
    return isinstance(item, torch.nn.Parameter) or (item.requires_grad and item.is_leaf)
