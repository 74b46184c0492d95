"""What the installed release of onnxruntime has. Its absence is a CompatError."""

from ..._features.selection import Selection

has = Selection("onnxruntime")
