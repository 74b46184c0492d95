"""The recipes for accelerate, transformers' Trainer and Lightning, on two gloo ranks.

Each cell trains twice, with the recipe and with the framework's own clipping, and compares the
weights. In float16 there is a real loss scale, and the second step overflows on one rank.
"""

import math
import tempfile
from contextlib import nullcontext

import pytest
import torch
from small_training import MAX_NORM, batch, network, start_afresh
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

import compat
from helpers import refused
from ranks import on_ranks, rank

STEPS = 4
LOSS_SCALE = 64.0
each_precision = pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
each_setup = pytest.mark.parametrize("setup", ["plain", "fused", "accumulation", "head", "FSDP"])


class Task(torch.nn.Module):
    def __init__(self, precision, setup, spike=1e6):
        super().__init__()
        self.network = network()
        self.compute_in, self.setup_name, self.spike = getattr(torch, precision), setup, spike
        self.turns = 2 if setup == "accumulation" else 1

    def forward(self, turn):
        turn = int(turn)
        with torch.autocast("cpu", self.compute_in, enabled=self.compute_in != torch.float32):
            loss = self.network(batch(turn, rank())).float().pow(2).sum()
        return {"loss": loss * self.spike if (turn, rank()) == (self.turns, 0) else loss}

    def sgd(self, model=None):
        trained = self.network[2] if self.setup_name == "head" else model or self
        fused = self.setup_name == "fused" or None
        return torch.optim.SGD(trained.parameters(), lr=1.0, momentum=0.9, fused=fused)

    def data(self):
        return range(STEPS * self.turns)


def scaler_for(precision, setup):
    kind = ShardedGradScaler if setup == "FSDP" else torch.amp.GradScaler
    return kind("cpu", init_scale=LOSS_SCALE) if precision == "float16" else None


def weights_of(model, scaler):
    """After the one overflow, the scaler must have skipped a step and halved its scale."""
    assert scaler is None or scaler.get_scale() == LOSS_SCALE / 2
    is_sharded = isinstance(model, FullyShardedDataParallel)
    with FullyShardedDataParallel.summon_full_params(model) if is_sharded else nullcontext():
        return [weight.detach().clone() for weight in model.parameters()]


def check(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)
    assert not torch.equal(ours[-1], network()[2].bias)


def set_up(accelerator, precision, setup):
    """accelerate makes no scaler on a CPU, and before 1.0 no FSDP wrapper either."""
    from accelerate import DistributedType, FullyShardedDataParallelPlugin, PartialState

    if precision == "float16":
        accelerator.scaler, accelerator.native_amp = scaler_for(precision, setup), True
        accelerator.state._mixed_precision = "fp16"
    if setup == "FSDP":
        plugin = FullyShardedDataParallelPlugin(use_orig_params=True, sync_module_states=False)
        plugin.param_init_fn = None
        accelerator.state.fsdp_plugin = plugin
        accelerator.state.device = PartialState().device = torch.device("cpu")  # and not "cpu:0"
        accelerator.state.distributed_type = PartialState().distributed_type = DistributedType.FSDP


def under_accelerate(precision, setup, with_recipe):
    from accelerate import Accelerator

    start_afresh()
    task = Task(precision, setup)
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=task.turns)
    set_up(accelerator, precision, setup)
    model, optimizer = accelerator.prepare(task, task.sgd())
    assert isinstance(model, FullyShardedDataParallel) == (setup == "FSDP")
    for turn in task.data():
        with accelerator.accumulate(model):
            loss = model(turn)["loss"]
            if with_recipe:
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.unscale_gradients()
                    compat.clip_grad_norm_(model, MAX_NORM)
            else:
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), MAX_NORM)
            optimizer.step()
            if accelerator.sync_gradients:
                model.zero_grad()
    return weights_of(model, accelerator.scaler)


@each_precision
@each_setup
@on_ranks(2)
def test_accelerate(precision, setup):
    theirs = under_accelerate(precision, setup, False)
    check(under_accelerate(precision, setup, True), theirs)


def clip_with_compat(trainer):
    def clip(parameters, max_norm, norm_type=2):
        trainer.accelerator.unscale_gradients()
        return compat.clip_grad_norm_(trainer.model_wrapped, max_norm, norm_type)

    trainer.accelerator.clip_grad_norm_ = clip


def under_trainer(precision, setup, with_recipe, spike=1e6, limit=MAX_NORM):
    from transformers import Trainer, TrainingArguments

    start_afresh()
    task = Task(precision, setup, spike)
    options = {"use_cpu": True, "report_to": [], "save_strategy": "no", "max_steps": STEPS}
    options.update(lr_scheduler_type="constant", gradient_accumulation_steps=task.turns)
    options.update(max_grad_norm=limit, ddp_backend="gloo", logging_steps=1, disable_tqdm=True)
    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(task, TrainingArguments(folder, **options), optimizers=(task.sgd(), None))
        set_up(trainer.accelerator, precision, setup)
        trainer.get_train_dataloader = lambda: [{"turn": turn} for turn in task.data()]
        if with_recipe:
            clip_with_compat(trainer)
        trainer.train()
    assert isinstance(trainer.model_wrapped, FullyShardedDataParallel) == (setup == "FSDP")
    norms = [float(line["grad_norm"]) for line in trainer.state.log_history if "grad_norm" in line]
    return weights_of(trainer.model_wrapped, trainer.accelerator.scaler), norms


