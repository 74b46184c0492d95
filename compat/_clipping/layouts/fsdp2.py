"""torch's `fully_shard`. Its parameters are DTensors, which tell their own layout.

While a module is gathered it shows plain parameters in their place, with no gradient. The reduced
gradients stay on the sharded parameters, which are the ones that the optimizer has.
https://github.com/pytorch/pytorch/blob/v2.13.0/torch/distributed/fsdp/_fully_shard/_fsdp_param.py
"""

from __future__ import annotations

import sys
from typing import Any

from ..._backends.torch.tracing import is_compiling
from ..._core.annotations import Module, Tensor
from ..._core.loaded import instances
from ..._core.trainers import fsdp2_groups
from ..._errors import CompatRuntimeError
from ..._versions.gates import constant_when_compiled
from ..groups import ALONE
from .part import Part, Question


def units(modules: list[Module]) -> list[Any]:
    # Up to torch 2.5 the class is only in the private package.
    private = instances(modules, "torch.distributed._composable.fsdp", "FSDPModule")
    return private or instances(modules, "torch.distributed.fsdp", "FSDPModule")


def parts(unit: Any, question: Question) -> list[Part]:
    records = _records(unit)
    sharded = [_sharded(record) for record in records]
    gathered = [each._unsharded_param for each in records if hasattr(each, "_unsharded_param")]
    return [Part(sharded + gathered, ALONE, sharded, [])]


def _records(unit: Any) -> list[Any]:
    """FSDP2's record of each parameter that one module manages."""
    # Not `unit._get_fsdp_state()`, which reads a weak dictionary of all modules. torch 2.16's
    # compiler remembers a place in that, and the places shift when another model is collected.
    by_api = vars(unit)[sys.modules["torch.distributed._composable.contract"].STATE_KEY]
    [state] = [each for each in by_api.values() if hasattr(each, "_is_root")]
    return [record for group in fsdp2_groups(state) for record in group.fsdp_params]


def _sharded(record: Any) -> Tensor:
    """The parameter that has the reduced gradient."""
    if _is_accumulating(record):
        raise CompatRuntimeError(
            "FSDP2 has not yet reduced these gradients: call set_requires_gradient_sync(True) "
            "before the last backward pass, and clip after it"
        )
    sharded: Tensor = record.sharded_param
    return sharded


def _is_accumulating(record: Any) -> bool:
    """Whether this rank has a whole gradient that it has not yet reduced."""
    if record.unsharded_accumulated_grad is not None:
        return True
    return hasattr(record, "_unsharded_param") and record._unsharded_param.grad is not None


def as_sharded(parameters: list[Tensor]) -> list[Tensor]:
    """Bare parameters, with the sharded one in place of each that FSDP2 has gathered."""
    if is_compiling():
        if _needs_the_module(*parameters):
            raise CompatRuntimeError(
                "FSDP2 has gathered these parameters, or has not reduced their gradients: "
                "pass the module, as in compat.clip_grad_norm_(model, max_norm)"
            )
        return parameters
    records = _records_by_parameter()
    if not records:
        return parameters
    return [_sharded(records[id(each)]) if id(each) in records else each for each in parameters]


@constant_when_compiled  # a compiler cannot trace torch's weak dictionary of states
def _needs_the_module(*parameters: Tensor) -> bool:
    records = _records_by_parameter()
    managed = [(each, records[id(each)]) for each in parameters if id(each) in records]
    return any(each is not its.sharded_param or _is_accumulating(its) for each, its in managed)


def _records_by_parameter() -> dict[int, Any]:
    """Every record in this process, by the identity of its sharded and its gathered parameter.

    A gathered parameter has no mark, so only torch's own list of the modules' states can tell.
    """
    registry = sys.modules.get("torch.distributed._composable_state")
    modules = list(getattr(registry, "_module_state_mapping", ()))
    records = {}
    for unit in units(modules):
        for record in _records(unit):
            records[id(record.sharded_param)] = record
            if hasattr(record, "_unsharded_param"):
                records[id(record._unsharded_param)] = record
    return records
