"""Combining norms across ranks, so that every element counts once.

The tensors of a call form a tree of spreads. The root is split over `group=`, a `Shards` over its
groups, and a DTensor over its mesh. Norms travel up the tree, one level at a time.
"""

from __future__ import annotations

from .._backends.torch import torch
from .._core.annotations import Device, DTensor, Tensor
from . import devices, groups
from .groups import Axis, RankSet
from .powers import combined, scaled_norm


class Spread:
    """Tensors of which each rank of a set holds a different part."""

    def __init__(self, ranks: RankSet, outer_sets: list[RankSet]) -> None:
        self.rank_sets = [*outer_sets, ranks]
        # An axis that an outer spread has too is left to that one's collective.
        outer_axes = [axis.ranks for outer in outer_sets for axis in outer.axes]
        self.axes = [axis for axis in ranks.axes if axis.ranks not in outer_axes]
        # After this spread's collectives, these ranks all hold the same norm. Where several of
        # them meet again further out, only the first may add it.
        agreeing = ranks if len(self.axes) == len(ranks.axes) else RankSet(self.axes)
        self.contributes = all(groups.is_first_in_both(agreeing, outer) for outer in outer_sets)
        self.tensors: list[Tensor] = []
        self.norms: list[Tensor] = []
        self.inner: dict[tuple[frozenset[int], ...], Spread] = {}
        self._by_mesh: dict[object, Spread] = {}

    def within(self, ranks: RankSet) -> Spread:
        """The spread, inside this one, of tensors that are further split over `ranks`."""
        key = tuple(axis.ranks for axis in ranks.axes)
        if not key:
            return self
        if key not in self.inner:
            self.inner[key] = Spread(ranks, self.rank_sets)
        return self.inner[key]

    def on_mesh_of(self, dtensor: DTensor) -> Spread | None:
        """`within` the DTensor's mesh, or None on a rank outside that mesh."""
        mesh = dtensor.device_mesh
        if mesh not in self._by_mesh:
            if not groups.is_member(mesh):
                return None
            self._by_mesh[mesh] = self.within(groups.mesh_rank_set(mesh))
        return self._by_mesh[mesh]

    def levels(self) -> list[list[Spread]]:
        """Every spread in the tree, by depth, with the deepest first."""
        levels = [[self]]
        while any(spread.inner for spread in levels[0]):
            levels.insert(0, [inner for spread in levels[0] for inner in spread.inner.values()])
        return levels


def reduce(root: Spread, p: float, local: Device | None, has_refused: bool) -> Tensor | None:
    """Run every collective. From each spread's local `norms`, this leaves the total's in the root.

    Gives the refusal flag, or None if no collective ran. The flag is NaN if this rank, or one that
    it heard from, has refused its input. Otherwise it is 0, so it can be added to a result.
    """
    flag = None
    for level in root.levels():
        for spread in level:
            for inner in spread.inner.values():
                if inner.contributes:
                    spread.norms += inner.norms
        for axis in _axes_in_order(level):
            device = groups.message_device(axis.group, local)
            if flag is None:
                flag = devices.number_on(device, float("nan") if has_refused else 0.0)
            on_axis = [
                spread for spread in level if axis.ranks in [own.ranks for own in spread.axes]
            ]
            flag = _exchange(axis, on_axis, p, devices.moved_to(device, flag))
    return flag


def _axes_in_order(level: list[Spread]) -> list[Axis]:
    """Each distinct axis once. Spreads with more axes go first, so that their ranks agree on it."""
    axes: dict[frozenset[int], Axis] = {}
    for spread in sorted(level, key=lambda spread: -len(spread.axes)):
        for axis in spread.axes:
            axes.setdefault(axis.ranks, axis)
    return list(axes.values())


def _exchange(axis: Axis, spreads: list[Spread], p: float, flag: Tensor) -> Tensor:
    """One collective, which leaves each spread with its norm across the axis.

    Each rank fills its own row of a table of zeros, so summing the tables rounds nothing. That
    gathers the rows into one tensor on every release and backend, which `all_gather` does not.
    """
    mine = torch.stack([*(combined(spread.norms, p, flag.device) for spread in spreads), flag])
    table = mine.new_zeros((len(axis.ranks), len(spreads) + 1))
    table[groups.place_in(axis.group)] = mine
    groups.dist.all_reduce(table, group=axis.group)
    *columns, flags = table.unbind(1)
    for spread, column in zip(spreads, columns):
        # Sorted, so that groups which hold the same norms in another order get the same bits.
        ascending, _ = column.sort()
        spread.norms = [scaled_norm(ascending, p)]
    return flags.sum()
