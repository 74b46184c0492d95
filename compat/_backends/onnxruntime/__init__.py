"""onnxruntime."""

from ..._features.selection import load as _load

_load("onnxruntime")  # so that a missing onnxruntime is a CompatError
