"""What modules, optimizers and their helpers hold, in their attributes too."""

from __future__ import annotations

from collections import OrderedDict, deque
from functools import lru_cache
from typing import Any, Iterable, NamedTuple

from .._core.loaded import is_instance, is_subclass, is_tensor, member
from .libraries import placeholders
from .registry import entry_for_type

# The attributes in which a Module registers its parameters, buffers and submodules.
_REGISTRIES = ("_parameters", "_buffers", "_modules")
_SCALARS = frozenset([type(None), bool, int, float, str])
_TABLES = frozenset([dict, OrderedDict, set])
_SEQUENCES = (list, tuple, set, frozenset, deque)


class Reference(NamedTuple):
    """A module in another module's attribute, which does not count if it contains that one."""

    holder: Any
    module: Any


def in_module(module: Any) -> list[object]:
    """One level at a time, since `parameters()` recurses, and builds a name for every tensor."""
    held = [*module._parameters.values(), *module._buffers.values(), *module._modules.values()]
    # Most modules hold only numbers and a dozen empty tables of hooks. The benchmark of totals
    # needs those dropped in one pass.
    others = [
        value
        for name, value in vars(module).items()
        if (value if type(value) in _TABLES else type(value) not in _SCALARS)
        and name not in _REGISTRIES
    ]
    for known in known_among(others) if others else ():
        held.append(Reference(module, known) if is_instance(known, "torch.nn", "Module") else known)
    return held


def in_optimizer(optimizer: Any) -> list[object]:
    """A torch optimizer's parameters and state, and whatever else it keeps, such as masters."""
    parameters = [group["params"] for group in optimizer.param_groups]
    return [parameters, optimizer.state, *in_attributes(optimizer)]


def in_optimizer_wrapper(wrapper: Any) -> list[object]:
    """For an object that acts as an optimizer. One that wraps none must show state of its own."""
    held = in_attributes(wrapper)
    if any(is_optimizer(type(value)) for value in held):
        return held
    return in_optimizer(wrapper)


def in_attributes(holder: object) -> list[object]:
    skipped = placeholders(type(holder))
    return known_among(value for name, value in vars(holder).items() if name not in skipped)


def known_among(values: Iterable[Any]) -> list[object]:
    """The tensors, holders and registered objects among the values, and in their containers.

    Any other object is passed over: an attribute may refer to a data set, or to the whole trainer.
    """
    known = []
    opened = set()
    pending = [value for value in values if type(value) not in _SCALARS]
    for value in pending:  # a queue, since containers may nest deeper than Python can recurse
        kind: Any = type(value)
        container = _container_class(kind)
        if container is None and not _is_known(kind):
            continue
        if id(value) in opened:
            continue
        opened.add(id(value))
        if container is not None:
            pending += _items_of(value, container)
        elif is_optimizer(kind) and not hasattr(value, "state"):  # it only looks like one
            pending += getattr(value, "__dict__", {}).values()
        else:
            known.append(_unwrapped(value) if is_tensor(value) else value)
    return known


def _items_of(value: Any, container: Any) -> list[object]:
    """By the builtin's own methods, since a subclass's may load or compute its items."""
    items = list(container.__iter__(value))
    if container is dict:
        items += dict.values(value)
    # One pass in C passes over a vocabulary, which a Python loop would take a second for.
    return [] if _SCALARS.issuperset(map(type, items)) else items


def _unwrapped(tensor: Any) -> object:
    """A result that was cached under `vmap` or `grad` is a wrapper, with no storage of its own."""
    functorch: Any = member("torch._C", "_functorch")
    is_wrapped = getattr(functorch, "is_functorch_wrapped_tensor", None)  # from torch 2.0
    while is_wrapped is not None and is_wrapped(tensor):
        tensor = functorch.get_unwrapped(tensor)
    return tensor


@lru_cache(maxsize=1024)
def _container_class(kind: Any) -> Any:
    """The builtin container that the class is or derives from, or None."""
    return next((base for base in (dict, *_SEQUENCES) if issubclass(kind, base)), None)


def _is_known(kind: Any) -> bool:
    # torch shows a script module's innards as a ScriptObject, which holds no data of its own.
    is_registered = entry_for_type(kind) and not is_subclass(kind, "torch._C", "ScriptObject")
    return bool(is_registered) or _is_torchs_holder(kind)


@lru_cache(maxsize=1024)
def _is_torchs_holder(kind: Any) -> bool:
    is_module = is_subclass(kind, "torch.nn", "Module")
    return is_subclass(kind, "torch", "Tensor") or is_module or is_optimizer(kind)


def is_optimizer(kind: type) -> bool:
    """DeepSpeed's and Megatron's optimizers act as torch's do, and do not derive from its class."""
    acts_as_one = hasattr(kind, "step") and hasattr(kind, "param_groups")
    return acts_as_one or is_subclass(kind, "torch.optim", "Optimizer")


def is_scheduler_or_scaler(kind: type) -> bool:
    """Whether this is a helper that training state holds beside its model and its optimizer."""
    schedulers = ("LRScheduler", "_LRScheduler", "ReduceLROnPlateau")  # one base from torch 2.2
    return (
        any(is_subclass(kind, "torch.optim.lr_scheduler", name) for name in schedulers)
        or any(is_subclass(kind, home, "GradScaler") for home in ("torch.amp", "torch.cuda.amp"))
        or (hasattr(kind, "step") and hasattr(kind, "get_last_lr"))  # as DeepSpeed's schedulers do
    )
