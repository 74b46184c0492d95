"""Process groups and meshes, as sets of ranks."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from .._backends.torch import torch
from .._backends.torch.tracing import is_tracing
from .._core.buffers import product
from .._errors import CompatRuntimeError, CompatTypeError, CompatValueError, quote, type_name
from .._features.selection import is_present
from .._versions.gates import constant_when_compiled

if TYPE_CHECKING:
    from .._core.annotations import Device

dist = torch.distributed
_HAS_GROUP_RANKS = is_present("torch.group_ranks")
_HAS_BACKEND_CONFIG = is_present("torch.backend_config")


class Axis(NamedTuple):
    """A process group of several ranks. Groups with the same ranks are one axis."""

    group: Any
    ranks: tuple[int, ...]  # sorted


class Span(NamedTuple):
    """The ranks that some axes reach together. `mesh` is given if they are a whole DeviceMesh."""

    axes: list[Axis]
    mesh: Any = None


def span_of(given: object, argument: str) -> Span:
    """The span of a group, a DeviceMesh, or a list or tuple of them."""
    items = list(given) if isinstance(given, (list, tuple)) else [given]
    if any(item is None for item in items):
        raise CompatValueError(
            f"{argument} holds None, which torch reads as every rank: write dist.group.WORLD "
            "if you mean that, and otherwise leave it out"
        )
    if items and not (dist.is_available() and dist.is_initialized()):
        raise CompatRuntimeError(f"{argument} was given, but torch.distributed is not initialized")
    axes: list[Axis] = []
    for item in items:
        is_outside = not is_member(item) if _is_mesh(item) else _is_outside(item)
        if is_outside:
            raise CompatRuntimeError(f"this rank is not a member of the given {argument}")
        axes += mesh_span(item).axes if _is_mesh(item) else _axes([_checked(item, argument)])
    others = [rank for axis in axes for rank in axis.ranks if rank != dist.get_rank()]
    if len(set(others)) < len(others):
        raise CompatValueError(
            f"the groups in {argument} must share only this rank, but their ranks are "
            f"{quote([list(axis.ranks) for axis in axes])}"
        )
    return Span(axes, items[0] if len(items) == 1 and _is_mesh(items[0]) else None)


# DeviceMesh changed its module and its methods up to 2.2. These three ask the mesh itself, since
# probing the class from the table of changes would make every user import DTensor.
def _is_mesh(item: object) -> bool:
    return any(kind.__name__ == "DeviceMesh" for kind in type(item).__mro__)


def is_member(mesh: Any) -> bool:
    return not hasattr(mesh, "get_coordinate") or mesh.get_coordinate() is not None


def mesh_groups(mesh: Any) -> list[Any]:
    if hasattr(mesh, "get_group"):
        return [mesh.get_group(dim) for dim in range(mesh.ndim)]
    return list(mesh.get_dim_groups())


def mesh_span(mesh: Any) -> Span:
    return Span(_axes(mesh_groups(mesh)), mesh)


def _is_outside(group: object) -> bool:
    """`new_group` gives this marker to the ranks that it leaves out."""
    marker = dist.GroupMember.NON_GROUP_MEMBER
    return type(group) is type(marker) and group == marker


def _checked(group: object, argument: str) -> object:
    # Up to 1.7, WORLD is a bare marker too.
    if not isinstance(group, dist.ProcessGroup) and group is not dist.group.WORLD:
        raise CompatTypeError(
            f"{argument} must be a process group, a DeviceMesh or a list of them, "
            f"not {type_name(group)} {quote(group)}"
        )
    return group


def _axes(groups: list[Any]) -> list[Axis]:
    """A group of one rank needs no collective, and up to 1.1 gloo fails to gather in it."""
    axes = [Axis(group, tuple(sorted(_ranks_of(group)))) for group in groups]
    return [axis for axis in axes if len(axis.ranks) > 1]


def _ranks_of(group: Any) -> list[int]:
    try:
        if _HAS_GROUP_RANKS:
            return list(dist.get_process_group_ranks(group))
        if group is dist.group.WORLD:  # up to 1.12
            return list(range(dist.get_world_size()))
        return list(sys.modules["torch.distributed.distributed_c10d"]._pg_group_ranks[group])
    except KeyError:
        raise CompatRuntimeError(
            "a process group is unknown to torch.distributed: it was destroyed, "
            "or not made by new_group"
        ) from None


def is_first_in_both(a: Span, b: Span) -> bool:
    """Whether no rank below this one lies in both spans."""
    if not a.axes or not b.axes:
        return True
    me = dist.get_rank()
    return all(min(set(x) & set(y)) == me for x in _rank_sets(a) for y in _rank_sets(b))


def _rank_sets(span: Span) -> list[tuple[int, ...]]:
    """All the span's ranks where this rank can know them, and otherwise those of each axis."""
    if product([len(axis.ranks) for axis in span.axes]) == dist.get_world_size():
        return [tuple(range(dist.get_world_size()))]
    if span.mesh is not None and len(span.axes) > 1 and not is_tracing():
        return [tuple(span.mesh.mesh.flatten().tolist())]
    return [axis.ranks for axis in span.axes]


def message_device(group: Any, local_devices: list[Device]) -> Device:
    """A device that the group serves. Its type depends on the group alone, so all ranks agree."""
    config = dist.get_backend_config(group) if _HAS_BACKEND_CONFIG else dist.get_backend(group)
    kind = _device_type(str(config))
    bound = getattr(group, "bound_device_id", None)  # from 2.3, and only if the user bound one
    for device in [bound, *local_devices]:
        if device is not None and device.type == kind:
            return device
    return torch.device(kind)  # the current one


@constant_when_compiled
def _device_type(config: str) -> str:
    """From a config such as "cpu:gloo,cuda:nccl", or up to 1.13 from a backend's name.

    An accelerator with a backend of its own comes first, because a message from it takes no sync.
    """
    if ":" not in config:
        return "cuda" if config == "nccl" else "cpu"
    backends = dict(pair.split(":") for pair in config.split(","))
    for kind, backend in backends.items():
        is_available = getattr(getattr(torch, kind, None), "is_available", None)
        if backend != backends.get("cpu") and is_available and is_available():
            return kind
    return "cpu" if "cpu" in backends else next(iter(backends))
