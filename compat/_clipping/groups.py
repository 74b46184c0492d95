"""Process groups and meshes, as sets of ranks.

Questions to torch.distributed are marked `constant_when_compiled`. A compiler cannot trace most
of them, and it reuses one group's `get_process_group_ranks` for the next group.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from .._backends.torch import has, torch
from .._backends.torch.tracing import eager_on_old_compilers
from .._core.annotations import Device
from .._core.buffers import product
from .._errors import CompatRuntimeError, CompatTypeError, CompatValueError, quote, type_name
from .._versions.gates import constant_when_compiled

dist: Any = torch.distributed
_ACCELERATOR_OF = {"nccl": "cuda", "xccl": "xpu"}  # backends that serve no other device
_HOST_BACKENDS = ("gloo", "mpi")  # these would copy an accelerator's message to the host


class Axis(NamedTuple):
    """A process group of several ranks. Groups with the same ranks are one axis."""

    group: Any
    ranks: frozenset[int]


class RankSet(NamedTuple):
    """The ranks that some axes reach together. `mesh` is given if they are a whole DeviceMesh."""

    axes: list[Axis]
    mesh: Any = None


ALONE = RankSet([])


@constant_when_compiled
def is_initialized() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


@constant_when_compiled
def is_alone() -> bool:
    """Whether the job has a single rank."""
    return not is_initialized() or dist.get_world_size() == 1


def rank_set(given: object, argument: str) -> RankSet:
    """The ranks of a group, a DeviceMesh, or a list or tuple of them."""
    items = list(given) if isinstance(given, (list, tuple)) else [given]
    if any(item is None for item in items):
        raise CompatValueError(
            f"{argument} holds None, which torch reads as every rank: write dist.group.WORLD "
            "if you mean that, and otherwise leave it out"
        )
    if items and not is_initialized():
        raise CompatRuntimeError(f"{argument} was given, but torch.distributed is not initialized")
    sets = [_one_rank_set(item, argument) for item in items]
    if len(sets) == 1:
        return sets[0]
    axes = [axis for ranks in sets for axis in ranks.axes]
    for index, axis in enumerate(axes):
        if any(len(axis.ranks & other.ranks) > 1 for other in axes[:index]):
            raise CompatValueError(
                f"the groups in {argument} must share only this rank, but their ranks are "
                f"{quote([sorted(axis.ranks) for axis in axes])}"
            )
    return RankSet(axes)


def _one_rank_set(item: Any, argument: str) -> RankSet:
    if isinstance(item, dist.ProcessGroup) or item is dist.group.WORLD:  # no group up to torch 1.7
        return RankSet(_axes([item]))
    is_mesh = _is_mesh(item)
    if is_mesh and is_member(item):
        return mesh_rank_set(item)
    outsider = dist.GroupMember.NON_GROUP_MEMBER  # what new_group gives the ranks it leaves out
    if is_mesh or (type(item) is type(outsider) and item == outsider):
        raise CompatRuntimeError(f"this rank is not a member of the given {argument}")
    raise CompatTypeError(
        f"{argument} must be a process group, a DeviceMesh or a list of them, "
        f"not {type_name(item)} {quote(item)}"
    )


def real(item: Any) -> Any:
    """A compiler may pass an object in a stand-in, which shows few of its attributes."""
    return getattr(item, "real_obj", item)


# DeviceMesh changed its module and its methods up to torch 2.2. The next three functions ask the
# mesh itself, since a probe in the table of changes would make every user import DTensor.
@constant_when_compiled
def _is_mesh(item: object) -> bool:
    return any(kind.__name__ == "DeviceMesh" for kind in type(real(item)).__mro__)


@constant_when_compiled
def is_member(mesh: Any) -> bool:
    return not hasattr(mesh, "get_coordinate") or mesh.get_coordinate() is not None


def mesh_group(mesh: Any, dim: int) -> Any:
    if hasattr(mesh, "get_group"):
        return mesh.get_group(dim)
    return mesh.get_dim_groups()[dim]


def mesh_rank_set(mesh: Any) -> RankSet:
    return RankSet(_axes([mesh_group(mesh, dim) for dim in range(mesh.ndim)]), mesh)


def _axes(groups: list[Any]) -> list[Axis]:
    """A group of one rank needs no collective, so it is no axis."""
    axes = [Axis(group, _ranks_of(group)) for group in groups]
    return [axis for axis in axes if len(axis.ranks) > 1]


@constant_when_compiled
def _ranks_of(group: Any) -> frozenset[int]:
    try:
        if has.group_ranks:
            return frozenset(dist.get_process_group_ranks(group))
        if group is dist.group.WORLD:
            return frozenset(range(dist.get_world_size()))
        return frozenset(sys.modules["torch.distributed.distributed_c10d"]._pg_group_ranks[group])
    except KeyError:
        raise CompatRuntimeError(
            "a process group is unknown to torch.distributed: it was destroyed, "
            "or not made by new_group"
        ) from None


@constant_when_compiled
def _ranks_of_mesh(mesh: Any) -> frozenset[int]:
    return frozenset(mesh.mesh.flatten().tolist())


@constant_when_compiled
def place_in(group: Any) -> int:
    return int(dist.get_rank(group))


def is_first_in_both(a: RankSet, b: RankSet) -> bool:
    """Whether no rank below this one lies in both sets."""
    if not a.axes or not b.axes:
        return True
    me = dist.get_rank()
    return all(min(x & y) == me for x in _known_ranks(a) for y in _known_ranks(b))


def _known_ranks(ranks: RankSet) -> list[frozenset[int]]:
    """The whole set where this rank can know it, and otherwise the ranks of each axis."""
    if len(ranks.axes) > 1:
        if product([len(axis.ranks) for axis in ranks.axes]) == dist.get_world_size():
            return [_ranks_of(dist.group.WORLD)]
        if ranks.mesh is not None:
            return [_ranks_of_mesh(ranks.mesh)]
    return [axis.ranks for axis in ranks.axes]


def message_device(group: Any, local: Device | None) -> Device:
    """A device that the group serves. Its type depends on no tensor, so that all ranks agree."""
    kind, bound_index = _served_device(group)
    if bound_index is not None:
        return torch.device(kind, bound_index)
    if local is not None and local.type == kind:
        return local
    return torch.device(kind)  # the current one


@constant_when_compiled
def _served_device(group: Any) -> tuple[str, int | None]:
    """The type of device for the group's messages, and its index if the group is bound to one."""
    describe = dist.get_backend_config if has.backend_config else dist.get_backend
    # After a refusal has broken the graph, the compiler traces even this function. torch 2.16's
    # then fails on the attribute with an error of its own, which would hide the refusal.
    bound = eager_on_old_compilers(_bound_device, compiler_copes=False)(group)
    kind = _device_type(str(describe(group)), getattr(bound, "type", None))
    if bound is not None and bound.type == kind:
        return kind, bound.index
    return kind, None


