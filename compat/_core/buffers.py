"""Where a dense part of a value lies in memory."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Hashable, Iterable, Sequence


class Buffer:
    """`run` adjacent bytes from `start`, repeated at each (stride, count) in `steps`.

    `label` is (device, dtype name). Addresses compare only within one `space`. `allocation` is the
    (start, end) of the memory that the part keeps alive. The buffer holds its `owner`, so that no
    address is reused while a measurement is under way.
    """

    __slots__ = ("allocation", "label", "owner", "run", "space", "start", "steps")

    def __init__(
        self,
        owner: object,
        label: tuple[str, str],
        space: Hashable,
        start: int,
        run: int,
        steps: tuple[tuple[int, int], ...] = (),
        allocation: tuple[int, int] | None = None,
    ) -> None:
        self.owner = owner
        self.label = label
        self.space = space
        self.start = start
        self.run = run
        self.steps = steps
        self.allocation = allocation or (start, span_end(start, run, steps))


def span_end(start: int, run: int, steps: Iterable[tuple[int, int]]) -> int:
    return start + run + sum(stride * (count - 1) for stride, count in steps)


def footprint(
    start: int, element_size: int, shape: Sequence[int], byte_strides: Iterable[int]
) -> tuple[int, int, tuple[tuple[int, int], ...]]:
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
        elif steps and stride == steps[-1][0] * steps[-1][1]:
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
