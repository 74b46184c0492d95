"""The elements of a gradient that may be sparse."""

from __future__ import annotations

from typing import Any

from .._backends.torch import torch
from .._backends.torch.values import SPARSE_PARTS
from .norms import double_on, widened


def stored_values(tensor: Any) -> Any:
    """The dense tensor in which the elements are stored."""
    if tensor.layout is torch.strided:
        return tensor
    return getattr(tensor, SPARSE_PARTS[str(tensor.layout)][-1])()


def summed(tensor: Any) -> Any:
    """The tensor with one entry for each index: a copy in doubles, if it may repeat one."""
    if tensor.layout is not torch.sparse_coo or tensor.is_coalesced():
        return tensor
    return widened(tensor, double_on(tensor.device)).coalesce()


def summed_values(tensor: Any) -> Any:
    return tensor if tensor.layout is torch.strided else stored_values(summed(tensor))
