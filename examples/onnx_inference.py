"""Doubles and torch tensors, fed to a model that takes floats."""

from pathlib import Path

import numpy as np
import onnxruntime
import torch

import compat

MODEL = str(Path(__file__).with_name("twice.onnx"))  # y = x + x, for float x of any shape

try:
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
except TypeError:  # the oldest releases have no `providers`
    session = onnxruntime.InferenceSession(MODEL)

for name, value in [
    ("doubles", np.array([0.5, 1.5])),
    ("a Python number", 4),
    ("a transposed tensor", torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True).t()),
    ("too large for a float", [1e40]),
]:
    try:
        [result] = session.run(None, compat.coerce_feeds(session, {"x": value}))
        print(f"{name}: {result.tolist()}")
    except compat.CompatError as error:
        print(f"{name}: {error}")
