"""How many distinct bytes a set of buffers covers, in n log n time."""

from __future__ import annotations

from itertools import groupby
from typing import Dict, Hashable, Iterable, Iterator, Tuple

from .._core.buffers import Buffer, Extents, address_space, product

_Label = Tuple[str, str]  # a device and a dtype
_Range = Tuple[int, int, _Label]  # start, end, and what the bytes count as
_Counts = Dict[_Label, int]

# Strided views that may overlap are listed run by run, up to this many runs in one stretch of
# memory. Past it the answer is an upper bound, so that time and memory never grow with the data.
_MAX_RUNS = 16384


def allocated_bytes(buffers: Iterable[Buffer]) -> int:
    """The bytes of real memory that the buffers keep alive."""
    counts: _Counts = {}
    for group in _by_space(buffer for buffer in buffers if buffer.device != "meta").values():
        _add_union(counts, [(b.allocation_start, b.allocation_end, _label(b)) for b in group])
    return sum(counts.values())


def covered_bytes(extents: Extents, buffers: Iterable[Buffer]) -> dict[tuple[str, str], int]:
    """The bytes that extents and buffers refer to, by label. Shared bytes go to the first view."""
    groups = _by_space(buffers)
    solids: dict[Hashable, list[_Range]] = {space: [] for space in groups}
    for label, pairs in extents.items():
        ranges = solids.setdefault(address_space(label[0]), [])
        ranges += [(start, end, label) for start, end in pairs]
    counts: _Counts = {}
    for space, ranges in solids.items():
        group = groups.get(space, [])
        if any(buffer.steps for buffer in group):
            group += [
                Buffer(None, *label, space, start, end - start) for start, end, label in ranges
            ]
            for stretch in _stretches(group):
                _add_stretch(counts, stretch)
        else:
            _add_union(counts, ranges + [_outline(buffer) for buffer in group])
    return counts


def _by_space(buffers: Iterable[Buffer]) -> dict[Hashable, list[Buffer]]:
    groups: dict[Hashable, list[Buffer]] = {}
    for buffer in buffers:
        groups.setdefault(buffer.space, []).append(buffer)
    return groups


def _outline(buffer: Buffer) -> _Range:
    """From the first byte to the last, cut short where the storage was shrunk or freed."""
    return buffer.start, _held_end(buffer), _label(buffer)


def _held_end(buffer: Buffer) -> int:
    return min(buffer.end, buffer.allocation_end)


def _label(buffer: Buffer) -> _Label:
    return buffer.device, buffer.dtype


def _add_union(counts: _Counts, ranges: list[_Range]) -> None:
    reached = 0
    for start, end, label in sorted(ranges):
        if end > reached and end > start:
            counts[label] = counts.get(label, 0) + end - max(start, reached)
            reached = end


def _stretches(buffers: list[Buffer]) -> Iterator[list[Buffer]]:
    """Distinct views, in groups whose outlines chain together. Groups share no byte."""
    distinct = {(b.start, _held_end(b), b.run, b.steps): b for b in buffers}
    stretch: list[Buffer] = []
    reached = 0
    for key in sorted(distinct):
        start, end, _run, _steps = key
        if stretch and start >= reached:
            yield stretch
            stretch = []
        stretch.append(distinct[key])
        reached = max(reached, end)
    yield stretch


def _add_stretch(counts: _Counts, buffers: list[Buffer]) -> None:
    # Leaving out the views that lie inside others may make an exact count possible.
    found = _exactly(buffers)
    if found is None:
        buffers = _outermost(buffers)
        found = _exactly(buffers) or _at_most(buffers)
    for label, size in found.items():
        counts[label] = counts.get(label, 0) + size


def _exactly(buffers: list[Buffer]) -> _Counts | None:
    """None if that would take too long."""
    found: _Counts = {}
    if _are_columns(buffers):  # every row is covered as the first one is
        _add_union(found, [(b.start, b.start + b.run, _label(b)) for b in buffers])
        return {label: size * _run_count(buffers[0]) for label, size in found.items()}
    if sum(_run_count(buffer) for buffer in buffers if buffer.steps) > _MAX_RUNS:
        return None
    _add_union(found, [run for buffer in buffers for run in _runs(buffer)])
    return found


def _are_columns(buffers: list[Buffer]) -> bool:
    """Whether these are columns of one table, as `chunk(3, dim=1)` gives."""
    steps = buffers[0].steps
    if any(b.steps != steps or b.end > b.allocation_end for b in buffers):
        return False
    width = max(b.start + b.run for b in buffers) - min(b.start for b in buffers)
    for stride, count in steps:
        if stride < width:  # the rows overlap
            return False
        width += stride * (count - 1)
    return True


def _outermost(buffers: list[Buffer]) -> list[Buffer]:
    kept: list[Buffer] = []
    for _, alike in groupby(sorted(buffers, key=_size, reverse=True), key=_size):
        kept += [view for view in alike if not any(view.is_inside(other) for other in kept)]
    return kept


def _at_most(buffers: list[Buffer]) -> _Counts:
    """Exact if the strided views overlap nothing."""
    found: _Counts = {}
    _add_union(found, [_outline(buffer) for buffer in buffers if not buffer.steps])
    room = max(map(_held_end, buffers)) - min(b.start for b in buffers) - sum(found.values())
    for buffer in buffers:
        if buffer.steps and room > 0:
            size = min(room, _size(buffer))
            found[_label(buffer)] = found.get(_label(buffer), 0) + size
            room -= size
    return found


def _size(buffer: Buffer) -> int:
    return _run_count(buffer) * buffer.run


def _run_count(buffer: Buffer) -> int:
    return product(count for _, count in buffer.steps)


def _runs(buffer: Buffer) -> list[_Range]:
    starts = [buffer.start]
    for stride, count in buffer.steps:
        starts = [start + stride * i for start in starts for i in range(count)]
    return [
        (start, min(start + buffer.run, buffer.allocation_end), _label(buffer)) for start in starts
    ]
