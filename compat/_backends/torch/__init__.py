"""torch, and what the installed release has.

Importing torch from here makes its absence a CompatError.
"""

from typing import TYPE_CHECKING

from ..._features.selection import Selection, load

__all__ = ["has", "torch"]

if TYPE_CHECKING:
    import torch
else:
    torch = load("torch")

has = Selection("torch")
