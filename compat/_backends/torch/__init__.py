"""torch. Tensors are typed `Any` here, since no one set of stubs describes every release."""

from ..._features.selection import load as _load

_load("torch")  # so that a missing torch is a CompatError
