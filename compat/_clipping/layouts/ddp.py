"""torch's DistributedDataParallel. Every rank has the whole gradients, once they are reduced.

https://github.com/pytorch/pytorch/blob/v2.16.0/torch/nn/parallel/distributed.py
"""

from __future__ import annotations

from typing import Any

from ..._core.annotations import Module, Tensor
from ..._core.loaded import instances
from ..._errors import CompatRuntimeError
from ..groups import is_alone
from .protocol import Part, Question, replicated

MARKS = ()


def units(modules: list[Module]) -> list[Any]:
    return instances(modules, "torch.nn.parallel", "DistributedDataParallel")


def parts(unit: Any, question: Question) -> list[Part]:
    ignored = getattr(unit, "parameters_to_ignore", ())  # from torch 1.7
    if not ignored:
        return [replicated(list(unit.parameters()), unit.process_group)]
    reduced = [weight for name, weight in unit.module.named_parameters() if name not in ignored]
    reduced += getattr(unit, "_delay_all_reduce_params", [])  # these are listed as ignored too
    return [replicated(reduced, unit.process_group)]


def check_unit(unit: Any, question: Question) -> None:
    # After the block only `require_forward_param_sync` is left, and that is no evidence: an
    # ordinary forward pass under no_grad clears it too.
    is_in_no_sync = not getattr(unit, "require_backward_grad_sync", True)  # from torch 1.2
    if is_in_no_sync and not is_alone() and any(p.grad is not None for p in unit.parameters()):
        raise CompatRuntimeError(
            "DDP is inside no_sync(), so each rank has its own gradients: run the last forward "
            "and backward pass outside that block, and clip after them"
        )
    if getattr(unit, "_require_manual_backward_finalization", False):  # from torch 2.16
        try:
            unit.reducer._check_reducer_finalized()
        except RuntimeError:
            raise CompatRuntimeError(
                "DDP has not yet reduced these gradients: call model.finalize_backward() first"
            ) from None


def check_parameters(parameters: list[Tensor], marks: set[str], question: Question) -> None:
    """DDP leaves no mark on a parameter."""


def check_none_found() -> None:
    """DDP leaves the gradients in `.grad`."""
