"""How many distinct bytes a set of buffers covers, in n log n time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._core.buffers import Buffer, address_space, product

if TYPE_CHECKING:
    from typing import Dict, Hashable, Iterable, Iterator, List, Tuple

    _Label = Tuple[str, str]
    _Range = Tuple[int, int, _Label]  # start, end, and what the bytes count as
    Spans = Dict[_Label, List[Tuple[int, int]]]  # (start, end) of contiguous tensors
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


def covered_bytes(spans: Spans, buffers: Iterable[Buffer]) -> dict[tuple[str, str], int]:
    """The bytes that spans and buffers refer to, by label. Shared bytes go to the first view."""
    groups = _by_space(buffers)
    solids: dict[Hashable, list[_Range]] = {space: [] for space in groups}
    for label, extents in spans.items():
        ranges = solids.setdefault(address_space(label[0]), [])
        ranges += [(start, end, label) for start, end in extents]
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
            _add_union(counts, ranges + [_span(buffer) for buffer in group])
    return counts


def _by_space(buffers: Iterable[Buffer]) -> dict[Hashable, list[Buffer]]:
    groups: dict[Hashable, list[Buffer]] = {}
    for buffer in buffers:
        groups.setdefault(buffer.space, []).append(buffer)
    return groups


def _span(buffer: Buffer) -> _Range:
    """From the first byte to the last, cut short where the storage was shrunk or freed."""
    return buffer.start, _held_end(buffer), _label(buffer)


def _held_end(buffer: Buffer) -> int:
    return buffer.end if buffer.end < buffer.allocation_end else buffer.allocation_end


def _label(buffer: Buffer) -> _Label:
    return buffer.device, buffer.dtype


def _add_union(counts: _Counts, ranges: list[_Range]) -> None:
    reached = 0
    for start, end, label in sorted(ranges):
        if end > reached and end > start:
            counts[label] = counts.get(label, 0) + end - (start if start > reached else reached)
            reached = end


def _stretches(buffers: list[Buffer]) -> Iterator[list[Buffer]]:
    """Distinct views, in groups whose spans chain together. Groups share no byte."""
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
    if sum(_run_count(buffer) for buffer in buffers if buffer.steps) <= _MAX_RUNS:
        _add_union(counts, [run for buffer in buffers for run in _runs(buffer)])
        return
    # Exact if the strided views are disjoint or lie within contiguous ones, as is usual.
    found: _Counts = {}
    _add_union(found, [_span(buffer) for buffer in buffers if not buffer.steps])
    room = max(_held_end(buffer) for buffer in buffers) - buffers[0].start - sum(found.values())
    for buffer in buffers:
        if buffer.steps and room > 0:
            size = min(room, _run_count(buffer) * buffer.run)
            found[_label(buffer)] = found.get(_label(buffer), 0) + size
            room -= size
    for label, size in found.items():
        counts[label] = counts.get(label, 0) + size


def _run_count(buffer: Buffer) -> int:
    return product(count for _, count in buffer.steps)


def _runs(buffer: Buffer) -> list[_Range]:
    starts = [buffer.start]
    for stride, count in buffer.steps:
        starts = [start + stride * i for start in starts for i in range(count)]
    return [
        (start, min(start + buffer.run, buffer.allocation_end), _label(buffer)) for start in starts
    ]
