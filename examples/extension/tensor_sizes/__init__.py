import torch  # noqa: F401  It loads the libraries that the extension links to.

import compat.build

from ._built import TORCH

compat.build.check_runtime("torch", TORCH)

from ._native import byte_size, element_size, torch_code  # noqa: E402

__all__ = ["byte_size", "element_size", "torch_code"]
