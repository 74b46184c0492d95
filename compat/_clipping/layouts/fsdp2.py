"""torch's `fully_shard`. Its parameters are DTensors, which tell their own layout.

While a module is gathered it shows plain parameters in their place, with no gradient. The reduced
gradients stay on the sharded parameters, which are the ones that the optimizer has.
https://github.com/pytorch/pytorch/blob/v2.13.0/torch/distributed/fsdp/_fully_shard/_fsdp_param.py
"""

from __future__ import annotations

import weakref
from itertools import repeat
from typing import Any

from ..._backends.torch.tracing import is_compiling
from ..._backends.torch.values import are_plain, is_dtensor
from ..._core.annotations import Module, Tensor
from ..._core.loaded import member
from ..._core.trainers import fsdp2_forms, fsdp2_groups, fsdp2_records, fsdp2_state, fsdp2_units
from ..._errors import CompatRuntimeError
from ..._versions.gates import constant_when_compiled
from ..groups import ALONE
from .protocol import Found, Part, Question

MARKS = ()


def units(modules: list[Module]) -> list[Any]:
    return fsdp2_units(modules)


def parts(unit: Any, question: Question) -> list[Part]:
    records = fsdp2_records(unit)
    shown = [form for record in records for form in fsdp2_forms(record)]
    return [Part(shown, ALONE, [record.sharded_param for record in records], [])]


def check_unit(unit: Any, question: Question) -> None:
    state = fsdp2_state(unit)
    for group in fsdp2_groups(state):
        if any(map(_is_accumulating, group.fsdp_params)):
            _refuse("set_requires_gradient_sync(True) before the last backward pass")
        if getattr(group, "_partial_reduce_output", None) is not None:
            _refuse("set_requires_all_reduce(True) before the last backward pass")
    # Until the backward pass is finalized, an accelerator may be reducing on another stream.
    context = state._state_ctx
    if getattr(context, "manual_backward_finalization", False):  # from torch 2.16
        if context.manual_backward_finalization_active or context.gradient_reduction_pending:
            _refuse("finalize_backward(), and wait for it if it is asynchronous")
    elif not context.is_last_backward and _has_gradients(unit):
        _refuse("set_is_last_backward(True) before the last backward pass")


def _has_gradients(unit: Any) -> bool:
    return any(record.sharded_param.grad is not None for record in fsdp2_records(unit))


def _is_accumulating(record: Any) -> bool:
    """Whether this rank has a whole gradient that it has not yet reduced."""
    if record.unsharded_accumulated_grad is not None:
        return True
    return hasattr(record, "_unsharded_param") and record._unsharded_param.grad is not None


def _refuse(call: str) -> None:
    raise CompatRuntimeError(f"FSDP2 has not yet reduced these gradients: first call {call}")


def check_parameters(parameters: list[Tensor], marks: set[str], question: Question) -> None:
    """FSDP2 leaves no mark. `find_units` finds the modules of its parameters instead."""


def check_none_found(listed: list[Tensor], bare: list[Tensor]) -> None:
    """`find_units` has found any gradient that a gathered parameter hides."""


def find_units(parameters: list[Tensor]) -> Found | None:
    their_units = _units_of(parameters)
    return Found(their_units, _as_sharded(parameters, their_units)) if their_units else None


def _units_of(parameters: list[Tensor]) -> list[Any]:
    """The units that manage any of the parameters."""
    # A compiler cannot trace the search. It can trace the look-up, and then watches those units.
    return [_directory.units[key]() for key in _keys_of_units(*parameters)]


def _as_sharded(parameters: list[Tensor], their_units: list[Any]) -> list[Tensor]:
    """The parameters, with the sharded one in place of each that FSDP2 has gathered."""
    records = [record for unit in their_units for record in fsdp2_records(unit)]
    if not is_compiling():
        sharded = {
            id(form): record.sharded_param for record in records for form in fsdp2_forms(record)
        }
        return [sharded.get(id(parameter), parameter) for parameter in parameters]
    if _has_a_gathered_one(*parameters):
        raise CompatRuntimeError(
            "FSDP2 has gathered these parameters, which a compiler cannot follow: "
            "pass the module, as in compat.clip_grad_norm_(model, max_norm)"
        )
    return parameters


@constant_when_compiled
def _has_a_gathered_one(*parameters: Tensor) -> bool:
    records = [record for unit in _units_of(list(parameters)) for record in fsdp2_records(unit)]
    gathered = {id(form) for record in records for form in fsdp2_forms(record)[1:]}
    return any(id(weight) in gathered and weight.requires_grad for weight in parameters)


@constant_when_compiled
def _keys_of_units(*parameters: Tensor) -> tuple[int, ...]:
    states: Any = member("torch.distributed._composable_state", "_module_state_mapping")
    return _directory.look_up(list(parameters), states) if states else ()


class _Directory:
    """Which unit each of FSDP2's parameters in this process belongs to.

    A parameter has no mark, so only torch's own list of the modules' states can tell. Reading
    that list takes as long as all the models are large, so it is read only when it has changed.
    Parameters are held by identity alone: a weak reference would make torch refuse to swap them.
    """

    def __init__(self) -> None:
        self.units: dict[int, weakref.ref[Any]] = {}  # by identity
        self._unit_of: dict[int, int] = {}
        self._count = 0  # of the states that were read
        self._newest: weakref.ref[Any] | None = None  # the module of the last of them
        self._never_gathered: list[weakref.ref[Any]] = []  # a record of each such group

    def look_up(self, parameters: list[Tensor], states: Any) -> tuple[int, ...]:
        if self._is_stale(states) or self._may_lack_one_of(parameters):
            self._read(states)
        given = set(map(id, parameters))
        keys = {self._unit_of[identity] for identity in self._unit_of.keys() & given}
        # An identity may have passed from a parameter that is gone to another object.
        return tuple(key for key in sorted(keys) if not given.isdisjoint(self._identities(key)))

    def _is_stale(self, states: Any) -> bool:
        if len(states) != self._count or next(reversed(states.data)) is not self._newest:
            return True
        # A gathered parameter is made by the first forward pass, and then kept.
        records = map(weakref.ref.__call__, self._never_gathered)
        return any(map(hasattr, records, repeat("_unsharded_param")))

    def _may_lack_one_of(self, parameters: list[Tensor]) -> bool:
        """Each forward pass makes new DTensors, with no gradient, to reshard over fewer ranks."""
        return not are_plain(parameters) and any(
            is_dtensor(weight) and weight.requires_grad and weight.grad is None
            for weight in parameters
        )

    def _read(self, states: Any) -> None:
        found = units(list(states))
        self._count, self._newest = len(states), next(reversed(states.data))
        self.units = {id(unit): weakref.ref(unit) for unit in found}
        self._unit_of = {identity: key for key in self.units for identity in self._identities(key)}
        groups = [group for unit in found for group in fsdp2_groups(fsdp2_state(unit))]
        firsts = [record for group in groups for record in group.fsdp_params[:1]]
        ungathered = [record for record in firsts if not hasattr(record, "_unsharded_param")]
        self._never_gathered = list(map(weakref.ref, ungathered))

    def _identities(self, key: int) -> list[int]:
        unit = self.units[key]()
        records = [] if unit is None else fsdp2_records(unit)
        return [id(form) for record in records for form in fsdp2_forms(record)]


_directory = _Directory()
