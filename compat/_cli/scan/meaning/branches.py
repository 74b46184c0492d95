"""Reading each way through an `if`, a `try` or a `match`, and merging them afterwards.

    if torch.__version__ >= "2.4":
        wrap = torch.amp.custom_fwd
    else:
        wrap = None

Each branch is read from the same starting state. Afterwards `wrap` is a `Choice` of the two values,
and each option remembers the releases on which its branch runs.
"""

from __future__ import annotations

from typing import Callable, Iterable, NamedTuple

from ...releases.history import Name
from ...releases.release_set import union
from . import guards
from .guards import Guard
from .reading import Binding, Reading
from .values import ASSIGNED, NONE, Choice, Value, choice, settled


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
    unhindered = all(branch.ends is branch.starts for branch in branches)
    going_on = [branch for branch in branches if not guards.is_never(branch.ends)]
    is_same = unhindered or any(branch.ends is before for branch in branches)
    reading.at.reached = before if is_same else guards.any_of(branch.ends for branch in going_on)
    changed_in: dict[str, list[Branch]] = {}
    for branch in going_on:
        for name in branch.changes:
            changed_in.setdefault(name, []).append(branch)
    for name, changing in changed_in.items():
        options = [(branch.ends, branch.changes[name]) for branch in changing]
        earlier = reading.at.scope.names.get(name)
        if len(changing) < len(going_on):
            # Listing the other branches for each name would take quadratic time in a long chain.
            others = before
            if len(going_on) <= 8:
                others = guards.any_of(way.ends for way in going_on if name not in way.changes)
            if earlier is None and _matters_if_unbound(options, others):
                earlier = Binding(NONE)
            if earlier is not None:
                options.append((others, earlier))
        reading.at.scope.bind(name, _merged(options))


def _matters_if_unbound(options: list[tuple[Guard, Binding]], unbound: Guard) -> bool:
    """Whether to remember that the other branches leave a name unbound. It then counts as None.

    That matters for an attribute that the code assigns, and for an import that some releases skip.
    """
    bindings = [binding for _, binding in options]
    if any(_may_be_assigned(binding.value) for binding in bindings):
        return True
    is_imported = any(binding.imported_as and type(binding.value) is Name for binding in bindings)
    bound_on = union(guards.upper_bound(when) for when, _ in options)
    return is_imported and bool(guards.upper_bound(unbound) - bound_on)


def _may_be_assigned(value: Value) -> bool:
    options = value.options if type(value) is Choice else [(None, value)]
    return any(option is ASSIGNED for _, option in options)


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
