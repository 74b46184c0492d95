"""From any object to the dense parts that it is made of."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

from .._backends.dispatch import Backend, backend_for, find_backend
from .._core.buffers import Buffer, Extents
from .._core.limits import MAX_ITEMS, bounded, read_all
from .._core.loaded import is_partitioned, is_sharded_tensor, is_tensor, plain_tensor_types
from .._errors import CompatTypeError, CompatValueError, check_choice, type_name
from .._scalars.reading import read_flag
from . import containers, registry
from .holders import Reference
from .libraries import Gradient


class _Rules(NamedTuple):
    """How to treat each object of one type."""

    entry: registry.Entry | None = None  # what `register_parts` says of the class
    backend: Backend | None = None  # for a tensor, an array or an OrtValue
    openers: list[containers.Opener] | None = None  # for a container; empty to count it as 0
    attributes: containers.Opener | None = None  # reads them too, under `unknown="walk"`
    is_lazy: bool = False  # the container makes its items on demand, and may never end
    is_tensor: bool = False


class Contents(NamedTuple):
    """The dense data that a walk found."""

    # Plain tensors stay whole, since the benchmark of totals needs them measured in bulk.
    plain_tensors: list[Any]
    other_parts: list[tuple[Backend, Any]]  # each with the backend that can measure it

    def parts(self) -> list[tuple[Backend, Any]]:
        """Every dense part, with its backend."""
        backends = map(backend_for, self.plain_tensors)
        pairs = zip(backends, self.plain_tensors)
        return [(b, part) for b, tensor in pairs for part in b.parts(tensor)] + self.other_parts

    def buffers(self) -> list[Buffer]:
        """Where each part lies in memory."""
        return [backend.locate(part) for backend, part in self.parts()]

    def extents_and_buffers(self) -> tuple[Extents, list[Buffer]]:
        """`buffers`, but contiguous plain tensors come as bare extents, at half the cost."""
        buffers = [backend.locate(part) for backend, part in self.other_parts]
        if not self.plain_tensors:
            return {}, buffers
        from .._backends.torch import reading

        extents, others = reading.quick_extents(self.plain_tensors)
        return extents, buffers + others


def contents_of(root: object, unknown: str = "raise", gradients: bool = False) -> Contents:
    """Follow an object to its tensors and arrays. The options are those of `total_bytes`."""
    check_choice("mode for unknown objects", unknown, ("raise", "ignore", "walk"))
    return _Walk(unknown, read_flag(gradients, "gradients")).run(root)


class _Walk:
    """One visit to each object. It uses a queue, as containers may nest too deeply to recurse."""

    def __init__(self, unknown: str, gradients: bool) -> None:
        self._unknown = unknown
        self._gradients = gradients
        self._found = Contents([], [])
        # The queue only grows, so that each object stays alive and no identity is reused.
        self._queue: list[Any] = []
        self._lazy_items = 0  # how many items lazy containers gave, which is capped
        self._submodules: dict[int, set[int]] = {}  # of each module that an attribute refers to

    def run(self, root: Any) -> Contents:
        kind: Any = type(root)
        if hasattr(kind, "__next__"):  # an iterator inside a container is refused, not used up
            root = read_all(root)
        elif containers.holds_no_tensors(kind):
            # A numpy scalar is a value, unless it is in a container.
            self._visit(root, _Rules(backend=find_backend(root)))
            return self._found
        follows_attributes = self._gradients or self._unknown == "walk"
        plain_types = plain_tensor_types()
        rules: dict[type, _Rules] = {}
        seen = set()
        self._queue.append(root)
        for item in self._queue:
            if id(item) in seen:
                continue
            seen.add(id(item))
            kind = type(item)
            if kind in plain_types and not follows_attributes and not is_partitioned(item):
                self._found.plain_tensors.append(item)
                continue
            if kind not in rules:
                rules[kind] = self._rules_for(item)
            self._visit(item, rules[kind])
        return self._found

    def _rules_for(self, example: object) -> _Rules:
        """The rules for every object of the example's class."""
        kind: Any = type(example)
        if kind is Gradient:
            return _Rules(openers=[iter] if self._gradients else [])
        if kind is Reference:
            return _Rules(openers=[self._followed])
        will_walk = self._unknown == "walk"
        entry = None
        if kind not in plain_tensor_types():
            entry = registry.entry_for_type(kind)
        if entry is None and containers.holds_no_tensors(kind):
            return _Rules(openers=[])
        backend = attributes = None
        if _may_be_value(kind):
            backend = find_backend(example)
        if will_walk and (entry or backend):
            attributes = containers.attribute_reader(kind)
        openers = containers.openers(kind, will_walk=will_walk) or None
        is_lazy = hasattr(kind, "__iter__") and not containers.is_stored(kind)
        is_torch = backend is not None and is_tensor(example) and not is_sharded_tensor(example)
        return _Rules(entry, backend, openers, attributes, is_lazy, is_torch)

    def _followed(self, reference: Reference) -> list[object]:
        """A layer that keeps `[model]` in an attribute does not hold the whole model."""
        holder, module = reference
        if id(module) not in self._submodules:
            self._submodules[id(module)] = set(map(id, module.modules()))
        return [] if id(holder) in self._submodules[id(module)] else [module]

    def _visit(self, item: Any, rules: _Rules) -> None:
        if rules.attributes is not None:
            self._queue += rules.attributes(item)
        entry = rules.entry
        if rules.is_tensor:
            if self._gradients and item.is_leaf:
                self._queue += [item.grad, vars(item).get("main_grad")]
            if is_partitioned(item):
                self._queue += registry.zero_3.parts_of(item)
        if entry is None:
            self._add(item, rules)
            return
        for part in self._counted(entry.parts_of(item), item):
            if part is item or _is_own_data(part, item):
                self._add(part, rules)
            else:
                self._queue.append(part)

    def _add(self, item: Any, rules: _Rules) -> None:
        """Count an object as it would count with no registration."""
        if rules.backend is not None:
            self._add_value(item, rules.backend)
        elif rules.openers is not None:
            for opener in rules.openers:
                self._add_items(item, opener, rules.is_lazy)
        elif self._unknown == "raise":
            raise CompatTypeError(
                f"cannot tell what memory a {type_name(item)} refers to: describe it with "
                "register_parts, or give total_bytes unknown='walk' or unknown='ignore'"
            )

    def _add_value(self, value: Any, backend: Backend) -> None:
        try:
            parts = backend.parts(value)
        except (CompatTypeError, CompatValueError) as error:
            # An opaque wrapper, a lazy parameter or an array of strings is an unknown object.
            if self._unknown == "raise" and is_tensor(value):
                way_out = 'To count it as 0 in a total, pass unknown="ignore"'
                raise type(error)(f"{error}. {way_out}") from None
            if self._unknown == "raise":
                raise
            if self._unknown == "walk" and str(getattr(value, "dtype", "")) == "object":
                self._queue += self._counted(value.flat, value)
            return
        for part in parts:
            if part is value or not registry.is_registered_type(type(part)):
                self._found.other_parts.append((backend, part))
            else:
                self._queue.append(part)

    def _add_items(self, container: object, opener: containers.Opener, is_lazy: bool) -> None:
        try:
            items = opener(container)
            self._queue += self._counted(items, container) if is_lazy else items
        except (AttributeError, KeyError) as error:
            raise CompatTypeError(
                f"this {type_name(container)} lacks what its base class holds ({error!r}): "
                "describe it with register_parts"
            ) from error

    def _counted(self, items: Iterable[object], source: object) -> list[object]:
        """The items as a list. Endless containers could also be many short ones, so count all."""
        listed = list(bounded(items))
        self._lazy_items += len(listed)
        if self._lazy_items > MAX_ITEMS:
            raise CompatValueError(
                f"{type_name(source)} and its like gave over {MAX_ITEMS:,} items: "
                "measure it in parts, or pass lists and dicts"
            )
        return listed


def _may_be_value(kind: type) -> bool:
    """Whether the class derives from a framework's.

    Ask this before `find_backend`, which reads `__class__`, and so would run a proxy's code.
    """
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    return not packages.isdisjoint(("torch", "numpy", "onnxruntime"))


def _is_own_data(part: Any, owner: Any) -> bool:
    """Whether the part is `owner.data` or the like. That has the owner's class, so following it
    as a registered object would never end.
    """
    if type(part) is not type(owner) or not is_tensor(part):
        return False
    return not vars(part) or part.data_ptr() == owner.data_ptr() != 0
