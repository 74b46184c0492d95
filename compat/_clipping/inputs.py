"""From a call's arguments to its tensors, each filed under the ranks that it is split over."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, Callable, NamedTuple

from .._backends.torch import torch
from .._backends.torch.reading import awaited
from .._backends.torch.tracing import identities, is_compiling
from .._backends.torch.values import PLAIN_TYPES, are_plain, is_dtensor
from .._core.annotations import DTensor, Module, Tensor
from .._core.limits import bounded, check_not_used_up, is_fresh
from .._core.loaded import is_sharded_tensor
from .._errors import CompatTypeError, CompatValueError, type_name
from . import groups
from .errors import DeferredError
from .layouts import trainers
from .layouts.protocol import Part, Question, Trainer
from .ranks import Spread
from .shards import Shards

_NOT_FOR_MODULES = (
    "expected tensors, but one is a module: give it to clip_grad_norm_ for its gradients, "
    "or pass its parameters() for its weights"
)
_IGNORED = (
    "a wrapper was told to ignore some trained parameters, so their layout is unknown. With a list "
    "of them, pass [model, *ignored] if you have made their gradients the same on every rank, as "
    "an all_reduce does. Equal weights are not enough. If each rank trains its own, as with "
    "experts, pass [model, compat.Shards(ignored, over=group)]"
)


class MeshTensor(NamedTuple):
    """A DTensor to measure or change."""

    owner: Tensor  # what the caller listed: the DTensor, or its parameter
    dtensor: DTensor
    spread: Spread
    is_measured: bool  # False if another rank counts the same gradient


class Inputs(NamedTuple):
    """Everything that one call measures or changes."""

    root: Spread
    listed: list[Tensor]  # what the caller listed, each once
    bare: list[Tensor]  # the parameters among those that no trainer's unit has answered for
    local: list[Tensor]  # the tensors to measure and change, apart from DTensors
    on_meshes: list[MeshTensor]
    after_change: list[Callable[[], None]]  # what trainers need done once the tensors have changed


class _Source(Enum):
    """Who has told a batch's layout."""

    UNIT = auto()  # a trainer's unit has told it, or the items are no parameters
    CALLER = auto()  # the caller listed the parameters, or a module that no trainer manages
    NOBODY = auto()  # a unit has them, and ignores them


class _Batch(NamedTuple):
    """Listed tensors that are split over the same ranks."""

    items: list[Tensor]
    spread: Spread
    question: Question | None  # None if the items do not stand for their `.grad`
    source: _Source
    trainer: Trainer | None = None  # whose unit has told the layout
    is_measured: bool = True  # False if another rank counts the same tensors


def collect_tensors(given: object, group: object, errors: DeferredError) -> Inputs:
    """The inputs of a call that is given the tensors themselves."""
    return _collect(given, group, None, errors)


def collect_gradients(
    given: object, group: object, errors: DeferredError, *, takes_norm: bool, allowed_norm: float
) -> Inputs:
    """The inputs of a call that is given parameters or modules. `Question` has the keywords."""
    is_stated = group is not None or groups.is_alone()
    return _collect(given, group, Question(takes_norm, is_stated, allowed_norm, []), errors)


def _collect(
    given: object, group: object, question: Question | None, errors: DeferredError
) -> Inputs:
    ranks = None
    if group is not None:
        ranks = errors.attempt(groups.rank_set, group, "group")
    inputs = Inputs(Spread(ranks or groups.ALONE, []), [], [], [], [], [])
    batches = _batches(given, inputs.root, question, inputs, errors)
    for batch in _without_repeats(batches, inputs.root, errors):
        if batch.question is not None and batch.items:
            errors.attempt(trainers.check_parameters, batch.items, batch.question, batch.trainer)
            if batch.source is _Source.NOBODY:
                errors.keep(CompatValueError(_IGNORED))
            elif batch.source is _Source.CALLER:
                inputs.bare.extend(batch.items)
        _add(batch, inputs, errors)
    return inputs


def _batches(
    given: object,
    spread: Spread,
    question: Question | None,
    inputs: Inputs,
    errors: DeferredError,
    is_in_shards: bool = False,
) -> list[_Batch]:
    """Sort the given items. `question` is None if they are the tensors themselves."""
    owner = None if question is None else _module_behind(given)
    if owner is not None:
        errors.attempt(trainers.check_state, owner, question)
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
            batches += _module_batches(item, spread, question, inputs, errors, is_in_shards)
        elif isinstance(item, torch.nn.ParameterList):
            plain += item.parameters()
        elif isinstance(item, torch.nn.Module):
            errors.keep(CompatTypeError(_NOT_FOR_MODULES))
        elif item is not None and errors.error is None:
            errors.keep(CompatTypeError(f"expected tensors, but one is a {type_name(item)}"))
    return [*batches, _bare(plain, spread, question, errors)]


def _module_behind(given: Any) -> Module | None:
    """The `model` of a fresh `model.parameters()`, which may show what its parameters do not."""
    if is_compiling() or getattr(given, "gi_code", None) is not torch.nn.Module.parameters.__code__:
        return None
    module: Module | None = given.gi_frame and given.gi_frame.f_locals["self"]
    return module


def _bare(
    items: list[Tensor], spread: Spread, question: Question | None, errors: DeferredError
) -> _Batch:
    """A batch of tensors that are listed by themselves, or that no trainer's unit answers for."""
    if question is None:
        return _Batch(items, spread, None, _Source.UNIT)
    items = errors.attempt(trainers.with_their_gradients, items, question) or items
    return _Batch(items, spread, question, _Source.CALLER)


