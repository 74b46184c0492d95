"""The public `Shards`, and listing what a call is given. This loads no framework."""

from __future__ import annotations

from .._core.limits import bounded
from .._core.loaded import is_sharded_tensor, is_tensor
from .._errors import CompatTypeError, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable

    from .._core.annotations import Tensor


class Shards:
    """Tensors, or parameters, of which each rank of `over` holds a different part.

    Every norm and clip call takes one, or a list that mixes them with plain tensors. The ranks of
    `over` list the same `Shards` in the same order, empty ones too.

    Args:
        tensors: This rank's part. An iterator is read at once, so a `Shards` serves every step.
        over: A process group, a `DeviceMesh`, or a list or tuple of them that share only this rank.
            The call that takes the `Shards` checks it.

    >>> split = compat.Shards([torch.tensor([3.0])], over=[])  # no group: all of it is here
    >>> compat.get_total_norm([split, torch.tensor([4.0])]).item()
    5.0
    """

    def __init__(self, tensors: Tensor | Iterable[Tensor | None], over: object) -> None:
        self._was_used_up = is_used_up(tensors)
        self._tensors = list(bounded(tensors)) if hasattr(tensors, "__next__") else tensors
        self._over = over

    def __repr__(self) -> str:
        return f"Shards({type_name(self._tensors)}, over={self._over!r})"


def is_used_up(given: object) -> bool:
    """Whether this is a generator that has already run. A new one may rightly give nothing."""
    return type(given).__name__ == "generator" and getattr(given, "gi_frame", True) is None


def items_of(given: Any) -> Iterable[object]:
    if is_tensor(given) or is_sharded_tensor(given) or isinstance(given, Shards):
        return [given]
    if isinstance(given, (list, tuple)):
        return given
    # A class has the __iter__ of its instances, and an enum member's type that of the enum.
    is_iterable = hasattr(given, "__iter__") and hasattr(type(given), "__iter__")
    if not is_iterable or getattr(given, "ndim", None) == 0:
        raise CompatTypeError(f"expected tensors, not {type_name(given)}")
    return bounded(given)
