"""What a condition answers for each version, as far as that can be read."""

from __future__ import annotations

from typing import Callable, Iterable, Optional

from ..releases import index
from .gates import Gate

# Given a package and its version: True, False, or None for "it depends on something else".
Condition = Callable[[str, str], Optional[bool]]


def unknown(package: str, version: str) -> bool | None:
    return None


def always(package: str, version: str) -> bool | None:
    return True


def never(package: str, version: str) -> bool | None:
    return False


def of_gate(gate: Gate) -> Condition:
    return lambda package, version: gate.answer(version) if package == gate.package else None


def of_presence(framework: str, found: index.Presence) -> Condition:
    """Whether the release has a name. Vendors' builds may have one that no release has."""
    if not found.has:
        return unknown

    def has(package: str, version: str) -> bool | None:
        bit = index.bit_of(framework, version) if package == framework else 0
        if bit & (found.has | found.lacks):
            return bool(bit & found.has)
        return None

    return has


def negated(condition: Condition) -> Condition:
    if condition in _OPPOSITES:
        return _OPPOSITES[condition]

    def opposite(package: str, version: str) -> bool | None:
        answer = condition(package, version)
        return None if answer is None else not answer

    return opposite


def all_of(conditions: Iterable[Condition]) -> Condition:
    parts = list(dict.fromkeys(each for each in conditions if each is not always))
    if never in parts:
        return never
    if len(parts) <= 1:
        return parts[0] if parts else always

    def every(package: str, version: str) -> bool | None:
        answers = {part(package, version) for part in parts}
        if False in answers:
            return False
        return None if None in answers else True

    return every


def any_of(conditions: Iterable[Condition]) -> Condition:
    return negated(all_of(map(negated, conditions)))


def one_of(choices: list[tuple[Condition, Condition]]) -> Condition:
    """A value that is one of several. Each comes with the condition under which it may be."""
    if all(value is unknown for _, value in choices):
        return unknown

    def agreed(package: str, version: str) -> bool | None:
        possible = [value for when, value in choices if when(package, version) is not False]
        answers = {value(package, version) for value in possible}
        return answers.pop() if len(answers) == 1 else None

    return agreed


_OPPOSITES: dict[Condition, Condition] = {unknown: unknown, always: never, never: always}