def _module_batches(
    module: Module,
    spread: Spread,
    question: Question,
    inputs: Inputs,
    errors: DeferredError,
    is_in_shards: bool,
) -> list[_Batch]:
    question = question.about(list(module.modules()))
    layout = errors.attempt(trainers.layout_of, module, question, errors)
    if layout is None:
        return []
    batches = []
    for trainer, part in layout.parts:
        inner, is_measured = spread.within(part.ranks), _counts_here(part, spread)
        batches.append(_Batch(part.owners, inner, question, _Source.UNIT, trainer, is_measured))
        batches.append(_Batch(part.tensors, inner, None, _Source.UNIT, trainer, is_measured))
        if part.shown and not part.owners:  # they are in no batch, and may have another's marks
            errors.attempt(trainers.check_parameters, part.shown, question, trainer)
        if part.after_change is not None:
            inputs.after_change.append(part.after_change)
    needs_layout = question.takes_norm and not is_in_shards and not groups.is_alone()
    of_ignored = _Source.NOBODY if needs_layout else _Source.CALLER
    batches.append(_Batch(layout.ignored, spread, question, of_ignored))
    return [*batches, _bare(layout.outside, spread, question, errors)]


def _counts_here(part: Part, spread: Spread) -> bool:
    """Where a stated group holds several replicas of a part, only the first one counts."""
    stated = [ranks for ranks in spread.rank_sets if ranks.axes]
    if part.replicas is None or not stated:
        return True
    replicas = groups.rank_set(part.replicas, "wrapper's group")
    return all(groups.is_first_in_both(replicas, ranks) for ranks in stated)


def _shards_batches(
    shards: Shards, spread: Spread, question: Question | None, inputs: Inputs, errors: DeferredError
) -> list[_Batch]:
    items = _items(shards._tensors, errors)
    if any(isinstance(item, Shards) for item in items):
        errors.keep(CompatTypeError("a Shards cannot hold another: give over= both groups"))
        items = [item for item in items if not isinstance(item, Shards)]
    inner = spread.within(errors.attempt(groups.rank_set, shards._over, "over") or groups.ALONE)
    if question is not None:
        return _batches(items, inner, question.stated(), inputs, errors, is_in_shards=True)
    if not any(isinstance(item, torch.nn.Module) for item in items):
        return _batches(items, inner, None, inputs, errors)
    # Here a module stands for its weights. They are split as its gradients are.
    batches = _batches(items, inner, Question(True, True, 0.0, []), inputs, errors, True)
    if any(batch.trainer and batch.items and batch.question is None for batch in batches):
        errors.keep(CompatTypeError(_NOT_FOR_MODULES))  # those are gradients, kept apart by ZeRO
    return [_with(batch, batch.items, None) for batch in batches]


def _with(batch: _Batch, items: list[Tensor], question: Question | None) -> _Batch:
    """`_replace`, which older compilers cannot trace."""
    return _Batch(items, batch.spread, question, batch.source, batch.trainer, batch.is_measured)


def _items(given: Any, errors: DeferredError) -> list[Any]:
    if _is_item(given):
        return [given]
    if isinstance(given, (list, tuple)):
        return list(given)
    was_fresh = is_fresh(given)
    items = list(given) if is_compiling() else errors.attempt(_read_iterable, given) or []
    errors.attempt(check_not_used_up, items, was_fresh)
    return items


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
    ordered = [batch for batch in batches if batch.spread is not root]
    on_root = [batch for batch in batches if batch.spread is root]
    for place in range(3):  # a compiler cannot trace sorting
        ordered += [batch for batch in on_root if _precedence(batch) == place]
    spread_of: dict[object, Spread] = {}
    distinct = []
    for batch in ordered:
        new = []
        for key, item in zip(identities(batch.items), batch.items):
            if key not in spread_of:
                spread_of[key] = batch.spread
                new.append(item)
            elif batch.spread is not root and batch.spread is not spread_of[key]:
                errors.keep(CompatValueError("a tensor is in two Shards over different groups"))
        distinct.append(_with(batch, new, batch.question))
    return distinct


def _precedence(batch: _Batch) -> int:
    """Of the batches that list one tensor, the one that knows most about its layout counts."""
    if batch.source is _Source.NOBODY:
        return 2
    is_open = batch.source is _Source.CALLER and batch.question and not batch.question.is_stated
    return 1 if is_open else 0


def _add(batch: _Batch, inputs: Inputs, errors: DeferredError) -> None:
    """File the batch's tensors, or its parameters' gradients, under the batch's spread."""
    inputs.listed.extend(batch.items)
    if are_plain(batch.items):
        found = batch.items if batch.question is None else [item.grad for item in batch.items]
        tensors = [tensor for tensor in found if tensor is not None]
        if are_plain(tensors):
            batch.spread.tensors.extend(tensors if batch.is_measured else [])
            inputs.local.extend(tensors)
            return
    for item in batch.items:
        _add_one(item, batch, inputs, errors)


def _add_one(item: Tensor, batch: _Batch, inputs: Inputs, errors: DeferredError) -> None:
    spread = batch.spread
    tensor: Tensor | None = item
    is_a_parameter = batch.question is not None
    if is_a_parameter and (item.__class__ in PLAIN_TYPES or not is_sharded_tensor(item)):
        tensor = item.grad
    if is_dtensor(item):
        # The collectives of the parameter's mesh must run even if this rank has no gradient.
        errors.attempt(spread.on_mesh_of, item)
    if tensor is None:
        return
    if is_dtensor(tensor):
        on_mesh = errors.attempt(spread.on_mesh_of, tensor)
        if on_mesh is not None:
            inputs.on_meshes.append(MeshTensor(item, tensor, on_mesh, batch.is_measured))
    else:
        tensor = awaited(tensor)
        if batch.is_measured:
            spread.tensors.append(tensor)
        inputs.local.append(tensor)
