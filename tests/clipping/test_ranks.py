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


def test_recipes(tmp_path):
    run_on_ranks(4, "recipes.py", tmp_path)


def test_a_transformer_trains_as_in_one_process(tmp_path):
    run_on_ranks(4, "training.py", tmp_path, "eager")


def test_a_transformer_trains_with_a_grad_scaler(tmp_path):
    needs("GradScaler on the CPU")
    run_on_ranks(4, "training.py", tmp_path, "scaled")


def test_a_transformer_trains_with_one_compiled_clip(tmp_path):
    needs("torch.compile")
    run_on_ranks(4, "training.py", tmp_path, "compiled")


def test_compiled_calls_follow_their_groups(tmp_path):
    needs("traced clipping")
    run_on_ranks(4, "compiled_groups.py", tmp_path)


def test_fsdp_layouts(tmp_path):
    needs("FSDP on the CPU")
    run_on_ranks(4, "fsdp_layouts.py", tmp_path)


def test_clamping_partial_gradients(tmp_path):
    needs("DTensor")
    run_on_ranks(2, "partial_clamp.py", tmp_path)
