"""The bytes that a module, an optimizer or a container refers to."""

from typing import Any, Callable, Dict, Hashable, Iterable, Optional, Sequence, Tuple, Union

from .._core.annotations import Unknown


def total_bytes(obj: object, *, unknown: Unknown = "raise", gradients: bool = False) -> int:
    """Bytes that a module, optimizer, state dict or nested container refers to.

    Shared memory counts once. A module is its parameters and buffers, and an optimizer is its
    parameters and state. Both also count the tensors, modules, optimizers and registered types in
    their attributes, through lists, tuples, sets and dicts. Meta tensors count what they would
    take. Nothing is copied but the packed weights of torch's quantized modules, which torch shows
    only by unpacking them.

    Args:
        unknown: What to do with an object of an unknown type. "raise" refuses it, and "ignore"
            counts it as 0. "walk" follows its instance attributes, and those of every other object
            too. It evaluates no property, and enters no class, function or Python module.
        gradients: Count each parameter's `grad` and `main_grad` too.

    >>> layer = torch.nn.Linear(10, 10)
    >>> compat.total_bytes(layer), compat.total_bytes([layer, layer.state_dict(), "note"])
    (440, 440)
    """
    return sum(bytes_breakdown(obj, unknown=unknown, gradients=gradients).values())


def bytes_breakdown(
    obj: object, *, unknown: Unknown = "raise", gradients: bool = False
) -> Dict[Tuple[str, str], int]:
    """`total_bytes` as {(device, dtype name): bytes}.

    >>> compat.bytes_breakdown({"weights": torch.zeros(10), "ids": np.zeros(3, "int64")})
    {('cpu', 'float32'): 40, ('cpu', 'int64'): 24}
    """
    from . import ranges, walk

    found = walk.contents_of(obj, unknown, gradients).extents_and_buffers()
    return dict(sorted(ranges.covered_bytes(*found).items()))


def storage_bytes(x: object, *, unknown: Unknown = "raise", gradients: bool = False) -> int:
    """Bytes of the allocations that a value or a container keeps alive, each once.

    For a tensor or a state dict, that is what `torch.save` writes. Meta, fake and freed tensors
    count 0. The keywords are those of `total_bytes`.

    >>> compat.storage_bytes(torch.zeros(10, 10)[:2])
    400
    """
    from . import ranges, walk

    return ranges.allocated_bytes(walk.contents_of(x, unknown, gradients).buffers())


def storage_id(x: object) -> Hashable:
    """A key that is equal for live values that keep the same allocations alive.

    It holds no reference, so it may be reused once the value is gone.

    >>> weight = torch.zeros(10)
    >>> compat.storage_id(weight) == compat.storage_id(weight[5:])
    True
    """
    from . import walk

    buffers = walk.contents_of(x).buffers()
    return frozenset((buffer.space, buffer.allocation_start) for buffer in buffers)


def register_parts(
    kind: Union[type, str],
    parts: Callable[[Any], Iterable[object]],
    *,
    shape: Optional[Callable[[Any], Sequence[int]]] = None,
) -> None:
    """Teach every size call what an instance of `kind`, or of a subclass, is made of.

    Of the registrations that fit an object, the latest wins.

    Args:
        kind: A class, or its dotted name, which imports nothing.
        parts: Gives an instance's tensors and containers. If it lists the instance itself, that
            counts as it would with no registration.
        shape: Gives a packed tensor's logical shape, for `numel` and `dense_bytes`.

    >>> class Packed:
    ...     codes, scales = np.zeros(8, "uint8"), np.zeros(1, "float32")
    >>> compat.register_parts(Packed, lambda p: [p.codes, p.scales], shape=lambda p: (4, 4))
    >>> compat.byte_size(Packed()), compat.numel(Packed())
    (12, 16)
    """
    from . import registry

    registry.register(kind, parts, shape)
