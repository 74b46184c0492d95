"""From a call's arguments to its tensors, each filed under the ranks that it is split over."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from .._backends.torch import torch
from .._backends.torch.reading import awaited
from .._backends.torch.tracing import identities, is_compiling
from .._backends.torch.values import PLAIN_TYPES, are_plain, is_dtensor
from .._core.annotations import DTensor, Module, Tensor
from .._core.limits import bounded, check_not_finished
from .._core.loaded import is_sharded_tensor
from .._errors import CompatTypeError, CompatValueError, type_name
from . import groups
from .errors import DeferredError
from .layouts import fsdp2, trainers
from .layouts.part import Question
from .ranks import Spread
from .shards import Shards

_NOT_FOR_MODULES = (
    "expected tensors, but one is a module: give it to clip_grad_norm_ for its gradients, "
    "or pass its parameters() for its weights"
)


class MeshTensor(NamedTuple):
    """A DTensor to measure or change."""

    owner: Tensor  # what the caller listed: the DTensor, or its parameter
    dtensor: DTensor
    spread: Spread


class Inputs(NamedTuple):
    """Everything that one call measures or changes."""

    root: Spread
    listed: list[Tensor]  # what the caller listed, each once
    local: list[Tensor]  # the tensors to measure and change, apart from DTensors
    on_meshes: list[MeshTensor]
    after_change: list[Callable[[], None]]  # what trainers need done once the tensors have changed


class _Batch(NamedTuple):
    """Listed tensors that are split over the same ranks."""

    items: list[Tensor]
    spread: Spread
    are_parameters: bool  # whether each stands for its `.grad`
    # For parameters that no trainer's module has answered for: what the call needs to know of them.
    open_question: Question | None = None


def collect_tensors(given: object, group: object, errors: DeferredError) -> Inputs:
    """The inputs of a call that is given the tensors themselves."""
    return _collect(given, group, None, errors)


def collect_gradients(
    given: object, group: object, errors: DeferredError, *, takes_norm: bool
) -> Inputs:
    """The inputs of a call that is given parameters or modules."""
    return _collect(given, group, Question(takes_norm, is_stated=group is not None), errors)


def _collect(
    given: object, group: object, question: Question | None, errors: DeferredError
) -> Inputs:
    ranks = None
    if group is not None:
        ranks = errors.attempt(groups.rank_set, group, "group")
    inputs = Inputs(Spread(ranks or groups.ALONE, []), [], [], [], [])
    batches = _batches(given, inputs.root, question, inputs, errors)
    for batch in _without_repeats(batches, inputs.root, errors):
        if batch.open_question is not None:
            errors.attempt(trainers.check_bare, batch.items, batch.open_question)
        _add(batch, inputs, errors)
    return inputs


def _batches(
    given: object, spread: Spread, question: Question | None, inputs: Inputs, errors: DeferredError
) -> list[_Batch]:
    """Sort the given items. `question` is None if they are the tensors themselves."""
    items = _items(given, errors)
    if are_plain(items):  # the usual case, which the benchmarks need done without a Python loop
        return [_bare(items, spread, question, errors)]
    batches: list[_Batch] = []
    plain: list[Tensor] = []
    for item in items:
        if isinstance(item, torch.Tensor) or is_sharded_tensor(item):
            plain.append(item)
        elif isinstance(item, Shards):
            batches += _shards_batches(item, spread, question, inputs, errors)
        elif isinstance(item, torch.nn.Module) and question is not None:
            batches += _module_batches(item, spread, question, inputs, errors)
        elif isinstance(item, torch.nn.ParameterList):
            plain += item.parameters()
        elif isinstance(item, torch.nn.Module):
            errors.keep(CompatTypeError(_NOT_FOR_MODULES))
        elif item is not None and errors.error is None:
            errors.keep(CompatTypeError(f"expected tensors, but one is a {type_name(item)}"))
    return [*batches, _bare(plain, spread, question, errors)]


def _bare(
    items: list[Tensor], spread: Spread, question: Question | None, errors: DeferredError
) -> _Batch:
    """A batch of tensors that are listed by themselves, or that no trainer's module claims."""
    if question is None:
        return _Batch(items, spread, False)
    return _Batch(errors.attempt(fsdp2.as_sharded, items) or items, spread, True, question)


