"""Real ranks, over gloo or with `--device cuda` over NCCL. The checks are in tests/scripts."""

import pytest

from helpers import device_for_ranks, run_on_ranks
from releases import needs, require

require("torch")
pytestmark = pytest.mark.slow


@pytest.fixture
def on_ranks(tmp_path):
    def run(count, script, *arguments):
        run_on_ranks(count, script, tmp_path, *arguments, device=device_for_ranks(count))

    return run


def test_shards(on_ranks):
    on_ranks(2, "group_norms.py")


def test_dtensors(on_ranks):
    needs("DTensor")
    on_ranks(2, "dtensor_norms.py")


def test_random_layouts(on_ranks):
    on_ranks(4, "random_layouts.py")


def test_ranks_stay_in_step(on_ranks):
    on_ranks(4, "ranks_in_step.py")


def test_recipes(on_ranks):
    on_ranks(4, "recipes.py")


def test_a_transformer_trains_as_in_one_process(on_ranks):
    on_ranks(4, "training.py", "eager")


def test_a_transformer_trains_with_a_grad_scaler(on_ranks):
    needs("GradScaler on the CPU")
    on_ranks(4, "training.py", "scaled")


def test_a_transformer_trains_with_one_compiled_clip(on_ranks):
    needs("torch.compile")
    on_ranks(4, "training.py", "compiled")


def test_compiled_calls_follow_their_groups(on_ranks):
    needs("traced clipping")
    on_ranks(4, "compiled_groups.py")


def test_fsdp_layouts(on_ranks):
    needs("FSDP on the CPU")
    on_ranks(4, "fsdp_layouts.py")


def test_clamping_partial_gradients(on_ranks):
    needs("DTensor")
    on_ranks(2, "partial_clamp.py")
