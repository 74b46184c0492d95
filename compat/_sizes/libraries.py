"""Where other libraries keep their data. Each row is what `register_parts` takes.

A later row wins. An object that lists itself counts as it would with no row. Only here may a name
end in ".*", for every class of a package.
"""

from __future__ import annotations

import sys
from typing import Any, Callable, Iterable, Iterator

from .._core.loaded import is_instance, is_tensor


def nested(values: Iterable[object], depth: int = 3) -> Iterator[Any]:
    """The values, and what plain lists, tuples and dicts among them hold, a few levels deep."""
    for value in values:
        yield value
        if depth and type(value) is dict:
            yield from nested(value.values(), depth - 1)
        elif depth and (type(value) is list or type(value) is tuple):
            yield from nested(value, depth - 1)


def tensors_in(values: Iterable[object]) -> list[Any]:
    return list(filter(is_tensor, nested(values)))


def with_scales(partition: Any) -> list[Any]:
    """A ZeRO-3 partition, if there is one, and the tensors that quantizing it attaches to it."""
    if partition is None:
        return []
    return [partition, *tensors_in(vars(partition).values())]


# ZeRO-3 has no class of its own. A parameter's own data is empty unless it is gathered.
ZERO_3 = (
    "a DeepSpeed ZeRO-3 parameter",
    lambda p: [p, with_scales(p.ds_tensor), with_scales(getattr(p, "ds_secondary_tensor", None))],
    lambda p: p.ds_shape,
)


def _attributes(*but: str) -> Callable[[Any], list[object]]:
    """All of them, so that one which a new release adds is counted, or refused if unknown."""
    return lambda obj: [value for name, value in vars(obj).items() if name not in but]


def _with_packed_weights(module: Any) -> list[object]:
    return [module, *filter(_is_data, nested(vars(module).values()))]


def _is_data(value: object) -> bool:
    return is_tensor(value) or is_instance(value, "torch._C", "ScriptObject")


def _unpacked(packed: Any) -> list[object]:
    """A copy: torch shows packed weights in no other way."""
    if "unpack" in packed._method_names():  # on torch 1.6, hasattr would raise
        return [packed.unpack()]
    return [packed.__getstate__()]


def _with_constants(module: Any) -> Iterator[object]:
    """Freezing moves a script module's weights into its graphs."""
    yield module
    for name in module._c._method_names():
        for node in module._c._get_method(name).graph.findAllNodes("prim::Constant"):
            if any(word in str(node.output().type()) for word in ("Tensor", "torch.classes")):
                yield node.output().toIValue()
    attributes = sys.modules["torch"]._C._jit_debug_module_iterators(module._c)["named_attributes"]
    yield from (value for _, value in attributes if _is_packed(value))


def _is_packed(value: Any) -> bool:
    return is_instance(value, "torch._C", "ScriptObject") and not is_instance(
        value, "torch._C", "ScriptModule"
    )


def _with_shards(module: Any) -> Iterator[object]:
    """While FSDP2 has a module's parameters gathered, it keeps their shards aside."""
    yield module
    state = module._get_fsdp_state()
    groups = getattr(state, "_fsdp_param_groups", None)
    if groups is None:  # early releases have one group at most
        groups = filter(None, [state._fsdp_param_group])
    for group in groups:
        for each in group.fsdp_params:
            yield each.sharded_param, each.all_gather_outputs
            yield getattr(each, "_sharded_post_forward_param_data", None)


def _as_tensor(storage: Any) -> list[object]:
    torch = sys.modules["torch"]
    raw = getattr(storage, "_untyped_storage", getattr(storage, "_storage", storage))
    if "Untyped" in type(raw).__name__:
        return [torch.empty(0, dtype=torch.uint8, device=raw.device).set_(raw)]
    # Up to torch 1.11 each dtype has a storage class, and a tensor class to match.
    tensor_class = type(raw).__name__.replace("Storage", "Tensor")
    return [getattr(sys.modules[type(raw).__module__], tensor_class)(raw)]


LIBRARIES: list[tuple[Any, ...]] = [
    ("torch.storage._StorageBase", _as_tensor),
    ("torch.storage.TypedStorage", _as_tensor),
    ("torch.storage._TypedStorage", _as_tensor),
    ("torch._C.ScriptObject", _unpacked),
    ("torch.jit.RecursiveScriptModule", _with_constants),
    ("torch.jit.TracedModule", lambda m: [m, vars(m).get("_actual_script_module")]),
    *(
        (f"torch.{package}.quantized.*", _with_packed_weights)
        for package in ("nn", "ao.nn", "ao.nn.sparse")
    ),
    ("torch.distributed.GradBucket", lambda bucket: [bucket.buffer()]),
    ("torch.distributed.FSDPModule", _with_shards),
    ("torch.distributed.optim.ZeroRedundancyOptimizer", lambda o: [o, o.optim]),
    ("fairscale.optim.OSS", lambda o: [o, o.optim]),
    (
        "bitsandbytes.nn.Params4bit",
        lambda p: [p, p.quant_state],
        lambda p: p.shape if p.quant_state is None else p.quant_state.shape,
    ),
    ("bitsandbytes.functional.QuantState", lambda s: [s.absmax, s.code, s.offset, s.state2]),
    ("bitsandbytes.nn.Int8Params", lambda p: [p, p.SCB]),
    # The first forward pass moves the statistics from the weight to its module.
    ("bitsandbytes.nn.Linear8bitLt", lambda m: [m, m.state.CB, m.state.SCB]),
    ("hqq.core.quantize.HQQLinear", _with_packed_weights),  # its codes may be typed as floats
    ("tensordict.LazyStackedTensorDict", lambda stack: stack.tensordicts),
    ("tensordict._CustomOpTensorDict", lambda view: [view._source]),
    ("tensordict._SubTensorDict", lambda view: [view._source]),
    ("tensordict.TensorClass", lambda c: [c._tensordict, c._non_tensordict]),
    (
        "transformers.cache_utils.*",
        _attributes("prefetch_stream", "config", "optimizer", "qtype", "quantizer"),
    ),
    ("torchrec.JaggedTensor", _attributes()),
    ("torchrec.KeyedJaggedTensor", _attributes()),
    ("torchrec.KeyedTensor", _attributes()),
]
