"""Changing gradients so that each byte changes once, even where several tensors share it."""

from __future__ import annotations

import heapq
import operator
from typing import Callable, Iterator, List

from .._backends.torch import has, torch
from .._backends.torch.tracing import is_compiling, is_tracing
from .._backends.torch.values import PLAIN_TYPES
from .._core.annotations import Tensor
from .devices import by_device_and_dtype
from .gradients import Gradients, coalesced, last_extent
from .pieces import block_size, pieces

Edit = Callable[[List[Tensor]], None]  # changes, in place, tensors of one device and dtype


def change(gradients: Gradients, edit: Edit, *, coalesce: bool = False) -> None:
    """Apply the edit to each gradient. `coalesce` first sums a COO tensor's repeated indices."""
    sparse_values = [_own_values(tensor, coalesce) for tensor in gradients.sparse_coo]
    if is_tracing():
        _change_unseen(gradients.untracked + sparse_values, edit)
        return
    ordinary = gradients.contiguous_groups
    if ordinary is not None and _are_apart(gradients.dense, gradients.extents, are_real=True):
        for group in ordinary:
            edit(group)
        return
    in_place, by_copy = _plan(gradients.dense, gradients.extents)
    if _have_distinct_bases(gradients.untracked):
        in_place += gradients.untracked
    else:
        _change_unseen(gradients.untracked, edit)
    for values in sparse_values:
        if _is_inference(values):
            by_copy.append([values])
        else:
            in_place.append(values)
    for group in by_device_and_dtype(in_place):
        edit(group)
    for cluster in by_copy:
        _change_by_copy(cluster, edit)


def _own_values(tensor: Tensor, coalesce: bool) -> Tensor:
    """Give a COO tensor values of its own. Autograd may share them, even outside this call."""
    if coalesce:
        _write(tensor, coalesced(tensor).to(tensor.dtype))
    else:
        _write(tensor, tensor.clone())
    return tensor._values()


def _change_unseen(tensors: list[Tensor], edit: Edit) -> None:
    """A trace or a lazy device shows no addresses, so read every tensor before writing any.

    The compiler behind the trace or the device removes the copies.
    """
    groups = by_device_and_dtype(tensors)
    is_fused = has.compiled_clipping and is_compiling()
    if is_fused:
        copies = [list(torch._foreach_mul(group, 1)) for group in groups]
    else:
        copies = [[tensor.clone() for tensor in group] for group in groups]
    for group, copied in zip(groups, copies):
        edit(copied)
        if is_fused:
            torch._foreach_copy_(group, copied)
        else:
            for tensor, copy in zip(group, copied):
                tensor.copy_(copy)


def _have_distinct_bases(tensors: list[Tensor]) -> bool:
    bases = [tensor if tensor._base is None else tensor._base for tensor in tensors]
    return len(set(map(id, bases))) == len(tensors)


def _plan(
    tensors: list[Tensor], extents: list[tuple[int, int]]
) -> tuple[list[Tensor], list[list[Tensor]]]:
    """The tensors to change in place, and the clusters of tensors to change by way of copies."""
    if all(map(torch.Tensor.is_contiguous, tensors)) and _are_apart(tensors, extents):
        return list(tensors), []
    in_place, by_copy = [], []
    for cluster in _clusters([_without_repeats(tensor) for tensor in tensors], extents):
        first = cluster[0]
        if len(cluster) == 1 and _can_change_in_place(cluster) and not _overlaps_itself(first):
            in_place.append(first)
        else:
            by_copy.append(cluster)
    return in_place, by_copy


def _are_apart(
    tensors: list[Tensor], extents: list[tuple[int, int]], *, are_real: bool = False
) -> bool:
    """Whether contiguous tensors can each be changed in place, with no regard to the others."""
    return _can_change_in_place(tensors, are_real=are_real) and _are_disjoint(extents)


def _clusters(tensors: list[Tensor], extents: list[tuple[int, int]]) -> Iterator[list[Tensor]]:
    """Groups that share no byte with each other. A view that another tensor covers is left out."""
    cluster: list[Tensor] = []
    reached = covered = 0
    longest_first = sorted((start, -end, index) for index, (start, end) in enumerate(extents))
    for start, negated_end, index in longest_first:
        tensor, end = tensors[index], -negated_end
        if start >= reached:
            if cluster:
                yield cluster
            cluster = [tensor]
            if end - start == tensor.numel() * tensor.element_size():  # the tensor has no gaps
                covered = end
        elif end > covered or not _are_alike(tensor, cluster[0]):
            cluster.append(tensor)
        reached = max(reached, end)
    if cluster:
        yield cluster


def _change_by_copy(cluster: list[Tensor], edit: Edit) -> None:
    """Go through memory in order, and write a piece back once no later piece can overlap it."""
    limit = max(block_size(cluster[0].device) // len(cluster), 4096)
    located = [(last_extent(p) or (0, 0), p) for tensor in cluster for p in pieces(tensor, limit)]
    waiting: list[tuple[int, int, Tensor, Tensor]] = []  # a heap, by where each piece ends
    for index, ((start, end), piece) in enumerate(sorted(located, key=operator.itemgetter(0))):
        while waiting and waiting[0][0] <= start:
            _, _, passed, changed = heapq.heappop(waiting)
            _write(passed, changed)
        copy = piece.clone()
        edit([copy])
        heapq.heappush(waiting, (end, index, piece, copy))
    for _, _, piece, changed in waiting:
        _write(piece, changed)


def _can_change_in_place(tensors: list[Tensor], *, are_real: bool = False) -> bool:
    """torch will not change an inference tensor in place, nor a view that negates or conjugates."""
    tests: list[Callable[[Tensor], bool]] = [_is_inference]
    if has.lazy_conjugate and has.is_inference:
        tests = [torch.Tensor.is_inference, torch.Tensor.is_neg]
        tests += [] if are_real else [torch.Tensor.is_conj]  # only a complex view conjugates
    return not any(any(map(test, tensors)) for test in tests)


def _is_inference(tensor: Tensor) -> bool:
    if has.is_inference:
        return tensor.is_inference()
    try:  # in torch 1.9, only the lack of a version counter gives one away
        return has.inference_mode and tensor._version < 0
    except RuntimeError:
        return True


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
    """No extent is empty, so they are disjoint if the nth end is never past the next start."""
    starts = sorted(map(operator.itemgetter(0), extents))
    ends = sorted(map(operator.itemgetter(1), extents))
    return all(map(operator.le, ends, starts[1:]))


def _are_alike(a: Tensor, b: Tensor) -> bool:
    are_plain = a.__class__ in PLAIN_TYPES and b.__class__ in PLAIN_TYPES
    return are_plain and a.dtype is b.dtype and a.device == b.device
