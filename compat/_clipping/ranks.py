"""Norms of tensors that are spread over ranks."""

from __future__ import annotations

from typing import Any

from .._backends.torch import torch
from .._backends.torch.values import is_dtensor
from .._errors import CompatRuntimeError
from .norms import as_double_on, combined, local_norm, scaled_norm
from .sparse import summed_values

dist = torch.distributed


def total_norm(tensors: list[Any], p: float, group: Any) -> Any:
    if group is not None:
        _check_member(group)
    device = tensors[0].device if tensors else torch.device("cpu")
    # Keyed by the process groups over which the tensors are sharded. Every rank lists its
    # DTensors in the same order, so the collectives line up.
    shards: dict[tuple[Any, ...], list[Any]] = {(): []}
    with torch.no_grad():
        for tensor in tensors:
            if not is_dtensor(tensor):
                shards[()].append(summed_values(tensor))
            elif _is_on_this_rank(tensor.device_mesh):
                tensor = reduced(tensor)
                shards.setdefault(_sharding_groups(tensor), []).append(tensor._local_tensor)
        norms = []
        for groups, local in shards.items():
            norm = local_norm(local, p, device)
            for mesh_group in groups:
                norm = _across(mesh_group, norm, p)
            norms.append(norm)
        total = combined(norms, p, device)
        return total if group is None else _across(group, total, p)


def reduced(dtensor: Any) -> Any:
    """The DTensor with its pending sums carried out, which takes a collective if it has any."""
    if not any(placement.is_partial() for placement in dtensor.placements):
        return dtensor
    from torch.distributed._tensor import Replicate  # noqa: TID251

    placements = [Replicate() if each.is_partial() else each for each in dtensor.placements]
    return dtensor.redistribute(dtensor.device_mesh, placements)


# DeviceMesh changed its methods while it was a prototype. These two ask the mesh itself, since
# probing the class from the table of changes would make every user import DTensor.
def _is_on_this_rank(mesh: Any) -> bool:
    return not hasattr(mesh, "get_coordinate") or mesh.get_coordinate() is not None


def _sharding_groups(dtensor: Any) -> tuple[Any, ...]:
    mesh = dtensor.device_mesh
    dims = [dim for dim, placement in enumerate(dtensor.placements) if not placement.is_replicate()]
    if hasattr(mesh, "get_group"):
        return tuple(mesh.get_group(dim) for dim in dims)
    return tuple(mesh.get_dim_groups()[dim] for dim in dims)


def _check_member(group: Any) -> None:
    if not (dist.is_available() and dist.is_initialized()):
        raise CompatRuntimeError("group was given, but torch.distributed is not initialized")
    if dist.get_rank(group) < 0:
        raise CompatRuntimeError("this rank is not a member of the given group")


def _across(group: Any, norm: Any, p: float) -> Any:
    """Combine every rank's norm.

    Gathering, and not reducing, lets each rank do the same arithmetic on the same numbers.
    """
    ranks = dist.get_world_size(group)
    if ranks == 1:  # where the oldest gloo fails to gather
        return norm
    mine = as_double_on(norm, _device_for(group, norm.device)).reshape(1)
    everyone = [torch.empty_like(mine) for _ in range(ranks)]
    dist.all_gather(everyone, mine, group)
    return as_double_on(scaled_norm(torch.cat(everyone), p), norm.device)


def _device_for(group: Any, fallback: Any) -> Any:
    """Where the backend wants its tensors, which a rank with no gradients cannot tell from them."""
    if str(dist.get_backend(group)) in ("gloo", "mpi"):
        return torch.device("cpu")
    return torch.device("cuda") if torch.cuda.is_available() else fallback
