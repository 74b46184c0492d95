"""Power-average pooling with the newest torch's results on every release."""

from __future__ import annotations

from .._core.loaded import is_tensor
from .._core.rounding import INF
from .._errors import CompatValueError, quote
from .._scalars.reading import read_flag, read_norm_type, whole_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence, SupportsFloat

    from .._core.annotations import Tensor


def lp_pool1d(
    input: Tensor,
    norm_type: SupportsFloat | str,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The p-th root of each window's sum of p-th powers, for (N, C, L) or (C, L) input.

    As in torch, a finite `norm_type` takes no absolute value, and ±inf gives the largest or the
    smallest absolute value. The powers can overflow, also as in torch. A `norm_type` that is a
    tensor keeps its gradient, and is read with a sync.

    >>> compat.lp_pool1d(torch.tensor([[3.0, 4.0, -5.0, 12.0]]), 2, kernel_size=2).tolist()
    [[5.0, 13.0]]
    """
    return _lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    input: Tensor,
    norm_type: SupportsFloat | str,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`lp_pool1d` for (N, C, H, W) or (C, H, W) input.

    >>> compat.lp_pool2d(torch.tensor([[[1.0, -7.0], [3.0, 2.0]]]), float("inf"), 2).tolist()
    [[[7.0]]]
    """
    return _lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(
    input: Tensor,
    norm_type: SupportsFloat | str,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`lp_pool1d` for (N, C, D, H, W) or (C, D, H, W) input.

    >>> compat.lp_pool3d(torch.ones(1, 2, 2, 2), 1, 2).tolist()
    [[[[8.0]]]]
    """
    return _lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)


def _lp_pool(*arguments: Any) -> Tensor:
    from . import windows

    return windows.guarded(_read_and_pool)(*arguments)


def _read_and_pool(
    dims: int, input: Tensor, norm_type: object, kernel_size: Any, stride: Any, ceil_mode: bool
) -> Tensor:
    from . import windows

    p = read_norm_type(norm_type)
    if not abs(p) > 0:
        raise CompatValueError(f"norm_type must be a non-zero number, not {quote(norm_type)}")
    kernel = _per_dimension(kernel_size, dims, "kernel_size")
    steps = kernel if stride is None else _per_dimension(stride, dims, "stride")
    is_learnt = (
        is_tensor(norm_type) and abs(p) != INF and getattr(norm_type, "requires_grad", False)
    )
    ceil_mode = read_flag(ceil_mode, "ceil_mode")
    return windows.lp_pool(input, norm_type if is_learnt else p, kernel, steps, ceil_mode)


def _per_dimension(value: Any, dims: int, name: str) -> list[int]:
    given = value if isinstance(value, (list, tuple)) else [value]
    sizes = [whole_number(size) or 0 for size in given] if len(given) in (1, dims) else [0]
    if not all(0 < size < 2**31 for size in sizes):
        raise CompatValueError(
            f"{name} must be a positive integer, or {dims} of them, each below 2**31, "
            f"not {quote(value)}"
        )
    return sizes * (dims // len(sizes))
