"""Power-average pooling with the newest torch's results on every release."""

from typing import Optional

from .._core.annotations import NormType, Tensor, Window


def lp_pool1d(
    input: Tensor,
    norm_type: NormType,
    kernel_size: Window,
    stride: Optional[Window] = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The p-th root of each window's sum of p-th powers, for (N, C, L) or (C, L) input.

    As in torch, a finite `norm_type` takes no absolute value, and ±inf gives the largest or the
    smallest absolute value. The powers can overflow, also as in torch. A `norm_type` that is a
    tensor keeps its gradient, and is read with a sync.

    >>> compat.lp_pool1d(torch.tensor([[3.0, 4.0, -5.0, 12.0]]), 2, kernel_size=2).tolist()
    [[5.0, 13.0]]
    """
    from . import steps

    return steps.run(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    input: Tensor,
    norm_type: NormType,
    kernel_size: Window,
    stride: Optional[Window] = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`lp_pool1d` for (N, C, H, W) or (C, H, W) input.

    >>> compat.lp_pool2d(torch.tensor([[[1.0, -7.0], [3.0, 2.0]]]), float("inf"), 2).tolist()
    [[[7.0]]]
    """
    from . import steps

    return steps.run(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(
    input: Tensor,
    norm_type: NormType,
    kernel_size: Window,
    stride: Optional[Window] = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`lp_pool1d` for (N, C, D, H, W) or (C, D, H, W) input.

    >>> compat.lp_pool3d(torch.ones(1, 2, 2, 2), 1, 2).tolist()
    [[[[8.0]]]]
    """
    from . import steps

    return steps.run(3, input, norm_type, kernel_size, stride, ceil_mode)
