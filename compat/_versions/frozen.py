"""Immutable values without `dataclasses`, whose import costs more than this whole package's."""

from __future__ import annotations


class Frozen:
    """Subclasses fill `vars(self)` in `__init__`."""

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)
