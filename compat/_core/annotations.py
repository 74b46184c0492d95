"""The types that signatures use. At run time, a framework's type stands as `Any`."""

import sys
from typing import TYPE_CHECKING, Any, Sequence, SupportsFloat, Union

if TYPE_CHECKING:
    import numpy
    import torch
    import torch.distributed.device_mesh

    Tensor = torch.Tensor
    Module = torch.nn.Module
    Device = torch.device
    TorchDType = torch.dtype
    ProcessGroup = torch.distributed.ProcessGroup
    DeviceMesh = torch.distributed.device_mesh.DeviceMesh
    Array = numpy.ndarray[Any, Any]
    NumpyDType = numpy.dtype[Any]
else:
    Tensor = Module = Device = TorchDType = ProcessGroup = DeviceMesh = Array = NumpyDType = Any

if sys.version_info >= (3, 8):
    from typing import Literal

    Policy = Literal["newest", "base", "strict"]
    Status = Literal["ok", "missing", "mocked", "broken", "conflicting"]
    Unknown = Literal["raise", "ignore", "walk"]
    Overflow = Literal["raise", "saturate"]
    Underflow = Literal["zero", "raise", "saturate"]
    Target = Literal["torch", "numpy", "onnx", "onnxruntime"]
    NormType = Union[SupportsFloat, Literal["inf", "-inf"]]
else:
    Policy = Status = Unknown = Overflow = Underflow = Target = str
    NormType = Union[SupportsFloat, str]

# torch types `dist.group.WORLD` as possibly None, so None must pass wherever that does.
_OneGroup = Union[ProcessGroup, DeviceMesh, None]
Group = Union[_OneGroup, Sequence[_OneGroup]]
Window = Union[int, Sequence[int]]
