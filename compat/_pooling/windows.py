"""Power-average pooling, from operators that every release gets right."""

from __future__ import annotations

from typing import Any, Sequence

from .._backends.torch import torch
from .._core.buffers import product
from .._core.rounding import INF
from .._errors import CompatTypeError, CompatValueError, type_name

functional = torch.nn.functional


def lp_pool(
    input: Any, p: float, kernel: Sequence[int], stride: Sequence[int], ceil_mode: bool
) -> Any:
    dims = len(kernel)
    if not isinstance(input, torch.Tensor):
        raise CompatTypeError(f"input must be a torch tensor, not {type_name(input)}")
    if input.dim() not in (dims + 1, dims + 2):
        raise CompatValueError(
            f"input must have {dims + 1} or {dims + 2} dimensions, not {tuple(input.shape)}"
        )
    if input.device.type == "cpu" and input.dtype.is_floating_point and input.element_size() < 4:
        # Old releases have no 16-bit pooling on the CPU.
        return lp_pool(input.float(), p, kernel, stride, ceil_mode).to(input.dtype)
    if input.dim() == dims + 1:  # nor can they all do without a batch dimension
        return lp_pool(input.unsqueeze(0), p, kernel, stride, ceil_mode).squeeze(0)

    # Old releases disagree on where the last window falls. Fitting the input to the windows
    # leaves them nothing to decide.
    lengths = input.shape[2:]
    reach = [_reach(*sizes, ceil_mode) for sizes in zip(lengths, kernel, stride)]
    padding = [
        n for have, need in zip(lengths[::-1], reach[::-1]) for n in (0, max(need - have, 0))
    ]

    def pool(name: str, values: Any, filler: float) -> Any:
        if any(padding):
            values = functional.pad(values, padding, value=filler)
        return getattr(functional, f"{name}_pool{dims}d")(values, kernel, stride)

    if p == INF:
        return pool("max", input.abs(), -INF)
    if p == -INF:
        return -pool("max", -input.abs(), -INF)
    powers = input.pow(p)
    sums = pool("avg", powers, 0) * product(kernel)
    if any(padding):  # as in torch, a window that overhangs is scaled up to a whole one
        sums = sums / pool("avg", powers.new_ones((1, 1, *lengths)), 0)
    # As in torch, no gradient flows from a NaN, nor from zero, where the root's slope is infinite.
    return (sums.masked_fill(sums == 0, 0) * (sums == sums).to(sums.dtype)).pow(1 / p)


def _reach(length: int, kernel: int, stride: int, ceil_mode: bool) -> int:
    """Where the last window along one dimension ends."""
    last = (length - kernel + (stride - 1 if ceil_mode else 0)) // stride * stride
    if last < 0:
        raise CompatValueError(f"a kernel of {kernel} does not fit an input of length {length}")
    return (last if last < length else last - stride) + kernel
