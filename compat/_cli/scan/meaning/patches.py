"""Assignments that supply a name which some releases lack.

    if not hasattr(F, "rms_norm"):
        F.rms_norm = own_rms_norm
    F.rms_norm(x, shape)

Such an assignment supplies the name only to code that it surely runs before. Within one function or
module, that is worked out here. The attribute is kept in the scope like a variable, so branches are
merged as they are for any variable. `linking/supplies.py` does the same across functions and files.
"""

from __future__ import annotations

import ast

from ...releases.history import CALL, Name
from . import guards
from .guards import ALWAYS, NEVER, Guard
from .reading import Binding, Reading
from .summary import Patch
from .values import ASSIGNED, Choice


def record(reading: Reading, owner: Name, attribute: str, node: ast.expr) -> None:
    """For `owner.attribute = ...`, where `node` is the target."""
    reading.has_assignments = True
    if CALL in owner.parts:  # only this one object gets the attribute
        variable = getattr(getattr(node, "value", None), "id", None)
        if variable:
            reading.at.scope.bind(f"{variable}.{attribute}", Binding(ASSIGNED))
        return
    name = Name((*owner.parts, attribute))
    reading.at.scope.bind(str(name), Binding(ASSIGNED))
    returned_before = guards.any_of(guard for guard, _ in reading.at.returned)
    reading.at.patches.setdefault(name, (node.lineno, returned_before))


def unassigned(reading: Reading, owner: Name, attributes: tuple[str, ...], root: ast.expr) -> Guard:
    """Where nothing earlier in this scope has surely assigned `owner.attributes`, or its start.

    `root` is the expression that gave the owner.
    """
    parts = (*owner.parts, *attributes)
    if CALL in owner.parts:
        parts = (getattr(root, "id", ""), *attributes)
    starts = [".".join(parts[:count]) for count in range(2, len(parts) + 1)]
    return guards.all_of(_may_be_skipped(reading, start) for start in starts)


def of_the_unit(reading: Reading) -> tuple[Patch, ...]:
    """What the function or the module that has just been read leaves assigned."""
    return tuple(
        Patch(name, line, guards.any_of([returned_before, _may_be_skipped(reading, str(name))]))
        for name, (line, returned_before) in reading.at.patches.items()
    )


def _may_be_skipped(reading: Reading, dotted: str) -> Guard:
    binding = reading.at.scope.names.get(dotted)
    value = binding and binding.value
    if type(value) is Choice:
        return guards.any_of(when for when, option in value.options if option != ASSIGNED)
    return NEVER if value == ASSIGNED else ALWAYS
