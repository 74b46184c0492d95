"""From a call's arguments to its tensors, each filed under the ranks that it is split over."""

from __future__ import annotations

from typing import Any, List, NamedTuple, Tuple

from .._backends.torch import torch
from .._backends.torch.reading import awaited
from .._backends.torch.tracing import identities, is_compiling, is_tracing
from .._backends.torch.values import PLAIN_TYPES, is_dtensor
from .._core.annotations import DTensor, Tensor
from .._core.limits import bounded
from .._core.loaded import is_sharded_tensor
from .._errors import CompatTypeError, CompatValueError, type_name
from . import fsdp, groups
from .errors import DeferredError
from .ranks import Spread
from .shards import Shards, is_used_up

_Batches = List[Tuple[List[Tensor], Spread]]
_NOT_FOR_MODULES = (
    "expected tensors, but one is a module: give it to clip_grad_norm_ for its gradients, "
    "or pass its parameters() for its weights"
)


class MeshTensor(NamedTuple):
    owner: Tensor  # what the caller listed: the DTensor, or its parameter
    dtensor: DTensor
    spread: Spread


class Inputs(NamedTuple):
    root: Spread
    listed: list[Tensor]  # what the caller listed, each once
    local: list[Tensor]  # the tensors to measure and change, apart from DTensors
    on_meshes: list[MeshTensor]
    used_up: list[object]  # generators that were finished before the call


def collect(given: object, group: object, errors: DeferredError, *, of_gradients: bool) -> Inputs:
    """`given` holds parameters if `of_gradients`, and otherwise the tensors themselves."""
    ranks = None
    if group is not None:
        ranks = errors.attempt(groups.rank_set, group, "group")
    inputs = Inputs(Spread(ranks or groups.ALONE, []), [], [], [], [])
    batches = _batches(given, inputs.root, inputs, errors, takes_modules=of_gradients)
    for items, spread in _without_repeats(batches, inputs.root, errors):
        inputs.listed.extend(items)
        _add(items, spread, inputs, errors, of_gradients)
    return inputs


def _batches(
    given: object, spread: Spread, inputs: Inputs, errors: DeferredError, *, takes_modules: bool
) -> _Batches:
    """The listed tensors by spread. Those that are listed plainly come last."""
    if not is_tracing() and is_used_up(given):
        inputs.used_up.append(given)
    batches: _Batches = []
    plain: list[Tensor] = []
    for item in _items(given, errors):
        if isinstance(item, torch.Tensor) or is_sharded_tensor(item):
            plain.append(item)
        elif isinstance(item, Shards):
            batches += _shards_batches(item, spread, inputs, errors)
        elif isinstance(item, torch.nn.Module):
            if not (takes_modules or isinstance(item, torch.nn.ParameterList)):
                errors.keep(CompatTypeError(_NOT_FOR_MODULES))
            for parameters, ranks in errors.attempt(fsdp.layout, item) or []:
                batches.append((parameters, spread.within(ranks)))
        elif item is not None and errors.error is None:
            errors.keep(CompatTypeError(f"expected tensors, but one is a {type_name(item)}"))
    return [*batches, (plain, spread)]


def _shards_batches(
    shards: Shards, spread: Spread, inputs: Inputs, errors: DeferredError
) -> _Batches:
    if shards._was_used_up:
        inputs.used_up.append(shards)
    items = _items(shards._tensors, errors)
    if any(isinstance(item, Shards) for item in items):
        errors.keep(CompatTypeError("a Shards cannot hold another: give over= both groups"))
        items = [item for item in items if not isinstance(item, Shards)]
    ranks = errors.attempt(groups.rank_set, shards._over, "over") or groups.ALONE
    return _batches(items, spread.within(ranks), inputs, errors, takes_modules=True)


def _items(given: Any, errors: DeferredError) -> list[Any]:
    if _is_item(given):
        return [given]
    if isinstance(given, (list, tuple)) or is_compiling():
        return list(given)
    return errors.attempt(_read_iterable, given) or []


def _read_iterable(given: Any) -> list[Any]:
    # Ask both, since a class has its instances' __iter__, and an enum member's type the enum's.
    is_iterable = hasattr(given, "__iter__") and hasattr(type(given), "__iter__")
    if not is_iterable or getattr(given, "ndim", None) == 0:
        raise CompatTypeError(f"expected tensors, not {type_name(given)}")
    items = []
    for item in bounded(given):
        items.append(item)
        # Without torch.distributed no peer is waiting, so stop at the first bad item.
        if not (item is None or _is_item(item) or groups.is_initialized()):
            break
    return items


def _is_item(given: object) -> bool:
    return isinstance(given, (torch.Tensor, torch.nn.Module, Shards)) or is_sharded_tensor(given)


def _without_repeats(batches: _Batches, root: Spread, errors: DeferredError) -> _Batches:
    """Each tensor once. One that is listed both as split and plainly counts as split."""
    spread_of: dict[object, Spread] = {}
    distinct = []
    for items, spread in sorted(batches, key=lambda batch: batch[1] is root):
        new = []
        for key, item in zip(identities(items), items):
            if key not in spread_of:
                spread_of[key] = spread
                new.append(item)
            elif spread is not root and spread is not spread_of[key]:
                errors.keep(CompatValueError("a tensor is in two Shards over different groups"))
        distinct.append((new, spread))
    return distinct


def _add(
    items: list[Tensor], spread: Spread, inputs: Inputs, errors: DeferredError, of_gradients: bool
) -> None:
    for item in items:
        tensor: Tensor | None = item
        is_plain = item.__class__ in PLAIN_TYPES
        if of_gradients and (is_plain or not is_sharded_tensor(item)):
            tensor = item.grad
        if not is_plain and is_dtensor(item):
            # Its mesh's collectives must run even if this rank has no gradient for it.
            errors.attempt(spread.on_mesh_of, item)
        if tensor is None:
            continue
        if tensor.__class__ not in PLAIN_TYPES:
            if is_dtensor(tensor):
                on_mesh = errors.attempt(spread.on_mesh_of, tensor)
                if on_mesh is not None:
                    inputs.on_meshes.append(MeshTensor(item, tensor, on_mesh))
                continue
            tensor = awaited(tensor)
        spread.tensors.append(tensor)
        inputs.local.append(tensor)
