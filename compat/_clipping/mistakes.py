"""Warnings for calls that are valid, but almost surely not what the caller meant."""

from __future__ import annotations

import warnings

from .._backends.torch import torch
from .._backends.torch.tracing import is_tracing
from .._core.annotations import Tensor
from . import fsdp, groups
from .inputs import Inputs


def warn(inputs: Inputs, of_gradients: bool, *, needs_group: bool = False) -> None:
    """Call this after the collectives, since a warning may be set to raise."""
    if is_tracing():
        return
    message = None
    if inputs.used_up:
        message = "the generator of tensors is already used up, so it adds nothing: pass a list"
    elif of_gradients:
        message = _gradients_elsewhere(inputs)
        if message is None and needs_group:
            message = _forgotten_group(inputs)
    if message is not None:
        warnings.warn(message, UserWarning, stacklevel=6)  # the user's own line


def _gradients_elsewhere(inputs: Inputs) -> str | None:
    found = len(inputs.local) + len(inputs.on_meshes)
    if found == len(inputs.listed):
        return None
    without_grad = [item for item in inputs.listed if item.grad is None]
    if any(getattr(item, "main_grad", None) is not None for item in without_grad):
        return (
            "a parameter has only a main_grad, which is not clipped: "
            "use clip_tensors_([p.main_grad for p in parameters], ...)"
        )
    if any(map(_is_managed_by_deepspeed, without_grad)):
        return (
            "DeepSpeed keeps these parameters' gradients out of .grad, so they are not clipped: "
            "set its gradient_clipping, or give its gradient partitions to clip_tensors_"
        )
    if not found and not all(map(_is_parameter, inputs.listed)):
        return (
            "no tensor has a .grad, so nothing is clipped: if these are the gradients "
            "themselves, pass their parameters, or use clip_tensors_"
        )
    return None


def _forgotten_group(inputs: Inputs) -> str | None:
    is_local = not inputs.root.axes and not inputs.root.inner
    if is_local and groups.is_initialized() and any(map(fsdp.is_shard, inputs.listed)):
        return (
            "these are shards of an FSDP wrapper, so each rank is clipped by its own norm: "
            "pass the wrapped module in place of its parameters"
        )
    return None


def _is_managed_by_deepspeed(item: Tensor) -> bool:
    """ZeRO-3 sets the first attribute. ZeRO-1, ZeRO-2 and the bfloat16 optimizer set the second."""
    return item.requires_grad and (hasattr(item, "ds_id") or hasattr(item, "_hp_mapping"))


def _is_parameter(item: Tensor) -> bool:
    return isinstance(item, torch.nn.Parameter) or (item.requires_grad and item.is_leaf)