def _module_batches(
    module: Module, spread: Spread, question: Question, inputs: Inputs, errors: DeferredError
) -> list[_Batch]:
    parts, others = errors.attempt(trainers.split, module, question) or ([], [])
    batches = []
    for part in parts:
        inner = spread.within(part.ranks)
        batches += [_Batch(part.owners, inner, True), _Batch(part.tensors, inner, False)]
        if part.after_change is not None:
            inputs.after_change.append(part.after_change)
    return [*batches, _bare(others, spread, question, errors)]


def _shards_batches(
    shards: Shards, spread: Spread, question: Question | None, inputs: Inputs, errors: DeferredError
) -> list[_Batch]:
    items = _items(shards._tensors, errors)
    if any(isinstance(item, Shards) for item in items):
        errors.keep(CompatTypeError("a Shards cannot hold another: give over= both groups"))
        items = [item for item in items if not isinstance(item, Shards)]
    inner = spread.within(errors.attempt(groups.rank_set, shards._over, "over") or groups.ALONE)
    if question is not None:
        return _batches(items, inner, Question(question.takes_norm, True), inputs, errors)
    # Here a module stands for its weights. They are split as its gradients are.
    batches = _batches(items, inner, Question(True, True), inputs, errors)
    return [_Batch(each.items, each.spread, False) for each in batches]


def _items(given: Any, errors: DeferredError) -> list[Any]:
    if _is_item(given):
        return [given]
    if isinstance(given, (list, tuple)):
        return list(given)
    errors.attempt(check_not_finished, given)
    if is_compiling():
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


def _without_repeats(batches: list[_Batch], root: Spread, errors: DeferredError) -> list[_Batch]:
    """Each tensor once. A tensor that is listed both with a layout and plainly keeps the layout."""
    if len(batches) == 1 and len(set(identities(batches[0].items))) == len(batches[0].items):
        return batches
    split = [each for each in batches if each.spread is not root]
    on_root = [each for each in batches if each.spread is root]
    stated = [each for each in on_root if _has_a_layout(each)]
    unstated = [each for each in on_root if not _has_a_layout(each)]
    spread_of: dict[object, Spread] = {}
    distinct = []
    for batch in split + stated + unstated:
        new = []
        for key, item in zip(identities(batch.items), batch.items):
            if key not in spread_of:
                spread_of[key] = batch.spread
                new.append(item)
            elif batch.spread is not root and batch.spread is not spread_of[key]:
                errors.keep(CompatValueError("a tensor is in two Shards over different groups"))
        distinct.append(_Batch(new, batch.spread, batch.are_parameters, batch.open_question))
    return distinct


def _has_a_layout(batch: _Batch) -> bool:
    return batch.open_question is None or batch.open_question.is_stated


def _add(batch: _Batch, inputs: Inputs, errors: DeferredError) -> None:
    """File the batch's tensors, or its parameters' gradients, under the batch's spread."""
    inputs.listed.extend(batch.items)
    if are_plain(batch.items):
        found = [item.grad for item in batch.items] if batch.are_parameters else batch.items
        tensors = [tensor for tensor in found if tensor is not None]
        if are_plain(tensors):
            batch.spread.tensors.extend(tensors)
            inputs.local.extend(tensors)
            return
    for item in batch.items:
        _add_one(item, batch, inputs, errors)


def _add_one(item: Tensor, batch: _Batch, inputs: Inputs, errors: DeferredError) -> None:
    spread = batch.spread
    tensor: Tensor | None = item
    if batch.are_parameters and (item.__class__ in PLAIN_TYPES or not is_sharded_tensor(item)):
        tensor = item.grad
    if is_dtensor(item):
        # The collectives of the parameter's mesh must run even if this rank has no gradient.
        errors.attempt(spread.on_mesh_of, item)
    if tensor is None:
        return
    if is_dtensor(tensor):
        on_mesh = errors.attempt(spread.on_mesh_of, tensor)
        if on_mesh is not None:
            inputs.on_meshes.append(MeshTensor(item, tensor, on_mesh))
    else:
        tensor = awaited(tensor)
        spread.tensors.append(tensor)
        inputs.local.append(tensor)
