"""This rank's gradients, checked before anything changes."""

from __future__ import annotations

from operator import attrgetter
from typing import NamedTuple

from .._backends.torch import has, torch
from .._backends.torch.reading import (
    checked_extent,
    checked_extents,
    is_zero_tensor,
    quick_extent,
    spans_if_ordinary,
)
from .._backends.torch.tracing import is_tracing
from .._backends.torch.values import (
    PLAIN_TYPES,
    SPARSE_PARTS,
    are_plain,
    describe,
    is_lazy,
    is_nested,
)
from .._core.annotations import Tensor
from .._core.loaded import is_instance, is_sharded_tensor
from .._errors import CompatTypeError, CompatValueError
from .devices import by_device_and_dtype, widened, widest_float

_STRIDED = torch.strided  # torch's own attributes are slow to look up


class Gradients(NamedTuple):
    """Local tensors, sorted by how they can be changed."""

    dense: list[Tensor]  # with the stored values of compressed sparse tensors
    extents: list[tuple[int, int]]  # the start and end address of each dense tensor
    untracked: list[Tensor]  # dense, but their memory cannot be seen
    sparse_coo: list[Tensor]
    # The dense tensors by device and dtype, if all are known to be real and contiguous.
    contiguous_groups: list[list[Tensor]] | None = None


def checked(tensors: list[Tensor]) -> Gradients:
    """Sort local tensors of any layout, and refuse what cannot be read. This changes nothing."""
    shows_memory = not is_tracing()
    if shows_memory and are_plain(tensors):
        ordinary = _if_ordinary(tensors)
        if ordinary is not None:
            return ordinary
    found = Gradients([], [], [], [])
    for tensor in tensors:
        extent = None
        if shows_memory and tensor.__class__ in PLAIN_TYPES and tensor.dtype.is_floating_point:
            extent = quick_extent(tensor)
            if not extent and tensor.layout is _STRIDED and not (has.nested and tensor.is_nested):
                extent = checked_extent(tensor)
        if extent is None:  # the tensor is sparse, complex, a subclass or in a trace
            _check_kind(tensor)
            if shows_memory:
                extent = last_extent(tensor)
            if tensor.layout is torch.sparse_coo:
                found.sparse_coo.append(tensor)
                continue
            tensor = _stored_values(tensor)
        if extent:
            found.dense.append(tensor)
            found.extents.append(extent)
        elif not shows_memory or (tensor.numel() and not is_zero_tensor(tensor)):
            found.untracked.append(tensor)
    return found


def _if_ordinary(tensors: list[Tensor]) -> Gradients | None:
    """The usual case, checked by whole lists: contiguous real floats on the CPU or on CUDA."""
    if has.nested and any(map(attrgetter("is_nested"), tensors)):
        return None
    groups = by_device_and_dtype(tensors)
    for group in groups:
        if not (group[0].dtype.is_floating_point and group[0].device.type in ("cpu", "cuda")):
            return None
    extents = spans_if_ordinary(tensors)
    return None if extents is None else Gradients(tensors, extents, [], [], groups)


def norm_elements(tensor: Tensor) -> Tensor:
    """A dense tensor with the same norm: a copy in doubles, if a sparse index may repeat."""
    if tensor.layout is _STRIDED:
        return tensor
    if tensor.layout is torch.sparse_coo and not tensor.is_coalesced():
        tensor = coalesced(tensor)
    return _stored_values(tensor)


def last_extent(tensor: Tensor) -> tuple[int, int] | None:
    """A sparse tensor's values are its last part, and a wrapper is known by its last part too."""
    return next(reversed(checked_extents(tensor)), None)


def _check_kind(tensor: Tensor) -> None:
    if is_sharded_tensor(tensor):
        raise CompatTypeError(
            "a ShardedTensor is not taken: pass its local shards' tensors in a Shards"
        )
    if is_lazy(tensor):
        raise CompatValueError("a lazy parameter has no elements yet: run its module once first")
    if is_nested(tensor) or is_instance(tensor, "torch.masked", "MaskedTensor"):
        raise CompatTypeError("expected dense or sparse tensors, but one is nested or masked")
    dtype = describe(tensor.dtype)
    if dtype.kind not in ("float", "complex"):
        raise CompatTypeError(f"expected float or complex tensors, but one is {tensor.dtype}")
    if tensor.layout is not _STRIDED and str(tensor.layout) not in SPARSE_PARTS:
        raise CompatTypeError(f"expected dense or sparse tensors, but one is {tensor.layout}")


def _stored_values(tensor: Tensor) -> Tensor:
    if tensor.layout is _STRIDED:
        return tensor
    *_, values_method = SPARSE_PARTS[str(tensor.layout)]
    values: Tensor = getattr(tensor, values_method)()
    return values


def coalesced(tensor: Tensor) -> Tensor:
    """A copy with one entry for each index."""
    if tensor.is_coalesced():
        return tensor.clone()
    return widened(tensor, widest_float(tensor.device)).coalesce()
