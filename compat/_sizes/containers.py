"""What each type of container holds. Types decide, since asking an object may run its code."""

from __future__ import annotations

import sys
import types
from collections import abc, deque
from contextlib import suppress
from functools import lru_cache
from typing import Any, Callable, Iterable

from .._versions.detection import Installation
from .._versions.version import Version
from .libraries import nested, tensors_in
from .registry import is_known_object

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
def holds_no_tensors(kind: Any) -> bool:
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
        found.append(_in_module)
    is_flat = issubclass(kind, (bytearray, memoryview)) or is_subclass(kind, "array", "array")
    # A container written in Python may load or compute its items. The walk has its attributes.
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
        found.append(_in_optimizer)
    elif _is_optimizer(kind):
        found.append(_in_optimizer_wrapper)
    if hasattr(kind, "__dataclass_fields__"):
        found.append(lambda d: [getattr(d, name, None) for name in d.__dataclass_fields__])
    if issubclass(kind, types.SimpleNamespace) or is_subclass(kind, "argparse", "Namespace"):
        found.append(attribute_reader(kind))
    return found


def _in_module(module: Any) -> list[object]:
    # One level at a time: parameters() recurses, and builds a name for every tensor.
    parameters = list(module._parameters.values())
    held = [*parameters, *module._buffers.values(), *module._modules.values()]
    # A quantizer keeps its scales in plain attributes: beside weights that are packed into
    # integers, or as a known object in a module that holds nothing else.
    is_packed = any(map(_is_packed, parameters))
    if is_packed:
        held += tensors_in(vars(module).values())
    if is_packed or not held:
        held += filter(is_known_object, vars(module).values())
    return held


def _is_packed(parameter: Any) -> bool:
    return parameter is not None and not parameter.requires_grad and "int" in str(parameter.dtype)


def _is_optimizer(kind: type) -> bool:
    """DeepSpeed's and Megatron's optimizers act as torch's do, and do not derive from it."""
    acts_as_one = hasattr(kind, "step") and hasattr(kind, "param_groups")
    return acts_as_one or is_subclass(kind, "torch.optim", "Optimizer")


def _wrapped_optimizers(optimizer: object) -> list[object]:
    return [each for each in nested(vars(optimizer).values()) if _is_optimizer(type(each))]


def _in_optimizer(optimizer: Any) -> list[object]:
    parameters = [group["params"] for group in optimizer.param_groups]
    return [parameters, optimizer.state, *_wrapped_optimizers(optimizer)]


def _in_optimizer_wrapper(wrapper: Any) -> list[object]:
    """What it wraps, and the weights and master weights that it keeps itself."""
    wrapped = _wrapped_optimizers(wrapper) or [_in_optimizer(wrapper)]
    return [*wrapped, *(each for each in tensors_in(vars(wrapper).values()) if each.requires_grad)]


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
        values = [value for each in dicts[:1] for value in each.__get__(obj).values()]
        for slot in slots:
            with suppress(AttributeError):  # not set
                values.append(slot.__get__(obj))
        return values

    return read
