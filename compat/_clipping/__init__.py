"""Gradient norms and clipping. api.py loads no framework; the other modules import torch."""
