"""One call's tensors, from listing them to their total norm.

A rank that refuses its input must still join every collective, or its peers would hang, or pair
with its next step. So an error is held until the collectives are done, and which of them run
depends only on the arguments and on the parameters' meshes.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from .._backends.torch import torch
from .._backends.torch.reading import awaited
from .._backends.torch.tracing import is_tracing
from .._backends.torch.values import PLAIN_TYPES, is_dtensor
from .._core.loaded import is_sharded_tensor
from .._errors import CompatRuntimeError, CompatTypeError, CompatValueError, type_name
from . import devices, dtensors, groups, ranks
from .gradients import Gradients, norm_elements
from .norms import combined, local_norm
from .shards import Shards, is_used_up, items_of

if TYPE_CHECKING:
    from .._core.annotations import Device, Tensor

_Result = TypeVar("_Result")


class Call:
    """`given` holds parameters if `of_gradients`, and otherwise the tensors themselves."""

    def __init__(self, given: object, group: object, *, of_gradients: bool) -> None:
        self._of_gradients = of_gradients
        self._error: Exception | None = None
        self._mistake: str | None = None
        self._spread_of: dict[int, ranks.Spread] = {}  # by each listed item's identity
        self._items: list[Tensor] = []
        self._local: list[Tensor] = []
        self._dtensors: list[tuple[Tensor, Tensor, ranks.Spread]] = []  # owner, itself, its mesh's
        self._meshes: dict[tuple[ranks.Spread, Any], ranks.Spread | None] = {}

        span = None if group is None else self.attempt(groups.span_of, group, "group")
        self._root = ranks.Spread(span or groups.Span([]), [])
        plain, shards = self._listed(given)
        # These go first, so that a tensor which is also listed plainly counts as split.
        for each in shards:
            if each._was_used_up:
                self._mistake = _USED_UP
            items, nested = self._listed(each._tensors)
            if nested:
                self._hold(CompatTypeError("a Shards cannot hold another: give over= both groups"))
            span = self.attempt(groups.span_of, each._over, "over")
            self._add(items, self._root if span is None else self._root.within(span))
        self._add(plain, self._root)

    def attempt(self, step: Callable[..., _Result], *arguments: object) -> _Result | None:
        """The step's result, or None if it raises."""
        try:
            return step(*arguments)
        except Exception as error:  # whatever it is, the other ranks are waiting
            self._hold(error)
            return None

    def _hold(self, error: Exception) -> None:
        if self._error is None:
            self._error = error

    def _listed(self, given: object) -> tuple[list[Tensor], list[Shards]]:
        tensors: list[Tensor] = []
        shards: list[Shards] = []

        def sort_items() -> None:
            for item in items_of(given):
                is_plain = item.__class__ in PLAIN_TYPES
                if is_plain or isinstance(item, torch.Tensor) or is_sharded_tensor(item):
                    tensors.append(item)
                elif isinstance(item, Shards):
                    shards.append(item)
                elif item is not None and self._error is None:
                    self._hold(CompatTypeError(f"expected tensors, but one is a {type_name(item)}"))
                    # Alone, there is no later mesh to find.
                    if not (groups.dist.is_available() and groups.dist.is_initialized()):
                        return

        if not is_tracing() and is_used_up(given):
            self._mistake = _USED_UP
        self.attempt(sort_items)
        return tensors, shards

    def _add(self, items: list[Tensor], spread: ranks.Spread) -> None:
        spread_of = self._spread_of
        for item in items:
            identity = id(item)
            if identity in spread_of:
                if spread is not self._root and spread_of[identity] is not spread:
                    self._hold(CompatValueError("a tensor is in two Shards over different groups"))
                continue
            spread_of[identity] = spread
            self._items.append(item)
            if item.__class__ not in PLAIN_TYPES:
                self.attempt(self._add_subclass, item, spread)
                continue
            tensor = item.grad if self._of_gradients else item
            if tensor.__class__ in PLAIN_TYPES:
                spread.tensors.append(tensor)
                self._local.append(tensor)
            else:
                self.attempt(self._add_subclass, item, spread)

    def _add_subclass(self, item: Tensor, spread: ranks.Spread) -> None:
        if is_dtensor(item):
            self._mesh_spread(item, spread)  # even if this rank has no gradient for it
        tensor = item.grad if self._of_gradients and not is_sharded_tensor(item) else item
        if tensor is None:
            if getattr(item, "main_grad", None) is not None:
                self._mistake = _MAIN_GRAD
        elif is_dtensor(tensor):
            on_mesh = self._mesh_spread(tensor, spread)
            if on_mesh is not None:
                self._dtensors.append((item, tensor, on_mesh))
        else:
            tensor = tensor if is_tracing() else awaited(tensor)
            spread.tensors.append(tensor)
            self._local.append(tensor)

    def _mesh_spread(self, dtensor: Tensor, spread: ranks.Spread) -> ranks.Spread | None:
        """None on a rank outside the mesh."""
        mesh = dtensor.device_mesh
        if (spread, mesh) not in self._meshes:
            is_here = groups.is_member(mesh)
            self._meshes[spread, mesh] = spread.within(groups.mesh_span(mesh)) if is_here else None
        return self._meshes[spread, mesh]

    def _reduced(self, dtensor: Tensor) -> Tensor:
        """A rank that cannot read its part of a pending sum joins with zeros."""
        if not dtensors.is_partial(dtensor):
            return dtensor
        is_readable = self.attempt(Gradients, [dtensors.local_part(dtensor)]) is not None
        return dtensors.reduced(dtensor if is_readable else dtensors.zeros_like(dtensor))

    def check(self, *, will_scale: bool) -> None:
        """Hold an error for whatever would fail once the changes have begun."""
        for _, dtensor, _ in self._dtensors if will_scale else []:
            self.attempt(dtensors.check_scalable, dtensor)
        shards = [dtensors.local_part(dtensor) for _, dtensor, _ in self._dtensors]
        self._gradients = self.attempt(Gradients, self._local + shards)

    def replace_partial_gradients(self) -> None:
        """Carry out their pending sums, with a collective each. If a check fails, none changes."""
        reduced = [(owner, self._reduced(each), at) for owner, each, at in self._dtensors]
        if self._error is None and any(dtensors.is_partial(each) for _, each, _ in self._dtensors):
            for owner, dtensor, _ in reduced:
                owner.grad = dtensor
            self._dtensors = reduced
            self.check(will_scale=False)

    def total_norm(self, p: float, foreach: bool | None) -> Tensor:
        """Run the collectives, then raise what this rank or, on the host, any other has held."""
        for _, dtensor, spread in self._dtensors:
            dtensor = self._reduced(dtensor)
            if dtensors.is_first_replica(dtensor):
                spread.tensors.append(dtensors.local_part(dtensor))
        spreads = [spread for level in self._root.levels() for spread in level]
        for spread in spreads:
            if spread.tensors and self._error is None:
                self.attempt(_add_local_norm, spread, p, foreach)

        is_shared = any(spread.axes for spread in spreads)
        held_on = self._devices() if is_shared else []
        norms, failure = ranks.reduce(self._root, p, held_on, self._error is not None)
        self.raise_held_error()
        device = self.first_device() or (torch.device("cpu") if failure is None else failure.device)
        total = combined(norms, p, device)
        if failure is None:
            return total
        if devices.is_host(failure) and failure.item() != 0:
            raise CompatRuntimeError("another rank refused its input, so nothing was clipped")
        return total + devices.moved_to(device, failure)

    def _devices(self) -> list[Device]:
        """Where this rank keeps its tensors. The first is as good as any, and costs least."""
        first = self.first_device()
        return ([first] if first else []) + [item.device for item in self._items[:1]]

    def first_device(self) -> Device | None:
        tensors = self._local[:1] or [dtensor for _, dtensor, _ in self._dtensors[:1]]
        return tensors[0].device if tensors else None

    def raise_held_error(self) -> None:
        if self._error is not None:
            raise self._error

    def gradients(self) -> Gradients:
        """What to change, once nothing stands in the way."""
        self.raise_held_error()
        assert self._gradients is not None
        return self._gradients

    def warn_of_a_likely_mistake(self, stacklevel: int) -> None:
        """After the collectives, since a warning may be set to raise."""
        mistake = self._mistake
        found_nothing = self._of_gradients and not self._local and not self._dtensors
        if mistake is None and found_nothing and not all(map(_is_parameter, self._items)):
            mistake = _NOT_PARAMETERS
        if mistake is not None and not is_tracing():
            warnings.warn(mistake, UserWarning, stacklevel=stacklevel + 1)


_USED_UP = "the generator of tensors is already used up, so it adds nothing: pass a list"
_MAIN_GRAD = (
    "a parameter has only a main_grad, which is not clipped: "
    "use clip_tensors_([p.main_grad for p in parameters], ...)"
)
_NOT_PARAMETERS = (
    "no tensor has a .grad, so nothing is clipped: if these are the gradients themselves, "
    "pass their parameters, or use clip_tensors_"
)


def _is_parameter(tensor: Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter) or (tensor.requires_grad and tensor.is_leaf)


def _add_local_norm(spread: ranks.Spread, p: float, foreach: bool | None) -> None:
    elements = [norm_elements(tensor) for tensor in spread.tensors]
    spread.norms.append(local_norm(elements, p, elements[0].device, foreach))
