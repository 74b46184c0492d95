"""What each type of container holds. Types decide, since asking an object may run its code."""

from __future__ import annotations

import sys
import types
from collections import abc, deque
from contextlib import suppress
from functools import lru_cache
from typing import Any, Callable, Iterable, Iterator

from .._versions.detection import Installation
from .._versions.version import Version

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


def is_subclass(kind: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return isinstance(base, type) and issubclass(kind, base)


@lru_cache(maxsize=1024)
def is_setting(kind: Any) -> bool:
    return issubclass(kind, (type(None), Version, Installation)) or any(
        is_subclass(kind, module, name)
        for module, names in _SETTINGS.items()
        for name in names.split()
    )


def is_stored(kind: type) -> bool:
    """Whether a container's items all exist already, so that there is an end to them."""
    stored: tuple[type, ...] = (dict, list, tuple, set, frozenset, deque, type({}.values()))
    return issubclass(kind, stored) or is_subclass(kind, "torch.nn", "Module")


def openers(kind: type, *, will_walk: bool) -> list[Opener]:
    """The functions that list what an instance holds. A class may be several kinds of container."""
    found: list[Opener] = []
    if is_subclass(kind, "torch.nn", "Module"):
        # One level at a time: parameters() recurses, and builds a name for every tensor.
        found += [lambda m: [*m._parameters.values(), *m._buffers.values(), *m._modules.values()]]
    is_flat = issubclass(kind, (bytearray, memoryview)) or is_subclass(kind, "array", "array")
    if issubclass(kind, abc.Mapping):
        found += [lambda mapping: mapping.values()]
    elif issubclass(kind, (abc.Sequence, abc.Set, abc.ValuesView)) and not is_flat:
        found += [iter]
    if will_walk:  # attributes cover the kinds below, and evaluate no property
        return found + ([] if issubclass(kind, _CODE) else [attribute_reader(kind)])
    if is_subclass(kind, "torch.optim", "Optimizer"):
        found += [_in_optimizer]
    if hasattr(kind, "__dataclass_fields__"):
        found += [lambda d: [getattr(d, name, None) for name in d.__dataclass_fields__]]
    if issubclass(kind, types.SimpleNamespace) or is_subclass(kind, "argparse", "Namespace"):
        found += [attribute_reader(kind)]
    return found


def _in_optimizer(optimizer: Any) -> Iterator[object]:
    """Its parameters and state, and any optimizers that it wraps."""
    yield from (group["params"] for group in optimizer.param_groups)
    yield optimizer.state
    for value in vars(optimizer).values():
        for each in value if type(value) in (list, tuple) else [value]:
            if is_subclass(type(each), "torch.optim", "Optimizer"):
                yield each


def attribute_reader(kind: type) -> Opener:
    """Reads `__dict__` and slots by their own descriptors, past any property or `__getattr__`."""
    members = [(base, *member) for base in kind.__mro__ for member in vars(base).items()]
    dicts = [d for _, name, d in members if name == "__dict__" and type(d) in _DESCRIPTORS]
    slots = [
        descriptor
        for base, _, descriptor in members
        if "__slots__" in vars(base) and type(descriptor) is types.MemberDescriptorType
    ]

    def read(obj: object) -> list[object]:
        values = list(dicts[0].__get__(obj).values()) if dicts else []
        for slot in slots:
            with suppress(AttributeError):  # not set
                values.append(slot.__get__(obj))
        return values

    return read
