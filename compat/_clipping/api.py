"""Gradient norms and clipping, on one rank or across many."""

from math import inf
from typing import Optional, SupportsFloat

from .._core.annotations import Group, NormType, Tensor, TorchDType
from .._errors import CompatTypeError
from .shards import Parameters, Tensors


def get_total_norm(
    tensors: Tensors,
    norm_type: NormType = 2.0,
    error_if_nonfinite: bool = False,
    foreach: Optional[bool] = None,
    dtype: Optional[TorchDType] = None,
    *,
    group: Group = None,
) -> Tensor:
    """The norm of the tensors as one vector, in which every element counts once.

    It takes one collective for each distinct group in `group`, in a `Shards` or in a DTensor's
    mesh, and one for each partial DTensor. Every rank of those must make the call, and all get the
    same bits. It syncs the host only for `error_if_nonfinite`, or a group or tensor on the CPU.

    Args:
        tensors: A tensor, a `Shards`, or an iterable of them. None is skipped.
        norm_type: A positive number, or "inf".
        error_if_nonfinite: Raise a `RuntimeError` if the norm is NaN or infinite.
        foreach: False avoids torch's fused operators.
        dtype: The type of the result. It does not change how the norm is computed.
        group: A process group, a `DeviceMesh`, or a list or tuple of them, each of whose ranks
            holds different tensors. None means this rank alone.

    Returns:
        A plain 0-dim tensor on the tensors' device: float64, or float32 where that device lacks it.

    Raises:
        RuntimeError: Another rank refused its input. Off the CPU the norm is NaN instead.

    >>> compat.get_total_norm([torch.tensor([3.0]), torch.tensor([4.0])]).item()
    5.0
    """
    from . import steps

    call = steps.Clip(
        given=tensors,
        of_gradients=False,
        max_norm=inf,
        norm_type=norm_type,
        error_if_nonfinite=error_if_nonfinite,
        foreach=foreach,
        group=group,
        dtype=dtype,
        loss_scale=None,
        total_norm=None,
    )
    return steps.run(steps.clip, call)


def clip_grad_norm_(
    parameters: Parameters,
    max_norm: SupportsFloat,
    norm_type: NormType = 2.0,
    error_if_nonfinite: bool = False,
    foreach: Optional[bool] = None,
    *,
    group: Group = None,
    loss_scale: Optional[SupportsFloat] = None,
    dtype: Optional[TorchDType] = None,
) -> Tensor:
    """Scale the gradients by min(1, max_norm / (norm + 1e-6)), and return their norm.

    The norm, its collectives and the other arguments are those of `get_total_norm`.

    Args:
        parameters: A module, a parameter, a `Shards`, or an iterable of them. Pass the outermost
            module of DDP, FSDP, FSDP2, DeepSpeed or fairscale, and the call works the layout out.
            A pipeline stage does not show that it is one, so it needs `group`.
        max_norm: Zero or more. Infinity only measures. A tensor on an accelerator takes a sync.
        loss_scale: The gradients hold this many times their true values. They are unscaled in the
            same pass, and the unscaled norm is returned. A tensor is not synced. Do not pass it
            with a `GradScaler`, whose `step` would unscale again.

    Raises:
        ValueError: The parameters show a layout that the call cannot work out, or keep their
            gradients elsewhere. The message gives the call to write, and nothing has changed.

    >>> weight = torch.zeros(2, requires_grad=True)
    >>> weight.grad = torch.tensor([3e19, 4e19])  # torch's own norm overflows here
    >>> norm = compat.clip_grad_norm_(weight, 1.0)
    >>> weight.grad
    tensor([0.6000, 0.8000])
    """
    from . import steps

    call = steps.Clip(
        given=parameters,
        of_gradients=True,
        max_norm=max_norm,
        norm_type=norm_type,
        error_if_nonfinite=error_if_nonfinite,
        foreach=foreach,
        group=group,
        dtype=dtype,
        loss_scale=loss_scale,
        total_norm=None,
    )
    return steps.run(steps.clip, call)


def clip_tensors_(
    tensors: Tensors,
    max_norm: SupportsFloat,
    norm_type: NormType = 2.0,
    error_if_nonfinite: bool = False,
    foreach: Optional[bool] = None,
    *,
    group: Group = None,
    total_norm: Optional[SupportsFloat] = None,
    loss_scale: Optional[SupportsFloat] = None,
    dtype: Optional[TorchDType] = None,
) -> Tensor:
    """`clip_grad_norm_` for the tensors themselves, such as the gradients in a flat buffer.

    Args:
        total_norm: The norm of the tensors as they are, before any unscaling. It saves computing
            the norm, and so every collective but that of a partial DTensor given here.

    >>> flat = torch.tensor([300.0, 400.0])
    >>> compat.clip_tensors_(flat, 1.0, loss_scale=100).item(), flat
    (5.0, tensor([0.6000, 0.8000]))
    """
    from . import steps

    call = steps.Clip(
        given=tensors,
        of_gradients=False,
        max_norm=max_norm,
        norm_type=norm_type,
        error_if_nonfinite=error_if_nonfinite,
        foreach=foreach,
        group=group,
        dtype=dtype,
        loss_scale=loss_scale,
        total_norm=total_norm,
    )
    return steps.run(steps.clip, call)


def clip_grads_with_norm_(
    parameters: Parameters,
    max_norm: SupportsFloat,
    total_norm: SupportsFloat,
    foreach: Optional[bool] = None,
) -> None:
    """Scale gradients by min(1, max_norm / (total_norm + 1e-6)), for a norm you reduced yourself.

    >>> weight = torch.zeros(2, requires_grad=True)
    >>> weight.grad = torch.tensor([3.0, 4.0])
    >>> compat.clip_grads_with_norm_(weight, 1.0, total_norm=10.0)
    >>> weight.grad
    tensor([0.3000, 0.4000])
    """
    from . import steps

    if total_norm is None:
        raise CompatTypeError("total_norm must be a number, not None")
    call = steps.Clip(
        given=parameters,
        of_gradients=True,
        max_norm=max_norm,
        foreach=foreach,
        total_norm=total_norm,
        norm_type=2.0,
        error_if_nonfinite=False,
        group=None,
        dtype=None,
        loss_scale=None,
    )
    steps.run(steps.clip, call)


def clip_grad_value_(
    parameters: Parameters, clip_value: SupportsFloat, foreach: Optional[bool] = None
) -> None:
    """Clamp gradients to ±`clip_value`. A limit past a dtype's range saturates.

    The limit applies to sums, so a sparse gradient is coalesced and a partial DTensor is reduced.
    That takes a collective for each, and one for each group of their meshes.

    >>> weight = torch.zeros(3, requires_grad=True)
    >>> weight.grad = torch.tensor([-3.0, 0.5, 4.0])
    >>> compat.clip_grad_value_(weight, 1)
    >>> weight.grad.tolist()
    [-1.0, 0.5, 1.0]
    """
    from . import steps

    call = steps.Clamp(given=parameters, clip_value=clip_value, foreach=foreach)
    steps.run(steps.clamp, call)
