"""This rank's gradients: checked before anything changes, and changed once in each byte."""

from __future__ import annotations

import operator
from itertools import chain, compress, count
from typing import TYPE_CHECKING, Callable

from .._backends.torch import torch
from .._backends.torch.reading import checked_extent, checked_extents, is_zero_tensor, quick_extent
from .._backends.torch.tracing import is_tracing
from .._backends.torch.values import (
    HAS_LAZY_CONJUGATE,
    HAS_NESTED,
    PLAIN_TYPES,
    SPARSE_PARTS,
    describe,
    is_lazy,
    is_nested,
)
from .._core.loaded import is_instance, is_sharded_tensor
from .._errors import CompatTypeError, CompatValueError
from .._features.selection import is_present
from .devices import by_device_and_dtype, double_on, widened

if TYPE_CHECKING:
    from .._core.annotations import Tensor

_STRIDED = torch.strided  # torch's own attributes are slow to look up


def _counts_no_versions(tensor: Tensor) -> bool:
    """Before 1.10 (the row "torch.is_inference"), only this gives an inference tensor away."""
    try:
        return bool(tensor._version < 0)
    except RuntimeError:
        return True


_is_inference = (
    torch.Tensor.is_inference if is_present("torch.is_inference") else _counts_no_versions
)
# Tests for the tensors that torch will not change in place.
_CHANGED_BY_COPY = [_is_inference] if is_present("torch.inference_mode") else []
_CHANGED_BY_COPY += [torch.Tensor.is_neg, torch.Tensor.is_conj] if HAS_LAZY_CONJUGATE else []


class Gradients:
    """Local tensors of any layout. Making this refuses what cannot be read, and changes nothing."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self._sparse_coo: list[Tensor] = []
        self._untracked: list[Tensor] = []  # those whose memory cannot be seen
        self._dense: list[Tensor] = []
        self._extents: list[tuple[int, int]] = []  # one for each of those
        shows_memory = not is_tracing()
        for tensor in tensors:
            is_ordinary = (
                tensor.__class__ in PLAIN_TYPES
                and tensor.layout is _STRIDED
                and not (HAS_NESTED and tensor.is_nested)
                and tensor.dtype.is_floating_point
            )
            if is_ordinary and shows_memory:
                extent = quick_extent(tensor) or checked_extent(tensor)
            else:
                _check_kind(tensor)
                # A sparse tensor's values come last, and a wrapper is known by its last part.
                extents = checked_extents(tensor) if shows_memory else []
                extent = extents[-1] if extents else None
                if tensor.layout is torch.sparse_coo:
                    self._sparse_coo.append(tensor)
                    continue
                tensor = _stored_values(tensor)
            if extent:
                self._dense.append(tensor)
                self._extents.append(extent)
            elif not shows_memory or (tensor.numel() and not is_zero_tensor(tensor)):
                self._untracked.append(tensor)

    def change(self, change: Callable[[list[Tensor]], None], *, coalesce: bool = False) -> None:
        """Call `change` on lists of dense tensors that share a device and a dtype.

        What cannot be changed where it lies is changed in a copy. Copies are taken first and
        written back last, so that bytes which several tensors share change once.
        """
        in_place, by_copy = self._plan()
        for tensor in self._sparse_coo:
            # Autograd may give its values to other gradients too, even to some outside this call.
            _write(tensor, _coalesced(tensor).to(tensor.dtype) if coalesce else tensor.clone())
            values = tensor._values()
            (by_copy if _is_inference(values) else in_place).append(values)
        copies = [tensor.clone() for tensor in by_copy]
        for group in by_device_and_dtype(in_place + copies):
            change(group)
        for tensor, copy in zip(by_copy, copies):
            _write(tensor, copy)

    def _plan(self) -> tuple[list[Tensor], list[Tensor]]:
        """The tensors to change in place, which share no byte, and those to change by copy."""
        if is_tracing():  # a compiler removes the copies
            return [], self._dense + self._untracked
        tensors, extents = list(self._dense), self._extents
        # By whole lists, since a Python loop over thousands of tensors would cost more than torch.
        awkward = {i for test in _CHANGED_BY_COPY for i in compress(count(), map(test, tensors))}
        for i in compress(count(), map(operator.not_, map(torch.Tensor.is_contiguous, tensors))):
            tensors[i] = _without_repeats(tensors[i])
            if _overlaps_itself(tensors[i]):
                awkward.add(i)
        in_place, by_copy = tensors, [tensors[i] for i in sorted(awkward)]
        if awkward:
            in_place = [each for i, each in enumerate(tensors) if i not in awkward]
            extents = [each for i, each in enumerate(extents) if i not in awkward]
        if not _are_disjoint(extents):
            in_place = _keep_disjoint(in_place, extents, by_copy)
        untracked = {id(tensor): tensor for tensor in self._untracked}
        return in_place + list(untracked.values()), by_copy


def norm_elements(tensor: Tensor) -> Tensor:
    """A dense tensor with the same norm: a copy in doubles, if a sparse index may repeat."""
    if tensor.layout is _STRIDED:
        return tensor
    if tensor.layout is torch.sparse_coo and not tensor.is_coalesced():
        tensor = _coalesced(tensor)
    return _stored_values(tensor)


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
    return getattr(tensor, values_method)()


def _coalesced(tensor: Tensor) -> Tensor:
    """A copy with one entry for each index."""
    if tensor.is_coalesced():
        return tensor.clone()
    return widened(tensor, double_on(tensor.device)).coalesce()


def _write(tensor: Tensor, values: Tensor) -> None:
    if not is_tracing() and _is_inference(tensor):
        with torch.inference_mode():  # the only place where it may change
            tensor.copy_(values)
    else:
        tensor.copy_(values)


def _without_repeats(tensor: Tensor) -> Tensor:
    for dim, stride in enumerate(tensor.stride()):
        if stride == 0:  # expanded
            tensor = tensor.narrow(dim, 0, 1)
    return tensor


def _overlaps_itself(tensor: Tensor) -> bool:
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.size())):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def _are_disjoint(extents: list[tuple[int, int]]) -> bool:
    by_start = sorted(extents, key=operator.itemgetter(0))
    bounds = list(chain.from_iterable(by_start))
    return all(map(operator.le, bounds, bounds[1:]))


def _keep_disjoint(
    tensors: list[Tensor], extents: list[tuple[int, int]], by_copy: list[Tensor]
) -> list[Tensor]:
    """Tensors that share no byte. Of the rest, those that these do not cover go to `by_copy`."""
    kept: list[Tensor] = []
    reached, is_solid = 0, False
    longest_first = sorted((start, -end, index) for index, (start, end) in enumerate(extents))
    for start, negated_end, index in longest_first:
        tensor, end = tensors[index], -negated_end
        if start >= reached:
            kept.append(tensor)
            reached, is_solid = end, end - start == tensor.numel() * tensor.element_size()
        elif not (is_solid and end <= reached and _are_alike(tensor, kept[-1])):
            by_copy.append(tensor)
    return kept


def _are_alike(a: Tensor, b: Tensor) -> bool:
    are_plain = a.__class__ in PLAIN_TYPES and b.__class__ in PLAIN_TYPES
    return are_plain and a.dtype is b.dtype and a.device == b.device
