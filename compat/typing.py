"""The aliases that public signatures use, for annotating your own code."""

from ._clipping.shards import Parameters, Tensors
from ._core.annotations import Group, NormType, Overflow, Policy, Status, Target, Underflow, Unknown
from ._versions.version import Bound

__all__ = ["Bound", "Group", "NormType", "Overflow", "Parameters", "Policy", "Status", "Target"]
__all__ += ["Tensors", "Underflow", "Unknown"]
