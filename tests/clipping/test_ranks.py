"""Real gloo ranks. The checks are in tests/scripts."""

import pytest

from helpers import run_on_ranks
from releases import needs, require

require("torch")
pytestmark = pytest.mark.slow


def test_shards(tmp_path):
    run_on_ranks(2, "group_norms.py", tmp_path)


def test_dtensors(tmp_path):
    needs("DTensor")
    run_on_ranks(2, "dtensor_norms.py", tmp_path)


def test_random_layouts(tmp_path):
    run_on_ranks(4, "random_layouts.py", tmp_path)


def test_ranks_stay_in_step(tmp_path):
    run_on_ranks(4, "ranks_in_step.py", tmp_path)
