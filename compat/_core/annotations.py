"""The types that signatures use. At run time, a framework's type stands as `Any`."""

import sys
from typing import TYPE_CHECKING, Any, Sequence, SupportsFloat, Union

if TYPE_CHECKING:
    import numpy
    import torch
    import torch.distributed.tensor
    from torch.distributed._shard.sharded_tensor import api

    Tensor = torch.Tensor
    DTensor = torch.distributed.tensor.DTensor
    ShardedTensor = api.ShardedTensor
    Module = torch.nn.Module
    Device = torch.device
    TorchDType = torch.dtype
    ProcessGroup = torch.distributed.ProcessGroup
    DeviceMesh = torch.distributed.device_mesh.DeviceMesh
    NumpyDType = numpy.dtype[Any]
else:
    Tensor = DTensor = ShardedTensor = Module = Device = TorchDType = Any
    ProcessGroup = DeviceMesh = NumpyDType = Any

if sys.version_info >= (3, 8):
    from typing import Literal

    Policy = Literal["newest", "base", "strict"]
    Status = Literal["ok", "missing", "mocked", "broken", "conflicting"]
    Unknown = Literal["raise", "ignore", "walk"]
    Overflow = Literal["raise", "saturate"]
    Underflow = Literal["zero", "raise", "saturate"]
    Target = Literal["torch", "numpy", "onnx", "onnxruntime"]
    IntegerType = Literal["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
    NormType = Union[SupportsFloat, Literal["inf", "-inf"]]
else:
    Policy = Status = Unknown = Overflow = Underflow = Target = IntegerType = str
    NormType = Union[SupportsFloat, str]

# With None, since torch types `dist.group.WORLD` as possibly None.
_OneGroup = Union[ProcessGroup, DeviceMesh, None]
Group = Union[_OneGroup, Sequence[_OneGroup]]
Window = Union[int, Sequence[int]]
