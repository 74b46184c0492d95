"""What kind of value is this? Answered without importing a framework that isn't loaded.

Everything here must trace under torch.compile. On torch 2.1 that rules out `type()` of a computed
tensor, so `__class__` is used.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from .annotations import ShardedTensor, Tensor

if TYPE_CHECKING:
    from typing_extensions import TypeIs

ORT = "onnxruntime"
_ORT_NATIVE = "onnxruntime.capi.onnxruntime_pybind11_state"


def is_instance(x: object, module: str, name: str) -> bool:
    """`isinstance`, against a class from a module that may be unloaded, too old or mocked."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and (x.__class__ is kind or isinstance(x, kind))


def is_tensor(x: object) -> TypeIs[Tensor]:
    return is_instance(x, "torch", "Tensor")


def plain_tensor_types() -> tuple[object, object]:
    """Tensor and Parameter, each of which is None until torch is loaded."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return tensor, getattr(sys.modules.get("torch.nn"), "Parameter", None)


def is_partitioned(tensor: object) -> bool:
    """DeepSpeed's ZeRO-3 leaves a parameter's class as it is, so only an attribute tells."""
    return hasattr(tensor, "ds_tensor")


def is_sharded_tensor(x: object) -> TypeIs[ShardedTensor]:
    """ShardedTensor is no subclass of Tensor up to torch 1.12."""
    return is_instance(x, "torch.distributed._shard.sharded_tensor", "ShardedTensor")


def is_ort_value(x: object) -> bool:
    return any(
        is_instance(x, module, name)
        for module in (ORT, _ORT_NATIVE)
        for name in ("OrtValue", "SparseTensor")
    )


class DenseShortcut:
    """The exact tensor types whose size can be read with no dispatch. Selection sets them."""

    def __init__(self) -> None:
        self.strided: object = None
        self.close()

    def open(self, tensor: type, parameter: type, strided: object) -> None:
        self.strided = strided
        self.tensor: object = tensor
        self.parameter: object = parameter

    def close(self) -> None:
        # Two distinct classes when closed as when open, since it may open during a trace.
        self.tensor = type("NoTensor", (), {})
        self.parameter = type("NoParameter", (), {})


shortcut = DenseShortcut()
