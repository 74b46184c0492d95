"""A condition as data: the releases on which it may be true, and those on which it may be false.

A test of something else, such as `if training:`, may be either on every release. Conditions that
are known are combined at once. One that needs another module stays a tree until it is linked.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Callable, Iterable, Union

from ...releases.release_set import EVERYTHING, NOTHING, ReleaseSet, union

_MAX_DEPTH = 100  # of a tree. Pickling and linking recurse through it


class Known:
    """A condition whose answers have been worked out."""

    __slots__ = ("may_be_false", "may_be_true")
    depth = 0

    def __init__(self, may_be_true: ReleaseSet, may_be_false: ReleaseSet) -> None:
        self.may_be_true = may_be_true
        self.may_be_false = may_be_false

    def __reduce__(self) -> tuple[Callable[..., Known], tuple[ReleaseSet, ReleaseSet]]:
        return _shared, (self.may_be_true, self.may_be_false)


@lru_cache(maxsize=None)
def _shared(may_be_true: ReleaseSet, may_be_false: ReleaseSet) -> Known:
    """One object for equal conditions that come back from the scan's processes, to save memory."""
    return Known(may_be_true, may_be_false)


class Question:
    """Whether a value is true, where only the linker can tell what the value is."""

    __slots__ = ("depth", "value")

    def __init__(self, value: Any, depth: int) -> None:
        self.value = value  # a Value. Values hold guards, so that module cannot be imported here
        self.depth = depth


class Combined:
    """Not, and, or another of this module's operators, on parts of which some are not known."""

    __slots__ = ("depth", "operator", "parts")

    def __init__(self, operator: Callable[..., Known], parts: tuple[Guard, ...]) -> None:
        self.operator = operator
        self.parts = parts
        self.depth: int = 1 + max(part.depth for part in parts)


Guard = Union[Known, Question, Combined]
ALWAYS = Known(EVERYTHING, NOTHING)
NEVER = Known(NOTHING, EVERYTHING)
UNKNOWN = Known(EVERYTHING, EVERYTHING)


def known(true_on: ReleaseSet = NOTHING, false_on: ReleaseSet = NOTHING) -> Known:
    """A condition that is surely true on some releases, surely false on others, or else unknown."""
    return Known(EVERYTHING - false_on, EVERYTHING - true_on) if true_on or false_on else UNKNOWN


def is_never(guard: Guard) -> bool:
    return not upper_bound(guard)


def upper_bound(guard: Guard) -> ReleaseSet:
    """The releases on which the guard may be true, as far as can be told without linking."""
    if isinstance(guard, Combined) and guard.operator is _and:
        guard = guard.parts[0]
    return guard.may_be_true if isinstance(guard, Known) else EVERYTHING


def negated(guard: Guard) -> Guard:
    return guard if guard is UNKNOWN else _combine(_not, guard)


def both(first: Guard, second: Guard) -> Guard:
    if first is ALWAYS or first is second:
        return second
    if second is ALWAYS:
        return first
    # The known part stays at the front, where `upper_bound` finds it, and is never cut off.
    (first_known, first_rest), (second_known, second_rest) = _split(first), _split(second)
    known_part = _and(first_known, second_known)
    rest = [each for each in (first_rest, second_rest) if each is not None]
    if not rest or not known_part.may_be_true:
        return known_part
    if len(rest) == 2 and max(each.depth for each in rest) >= _MAX_DEPTH:
        rest, known_part = rest[:1], _and(known_part, UNKNOWN)
    return Combined(_and, (known_part, rest[0] if len(rest) == 1 else Combined(_and, (*rest,))))


def _split(guard: Guard) -> tuple[Known, Guard | None]:
    """The guard as a known part, and a part that is not known yet."""
    if isinstance(guard, Known):
        return guard, None
    if isinstance(guard, Combined) and guard.operator is _and:
        front = guard.parts[0]
        if isinstance(front, Known):
            return front, guard.parts[1]
    return ALWAYS, guard


def all_of(guards: Iterable[Guard]) -> Guard:
    result: Guard = ALWAYS
    for guard in guards:
        result = both(result, guard)
    return result


def any_of(guards: Iterable[Guard]) -> Guard:
    parts = list(dict.fromkeys(guards))
    if len(parts) <= 1:
        return parts[0] if parts else NEVER
    return _combine(_or, *parts)


def narrowed(reached: Guard, test: Guard) -> Guard:
    """Where a line may run, if it follows a test. An unknown test rules nothing out."""
    return reached if test is UNKNOWN else both(reached, test)


def one_of(options: Iterable[tuple[Guard, Guard]]) -> Guard:
    """The truth of a variable, from where each assignment may run and the truth of each."""
    parts = [each for option in options for each in option]
    if all(truth is UNKNOWN for truth in parts[1::2]):
        return UNKNOWN
    return _combine(_one_of, *parts)


def or_else(guard: Guard, fallback: Guard) -> Guard:
    """The guard, unless it is true on no release at all."""
    return _combine(_or_else, guard, fallback)


def _combine(operator: Callable[..., Known], *parts: Guard) -> Guard:
    if all(isinstance(part, Known) for part in parts):
        return operator(*parts)
    combined = Combined(operator, parts)
    return combined if combined.depth <= _MAX_DEPTH + 20 else UNKNOWN


def _not(guard: Known) -> Known:
    return Known(guard.may_be_false, guard.may_be_true)


def _and(first: Known, second: Known) -> Known:
    return Known(first.may_be_true & second.may_be_true, first.may_be_false | second.may_be_false)


def _or(*parts: Known) -> Known:
    surely_true = union(EVERYTHING - part.may_be_false for part in parts)
    return Known(union(part.may_be_true for part in parts), EVERYTHING - surely_true)


def _one_of(*parts: Known) -> Known:
    options = list(zip(parts[::2], parts[1::2]))
    return Known(
        union(when.may_be_true & truth.may_be_true for when, truth in options),
        union(when.may_be_true & truth.may_be_false for when, truth in options),
    )


def _or_else(guard: Known, fallback: Known) -> Known:
    return guard if guard.may_be_true else fallback
