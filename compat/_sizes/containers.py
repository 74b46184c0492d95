"""What each type of container holds. Types decide, since asking an object may run its code."""

from __future__ import annotations

import types
from collections import abc, deque
from contextlib import suppress
from functools import lru_cache
from typing import Any, Callable, Iterable

from .._core.loaded import is_subclass
from .._versions.detection import Installation
from .._versions.version import Version
from . import holders
from .libraries import placeholders

Opener = Callable[[Any], Iterable[object]]

# What state dicts and configurations hold besides tensors, with no tensor data inside.
_SETTINGS = {
    "builtins": "int float complex str bytes range type",
    "collections": "UserString",
    "datetime": "date timedelta",
    "enum": "Enum",
    "numbers": "Number",
    "numpy": "generic dtype",
    "os": "PathLike",
    "packaging.version": "Version",
    "torch": "dtype device layout qscheme memory_format",
}
_CODE = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.ModuleType)
_DESCRIPTORS = (types.GetSetDescriptorType, types.MemberDescriptorType)


@lru_cache(maxsize=1024)
def holds_no_tensors(kind: Any) -> bool:
    """Whether the class is a number, a text or another setting, which counts as 0 bytes."""
    return issubclass(kind, (type(None), Version, Installation)) or any(
        is_subclass(kind, module, name)
        for module, names in _SETTINGS.items()
        for name in names.split()
    )


def is_stored(kind: type) -> bool:
    """Whether a container's items all exist already. Otherwise there may be no end to them."""
    stored: tuple[type, ...] = (dict, list, tuple, set, frozenset, deque, type({}.values()))
    return issubclass(kind, stored) or is_subclass(kind, "torch.nn", "Module")


def openers(kind: type, *, will_walk: bool) -> list[Opener]:
    """The functions that list what an instance holds. A class may be several kinds of container."""
    found: list[Opener] = []
    if is_subclass(kind, "torch.nn", "Module"):
        found.append(holders.in_module)
    is_flat = issubclass(kind, (bytearray, memoryview)) or is_subclass(kind, "array", "array")
    # A container written in Python may load or compute its items. `unknown="walk"` reads
    # the attributes of such a container in place of its items.
    if not (will_walk and kind.__dictoffset__ and not is_stored(kind)):
        if issubclass(kind, abc.Mapping):
            found.append(lambda mapping: mapping.values())
        elif issubclass(kind, (abc.Sequence, abc.Set, abc.ValuesView)) and not is_flat:
            found.append(iter)
    if will_walk:  # attributes cover the kinds below, and evaluate no property
        if not issubclass(kind, _CODE):
            found.append(attribute_reader(kind))
        return found
    if is_subclass(kind, "torch.optim", "Optimizer"):
        found.append(holders.in_optimizer)
    elif holders.is_optimizer(kind):
        found.append(holders.in_optimizer_wrapper)
    elif holders.is_scheduler_or_scaler(kind):
        found.append(holders.in_attributes)
    if hasattr(kind, "__dataclass_fields__"):
        found.append(lambda d: [getattr(d, name, None) for name in d.__dataclass_fields__])
    if issubclass(kind, types.SimpleNamespace) or is_subclass(kind, "argparse", "Namespace"):
        found.append(attribute_reader(kind))
    return found


def attribute_reader(kind: type) -> Opener:
    """Reads `__dict__` and slots by their own descriptors, past any property or `__getattr__`."""
    members = [(base, *member) for base in kind.__mro__ for member in vars(base).items()]
    dicts = [d for _, name, d in members if name == "__dict__" and type(d) in _DESCRIPTORS]
    slots = [
        descriptor
        for base, _, descriptor in members
        if "__slots__" in vars(base) and type(descriptor) is types.MemberDescriptorType
    ]

    skipped = placeholders(kind)

    def read(obj: object) -> list[object]:
        attributes = dicts[0].__get__(obj) if dicts else {}
        values = [value for name, value in attributes.items() if name not in skipped]
        for slot in slots:
            with suppress(AttributeError):  # not set
                values.append(slot.__get__(obj))
        return values

    return read
