"""What a DTensor's placements mean for its norm."""

import sys

from .._backends.torch import torch
from .._backends.torch.reading import awaited
from .._backends.torch.tracing import is_tracing
from .._core.annotations import DTensor, Tensor
from .._errors import CompatValueError
from .groups import mesh_group, place_in


def local_part(dtensor: DTensor) -> Tensor:
    """The tensor that holds this rank's elements, to read or to change."""
    if is_tracing():
        return dtensor.to_local()
    return awaited(dtensor._local_tensor)


def is_partial(dtensor: DTensor) -> bool:
    return any(placement.is_partial() for placement in dtensor.placements)


def reduced(dtensor: DTensor) -> DTensor:
    """The DTensor with its pending sums carried out, which takes a collective if it has any."""
    if not is_partial(dtensor):
        return dtensor
    # Take Replicate from the DTensor's own module, whose path changed in 2.5.
    replicate = sys.modules[type(dtensor).__module__].Replicate
    placements = [
        replicate() if placement.is_partial() else placement for placement in dtensor.placements
    ]
    return dtensor.redistribute(dtensor.device_mesh, placements)


def zeros_like(dtensor: DTensor) -> DTensor:
    """A stand-in with the same placements, for joining a collective."""
    local = dtensor._local_tensor
    zeros = torch.zeros(local.shape, dtype=local.dtype, device=local.device)
    return dtensor.from_local(zeros, dtensor.device_mesh, dtensor.placements, run_check=False)


def is_first_replica(dtensor: DTensor) -> bool:
    return all(
        place_in(mesh_group(dtensor.device_mesh, dim)) == 0
        for dim, placement in enumerate(dtensor.placements)
        if placement.is_replicate()
    )


def check_scalable(dtensor: DTensor) -> None:
    """Scaling each rank's part scales a pending sum, mean or extreme, but not a product."""
    for placement in dtensor.placements:
        if "product" in str(getattr(placement, "reduce_op", "")).lower():
            raise CompatValueError(
                "a gradient that is a partial product cannot be scaled: redistribute it first"
            )
