"""Everything that knows a framework. Modules that import one load only when it is needed."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    # For annotations in the layers above, which may not import a framework themselves.
    from typing import Any

    import numpy
    import torch

    Tensor = torch.Tensor
    TorchDType = torch.dtype
    NumpyDType = numpy.dtype[Any]
