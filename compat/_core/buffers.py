"""Where a dense part of a value lies in memory."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Hashable, Iterable, Sequence, Tuple

    Steps = Tuple[Tuple[int, int], ...]  # each is (stride in bytes, count)


class Buffer:
    """`run` adjacent bytes from `start`, repeated at each (stride, count) in `steps`.

    Addresses compare only within one `space`. The allocation is the memory that the part keeps
    alive. The buffer holds its `owner`, so that no address is reused during a measurement.
    """

    __slots__ = (
        "allocation_end",
        "allocation_start",
        "device",
        "dtype",
        "end",
        "owner",
        "run",
        "space",
        "start",
        "steps",
    )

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
        self.end = self.allocation_end = start + run + (_reach(steps) if steps else 0)

    def lies_in(self, other: Buffer) -> None:
        """Record that this part keeps the other's whole allocation alive."""
        self.allocation_start, self.allocation_end = other.allocation_start, other.allocation_end


def _reach(steps: Steps) -> int:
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
        inner_stride, inner_count = steps[-1] if steps else (0, 0)
        if not steps and stride <= run:
            run += stride * (count - 1)
        elif stride == inner_stride * inner_count:
            steps[-1] = inner_stride, inner_count * count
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
    return device if device.startswith(("cpu", "xpu")) else None
