"""Refusing gradients that were passed in place of their parameters."""

from __future__ import annotations

from .._backends.torch import torch
from .._core.annotations import Tensor
from .._errors import CompatValueError
from .inputs import Inputs


def check_are_parameters(inputs: Inputs) -> None:
    """A parameter may rightly have no gradient yet. A tensor that can never have one is a slip."""
    has_a_gradient = bool(inputs.local or inputs.on_meshes)
    if not has_a_gradient and not all(map(_is_parameter, inputs.listed)):
        raise CompatValueError(
            "no tensor has a .grad, so nothing would be clipped: if these are the gradients "
            "themselves, pass their parameters, or use compat.clip_tensors_(gradients, max_norm)"
        )


def _is_parameter(item: Tensor) -> bool:
    return isinstance(item, torch.nn.Parameter) or (item.requires_grad and item.is_leaf)
