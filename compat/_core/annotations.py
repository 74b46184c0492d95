"""Names for annotations, without importing `typing`, which costs more than this whole package.

For the same reason, modules that load with the package define their own TYPE_CHECKING.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import overload as overload

    import numpy
    import torch

    Tensor = torch.Tensor
    Device = torch.device
    TorchDType = torch.dtype
    NumpyDType = numpy.dtype[Any]
else:

    def overload(function):
        return function
