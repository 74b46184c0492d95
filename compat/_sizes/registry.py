"""Which objects have a registered way to be taken apart."""

from __future__ import annotations

import sys
from functools import lru_cache
from typing import Any, Callable, Iterable, NamedTuple, Sequence

from .._core.limits import bounded
from .._core.loaded import is_partitioned, is_tensor
from .._errors import CompatError, CompatTypeError, CompatValueError, quote, type_name
from .._versions.gates import constant_when_compiled
from .libraries import LIBRARIES, ZERO_3

_PLAIN = ("torch.Tensor", "torch.nn.Parameter", "torch.nn.parameter.Parameter", "builtins.object")


class Entry(NamedTuple):
    """The arguments of one `register_parts` call, or one row of the table of libraries."""

    kind: type | str
    parts: Callable[[Any], Iterable[object]]
    shape: Callable[[Any], Sequence[int]] | None = None

    def parts_of(self, obj: object) -> list[object]:
        def listed(obj: object) -> list[object]:
            found = self.parts(obj)
            # Iterating would take a lone tensor apart, and give only the keys of a mapping.
            if hasattr(found, "shape") or hasattr(found, "keys"):
                return [found]
            return list(bounded(found))

        return list(self.ask(listed, obj))

    def ask(self, question: Callable[[Any], object], obj: object) -> Any:
        """Call one of the entry's functions, and name the entry if that fails."""
        try:
            return question(obj)
        except CompatError:
            raise
        except Exception as error:
            raise CompatTypeError(
                f"the entry for {self.kind} does not fit this {type_name(obj)} ({error!r}): "
                "if its library has changed, describe it anew with register_parts"
            ) from error


_entries: list[Entry] = [Entry(*row) for row in LIBRARIES]
zero_3 = Entry(*ZERO_3)


def register(kind: Any, parts: Any, shape: Any) -> None:
    if not isinstance(kind, (type, str)):
        raise CompatTypeError(f"kind must be a class or its dotted name, not {quote(kind)}")
    name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__qualname__}"
    if isinstance(kind, str) and not ("." in name and all(map(str.isidentifier, name.split(".")))):
        raise CompatValueError(f"{quote(kind)} is no dotted name: write 'package.module.Class'")
    if name in _PLAIN:
        raise CompatValueError(f"{name} would cover plain tensors: register a subclass")
    if not callable(parts) or not (shape is None or callable(shape)):
        raise CompatTypeError("parts and shape must be functions that take the object")
    _entries.append(Entry(kind, parts, shape))
    entry_for_type.cache_clear()


def entry_for(obj: Any) -> Entry | None:
    if is_tensor(obj) and is_partitioned(obj):
        return zero_3
    return entry_for_type(obj.__class__)


@constant_when_compiled
def is_registered_type(kind: type) -> bool:
    return entry_for_type(kind) is not None


@lru_cache(maxsize=1024)
def entry_for_type(kind: Any) -> Entry | None:
    return next((entry for entry in reversed(_entries) if _covers(entry.kind, kind)), None)


def _covers(registered: type | str, kind: type) -> bool:
    if isinstance(registered, type):
        return issubclass(kind, registered)
    return any(_is_named(base, registered) for base in kind.__mro__)


def _is_named(kind: type, dotted: str) -> bool:
    """By where the class is defined, or by a package that exports it. This imports nothing."""
    module, _, name = dotted.rpartition(".")
    exported = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if isinstance(exported, type):
        return exported is kind
    is_inside = f"{kind.__module__}.".startswith(f"{module}.")  # a package may export lazily
    is_defined_so = f"{kind.__module__}.{kind.__qualname__}" == dotted
    return is_defined_so or (is_inside and name in (kind.__name__, "*"))
