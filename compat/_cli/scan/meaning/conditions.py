"""Whether a value is true, as a guard.

    if hasattr(torch, "compile"):    # true from torch 2.0, and false before
    if USE_COMPILE:                  # true or false on any release, even if it is set to False

Only a gate, a probe or a test of the device decides a condition. A constant flag does not, since
someone may change it. A constant counts in two cases only: where a gate chooses between constants,
and where it is an argument of the call that the linker is following.
"""

from __future__ import annotations

from ...._versions.names import FRAMEWORKS
from ...releases.history import CALL, Name, history, named
from ...releases.release_set import DEVICES, ReleaseSet, machine_without
from ...releases.signatures import keyword_history
from . import guards
from .guards import ALWAYS, NEVER, UNKNOWN, Guard
from .values import (
    NONE,
    Choice,
    Constant,
    Defined,
    Foreign,
    Form,
    Installed,
    Members,
    Module,
    Pending,
    Truth,
    Value,
    is_an_argument,
    pending,
)

_PLAIN_CLASSES = [f"builtins.{name}" for name in "bool int float str dict list tuple type".split()]


def truth(value: Value) -> Guard:
    """Whether `if value:` takes its branch."""
    if type(value) is Truth:
        return value.guard
    if type(value) is Choice:
        return guards.one_of((when, _literal_truth(option)) for when, option in value.options)
    if is_an_argument(value):
        value = pending(_is_true_argument, value)
    if type(value) is Pending:
        return guards.Deferred(value, value.size, truth(value.guess))
    return UNKNOWN


def _literal_truth(value: Value) -> Guard:
    if type(value) is Constant and not isinstance(value.value, list):  # a list may be filled later
        return ALWAYS if value.value else NEVER
    if _is_a_definition(value):
        return ALWAYS
    return truth(value)


def _is_true_argument(value: Value) -> Value:
    return Truth(_literal_truth(value))


def is_identical(value: Value, other: Value) -> Guard:
    """Whether `value is other`, where that is None, or True or False for a gate."""
    if other == NONE:
        return _is_none(value)
    if type(other) is not Constant or type(other.value) is not bool:
        return UNKNOWN
    # `a and b` need not be a bool, so the test may be false whatever the gate answers.
    is_a_bool = type(value) is Truth and bool(value.gates)
    agrees = truth(value) if other.value else guards.negated(truth(value))
    if is_a_bool:
        return agrees
    return guards.both(agrees, UNKNOWN)


def _is_none(value: Value) -> Guard:
    if type(value) is Choice:
        return guards.one_of((when, _is_literally_none(option)) for when, option in value.options)
    if type(value) is Pending:
        return truth(pending(_is_none_argument if is_an_argument(value) else _is_none_later, value))
    return UNKNOWN


def _is_literally_none(value: Value) -> Guard:
    if type(value) is Constant:
        return ALWAYS if value.value is None else NEVER
    if _is_a_definition(value) or type(value) is Installed:
        return NEVER
    return _is_none(value)


def _is_none_argument(value: Value) -> Value:
    return Truth(_is_literally_none(value))


def _is_none_later(value: Value) -> Value:
    return Truth(_is_none(value))


def _is_a_definition(value: Value) -> bool:
    """Whether this is a module, a class or a function, and so is true and is not None."""
    if type(value) is Name:
        is_imported = len(value.parts) <= value.imported + 1
        return is_imported or any(key and CALL not in key for key in history(value).targets)
    return type(value) in (Module, Defined)


def is_of_class(value: Value, kind: Value) -> Value:
    """`isinstance(value, kind)`, which does not hold for the None of a probe that found nothing."""
    if is_an_argument(value) and kind == Foreign("builtins.str"):
        return pending(_is_text_argument, value)
    is_a_class = type(kind) is Name or (type(kind) is Foreign and kind.path in _PLAIN_CLASSES)
    return is_something(value) if is_a_class else None


def is_something(value: Value) -> Value:
    """For a test such as `callable(x)`, which is false for None, and otherwise unknown."""
    if type(value) is not Choice:
        return None
    return Truth(guards.both(guards.negated(_is_none(value)), UNKNOWN))


def _is_text_argument(value: Value) -> Value:
    if type(value) is Constant:
        return Truth(ALWAYS if isinstance(value.value, str) and not value.is_parsed else NEVER)
    if type(value) is Installed and value.form is Form.PARSED:
        return Truth(NEVER)
    return None


def probe(left: Value, sign: str, right: Value) -> Guard | None:
    """For `device == "mps"`, `"mps" in device` and `"fused" in signature(SGD).parameters`."""
    if sign not in ("==", "!=", "in", "not in"):
        return None
    if type(left) is Constant and isinstance(left.value, str) and type(right) is Members:
        if right.are_parameters:
            return guards.known(*keyword_history(right.owner, left.value))
        return exists(right.owner.then(left.value))
    for side in (left, right):
        if type(side) is Constant:
            texts = side.value if isinstance(side.value, (tuple, list)) else [side.value]
            if texts and all(text in DEVICES for text in texts):
                return guards.any_of(map(has_device, texts))
    return None


def has_device(device: str) -> Guard:
    return guards.known(false_on=machine_without(device))


def exists(name: Name) -> Guard:
    found = history(name)
    return _known_if_ever(found.present, found.absent)


def can_be_imported(dotted: str) -> Guard:
    is_a_submodule = "." in dotted and dotted.partition(".")[0] in FRAMEWORKS
    if is_a_submodule:
        return exists(named(dotted, dotted.count(".") + 1))
    return UNKNOWN


def _known_if_ever(present: ReleaseSet, absent: ReleaseSet) -> Guard:
    """A vendor's build may have a name that no release has, so nothing is known of such a name."""
    if present:
        return guards.known(present, absent)
    return UNKNOWN