@each_precision
@each_setup
@on_ranks(2)
def test_trainer(precision, setup):
    ours, our_norms = under_trainer(precision, setup, True)
    theirs, their_norms = under_trainer(precision, setup, False)
    check(ours, theirs)
    assert our_norms[0] == pytest.approx(their_norms[0], rel=1e-4)


@on_ranks(2)
def test_trainer_with_a_norm_that_overflows_in_torch():
    """A spike of any size is clipped to the same step, so one that torch can clip is the oracle."""
    expected, _ = under_trainer("float32", "plain", False, spike=1e12)
    ours, norms = under_trainer("float32", "plain", True, spike=1e24)
    check(ours, expected)
    assert 1e24 < norms[1] < 1e27
    # This is why the recipe does not leave torch's clip in place, with an infinite limit.
    _, their_norms = under_trainer("float32", "plain", False, spike=1e24, limit=float("inf"))
    assert their_norms[1] == float("inf")
    if not compat.at_least("accelerate", "1.0"):
        assert math.isnan(their_norms[2])


def lightning_tasks():
    import lightning

    class OwnClipping(Task, lightning.LightningModule):
        def training_step(self, turn):
            return self(turn)

        def configure_optimizers(self):
            return self.sgd(self.trainer.model)

    class WithRecipe(OwnClipping):
        def on_before_optimizer_step(self, optimizer):
            scaler = getattr(self.trainer.precision_plugin, "scaler", None)
            if scaler and getattr(optimizer, "_step_supports_amp_scaling", False):
                scaler.unscale_(optimizer)  # Lightning does this for all but fused optimizers
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            compat.clip_grad_norm_(parameters, MAX_NORM)

    class Manual(WithRecipe):
        def training_step(self, turn):
            self.optimizers().zero_grad()
            self.manual_backward(self(turn)["loss"])
            self.optimizers().step()

    class WithTheWrapper(OwnClipping):
        def on_before_optimizer_step(self, optimizer):
            compat.clip_grad_norm_(self.trainer.model, MAX_NORM)

    return OwnClipping, WithRecipe, Manual, WithTheWrapper


def fsdp_on_the_cpu(scaler):
    """Lightning's FSDPStrategy asks for a GPU. This wraps as it does, and has its precision."""
    from lightning.pytorch.plugins.precision import FSDPPrecision
    from lightning.pytorch.strategies import DDPStrategy

    class Sharded(DDPStrategy):
        def _setup_model(self, model):
            options = {"device_id": torch.device("cpu"), "use_orig_params": True}
            return FullyShardedDataParallel(model, **options)

        def _register_ddp_hooks(self):
            pass

        def setup_optimizers(self, trainer):
            self.optimizers = [self.lightning_module.configure_optimizers()]

    precision = FSDPPrecision("32-true")  # the task casts for itself
    precision.scaler = scaler
    return Sharded(), [precision]


def under_lightning(kind, precision, setup, **options):
    import lightning
    from lightning.pytorch.plugins.precision import MixedPrecision

    start_afresh()
    task, scaler = kind(precision, setup), scaler_for(precision, setup)
    task.automatic_optimization = kind.__name__ != "Manual"
    strategy, plugins = "ddp", [MixedPrecision("16-mixed", "cpu", scaler)] if scaler else []
    if setup == "FSDP":
        strategy, plugins = fsdp_on_the_cpu(scaler)
    options.update(accelerator="cpu", devices=2, strategy=strategy, plugins=plugins, barebones=True)
    trainer = lightning.Trainer(max_steps=STEPS, accumulate_grad_batches=task.turns, **options)
    trainer.fit(task, iter(task.data()))
    return weights_of(trainer.model if setup == "FSDP" else task, scaler)


@each_precision
@pytest.mark.parametrize("setup", ["plain", "fused", "accumulation", "head", "manual", "FSDP"])
@on_ranks(2)
def test_lightning(precision, setup):
    own_clipping, with_recipe, manual, with_the_wrapper = lightning_tasks()
    # Lightning's own clipping refuses these three, whose steps are those of the plain setup.
    plain = "plain" if setup in ("fused", "manual", "FSDP") else setup
    theirs = under_lightning(own_clipping, precision, plain, gradient_clip_val=MAX_NORM)
    kind = manual if setup == "manual" else with_recipe
    if setup == "FSDP":
        with refused(ValueError, "pass the outermost wrapper"):
            under_lightning(kind, precision, setup)
        kind = with_the_wrapper
    check(under_lightning(kind, precision, setup), theirs)
