"""What each trainer's file is asked, and what it answers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from ..._core.annotations import Module, Tensor
from ..groups import ALONE, RankSet

if TYPE_CHECKING:
    from typing_extensions import Protocol
else:  # Python 3.7 has no Protocol, and only mypy needs it
    Protocol = object


class Question(NamedTuple):
    """What a call needs to know of its parameters.

    No field has a default, since the compiler of torch 2.0 crashes on one that is left out.
    """

    takes_norm: bool  # clamping, or scaling by a given norm, only needs to find the gradients
    # The caller gave `group=` or a `Shards`, which is trusted, or the job has a single rank.
    is_stated: bool
    # The largest 2-norm that the call means to let through, or 0 if it sets no limit on the norm.
    allowed_norm: float
    modules: list[Module]  # those that the parameters came from, if the call was given a module

    @property
    def needs_every_group(self) -> bool:
        """Whether a split over ranks that we cannot name must be refused."""
        return self.takes_norm and not self.is_stated

    def stated(self) -> Question:
        return Question(self.takes_norm, True, self.allowed_norm, self.modules)

    def about(self, modules: list[Module]) -> Question:
        return Question(self.takes_norm, self.is_stated, self.allowed_norm, modules)


class Part(NamedTuple):
    """Some of a unit's gradients, and the ranks that each hold a different piece of them."""

    shown: list[Tensor] | None  # the parameters that this part answers for. None is all the unit's
    ranks: RankSet
    # Where the gradients are: the `.grad` of `owners`, and `tensors` themselves.
    owners: list[Tensor]
    tensors: list[Tensor]
    replicas: Any = None  # a process group whose ranks all hold the same piece
    after_change: Callable[[], None] | None = None  # to run once the gradients have changed


class Found(NamedTuple):
    """What a trainer can find out about parameters that came without their modules."""

    units: list[Any]  # those that manage any of them
    parameters: list[Tensor]  # each in the form that has its gradient


def replicated(parameters: list[Tensor], group: Any) -> Part:
    """Parameters whose whole `.grad` is on every rank of the group."""
    return Part(parameters, ALONE, parameters, [], group)


def is_trained(parameter: Tensor) -> bool:
    """A weight that was frozen after the backward pass still has a gradient to clip."""
    return parameter.requires_grad or parameter.grad is not None


class Trainer(Protocol):
    """One trainer's file. A *unit* is a module that the trainer has wrapped or taken over."""

    @property
    def MARKS(self) -> tuple[str, ...]:
        """The attributes that the trainer sets on parameters."""

    def units(self, modules: list[Module]) -> list[Any]:
        """The trainer's units among the modules."""

    def parts(self, unit: Any, question: Question) -> list[Part]:
        """The unit's layout. It decides the collectives, so it may refuse only on all ranks."""

    def check_unit(self, unit: Any, question: Question) -> None:
        """Refuse a state in which the gradients are not ready. One rank alone may do so."""

    def find_units(self, parameters: list[Tensor]) -> Found | None:
        """The units behind bare parameters, if the trainer keeps a list that leads to them."""

    def check_parameters(
        self, parameters: list[Tensor], marks: set[str], question: Question
    ) -> None:
        """Refuse parameters that came without their unit, if `.grad` alone would be wrong.

        `marks` are those that some of the parameters have.
        """

    def check_none_found(self, listed: list[Tensor], bare: list[Tensor]) -> None:
        """Refuse a call that found no gradient, if the trainer may have moved or consumed them.

        `listed` has all of the call's parameters, and `bare` those that no unit has answered for.
        """
