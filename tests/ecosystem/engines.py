"""Making a real DeepSpeed engine on the CPU."""

import deepspeed
import pytest
import torch

PRECISIONS = {
    "float32": {},
    "bfloat16": {"bf16": {"enabled": True}},
    "bfloat16 with float32 sums": {
        "bf16": {"enabled": True},
        "data_types": {"grad_accum_dtype": "fp32"},
    },
}
each_stage = pytest.mark.parametrize("stage", [0, 1, 2, 3], ids="ZeRO-{}".format)
each_zero = pytest.mark.parametrize("stage", [1, 2, 3], ids="ZeRO-{}".format)


def engine_for(model, stage, *, offload=False, optimizer=None, zero=(), **settings):
    """DeepSpeed's own clipping is at its default of 1, unless the settings say otherwise."""
    zero = {"stage": stage, "reduce_bucket_size": 1000, **dict(zero)}
    if offload:
        zero["offload_optimizer"] = {"device": "cpu"}
    config = {
        "train_micro_batch_size_per_gpu": 5,
        "zero_allow_untested_optimizer": True,
        "zero_force_ds_cpu_optimizer": False,
        "zero_optimization": zero,
        **settings,
    }
    groups = [{"params": [p for p in model.parameters() if p.dim() == dim]} for dim in (1, 2)]
    optimizer = optimizer or torch.optim.SGD(groups, lr=1.0, momentum=0.9)
    return deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]


def allow_float16():
    """DeepSpeed refuses float16 on a CPU that has no fast kernels for it. Slow ones will do."""
    deepspeed.accelerator.get_accelerator().is_fp16_supported = lambda: True


def weights_of(engine, dtype):
    """A copy of each whole weight."""
    # One at a time. DeepSpeed 0.16 waits only for the last of several gathers, and gloo keeps no
    # order among them.
    weights = []
    for weight in engine.parameters():
        with deepspeed.zero.GatheredParameters(weight):
            weights.append(weight.detach().to(dtype, copy=True))
    return weights