def _bound_device(group: Any) -> Device | None:
    """From torch 2.3, the user may bind a group to one device."""
    return getattr(real(group), "bound_device_id", None)


def _device_type(config: str, bound_type: str | None = None) -> str:
    """Choose from a config such as "cpu:gloo,cuda:nccl", or up to torch 1.13 a backend's name."""
    if ":" not in config:
        config = f"cpu:{config},cuda:{config}"
    backends = dict(pair.split(":") for pair in config.split(","))
    # torch lists a backend for the CPU whenever it does not know better, as 2.0 does for NCCL.
    if backends.get("cpu") in _ACCELERATOR_OF:
        return _ACCELERATOR_OF[backends["cpu"]]
    accelerators = [kind for kind, backend in backends.items() if backend not in _HOST_BACKENDS]
    if bound_type in accelerators:
        return bound_type
    # The job may train on either device, and no rank can tell what the others do. The CPU serves
    # both, and keeps a job on the CPU away from the GPUs. torch's `_get_object_coll_device` agrees:
    # https://github.com/pytorch/pytorch/blob/v2.13.0/torch/distributed/distributed_c10d.py
    if backends.get("cpu") in _HOST_BACKENDS:
        return "cpu"
    # A third party's backend is listed for every device, whichever it really serves.
    for kind in accelerators:
        is_available = getattr(getattr(torch, kind, None), "is_available", None)
        if kind != "cpu" and is_available and is_available():
            return kind
    return "cpu" if "cpu" in backends else next(iter(backends))
