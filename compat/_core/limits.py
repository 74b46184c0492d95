"""How much input a call takes. docs/refused-input.md states these."""

from __future__ import annotations

from itertools import chain
from types import GeneratorType
from typing import Any, Iterable, Iterator, TypeVar

from .._errors import CompatValueError, quote
from .loaded import member

_Item = TypeVar("_Item")

MAX_ITEMS = 1_000_000  # from one iterator, which may never end
MAX_DIMENSIONS = 1000  # of a shape
MAX_LENGTH = 1e30  # of one dimension. A float, since torch.compile takes no int past 64 bits
_MAX_DEPTH = 32  # as many dimensions as numpy 1 has
# A range, a list of one repeated list or an expanded view can stand for more than any memory holds.
_MAX_NUMBERS = 100_000_000
_MAX_COPIED = 2**32
_SEQUENCE_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())))


def is_fresh(given: Any) -> bool:
    """Whether something that is about to be read can count as empty, if it gives nothing."""
    if not isinstance(given, Iterator):
        return True
    if _is_compiling():  # the compiler's stand-ins show nothing of their state
        return isinstance(given, GeneratorType) and getattr(given, "gi_frame", True) is not None
    if isinstance(given, GeneratorType):
        return _has_not_started(given) and not _is_used_up(given)
    # These show what they read from, and how far they have come, in the way that they pickle.
    if type(given) in (filter, map):
        return all(map(is_fresh, given.__reduce__()[1]))
    return type(given) in _SEQUENCE_ITERATORS and given.__reduce__()[2:] == (0,)


def _has_not_started(generator: Any) -> bool:
    import inspect  # it is slow to import

    return inspect.getgeneratorstate(generator) == inspect.GEN_CREATED


def _is_used_up(given: Any) -> bool:
    """Whether this is surely an iterator that has run to its end, or a new one that holds such.

    Many iterators cannot tell. That of a dict looks the same whether it is used up or empty.
    """
    if isinstance(given, GeneratorType):
        if given.gi_frame is None:
            return True
        return _has_not_started(given) and any(map(_is_used_up, given.gi_frame.f_locals.values()))
    if type(given) in (filter, map, zip, enumerate):
        return any(map(_is_used_up, given.__reduce__()[1]))
    if type(given) is chain:  # it lets go of its sources at its end
        import gc

        return not any(isinstance(held, Iterator) for held in gc.get_referents(given))
    return type(given) in _SEQUENCE_ITERATORS and len(given.__reduce__()) == 2


def _is_compiling() -> bool:
    is_compiling: Any = member("torch.compiler", "is_compiling")
    return is_compiling is not None and is_compiling()


def check_not_used_up(items: list[Any], was_fresh: bool) -> None:
    """A fresh iterator may rightly give nothing."""
    if not items and not was_fresh:
        raise CompatValueError(
            "the iterator gave nothing, and may be used up, so it cannot count as empty: "
            "pass the module, a list, or a fresh model.parameters()"
        )


def read_all(iterator: Iterable[_Item]) -> list[_Item]:
    was_fresh = is_fresh(iterator)
    items = list(bounded(iterator))
    check_not_used_up(items, was_fresh)
    return items


def bounded(items: Iterable[_Item]) -> Iterator[_Item]:
    """The items, or an error once there have been too many."""
    for count, item in enumerate(items):
        if count == MAX_ITEMS:
            raise CompatValueError(f"the iterator gave over {MAX_ITEMS:,} items: pass a list")
        yield item


def check_depth(depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise CompatValueError(f"the list nests over {_MAX_DEPTH} deep, or holds itself")


def checked_length(items: list[object] | tuple[object, ...] | set[object] | range) -> int:
    if isinstance(items, range) and items[_MAX_NUMBERS:]:  # its len() may overflow
        check_numbers(_MAX_NUMBERS + 1)
    return len(items)


def check_numbers(count: int) -> None:
    """For elements that are handled as Python numbers."""
    if count > _MAX_NUMBERS:
        raise CompatValueError(
            f"over {_MAX_NUMBERS:,} numbers are too many to read one by one: "
            "pass an array or a tensor, or pass them in parts"
        )


def check_copy(count: int) -> None:
    """For elements that are gathered from a list or from a view."""
    if count > _MAX_COPIED:
        raise CompatValueError(
            f"{quote(count)} elements are over the {_MAX_COPIED:,} that a call gathers: "
            "pass a contiguous array or tensor"
        )
