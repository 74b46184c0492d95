"""Gradient norms and clipping. Every argument is checked before a gradient changes."""

from __future__ import annotations

from .._core.rounding import INF
from .._errors import CompatRuntimeError, CompatValueError, quote
from .._scalars.reading import read_norm_type, to_double

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, SupportsFloat

    from .._core.annotations import Tensor


def get_total_norm(
    tensors: Tensor | Iterable[Tensor | None],
    norm_type: SupportsFloat | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    *,
    group: object = None,
) -> Tensor:
    """The norm of the tensors as one vector: a 0-dim float64 tensor on the first one's device.

    With a torch.distributed `group`, the tensors are this rank's disjoint shard. That takes one
    collective, which every rank must join, and gives all ranks the same bits. DTensors need no
    group, and take collectives over their own mesh. Only `error_if_nonfinite` syncs the host.

    >>> compat.get_total_norm([torch.tensor([3.0]), torch.tensor([4.0])]).item()
    5.0
    """
    from . import distributed, gradients

    p = read_norm_type(norm_type)
    if not p > 0:
        raise CompatValueError(f"norm_type must be positive or 'inf', not {quote(norm_type)}")
    total: Tensor = distributed.total_norm(gradients.checked(tensors), p, group)
    if error_if_nonfinite and not total.item() < INF:
        raise CompatRuntimeError(
            f"the total norm of order {p} is non-finite ({total.item()}), so nothing was clipped"
        )
    return total


def clip_grads_with_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: SupportsFloat,
    total_norm: SupportsFloat,
    foreach: bool | None = None,
) -> None:
    """Scale gradients by min(1, max_norm / (total_norm + 1e-6)), for a norm you reduced yourself.

    >>> weight = torch.zeros(2, requires_grad=True)
    >>> weight.grad = torch.tensor([3.0, 4.0])
    >>> compat.clip_grads_with_norm_(weight, 1.0, total_norm=10.0)
    >>> weight.grad
    tensor([0.3000, 0.4000])
    """
    from . import gradients

    limit = _read_limit(max_norm, "max_norm")
    grads = gradients.checked(gradients.of(parameters))
    gradients.scale(grads, limit, gradients.as_norm(total_norm), foreach)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: SupportsFloat,
    norm_type: SupportsFloat | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    *,
    group: object = None,
) -> Tensor:
    """`get_total_norm` of the gradients, then `clip_grads_with_norm_`. Returns that norm.

    >>> weight = torch.zeros(2, requires_grad=True)
    >>> weight.grad = torch.tensor([3e19, 4e19])  # torch's own norm overflows here
    >>> norm = compat.clip_grad_norm_(weight, 1.0)
    >>> weight.grad
    tensor([0.6000, 0.8000])
    """
    from . import gradients

    limit = _read_limit(max_norm, "max_norm")
    grads = gradients.of(parameters)
    total = get_total_norm(grads, norm_type, error_if_nonfinite, foreach, group=group)
    gradients.scale(grads, limit, total, foreach)
    return total


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: SupportsFloat, foreach: bool | None = None
) -> None:
    """Clamp gradients to ±`clip_value`. A limit past a dtype's range saturates.

    A sparse gradient is coalesced, and a partial DTensor reduced with a collective, since the
    limit applies to the sums.

    >>> weight = torch.zeros(3, requires_grad=True)
    >>> weight.grad = torch.tensor([-3.0, 0.5, 4.0])
    >>> compat.clip_grad_value_(weight, 1)
    >>> weight.grad.tolist()
    [-1.0, 0.5, 1.0]
    """
    from . import gradients

    gradients.clamp(parameters, _read_limit(clip_value, "clip_value"))


def _read_limit(value: object, name: str) -> float:
    limit = to_double(value, name)
    if not limit >= 0:
        raise CompatValueError(f"{name} must be zero or more, not {limit}")
    return limit
