"""The bytes that a module, an optimizer or a container refers to."""

from __future__ import annotations

from .._adapters.dispatch import find_adapter, is_a
from .._errors import CompatTypeError, type_name
from .ranges import covered_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable, Iterator

    from .._adapters.buffers import Buffer
    from .._adapters.dispatch import Adapter

# What state dicts and configurations hold besides tensors, with no tensor data inside.
_SETTINGS = (
    ("numbers", "Number"),
    ("enum", "Enum"),
    ("os", "PathLike"),
    ("numpy", "generic"),
    ("numpy", "dtype"),
    *(("torch", name) for name in ("dtype", "device", "layout", "qscheme", "memory_format")),
)


def total_bytes(obj: object) -> int:
    """Bytes that a module, optimizer, state dict or nested container refers to.

    Shared memory counts once. A module is its parameters and buffers, and an optimizer is its
    parameters and state. Meta tensors count what they would take.

    >>> layer = torch.nn.Linear(10, 10)
    >>> compat.total_bytes(layer), compat.total_bytes([layer, layer.state_dict(), "note"])
    (440, 440)
    """
    return sum(bytes_breakdown(obj).values())


def bytes_breakdown(obj: object) -> dict[tuple[str, str], int]:
    """`total_bytes` as {(device, dtype name): bytes}.

    >>> compat.bytes_breakdown({"weights": torch.zeros(10), "ids": np.zeros(3, "int64")})
    {('cpu', 'float32'): 40, ('cpu', 'int64'): 24}
    """
    # An iterator such as model.parameters() is used up only when it is given directly.
    if hasattr(type(obj), "__next__"):
        obj = list(obj)  # type: ignore[call-overload]
    elif find_adapter(obj) is None and _children(obj) is None:
        raise _unsupported(obj)
    return dict(sorted(covered_bytes(_buffers(obj)).items()))


def _buffers(root: object) -> Iterator[Buffer]:
    """Walk with a stack of our own, since containers may nest deeper than Python's."""
    seen: dict[int, object] = {}  # holds each object, so that its id is not reused
    adapters: dict[type, Adapter | None] = {}
    stack = [root]
    while stack:
        item = stack.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if type(item) not in adapters:
            is_value = item is root or not _is_setting(item)
            adapters[type(item)] = find_adapter(item) if is_value else None
        adapter = adapters[type(item)]
        if adapter is not None:
            for part in adapter.parts(item):
                yield adapter.locate(part)
        elif not _is_setting(item):
            children = _children(item)
            if children is None:
                raise _unsupported(item)
            stack.extend(children)


def _is_setting(item: object) -> bool:
    if isinstance(item, (dict, list, tuple)):
        return False
    if item is None or isinstance(item, (int, float, complex, str, bytes, range, type)):
        return True
    return any(is_a(item, *kind) for kind in _SETTINGS)


def _children(item: Any) -> Iterable[object] | None:
    from collections import abc

    if isinstance(item, (list, tuple)):
        return item
    if isinstance(item, abc.Mapping):
        return item.values()
    if is_a(item, "torch.nn", "Module"):
        return [*item.parameters(), *item.buffers()]
    if is_a(item, "torch.optim", "Optimizer"):
        return [*(group["params"] for group in item.param_groups), item.state]
    if hasattr(type(item), "__dataclass_fields__"):
        return [getattr(item, name, None) for name in item.__dataclass_fields__]
    if is_a(item, "types", "SimpleNamespace") or is_a(item, "argparse", "Namespace"):
        return vars(item).values()
    is_data = isinstance(item, (str, bytes, bytearray, memoryview, range)) or is_a(
        item, "array", "array"
    )
    if isinstance(item, (abc.Sequence, abc.Set, abc.ValuesView)) and not is_data:
        return item
    return None


def _unsupported(item: object) -> CompatTypeError:
    return CompatTypeError(
        f"cannot tell what memory a {type_name(item)} refers to: "
        "pass tensors, arrays, OrtValues, modules, optimizers or containers of them"
    )
