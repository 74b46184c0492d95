"""The tensors that `numel` and `dense_bytes` add up for a module or a collection."""

from __future__ import annotations

from collections import abc
from typing import Any, Callable, Hashable

from .._core.limits import MAX_ITEMS, read_all
from .._core.loaded import is_instance, is_tensor
from .._errors import CompatError, CompatValueError
from . import packed, shards, walk


def distinct_tensors(
    root: Any, has_members: Callable[[object], bool], numel: Callable[[Any], int]
) -> tuple[list[Any], dict[int, shards.Whole]]:
    """Each tensor once, and what the modules among the members tell of their parameters."""
    if is_instance(root, "torch.nn", "Module"):
        return _weights_of(root, numel)
    tensors: dict[Hashable, Any] = {}
    known: dict[int, shards.Whole] = {}
    queue, seen, read = [root], set(), 0
    for item in queue:  # the queue only grows, so that no identity is reused
        if item is None or id(item) in seen:
            continue
        seen.add(id(item))
        if not has_members(item):
            tensors.setdefault(_tie_of(item), item)
        elif is_instance(item, "torch.nn", "Module"):
            weights, wholes = _weights_of(item, numel)
            known.update(wholes)
            queue += weights
        elif isinstance(item, abc.Iterator):
            items = read_all(item)
            read += len(items)
            if read > MAX_ITEMS:  # iterators may give further iterators without end
                raise CompatValueError(f"the iterators gave over {MAX_ITEMS:,} items: pass a list")
            queue += items
        else:
            queue += item.values() if isinstance(item, dict) else item
    return list(tensors.values()), known


def _weights_of(
    module: Any, numel: Callable[[Any], int]
) -> tuple[list[Any], dict[int, shards.Whole]]:
    """A module's parameters. A packed layer has its words and its bias, and none of its scales."""
    wholes = shards.known_wholes(module)
    weights = {id(parameter): parameter for parameter in module.parameters()}
    for layer in module.modules():
        found = packed.words_of(layer, numel)
        if found is not None:
            for parameter in layer.parameters(recurse=False):
                weights.pop(id(parameter), None)
            weights.update((id(tensor), tensor) for tensor in [found.words, *packed.bias_of(layer)])
            wholes[id(found.words)] = shards.Whole(found.weights, None)
    return list(weights.values()), wholes


def _tie_of(value: Any) -> Hashable:
    """A key that tied weights share. A state dict has a new view of such a weight for each name."""
    try:
        buffers = tuple(walk.contents_of(value).buffers()) if is_tensor(value) else ()
    except CompatError:  # it has a size, though it hides its memory
        buffers = ()
    if not buffers or not all(buffer.run for buffer in buffers):
        return id(value)
    return tuple((part.space, part.start, part.run, part.steps) for part in buffers)
