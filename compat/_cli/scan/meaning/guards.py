"""A *guard* is a condition as data: the releases on which it may be true, and may be false.

    torch.__version__ >= "2.4"    # may be true from 2.4, and may be false before
    self.training                 # may be either, on every release
    flags.IS_NEW                  # another file decides, so it is `Deferred` to the linker

Conditions that are known are combined at once. One with a deferred part stays a tree until it is
linked. A condition also remembers the gates that it was made of, so that `answer` can try it on a
version that the index lacks, such as torch 3.0 or CUDA 13.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Callable, Iterable, Union

from ...._versions.names import FRAMEWORKS
from ...releases.release_set import (
    EVERYTHING,
    NOTHING,
    OUTSIDE_IDLE_HANDLERS,
    ReleaseSet,
    every_release,
    union,
)

MAX_DEPTH = 100  # of a tree. Pickling and linking recurse through it
_MAX_FORMULA_DEPTH = 60  # so that trying each link of a long `elif` chain takes linear time


class Known:
    """A condition whose answers have been worked out."""

    __slots__ = ("formula", "formula_depth", "may_be_false", "may_be_true")
    depth = 0

    def __init__(self, may_be_true: ReleaseSet, may_be_false: ReleaseSet, formula: Any = None):
        self.may_be_true = may_be_true
        self.may_be_false = may_be_false
        self.formula = formula  # a Gate, a Combined that holds some, or None
        self.formula_depth = 0

    def __reduce__(self) -> tuple[Callable[..., Known], tuple[ReleaseSet, ReleaseSet]]:
        return _shared, (
            self.may_be_true,
            self.may_be_false,
        )  # only the first pass needs the formula


@lru_cache(maxsize=None)
def _shared(may_be_true: ReleaseSet, may_be_false: ReleaseSet) -> Known:
    """One object for equal conditions in different summaries, to save memory."""
    return Known(may_be_true, may_be_false)


class Deferred:
    """Whether a value is true, where only the linker can tell what the value is."""

    __slots__ = ("depth", "guess", "value")

    def __init__(self, value: Any, depth: int, guess: Guard) -> None:
        self.value = value  # a Value. Values hold guards, so that module cannot be imported here
        self.depth = depth
        self.guess = guess  # what the names in the value suggest

    def __reduce__(self) -> tuple[type, tuple[Any, int, Guard]]:
        return Deferred, (self.value, self.depth, UNKNOWN)


class Combined:
    """Not, and, or another of this module's operators, on some parts."""

    __slots__ = ("depth", "operator", "parts")

    def __init__(self, operator: Callable[..., Known], parts: tuple[Guard, ...]) -> None:
        self.operator = operator
        self.parts = parts
        self.depth: int = 1 + max([part.depth for part in parts])

    def __reduce__(self) -> tuple[type, tuple[Callable[..., Known], tuple[Guard, ...]]]:
        return Combined, (self.operator, self.parts)


Guard = Union[Known, Deferred, Combined]
ALWAYS = Known(EVERYTHING, NOTHING)
NEVER = Known(NOTHING, EVERYTHING)
UNKNOWN = Known(EVERYTHING, EVERYTHING)


def known(true_on: ReleaseSet = NOTHING, false_on: ReleaseSet = NOTHING, gate: Any = None) -> Known:
    """A condition that is surely true on some releases, surely false on others, or else unknown."""
    if not (true_on or false_on or gate):
        return UNKNOWN
    return Known(EVERYTHING - false_on, EVERYTHING - true_on, gate)


def false_only_on(releases: ReleaseSet) -> Known:
    """True on the other releases of their framework. It says nothing of another framework."""
    if not releases:
        return ALWAYS
    own = union(every for every in map(every_release, FRAMEWORKS) if every & releases)
    return known(true_on=own - releases, false_on=releases)


def is_never(guard: Guard) -> bool:
    return not upper_bound(guard)


def upper_bound(guard: Guard) -> ReleaseSet:
    """The releases on which the guard may be true, as far as can be told without linking."""
    if isinstance(guard, Combined) and guard.operator is _and:
        guard = guard.parts[0]
    if isinstance(guard, Known):
        return guard.may_be_true
    return EVERYTHING


def negated(guard: Guard) -> Guard:
    if guard is UNKNOWN:
        return guard
    return _combine(_not, guard)


