"""torch's DistributedDataParallel. Every rank has the whole gradients, once they are reduced.

`replicate(module)` is the same without a wrapper: its first forward pass makes a hidden DDP.

https://github.com/pytorch/pytorch/blob/v2.16.0/torch/nn/parallel/distributed.py
"""

from __future__ import annotations

from typing import Any

from ..._core.annotations import Module, Tensor
from ..._core.loaded import instances, is_instance
from ..._core.trainers import composable_state
from ..._errors import CompatRuntimeError
from ..groups import is_alone
from .protocol import Part, Question, replicated

MARKS = ()
_REPLICATED = ("torch.distributed._composable.replicate", "DDP")  # a base that `replicate` adds


def units(modules: list[Module]) -> list[Any]:
    wrappers = instances(modules, "torch.nn.parallel", "DistributedDataParallel")
    return wrappers + instances(modules, *_REPLICATED)


def _hidden_ddp(unit: Any) -> Any:
    """The DDP of a replicated module, or None before its first forward pass."""
    return getattr(composable_state(unit, "_no_sync"), "_ddp", None)


def parts(unit: Any, question: Question) -> list[Part]:
    if is_instance(unit, *_REPLICATED):
        hidden = _hidden_ddp(unit)
        if hidden is None:
            return [replicated(list(unit.parameters()), None)]
        return [replicated(list(hidden.parameters()), hidden.process_group)]
    ignored = getattr(unit, "parameters_to_ignore", ())  # from torch 1.7
    if not ignored:
        return [replicated(list(unit.parameters()), unit.process_group)]
    reduced = [weight for name, weight in unit.module.named_parameters() if name not in ignored]
    reduced += getattr(unit, "_delay_all_reduce_params", [])  # these are listed as ignored too
    return [replicated(reduced, unit.process_group)]


def check_unit(unit: Any, question: Question) -> None:
    if is_instance(unit, *_REPLICATED):
        unit = _hidden_ddp(unit)  # None has none of the attributes below
    # After the block only `require_forward_param_sync` is left, and that is no evidence: an
    # ordinary forward pass under no_grad clears it too.
    is_in_no_sync = not getattr(unit, "require_backward_grad_sync", True)  # from torch 1.2
    if is_in_no_sync and not is_alone() and any(p.grad is not None for p in unit.parameters()):
        raise CompatRuntimeError(
            "DDP is inside no_sync(), or after set_requires_gradient_sync(False), so each rank has "
            "its own gradients: run the last forward and backward pass with the sync on, and clip "
            "after them"
        )
    if getattr(unit, "_require_manual_backward_finalization", False):  # from torch 2.16
        try:
            unit.reducer._check_reducer_finalized()
        except RuntimeError:
            raise CompatRuntimeError(
                "DDP has not yet reduced these gradients: call model.finalize_backward() first"
            ) from None


def find_units(parameters: list[Tensor]) -> None:
    """DDP keeps no list of its modules."""


def check_parameters(parameters: list[Tensor], marks: set[str], question: Question) -> None:
    """DDP leaves no mark on a parameter."""


def check_none_found(listed: list[Tensor], bare: list[Tensor]) -> None:
    """DDP leaves the gradients in `.grad`."""
