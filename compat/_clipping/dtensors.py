"""What a DTensor's placements mean for its norm. Its class is untyped here, as it moved in 2.5."""

from __future__ import annotations

import sys
from typing import Any

from .._backends.torch import torch
from .._backends.torch.reading import awaited
from .._backends.torch.tracing import is_tracing
from .._core.annotations import Tensor
from .._errors import CompatValueError
from .groups import mesh_group, place_in


def local_part(dtensor: Any) -> Tensor:
    """The tensor that holds this rank's elements, to read or to change."""
    local: Tensor = dtensor.to_local() if is_tracing() else dtensor._local_tensor
    return awaited(local)


def is_partial(dtensor: Any) -> bool:
    return any(placement.is_partial() for placement in dtensor.placements)


def reduced(dtensor: Any) -> Any:
    """The DTensor with its pending sums carried out, which takes a collective if it has any."""
    if not is_partial(dtensor):
        return dtensor
    replicate = sys.modules[type(dtensor).__module__].Replicate
    placements = [replicate() if each.is_partial() else each for each in dtensor.placements]
    return dtensor.redistribute(dtensor.device_mesh, placements)


def zeros_like(dtensor: Any) -> Any:
    """A stand-in with the same placements, for joining a collective."""
    local = dtensor._local_tensor
    stand_in = dtensor.detach()
    stand_in._local_tensor = torch.zeros(local.shape, dtype=local.dtype, device=local.device)
    return stand_in


def is_first_replica(dtensor: Any) -> bool:
    return all(
        place_in(mesh_group(dtensor.device_mesh, dim)) == 0
        for dim, placement in enumerate(dtensor.placements)
        if placement.is_replicate()
    )


def check_scalable(dtensor: Any) -> None:
    """Scaling each rank's part scales a pending sum, mean or extreme, but not a product."""
    for placement in dtensor.placements:
        if placement.is_partial() and "product" in str(placement.reduce_op).lower():
            raise CompatValueError(
                "a gradient that is a partial product cannot be scaled: redistribute it first"
            )
