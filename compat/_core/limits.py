"""How much input a call takes. docs/limits.md states these."""

from __future__ import annotations

from .._errors import CompatValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, Iterator, TypeVar

    _Item = TypeVar("_Item")

MAX_ITEMS = 1_000_000  # from one iterator, which may never end


def bounded(items: Iterable[_Item]) -> Iterator[_Item]:
    for count, item in enumerate(items):
        if count == MAX_ITEMS:
            raise CompatValueError(f"the iterator gave over {MAX_ITEMS:,} items: pass a list")
        yield item
