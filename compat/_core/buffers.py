"""Where a dense part of a value lies in memory."""

from __future__ import annotations

from typing import Dict, Hashable, Iterable, List, Sequence, Tuple

Steps = Tuple[Tuple[int, int], ...]  # each is (stride in bytes, count), shortest stride first
# The (start, end) of contiguous tensors, by (device, dtype).
Extents = Dict[Tuple[str, str], List[Tuple[int, int]]]


class Buffer:
    """`run` adjacent bytes from `start`, repeated at each (stride, count) in `steps`.

    Addresses compare only within one `space`. The allocation is the memory that the part keeps
    alive. The buffer holds its `owner`, so that no address is reused during a measurement.
    """

    def __init__(
        self,
        owner: object,
        device: str,
        dtype: str,
        space: Hashable,
        start: int,
        run: int,
        steps: Steps = (),
    ) -> None:
        self.owner = owner
        self.device = device
        self.dtype = dtype
        self.space = space
        self.start = self.allocation_start = start
        self.run = run
        self.steps = steps
        self.end = self.allocation_end = start + run + _reach(steps)

    def is_inside(self, other: Buffer) -> bool:
        """Whether the other surely has all these bytes, as a tensor has those of its slices.

        Divide the offset and the strides by each of the other's strides, longest first. That
        gives the last row that this reaches along each, which must be one that the other has.
        """
        offset, steps = self.start - other.start, list(self.steps)
        for period, rows in reversed(other.steps):
            last_row, offset = divmod(offset, period)
            within_a_row = []
            for stride, count in steps:
                if period % stride == 0 and count > period // stride:  # it runs on over rows
                    last_row += (count - 1) // (period // stride)
                    count = period // stride
                else:
                    last_row += stride // period * (count - 1)
                if stride % period:
                    within_a_row.append((stride % period, count))
            if last_row >= rows:
                return False
            steps = within_a_row
        return self.start >= other.start and offset + _reach(steps) + self.run <= other.run

    def keeps_alive(self, other: Buffer) -> None:
        """Record that this part holds on to the other's whole allocation."""
        self.allocation_start, self.allocation_end = other.allocation_start, other.allocation_end


def _reach(steps: Iterable[tuple[int, int]]) -> int:
    return sum(stride * (count - 1) for stride, count in steps)


def footprint(
    start: int, element_size: int, shape: Sequence[int], byte_strides: Iterable[int]
) -> tuple[int, int, Steps]:
    """A non-empty view's (start, run, steps), with its order and its repeats left out.

    A transposed, flipped or expanded view of adjacent bytes comes out as one run.
    """
    dims = list(zip(byte_strides, shape))
    start += sum(stride * (count - 1) for stride, count in dims if stride < 0)
    run = element_size
    steps: list[tuple[int, int]] = []
    for stride, count in sorted((abs(stride), count) for stride, count in dims if count > 1):
        if not steps and stride <= run:
            run += stride * (count - 1)
        elif steps and stride == product(steps[-1]):  # it carries on where the last step ends
            steps[-1] = steps[-1][0], steps[-1][1] * count
        else:
            steps.append((stride, count))
    return start, run, tuple(steps)


def product(counts: Iterable[int]) -> int:
    """Exact where a framework's own 64-bit count would wrap, and symbolic if a count is."""
    result = 1
    for count in counts:
        result = result * count
    return result


def address_space(device: str) -> str | None:
    """The space in which a device's addresses compare, or None if they are handles, as on MPS.

    All CUDA devices share one, so onnxruntime's "cuda" meets torch's "cuda:0".
    """
    if device.startswith("cuda"):
        return "cuda"
    if device.startswith(("cpu", "xpu")):
        return device
    return None
