"""The row of changes.toml about `providers`, shown on the installed release."""

import pytest

import onnx_models
from compat._cli.releases.changes import changes
from helpers import quietly
from releases import require

ort = require("onnxruntime")


@pytest.mark.needs("OrtValue")
def test_a_session_with_no_providers_on_a_build_with_several(monkeypatch):
    """A build for a GPU differs in the list that it gives here."""
    [row] = [row for row in changes() if row.name == "onnxruntime.InferenceSession"]
    model = onnx_models.identity(onnx_models.FLOAT)._model_bytes
    several = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(ort.capi._pybind_state, "get_available_providers", lambda: several)
    has_raised = False
    try:
        with quietly():
            ort.InferenceSession(model)
    except ValueError as error:
        has_raised = "providers" in str(error)
    assert has_raised == (ort.__version__ in list(row.releases))
