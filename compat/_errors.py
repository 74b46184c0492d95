"""The errors. Each is a CompatError and also the builtin that a caller would expect."""

from __future__ import annotations


class CompatError(Exception):
    """The base of every error this package raises.

    >>> try:
    ...     compat.element_size("float")
    ... except compat.CompatError as error:
    ...     isinstance(error, ValueError)
    True
    """


class CompatTypeError(CompatError, TypeError):
    """The argument is a kind of thing that the call does not take."""


class CompatValueError(CompatError, ValueError):
    """The argument is the right kind of thing, but the call has no right answer for it."""


class CompatOverflowError(CompatValueError, OverflowError):
    """A number lies outside the range of the type that must hold it."""


class CompatRuntimeError(CompatError, RuntimeError):
    """The installed release, or the state of the data, rules the call out."""


class CompatImportError(CompatError, ImportError):
    """A framework is missing, or is not the one that an extension was built for."""


def quote(value: object) -> str:
    """A repr that is short enough for an error message."""
    if isinstance(value, int) and value.bit_length() > 200:  # repr() refuses the longest ints
        return f"an integer of {value.bit_length()} bits"
    from reprlib import repr as brief

    try:
        is_container = type(value) in (list, tuple, dict)  # which may be huge, or deep
        text = (
            brief(value) if is_container else repr(value[:80] if isinstance(value, str) else value)
        )
    except Exception:  # such as a Fraction of those ints; the error being built matters more
        text = f"a {type_name(value)} too large to show"
    return text if len(text) <= 64 else text[:60] + "..."


def type_name(value: object) -> str:
    kind = type(value)
    return kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__name__}"


def check_choice(what: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise CompatValueError(f"unknown {what} {quote(value)}: use one of {', '.join(choices)}")
