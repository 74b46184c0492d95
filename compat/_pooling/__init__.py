"""Power-average pooling. api.py loads no framework."""
