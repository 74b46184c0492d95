"""Combining norms across ranks, so that every element counts once.

The tensors of a call form a tree of spreads. The root is split over `group=`, a `Shards` over its
groups, and a DTensor over its mesh. Norms travel up the tree, one level at a time.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._backends.torch import torch
from . import devices
from .groups import Axis, Span, dist, is_first_in_both, message_device
from .norms import combined, scaled_norm

if TYPE_CHECKING:
    from .._core.annotations import Device, Tensor


class Spread:
    """Tensors of which each rank of a span holds a different part."""

    def __init__(self, span: Span, outer_spans: list[Span]) -> None:
        self.spans = [*outer_spans, span]
        # An axis that an outer spread has too is left to that one's collective.
        outer_axes = [axis.ranks for outer in outer_spans for axis in outer.axes]
        self.axes = [axis for axis in span.axes if axis.ranks not in outer_axes]
        agreeing = span if len(self.axes) == len(span.axes) else Span(self.axes)
        # Ranks that agree on this norm may meet again further out, where only one contributes it.
        self.contributes = all(is_first_in_both(agreeing, outer) for outer in outer_spans)
        self.tensors: list[Tensor] = []
        self.norms: list[Tensor] = []
        self.inner: dict[tuple[tuple[int, ...], ...], Spread] = {}

    def within(self, span: Span) -> Spread:
        """The spread, inside this one, of tensors that are further split over `span`."""
        key = tuple(axis.ranks for axis in span.axes)
        if not key:
            return self
        if key not in self.inner:
            self.inner[key] = Spread(span, self.spans)
        return self.inner[key]

    def levels(self) -> list[list[Spread]]:
        """Every spread in the tree, by depth, with the deepest first."""
        levels = [[self]]
        while any(spread.inner for spread in levels[0]):
            levels.insert(0, [inner for spread in levels[0] for inner in spread.inner.values()])
        return levels


def reduce(
    root: Spread, p: float, local_devices: list[Device], has_failed: bool
) -> tuple[list[Tensor], Tensor | None]:
    """Run every collective, given each spread's local `norms`.

    Gives the norms that make up the total. If a collective ran, it also gives a number that is NaN
    if this rank or one that it heard from has failed, and otherwise 0.
    """
    failure = None
    for level in root.levels():
        for spread in level:
            for inner in spread.inner.values():
                spread.norms += inner.norms if inner.contributes else []
        # Those with the most axes set the order, which must be the same on all of their ranks.
        level = sorted(level, key=lambda spread: -len(spread.axes))
        axes = {axis.ranks: axis for spread in reversed(level) for axis in spread.axes}
        for ranks in dict.fromkeys([axis.ranks for spread in level for axis in spread.axes]):
            device = message_device(axes[ranks].group, local_devices)
            if failure is None:
                failure = devices.number_on(device, float("nan") if has_failed else 0.0)
            members = [each for each in level if ranks in [axis.ranks for axis in each.axes]]
            failure = _exchange(axes[ranks], members, p, devices.moved_to(device, failure))
    return root.norms, failure


def _exchange(axis: Axis, spreads: list[Spread], p: float, failure: Tensor) -> Tensor:
    """One collective, which leaves each spread with its norm across the axis.

    Gathering and sorting, and not reducing, has every rank do the same sums on the same numbers.
    """
    mine = torch.stack([*(combined(each.norms, p, failure.device) for each in spreads), failure])
    rows = list(mine.new_empty((len(axis.ranks), len(spreads) + 1)).unbind(0))
    dist.all_gather(rows, mine, group=axis.group)
    *columns, failures = torch.stack(rows).unbind(1)
    for spread, column in zip(spreads, columns):
        ascending, _ = column.sort()
        spread.norms = [scaled_norm(ascending, p)]
    return failures.sum()
