"""What a DTensor's placements mean for its norm."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from .._backends.torch import torch
from .._backends.torch.reading import awaited
from .._backends.torch.tracing import is_tracing
from .._errors import CompatValueError
from .groups import dist, mesh_groups

if TYPE_CHECKING:
    from .._core.annotations import Tensor


def local_part(dtensor: Tensor) -> Tensor:
    """The tensor that holds this rank's elements, to read or to change."""
    return dtensor.to_local() if is_tracing() else awaited(dtensor._local_tensor)


def is_partial(dtensor: Tensor) -> bool:
    return any(placement.is_partial() for placement in dtensor.placements)


def reduced(dtensor: Tensor) -> Tensor:
    """The DTensor with its pending sums carried out, which takes a collective if it has any."""
    if not is_partial(dtensor):
        return dtensor
    # From the module of its own class, whose path changed in 2.5.
    replicate = sys.modules[type(dtensor).__module__].Replicate
    placements = [replicate() if each.is_partial() else each for each in dtensor.placements]
    return dtensor.redistribute(dtensor.device_mesh, placements)


def zeros_like(dtensor: Tensor) -> Tensor:
    """A stand-in with the same placements, for joining a collective."""
    local = dtensor._local_tensor
    zeros = torch.zeros(local.shape, dtype=local.dtype, device=local.device)
    return dtensor.from_local(zeros, dtensor.device_mesh, dtensor.placements, run_check=False)


def is_first_replica(dtensor: Tensor) -> bool:
    dims = [dim for dim, placement in enumerate(dtensor.placements) if placement.is_replicate()]
    if not dims:
        return True
    groups = mesh_groups(dtensor.device_mesh)
    return all(dist.get_rank(groups[dim]) == 0 for dim in dims)


def check_scalable(dtensor: Tensor) -> None:
    """Scaling each rank's part scales a pending sum, mean or extreme, but not a product."""
    for placement in dtensor.placements:
        if placement.is_partial() and "product" in str(placement.reduce_op).lower():
            raise CompatValueError(
                "a gradient that is a partial product cannot be scaled: redistribute it first"
            )
