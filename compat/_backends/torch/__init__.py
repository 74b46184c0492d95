"""torch, and what this release has. Import it from here: a missing one is a CompatError."""

from typing import TYPE_CHECKING

from ..._features.selection import Features, load

__all__ = ["has", "torch"]

if TYPE_CHECKING:
    import torch
else:
    torch = load("torch")

has = Features("torch")
