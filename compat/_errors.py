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


def quote(value: object, depth: int = 2) -> str:
    """A repr that is short enough for an error message. It never reads a tensor's elements."""
    if isinstance(value, int) and value.bit_length() > 200:  # repr() refuses the longest ints
        return f"an integer of {value.bit_length()} bits"
    if isinstance(value, (list, tuple)):
        items = ", ".join(quote(item, depth - 1) for item in value[:12]) if depth else "..."
        text = f"[{items}]" if isinstance(value, list) else f"({items})"
    elif isinstance(value, (str, bytes)):
        text = repr(value[:80])
    elif type_name(value) == "fractions.Fraction":
        text = "/".join(quote(getattr(value, part)) for part in ("numerator", "denominator"))
    elif isinstance(value, (int, float, complex, type, type(None))) or _is_plain(value):
        text = repr(value)
    else:
        text = f"<{type_name(value)}>"
    if len(text) > 64:
        return text[:60] + "..."
    return text


def _is_plain(value: object) -> bool:
    name = type_name(value)
    is_plain = name.startswith(("decimal.", "packaging.", "numpy.", "torch.dtype"))
    return is_plain and not hasattr(value, "__len__")


def type_name(value: object) -> str:
    kind = type(value)
    if kind.__module__ == "builtins":
        return kind.__name__
    return f"{kind.__module__}.{kind.__name__}"


def check_choice(what: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise CompatValueError(f"unknown {what} {quote(value)}: use one of {', '.join(choices)}")
