"""What kind of value is this? Answered without importing a framework that isn't loaded.

Everything here must trace under torch.compile. On torch 2.1 that rules out `type()` of a computed
tensor, so `__class__` is used.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Iterable

from .annotations import ShardedTensor, Tensor

if TYPE_CHECKING:
    from typing_extensions import TypeIs

ORT = "onnxruntime"
_ORT_NATIVE = "onnxruntime.capi.onnxruntime_pybind11_state"


def member(module: str, name: str) -> object:
    """An attribute of a module, or None if that is not imported."""
    # The f-string makes the key a plain constant. Given a global's value as a missing key, torch
    # 2.13 watches all of sys.modules, and compiles again after any import: see
    # `install_dict_contains_guard` in
    # https://github.com/pytorch/pytorch/blob/v2.13.0/torch/_dynamo/variables/dicts.py
    return getattr(sys.modules.get(f"{module}"), name, None)


def is_instance(x: object, module: str, name: str) -> bool:
    """`isinstance`, for a class whose module may be not imported, too old for it, or a mock."""
    kind = member(module, name)
    return isinstance(kind, type) and (x.__class__ is kind or isinstance(x, kind))


def is_subclass(kind: type, module: str, name: str) -> bool:
    """`issubclass`, for a base whose module may be not imported, too old for it, or a mock."""
    base = member(module, name)
    return isinstance(base, type) and issubclass(kind, base)


def instances(items: Iterable[object], module: str, name: str) -> list[Any]:
    """The items for which `is_instance` holds. This is quick if the module is not imported."""
    kind = member(module, name)
    if not isinstance(kind, type):
        return []
    return [item for item in items if isinstance(item, kind)]


def is_tensor(x: object) -> TypeIs[Tensor]:
    return is_instance(x, "torch", "Tensor")


def plain_tensor_types() -> tuple[object, object]:
    """Tensor and Parameter, each of which is None until torch is loaded."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor, getattr(sys.modules.get("torch.nn"), "Parameter", None)


def is_partitioned(tensor: object) -> bool:
    """Whether DeepSpeed's ZeRO-3 has split this parameter. It marks one with `ds_tensor`."""
    return hasattr(tensor, "ds_tensor")


def is_sharded_tensor(x: object) -> TypeIs[ShardedTensor]:
    """Whether this is a ShardedTensor, which up to torch 1.12 is no subclass of Tensor."""
    return is_instance(x, "torch.distributed._shard.sharded_tensor", "ShardedTensor")


def is_ort_value(x: object) -> bool:
    return any(
        is_instance(x, module, name)
        for module in (ORT, _ORT_NATIVE)
        for name in ("OrtValue", "SparseTensor")
    )


class DenseShortcut:
    """The exact tensor classes whose size `byte_size` and its like read without a backend.

    The benchmark of those calls needs this: finding the backend costs several times the answer.
    The shortcut opens when torch's backend loads, on a release that has `Tensor.itemsize`.
    """

    def __init__(self) -> None:
        self.strided: object = None
        self.close()

    def open(self, torch: Any) -> None:
        self.strided = torch.strided
        self.tensor: object = torch.Tensor
        self.parameter: object = torch.nn.Parameter

    def close(self) -> None:
        # The shortcut may open in the middle of a trace. A compiler then expects what it saw
        # before, which is two distinct classes, so None will not do.
        self.tensor = type("NoTensor", (), {})
        self.parameter = type("NoParameter", (), {})


shortcut = DenseShortcut()
