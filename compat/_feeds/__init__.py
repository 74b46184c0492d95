"""onnxruntime feeds. api.py loads no framework; the other modules do."""
