"""From any object to the dense parts that it is made of."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Iterable

from .._backends.dispatch import find_backend
from .._core.limits import MAX_ITEMS, bounded
from .._core.loaded import is_partitioned, is_sharded_tensor, is_tensor, plain_tensor_types
from .._errors import CompatTypeError, CompatValueError, check_choice, type_name
from .._scalars.reading import read_flag
from . import containers, registry
from .containers import is_subclass

if TYPE_CHECKING:
    from .._backends.dispatch import Backend
    from .._core.buffers import Buffer
    from .ranges import Spans

_Visit = Callable[[Any], None]


def buffers_of(root: object) -> list[Buffer]:
    return [backend.locate(part) for backend, part in parts_of(root)]


def parts_of(root: object) -> list[tuple[Backend, Any]]:
    return _walked(root, "raise", False, None)


def spans_and_buffers(root: object, unknown: str, gradients: bool) -> tuple[Spans, list[Buffer]]:
    """`buffers_of`, but most plain tensors come as bare spans, at half the cost."""
    spans: Spans = {}
    parts = _walked(root, unknown, read_flag(gradients, "gradients"), spans)
    return spans, [backend.locate(part) for backend, part in parts]


def _walked(
    root: Any, unknown: str, gradients: bool, spans: Spans | None
) -> list[tuple[Backend, Any]]:
    check_choice("mode for unknown objects", unknown, ("raise", "ignore", "walk"))
    kind: Any = type(root)
    if hasattr(kind, "__next__"):  # such as model.parameters(); a nested one is not used up
        root = list(bounded(root))
    elif containers.is_setting(kind):
        backend = find_backend(root)  # a numpy scalar is a value, unless it is in a container
        if backend is not None:
            return [(backend, part) for part in backend.parts(root)]
        if unknown == "raise":
            _refuse(root)
    return _Walk(unknown, gradients, spans).run(root)


class _Walk:
    """A queue, since containers may nest deeper than Python can recurse."""

    def __init__(self, unknown: str, gradients: bool, spans: Spans | None) -> None:
        self._spans = spans
        self._unknown = unknown
        self._gradients = gradients
        self._found: list[tuple[Backend, Any]] = []
        self._queue: list[Any] = []  # it only grows, so each object stays alive and keeps its id
        self._made_up = 0  # items from code that could go on making more

    def run(self, root: object) -> list[tuple[Backend, Any]]:
        visits: dict[type, _Visit] = {}
        seen = set()
        self._queue.append(root)
        for item in self._queue:
            identity = id(item)
            if identity not in seen:
                seen.add(identity)
                kind = type(item)
                (visits.get(kind) or visits.setdefault(kind, self._visit_for(item)))(item)
        return self._found

    def _visit_for(self, example: object) -> _Visit:
        """What to do with each object of the example's type."""
        kind: Any = type(example)
        entry = None if kind in plain_tensor_types() else registry.entry_for_type(kind)
        if entry is None and containers.is_setting(kind):
            return lambda setting: None
        backend = find_backend(example) if _may_be_value(kind) else None
        by_default = self._measurer(backend, example) if backend else self._opener(kind)
        if entry is None:
            return by_default
        extra = self._attribute_opener(kind)

        def visit_registered(item: object) -> None:
            extra(item)
            if is_tensor(item):
                self._add_gradients(item)
            for part in self._counted(entry.parts_of(item), item):
                if part is item or _is_own_data(part, item):
                    by_default(part)
                else:
                    self._queue.append(part)

        return visit_registered

    def _measurer(self, backend: Backend, example: object) -> _Visit:
        is_torch = is_tensor(example) and not is_sharded_tensor(example)
        is_parameter = is_torch and is_subclass(type(example), "torch.nn", "Parameter")
        has_extras = self._unknown == "walk" or (is_torch and self._gradients)
        open_attributes = self._attribute_opener(type(example))

        def measure(value: Any) -> None:
            try:
                parts = backend.parts(value)
            except CompatTypeError:  # a wrapper that hides its contents is an unknown object
                if self._unknown == "raise":
                    raise
                parts = []
            for part in parts:
                if part is value or not registry.is_registered_type(type(part)):
                    self._found.append((backend, part))
                else:
                    self._queue.append(part)
            if is_parameter and is_partitioned(value):
                self._queue += registry.zero_3.parts_of(value)
            if has_extras:
                open_attributes(value)
                if is_torch:
                    self._add_gradients(value)

        is_plain = type(example) in plain_tensor_types()
        if is_plain and not has_extras and self._spans is not None:
            return _span_adder(self._spans, otherwise=measure)
        return measure

    def _add_gradients(self, tensor: Any) -> None:
        if self._gradients and tensor.is_leaf:
            self._queue += [tensor.grad, vars(tensor).get("main_grad")]

    def _attribute_opener(self, kind: type) -> _Visit:
        if self._unknown != "walk":
            return lambda item: None
        read = containers.attribute_reader(kind)
        return lambda item: self._queue.extend(read(item))

    def _opener(self, kind: type) -> _Visit:
        openers = containers.openers(kind, will_walk=self._unknown == "walk")
        if not openers and self._unknown == "raise":
            return _refuse
        is_endless = not containers.is_stored(kind) and hasattr(kind, "__iter__")

        def open_container(item: object) -> None:
            for opener in openers:
                try:
                    self._queue += self._counted(opener(item), item) if is_endless else opener(item)
                except (AttributeError, KeyError) as error:
                    raise CompatTypeError(
                        f"this {type_name(item)} lacks what its base class holds ({error!r}): "
                        "describe it with register_parts"
                    ) from error

        return open_container

    def _counted(self, items: Iterable[object], source: object) -> list[object]:
        listed = list(bounded(items))
        self._made_up += len(listed)
        if self._made_up > MAX_ITEMS:
            raise CompatValueError(
                f"{type_name(source)} and its like gave over {MAX_ITEMS:,} items: "
                "measure it in parts, or pass lists and dicts"
            )
        return listed


def _span_adder(spans: Spans, otherwise: _Visit) -> _Visit:
    from .._backends.torch.reading import quick_extent
    from .._backends.torch.values import describe

    lists: dict[object, list[tuple[int, int]] | None] = {}

    def add_span(tensor: Any) -> None:
        extent = quick_extent(tensor)
        if extent is None or is_partitioned(tensor):
            return otherwise(tensor)
        key = tensor.is_cpu or tensor.device, tensor.dtype
        if key not in lists:
            dtype = describe(tensor.dtype)  # a quantized tensor is packed, or has more parts
            label = str(tensor.device), dtype.name
            lists[key] = None if tensor.is_quantized else spans.setdefault(label, [])
        extents = lists[key]
        return otherwise(tensor) if extents is None else extents.append(extent)

    return add_span


def _may_be_value(kind: type) -> bool:
    """Finding a backend reads `__class__`, which a proxy computes."""
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    return not packages.isdisjoint(("torch", "numpy", "onnxruntime"))


def _is_own_data(part: Any, owner: Any) -> bool:
    """Whether this is `owner.data` or the like, which torch gives the owner's class."""
    if type(part) is not type(owner) or not is_tensor(part):
        return False
    return not vars(part) or part.data_ptr() == owner.data_ptr() != 0


def _refuse(item: object) -> None:
    raise CompatTypeError(
        f"cannot tell what memory a {type_name(item)} refers to: describe it with register_parts, "
        "or give total_bytes unknown='walk' or unknown='ignore'"
    )
