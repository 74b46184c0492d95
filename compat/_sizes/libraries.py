"""Where other libraries keep their data, where torch's own calls do not look.

Each row of `LIBRARIES` has the arguments of a `register_parts` call, and a later row wins. An
object that lists itself among its parts also counts as it would with no row. Only in this table may
a name end in ".*", which stands for every class of a package.
"""

from __future__ import annotations

import sys
from typing import Any, Callable, Iterable, Iterator, NamedTuple

from .._core.loaded import is_instance, is_subclass, is_tensor
from .._core.trainers import fsdp2_groups


class Gradient(NamedTuple):
    """A part that counts only in a total with `gradients=True`."""

    tensor: object


def _nested(values: Iterable[object], depth: int = 3) -> Iterator[Any]:
    """The values, and what plain lists, tuples and dicts among them hold, a few levels deep."""
    for value in values:
        yield value
        if depth and type(value) is dict:
            yield from _nested(value.values(), depth - 1)
        elif depth and (type(value) is list or type(value) is tuple):
            yield from _nested(value, depth - 1)


def _tensors_on(holder: object) -> list[Any]:
    """The tensors in an object's attributes."""
    return list(filter(is_tensor, _nested(vars(holder).values())))


def placeholders(kind: type) -> tuple[str, ...]:
    """The attributes of a class whose meta tensors only record shapes, and are never allocated.

    https://github.com/deepspeedai/DeepSpeed/blob/master/deepspeed/runtime/zero/stage_1_and_2.py
    """
    if is_subclass(kind, "deepspeed.runtime.zero.stage_1_and_2", "DeepSpeedZeroOptimizer"):
        return ("round_robin_bit16_meta",)
    return ()


def with_scales(partition: Any) -> list[Any]:
    """A ZeRO-3 partition, if there is one, and the scales that a quantized partition carries."""
    if partition is None:
        return []
    return [partition, *_tensors_on(partition)]


# ZeRO-3's parameters have no class of their own, so this row stands outside the table. Such a
# parameter's own data is empty, unless it is gathered.
ZERO_3 = (
    "a DeepSpeed ZeRO-3 parameter",
    lambda p: [p, with_scales(p.ds_tensor), with_scales(getattr(p, "ds_secondary_tensor", None))],
    lambda p: p.ds_shape,
)


def _attributes(*but: str) -> Callable[[Any], list[object]]:
    """Parts for an object that is made of all its attributes, apart from those named.

    An attribute that a new release of the library adds is then counted, or refused if unknown.
    """
    return lambda obj: [value for name, value in vars(obj).items() if name not in but]


def _with_packed_weights(module: Any) -> list[object]:
    """A quantized module keeps its weights in a ScriptObject, which only torch can open."""
    return [module, *filter(_is_packed, _nested(vars(module).values()))]


def _unpacked(packed: Any) -> list[object]:
    """A copy of packed weights. torch shows them in no other way."""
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


def _with_fsdp2_buffers(module: Any) -> Iterator[object]:
    """FSDP2 keeps each parameter both sharded and gathered, and the module shows only one form.

    https://github.com/pytorch/pytorch/blob/v2.13.0/torch/distributed/fsdp/_fully_shard/_fsdp_param.py
    """
    yield module
    for group in fsdp2_groups(module._get_fsdp_state()):
        for record in group.fsdp_params:
            yield record.sharded_param, record.all_gather_outputs
            yield getattr(record, "_unsharded_param", None)
            yield getattr(record, "_sharded_post_forward_param_data", None)
            yield Gradient(record.unsharded_accumulated_grad)
            yield Gradient(getattr(group, "_partial_reduce_output", None))


def _with_flat_buffers(wrapper: Any) -> Iterator[object]:
    """An FSDP wrapper keeps the shard and the gathered weights on each flat parameter.

    https://github.com/pytorch/pytorch/blob/v2.13.0/torch/distributed/fsdp/_flat_param.py
    """
    yield wrapper
    for flat in wrapper.params:
        yield flat
        for name, value in vars(flat).items():
            if is_tensor(value):
                yield Gradient(value) if "grad" in name else value


def _as_tensor(storage: Any) -> list[object]:
    """A tensor that views all of a storage, with no copy."""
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
    ("torch.distributed.FSDPModule", _with_fsdp2_buffers),
    ("torch.distributed.fsdp.FullyShardedDataParallel", _with_flat_buffers),
    ("fairscale.nn.data_parallel.FullyShardedDataParallel", _with_flat_buffers),
    ("deepspeed.runtime.zero.IPGBucket", _tensors_on),
    ("deepspeed.runtime.zero.IPGBucketZ3", _tensors_on),
    (
        "bitsandbytes.nn.Params4bit",
        lambda p: [p, p.quant_state],
        lambda p: p.shape if p.quant_state is None else p.quant_state.shape,
    ),
    ("bitsandbytes.functional.QuantState", lambda s: [s.absmax, s.code, s.offset, s.state2]),
    ("bitsandbytes.nn.Int8Params", lambda p: [p, p.SCB]),
    # bitsandbytes' first forward pass moves the statistics from the weight to its module.
    ("bitsandbytes.nn.Linear8bitLt", lambda m: [m, m.state.CB, m.state.SCB]),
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