def both(first: Guard, second: Guard) -> Guard:
    if first is ALWAYS or first is second:
        return second
    if second is ALWAYS:
        return first
    # The result is `known part and deferred part`, so `upper_bound` can read the known part without
    # the linker. If the tree gets too deep, only some of the deferred part is given up.
    (first_known, first_rest), (second_known, second_rest) = _split(first), _split(second)
    known_part = _fold(_and, first_known, second_known)
    rest = [part for part in (first_rest, second_rest) if part is not None]
    if not rest or not known_part.may_be_true:
        return known_part
    if len(rest) == 2 and max(part.depth for part in rest) >= MAX_DEPTH:
        rest, known_part = rest[:1], _fold(_and, known_part, UNKNOWN)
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
    if ALWAYS in parts:
        return ALWAYS
    return _combine(_or, *parts)


def narrowed(reached: Guard, test: Guard) -> Guard:
    """Where a line may run, if it follows a test. An unknown test rules nothing out."""
    if test is UNKNOWN:
        return reached
    return both(reached, test)


def one_of(options: Iterable[tuple[Guard, Guard]]) -> Guard:
    """The truth of a variable, from where each assignment may run and the truth of each."""
    parts = [part for option in options for part in option]
    if all(truth is UNKNOWN for truth in parts[1::2]):
        return UNKNOWN
    return _combine(_one_of, *parts)


def if_it_happens(failure: Guard, allowed: Guard, otherwise: Guard) -> Guard:
    """Where a handler runs: `failure` if that picks out allowed releases, and else `otherwise`."""
    return _combine(_if_it_happens, failure, allowed, otherwise)


def answer(guard: Guard, package: str, version: str) -> bool | None:
    """What the condition gives with that version installed. None if it depends on anything else."""
    answers: dict[int, Known] = {}  # a flag may be used many times

    def of(part: Any) -> Known:
        if id(part) not in answers:
            answers[id(part)] = worked_out(part)
        return answers[id(part)]

    def worked_out(part: Any) -> Known:
        if isinstance(part, Deferred):
            return of(part.guess)
        if isinstance(part, Known):
            if part.formula:
                return of(part.formula)
            return _if_constant(part)
        if not isinstance(part, Combined):  # a gate
            given = part.answer(version) if part.package == package else None
            if given is None:
                return UNKNOWN
            if given:
                return ALWAYS
            return NEVER
        operator = _any_assignment if part.operator is _one_of else part.operator
        return operator(*map(of, part.parts))

    found = of(guard)
    if found.may_be_true and found.may_be_false:
        return None
    return bool(found.may_be_true)


def _if_constant(guard: Known) -> Known:
    if guard.may_be_true and guard.may_be_false:
        return UNKNOWN
    return guard


def _combine(operator: Callable[..., Known], *parts: Any) -> Guard:
    if all(isinstance(part, Known) for part in parts):
        return _fold(operator, *parts)
    combined = Combined(operator, parts)
    if combined.depth <= MAX_DEPTH + 20:
        return combined
    return UNKNOWN


def _fold(operator: Callable[..., Known], *parts: Known) -> Known:
    """Apply the operator, and remember how if there is a gate among the parts."""
    result = operator(*parts)
    if not any(part.formula for part in parts):
        return result
    kept = tuple(UNKNOWN if part.formula_depth >= _MAX_FORMULA_DEPTH else part for part in parts)
    result = Known(result.may_be_true, result.may_be_false, Combined(operator, kept))
    result.formula_depth = 1 + max(part.formula_depth for part in kept)
    return result


def _not(guard: Known) -> Known:
    return Known(guard.may_be_false, guard.may_be_true)


def _and(first: Known, second: Known) -> Known:
    return Known(first.may_be_true & second.may_be_true, first.may_be_false | second.may_be_false)


def _or(*parts: Known) -> Known:
    surely_true = union(EVERYTHING - part.may_be_false for part in parts)
    return Known(union(part.may_be_true for part in parts), EVERYTHING - surely_true)


def _one_of(*parts: Known) -> Known:
    """The truth of a variable. If no release changes it, it is a setting, which may be either."""
    found = _any_assignment(*parts)
    if found.may_be_true and found.may_be_false:
        return found
    return UNKNOWN


def _any_assignment(*parts: Known) -> Known:
    options = list(zip(parts[::2], parts[1::2]))
    return Known(
        union(when.may_be_true & truth.may_be_true for when, truth in options),
        union(when.may_be_true & truth.may_be_false for when, truth in options),
    )


def _if_it_happens(failure: Known, allowed: Known, otherwise: Known) -> Known:
    frameworks = [every for every in map(every_release, FRAMEWORKS) if every - failure.may_be_true]
    failing = union(frameworks) & failure.may_be_true
    if failing & allowed.may_be_true:
        return failure
    if failing:
        return Known(otherwise.may_be_true - OUTSIDE_IDLE_HANDLERS, otherwise.may_be_false)
    return otherwise
