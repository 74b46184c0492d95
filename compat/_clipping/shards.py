"""The public `Shards`. This loads no framework."""

from typing import Iterable, Iterator, Union

from .._core.annotations import Group, Module, Tensor
from .._core.limits import bounded, is_fresh
from .._errors import type_name


class Shards:
    """Tensors, or parameters, of which each rank of `over` holds a different part.

    Every norm and clip call takes one, or a list that mixes them with plain tensors. The ranks of
    `over` list the same `Shards` in the same order, empty ones too.

    Args:
        tensors: This rank's part. A module stands for its parameters. An iterator is read at once,
            so a `Shards` serves every step.
        over: A process group, a `DeviceMesh`, or a list or tuple of them that share only this rank.
            The call that takes the `Shards` checks it.

    >>> split = compat.Shards([torch.tensor([3.0])], over=[])  # no group: all of it is here
    >>> compat.get_total_norm([split, torch.tensor([4.0])]).item()
    5.0
    """

    def __init__(
        self, tensors: Union[Tensor, Module, Iterable[Union[Tensor, Module, None]]], over: Group
    ) -> None:
        self._tensors: object = tensors
        if isinstance(tensors, Iterator):
            was_fresh, items = is_fresh(tensors), list(bounded(tensors))
            # One that may be used up is kept for the call to refuse, as other ranks wait for that.
            self._tensors = items if items or was_fresh else tensors
        self._over = over

    def __repr__(self) -> str:
        return f"Shards({type_name(self._tensors)}, over={self._over!r})"


Tensors = Union[Tensor, Shards, Iterable[Union[Tensor, Shards, None]]]
Parameters = Union[Tensor, Module, Shards, Iterable[Union[Tensor, Module, Shards, None]]]
