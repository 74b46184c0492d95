"""Trying each way through a statement, and going on after them."""

from __future__ import annotations

from typing import Callable, Iterable, NamedTuple

from ...releases.history import Name
from . import guards
from .guards import Guard
from .reading import Binding, Reading
from .values import choice, settled


class Branch(NamedTuple):
    """One way through an `if`, a `try` or a loop."""

    starts: Guard
    ends: Guard  # where it comes out at its end
    changes: dict[str, Binding]


def read_branch(reading: Reading, starts: Guard, read: Callable[[], None]) -> Branch:
    reading.at.scope.start_branch()
    reading.at.reached = starts
    read()
    return Branch(starts, reading.at.reached, reading.at.scope.end_branch())


def join(reading: Reading, before: Guard, branches: list[Branch]) -> None:
    """Go on after the branches, of which one has run."""
    unhindered = all(each.ends is each.starts for each in branches)
    going_on = [each for each in branches if not guards.is_never(each.ends)]
    is_same = unhindered or any(each.ends is before for each in branches)
    reading.at.reached = before if is_same else guards.any_of(each.ends for each in going_on)
    changed_in: dict[str, list[Branch]] = {}
    for branch in going_on:
        for name in branch.changes:
            changed_in.setdefault(name, []).append(branch)
    for name, changing in changed_in.items():
        options = [(each.ends, each.changes[name]) for each in changing]
        earlier = reading.at.scope.names.get(name)
        if earlier is not None and len(changing) < len(going_on):
            # Listing the other branches for each name would take quadratic time in a long chain.
            few = len(going_on) <= 8
            others = (
                [each.ends for each in going_on if name not in each.changes] if few else [before]
            )
            options.append((guards.any_of(others), earlier))
        reading.at.scope.bind(name, _merged(options))


def _merged(options: list[tuple[Guard, Binding]]) -> Binding:
    if len(options) == 1:
        return options[0][1]
    value = choice([(guard, binding.value) for guard, binding in options])
    return Binding(value, imported_as=options[0][1].imported_as)


def forget(reading: Reading, names: Iterable[str]) -> None:
    """For variables that code which was cut short, or which runs again, may have changed."""
    for name in names:
        binding = reading.at.scope.names.get(name)
        if binding is not None and type(settled(binding.value)) is not Name:
            reading.bind(name, Binding(None))
