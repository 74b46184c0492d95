"""What is refused under accelerate and PEFT, and the ways out, on two gloo ranks."""

import os
import tempfile

import pytest
import torch
from small_training import (
    MAX_NORM,
    STEPS,
    batch,
    network,
    start_afresh,
    torchs_clip,
    trained_in_one_process,
)

import compat
from helpers import INF, refused
from ranks import on_ranks, rank


def check(model, norms, parts=2):
    true_weights, true_norms = trained_in_one_process(parts, torchs_clip)
    assert norms == pytest.approx(true_norms, rel=1e-4)
    torch.testing.assert_close(list(model.parameters()), true_weights, rtol=1e-4, atol=1e-5)


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.9)


@on_ranks(2)
def test_accelerate_is_refused_while_it_accumulates():
    from accelerate import Accelerator

    start_afresh()
    accelerator, model, norms = Accelerator(cpu=True, gradient_accumulation_steps=2), network(), []
    model, optimizer = accelerator.prepare(model, sgd(model))
    assert isinstance(model, torch.nn.parallel.DistributedDataParallel)
    for step in range(STEPS):
        for turn in range(2):
            with accelerator.accumulate(model):
                loss = model(batch(step, 2 * turn + rank())).pow(2).sum()
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.unscale_gradients()
                    norm = compat.clip_grad_norm_(model, MAX_NORM)
                    norms.append(norm.item())
                else:
                    with refused(RuntimeError, "no_sync"):
                        compat.clip_grad_norm_(model.parameters(), MAX_NORM)
                optimizer.step()
                optimizer.zero_grad()
    check(model, norms, parts=4)


@pytest.mark.parametrize("use_orig_params", [False, True], ids=["flat", "original"])
@on_ranks(2)
def test_lora_under_the_wrapping_policy_of_peft(use_orig_params):
    from peft import LoraConfig, get_peft_model
    from peft.utils.other import fsdp_auto_wrap_policy
    from torch.distributed.fsdp import FullyShardedDataParallel

    def adapted():
        config = LoraConfig(r=2, target_modules=["0", "2"], init_lora_weights=False)
        return get_peft_model(network(), config)

    reference, model = adapted(), adapted()
    (sum(reference(batch(0, part)).pow(2).sum() for part in (0, 1)) / 2).backward()
    expected = torch.nn.utils.clip_grad_norm_(reference.parameters(), INF).item()
    os.environ["FSDP_TRANSFORMER_CLS_TO_WRAP"] = "Tanh"
    options = {"device_id": torch.device("cpu"), "use_orig_params": use_orig_params}
    model = FullyShardedDataParallel(
        model, auto_wrap_policy=fsdp_auto_wrap_policy(model), **options
    )
    model(batch(0, rank())).pow(2).sum().backward()
    # The frozen weights are shards of the outer wrapper, and each adapter has a wrapper of its own.
    for given in (model, model.module):
        assert compat.clip_grad_norm_(given, INF).item() == pytest.approx(expected, rel=1e-5)


@on_ranks(2)
def test_accelerate_with_deepspeed_leaves_no_place_for_a_clip():
    from accelerate import Accelerator, DeepSpeedPlugin

    start_afresh()
    config = {"train_micro_batch_size_per_gpu": 5, "zero_optimization": {"stage": 2}}
    config["zero_optimization"]["reduce_bucket_size"] = 1000
    config.update(gradient_clipping=MAX_NORM, gradient_accumulation_steps=1)
    accelerator, model = Accelerator(deepspeed_plugin=DeepSpeedPlugin(config)), network()
    model, optimizer = accelerator.prepare(model, sgd(model))
    norms = []
    for step in range(STEPS):
        accelerator.backward(model(batch(step, rank())).pow(2).sum())
        for given in (model, model.parameters()):
            with refused(RuntimeError, 'accelerate.*set "gradient_clipping"'):
                compat.clip_grad_norm_(given, MAX_NORM)
        norms.append(float(model.get_global_grad_norm()))
        optimizer.step()
    check(model, norms)


class WithLoss(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network()

    def forward(self, step):
        return {"loss": self.network(batch(step, rank())).pow(2).sum()}


@on_ranks(2)
def test_the_way_out_under_trainer_with_deepspeed():
    from transformers import Trainer, TrainingArguments

    start_afresh()
    config = {"train_micro_batch_size_per_gpu": "auto", "zero_allow_untested_optimizer": True}
    config["zero_optimization"] = {"stage": 2, "reduce_bucket_size": 1000}
    config["gradient_clipping"] = "auto"
    options = {"report_to": [], "save_strategy": "no", "max_steps": STEPS, "deepspeed": config}
    options.update(lr_scheduler_type="constant", per_device_train_batch_size=1)
    model = WithLoss()
    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(model, TrainingArguments(folder, max_grad_norm=MAX_NORM, **options))
        trainer.optimizer_cls_and_kwargs = torch.optim.SGD, {"lr": 1.0, "momentum": 0.9}
        trainer.args.learning_rate = 1.0
        trainer.get_train_dataloader = lambda: [{"step": step} for step in range(STEPS)]
        trainer.train()
    with refused(RuntimeError, 'set it to "auto", and give the limit as max_grad_norm'):
        compat.clip_grad_norm_(trainer.model_wrapped, MAX_NORM)
    true_weights, _ = trained_in_one_process(2, torchs_clip)
    torch.testing.assert_close(list(model.parameters()), true_weights, rtol=1e-4, atol=1e-5)
