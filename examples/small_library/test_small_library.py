import pytest
import torch
from small_library import rms_norm


def test_rms_norm():
    assert rms_norm(torch.tensor([1.0, 7.0])).numpy() == pytest.approx([0.2, 1.4])
