"""What this release of onnxruntime has. A missing one is a CompatError."""

from ..._features.selection import Features

has = Features("onnxruntime")
