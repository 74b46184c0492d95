from pathlib import Path

import pytest

from helpers import run_on_ranks

CLIPPING = ["fsdp2", "hsdp", "torchtitan", "oss", "zero2", "zero_trainings"]
SIZES = ["zero3_sizes", "optimizer_sizes", "fsdp2_sizes", "bucket_sizes"]


@pytest.mark.parametrize("case", CLIPPING + SIZES)
def test_on_four_ranks(case, tmp_path):
    run_on_ranks(4, Path(__file__).with_name("trainers.py"), tmp_path, case)
