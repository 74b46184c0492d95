"""The bytes that a module, an optimizer or a container refers to."""

from __future__ import annotations

from .._backends.dispatch import find_backend
from .._core.loaded import is_instance
from .._errors import CompatTypeError, type_name
from .ranges import covered_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable

    from .._backends.dispatch import Backend
    from .._core.buffers import Buffer

    _Opener = Callable[[Any], Iterable[object]]

# What state dicts and configurations hold besides tensors, with no tensor data inside.
_SETTINGS = (
    *(("builtins", name) for name in ("int", "float", "complex", "str", "bytes", "range", "type")),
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
    if hasattr(type(obj), "__next__"):  # such as model.parameters(); a nested one is not used up
        obj = list(obj)  # type: ignore[call-overload]
    return dict(sorted(covered_bytes(_buffers(obj)).items()))


def _buffers(root: object) -> list[Buffer]:
    """Walk with a queue, since containers may nest deeper than Python can recurse."""
    kinds = {type(root): (find_backend(root), _opener(root))}
    if kinds[type(root)] == (None, None):
        raise _unsupported(root)
    found = []
    seen = set()
    queue = [root]  # it only grows, which keeps each object alive and its id its own
    for item in queue:
        identity = id(item)
        if identity in seen:
            continue
        seen.add(identity)
        backend, children = kinds.get(type(item)) or kinds.setdefault(type(item), _kind(item))
        if backend is not None:
            for part in backend.parts(item):
                found.append(backend.locate(part))
        elif children is not None:
            queue += children(item)
    return found


def _kind(item: object) -> tuple[Backend | None, _Opener | None]:
    """What measures an item in a container, or what opens it. A setting has neither."""
    backend = None if is_instance(item, "numpy", "generic") else find_backend(item)
    children = None if backend else _opener(item)
    if not (
        backend or children or item is None or any(is_instance(item, *kind) for kind in _SETTINGS)
    ):
        raise _unsupported(item)
    return backend, children


def _opener(item: object) -> _Opener | None:
    """The function that lists what a container of this type holds."""
    from collections import abc

    if is_instance(item, "torch.nn", "Module"):
        # One level at a time: parameters() recurses, and builds a name for every tensor.
        return lambda m: [*m._parameters.values(), *m._buffers.values(), *m._modules.values()]
    if is_instance(item, "torch.optim", "Optimizer"):
        return lambda o: [*(group["params"] for group in o.param_groups), o.state]
    if isinstance(item, abc.Mapping):
        return lambda mapping: mapping.values()
    if hasattr(type(item), "__dataclass_fields__"):
        return lambda d: [getattr(d, name, None) for name in d.__dataclass_fields__]
    if is_instance(item, "types", "SimpleNamespace") or is_instance(item, "argparse", "Namespace"):
        return lambda namespace: vars(namespace).values()
    is_flat = isinstance(item, (str, bytes, bytearray, memoryview, range)) or is_instance(
        item, "array", "array"
    )
    if isinstance(item, (abc.Sequence, abc.Set, abc.ValuesView)) and not is_flat:
        return iter
    return None


def _unsupported(item: object) -> CompatTypeError:
    return CompatTypeError(
        f"cannot tell what memory a {type_name(item)} refers to: "
        "pass tensors, arrays, OrtValues, modules, optimizers or containers of them"
    )
