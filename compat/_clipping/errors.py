"""A rank with bad input must still join every collective, or its peers would hang.

So its first error is kept, and raised once the collectives are done.
"""

from __future__ import annotations

from typing import Callable, TypeVar

_Result = TypeVar("_Result")


class DeferredError:
    def __init__(self) -> None:
        self.error: Exception | None = None

    def attempt(self, step: Callable[..., _Result], *arguments: object) -> _Result | None:
        """The step's result, or None if it raises."""
        try:
            return step(*arguments)
        except Exception as error:  # whatever it is, the other ranks are waiting
            self.keep(error)
            return None

    def keep(self, error: Exception) -> None:
        if self.error is None:
            self.error = error

    def raise_if_any(self) -> None:
        if self.error is not None:
            raise self.error
