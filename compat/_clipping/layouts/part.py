"""What each trainer's file says about a module."""

from __future__ import annotations

from typing import Callable, NamedTuple

from ..._core.annotations import Tensor
from ..groups import RankSet


class Part(NamedTuple):
    """Some of a module's gradients, and the ranks that each hold a different piece of them."""

    shown: list[Tensor]  # the module's parameters that this part answers for
    ranks: RankSet
    # Where the gradients are: the `.grad` of `owners`, and `tensors` themselves.
    owners: list[Tensor]
    tensors: list[Tensor]
    after_change: Callable[[], None] | None = None  # to run once the gradients have changed


class Question(NamedTuple):
    """How much of the layout a call needs."""

    takes_norm: bool  # clamping, or scaling by a given norm, only needs to find the gradients
    is_stated: bool  # the caller gave `group=` or a `Shards`, which is trusted

    @property
    def needs_every_group(self) -> bool:
        """Whether a split over ranks that we cannot name must be refused."""
        return self.takes_norm and not self.is_stated
