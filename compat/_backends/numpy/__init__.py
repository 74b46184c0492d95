"""numpy arrays, which are also how onnxruntime takes its feeds."""
