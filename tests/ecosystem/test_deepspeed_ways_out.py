"""Each refusal of an engine's layout gives a way out, mostly DeepSpeed's own clip. These take it.

Plain SGD with a rate of 1 steps by the clipped gradient. So if the clip is right, each step is
as long as the limit, measured over the whole model.
"""

import tempfile

import deepspeed
import pytest
import torch
import torch.distributed as dist
from engines import PRECISIONS, allow_float16, each_stage, each_zero, engine_for, weights_of
from small_training import STEPS, batch, network

import compat
import ranks
from helpers import refused
from ranks import on_ranks, rank

LIMIT = 1.0
SETTINGS = {
    **PRECISIONS,
    "float16": {"fp16": {"enabled": True, "loss_scale": 8}},
    "autocast to bfloat16": {"torch_autocast": {"enabled": True, "dtype": "bfloat16"}},
    "autocast to float16": {"torch_autocast": {"enabled": True, "dtype": "float16"}},
}
CLIPPED = pytest.approx([LIMIT] * STEPS, rel=5e-3)
each_precision = pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])


@pytest.fixture
def fresh_ranks():
    """DeepSpeed keeps the groups of a pipeline, of experts or of split layers for the process."""
    ranks.stop()
    yield
    ranks.stop()


def clipping_engine(model, stage, precision, groups=None, **settings):
    allow_float16()
    optimizer = torch.optim.SGD(groups or model.parameters(), lr=1)
    settings.update(SETTINGS[precision], gradient_clipping=LIMIT)
    return engine_for(model, stage, optimizer=optimizer, **settings)


def inputs_for(engine, step):
    return batch(step, rank(), next(engine.parameters()).dtype)


def squared_error(output, _labels=None):
    return (output.float() - 3).pow(2).sum()


def data_parallel(stage, precision, **zero):
    """Each layout gives its engine, how to take a step, and whether both ranks hold a weight."""
    zero["stage3_param_persistence_threshold"] = 0  # or each step gathers them all at once
    engine = clipping_engine(network(), stage, precision, zero=zero)

    def take_step(step):
        engine.backward(squared_error(engine(inputs_for(engine, step))))
        engine.step()

    return engine, take_step, lambda weight: True


def pipeline(stage, precision):
    deepspeed.init_distributed()
    layers = deepspeed.PipelineModule(
        list(network()), num_stages=2, loss_fn=squared_error, partition_method="uniform"
    )
    engine = clipping_engine(layers, stage, precision)

    def take_step(step):
        engine.train_batch(iter([(inputs_for(engine, step), torch.zeros(5))]))

    return engine, take_step, lambda weight: False


def experts(stage, precision):
    from deepspeed.moe.layer import MoE
    from deepspeed.moe.utils import is_moe_param
    from deepspeed.moe.utils import split_params_into_different_moe_groups_for_optimizer as split

    torch.manual_seed(rank())
    expert = torch.nn.Linear(6, 6)
    expert.weight.data *= 1 + 4 * rank()  # so that the ranks' own norms are far apart
    model = torch.nn.Sequential(torch.nn.Linear(6, 6), MoE(6, expert, num_experts=2, ep_size=2))
    groups = split({"params": list(model.parameters()), "name": "all"})
    engine = clipping_engine(model, stage, precision, groups)

    def take_step(step):
        engine.backward(squared_error(engine(inputs_for(engine, step))[0]))
        engine.step()

    return engine, take_step, lambda weight: not is_moe_param(weight)


def tensor_parallel(stage, precision):
    from transformers import LlamaConfig, LlamaForCausalLM

    deepspeed.init_distributed()
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "hidden_size": 16, "intermediate_size": 128}
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=1, num_attention_heads=2, **sizes))
    model = deepspeed.tp_model_init(model, tp_size=2, dtype=getattr(torch, precision))
    engine = clipping_engine(model, stage, precision, tensor_parallel={"autotp_size": 2})
    engine.first_dataloader_check.remove()  # which needs a GPU on DeepSpeed 0.16

    def take_step(step):
        engine.backward(squared_error(engine(torch.arange(10).view(5, 2) + step).logits))
        engine.step()

    return engine, take_step, lambda weight: not getattr(weight, "tensor_model_parallel", False)


def step_lengths(engine, take_step, is_repeated):
    copies = [2 if is_repeated(weight) else 1 for weight in engine.parameters()]
    lengths = []
    for step in range(STEPS):
        before = weights_of(engine, torch.float64)
        take_step(step)
        moves = [new - old for new, old in zip(weights_of(engine, torch.float64), before)]
        square = sum(move.pow(2).sum() / count for move, count in zip(moves, copies))
        dist.all_reduce(square)
        lengths.append(square.sqrt().item())
    return lengths


def assert_clipped(lengths):
    assert lengths == CLIPPED, lengths


LAYOUTS = {"pipeline": pipeline, "experts": experts, "tensor parallelism": tensor_parallel}


@pytest.mark.usefixtures("fresh_ranks")
@each_precision
@pytest.mark.parametrize("layout", LAYOUTS)
@on_ranks(2)
def test_its_own_clip_is_right_under_zero(layout, precision):
    without_zero, *_ = LAYOUTS[layout](0, precision)
    with refused(ValueError, f'{layout}.*set "gradient_clipping".*also use ZeRO stage 1'):
        compat.clip_grad_norm_(without_zero, LIMIT)

    engine, *training = LAYOUTS[layout](1, precision)
    with refused(ValueError, f'{layout}.*set "gradient_clipping".*max_grad_norm$'):
        compat.clip_grad_norm_(engine, LIMIT)
    assert_clipped(step_lengths(engine, *training))


@pytest.mark.usefixtures("fresh_ranks")
@pytest.mark.parametrize(("layout", "precision"), [("pipeline", "float32"), ("experts", "float16")])
@on_ranks(2)
def test_its_own_clip_is_wrong_without_zero(layout, precision):
    """Once this fails, the refusal need no longer ask for ZeRO."""
    assert step_lengths(*LAYOUTS[layout](0, precision)) != CLIPPED


@each_precision
@on_ranks(2)
def test_its_own_clip_is_right_with_nvme(precision):
    if not deepspeed.ops.op_builder.AsyncIOBuilder().is_compatible():
        pytest.skip("DeepSpeed's NVMe offload needs the headers of libaio")
    with tempfile.TemporaryDirectory() as folder:
        offload = {"device": "nvme", "nvme_path": folder}
        engine, *training = data_parallel(3, precision, offload_optimizer=offload)
        with refused(ValueError, 'NVMe: set "gradient_clipping"'):
            compat.clip_grad_norm_(engine, LIMIT)
        assert_clipped(step_lengths(engine, *training))


@each_zero
@on_ranks(2)
def test_its_own_clip_is_right_after_override_loss_scale(stage):
    engine, *training = data_parallel(stage, "float32")
    engine.optimizer.override_loss_scale(8)
    with refused(ValueError, 'loss scale: set "gradient_clipping"'):
        compat.clip_grad_norm_(engine, LIMIT)
    assert_clipped(step_lengths(engine, *training))


def autocasting(stage, dtype):
    if not hasattr(deepspeed.DeepSpeedEngine, "torch_autocast_enabled"):
        pytest.skip("this DeepSpeed has no torch_autocast")
    return data_parallel(stage, f"autocast to {dtype}")


@each_stage
@on_ranks(2)
def test_autocast_to_bfloat16_is_clipped_where_float16_is_refused(stage):
    engine, *_ = autocasting(stage, "float16")
    with refused(ValueError, 'loss scale: set the "dtype" of "torch_autocast" to "bfloat16"'):
        compat.clip_grad_norm_(engine, LIMIT)

    def take_step(step):
        engine.backward(squared_error(engine(inputs_for(engine, step))))
        compat.clip_grad_norm_(engine, LIMIT / 2)  # under the engine's own limit, so that it shows
        engine.step()

    engine, _, is_repeated = autocasting(stage, "bfloat16")
    assert_clipped([2 * length for length in step_lengths(engine, take_step, is_repeated)])


@each_zero
@on_ranks(2)
def test_under_zero_its_own_clip_comes_before_autocasts_unscale(stage):
    """Once this fails, the refusal can advise that clip."""
    engine, *training = autocasting(stage, "float16")
    engine.optimizer.torch_autocast_gradscaler = torch.amp.GradScaler("cpu", init_scale=8)
    assert_clipped([8 * length for length in step_lengths(engine, *training)])


def muon_engine(stage, limit, precision="float32"):
    if "muon" not in deepspeed.runtime.config.DEEPSPEED_OPTIMIZERS:
        pytest.skip("this DeepSpeed has no Muon")
    allow_float16()
    config = {
        "train_micro_batch_size_per_gpu": 5,
        "gradient_clipping": limit,
        "optimizer": {"type": "Muon", "params": {"lr": 0.1}},
        "zero_optimization": {"stage": stage, "reduce_scatter": False, "reduce_bucket_size": 1000},
        **SETTINGS[precision],
    }
    model = network()
    return deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)[0]


def distances_moved(engine, clip=lambda engine: None):
    """How far training takes each weight.

    Muon ignores a gradient's size, but its momentum does not. So the loss shrinks at each step,
    and a clip shows in the weights.
    """
    before = weights_of(engine, torch.float64)
    for step in range(STEPS):
        engine.backward(squared_error(engine(inputs_for(engine, step))) / 10**step)
        clip(engine)
        engine.step()
    after = weights_of(engine, torch.float64)
    return torch.cat([(new - old).flatten() for new, old in zip(after, before)])


def relative_error(moved, expected):
    return ((moved - expected).norm() / expected.norm()).item()


@on_ranks(2)
def test_muon_under_zero_cannot_be_clipped():
    unclipped = distances_moved(muon_engine(0, 0))
    for stage in (1, 2, 3):
        with refused(ValueError, 'with Muon.*set "gradient_clipping": 0'):
            compat.clip_grad_norm_(muon_engine(stage, 0), LIMIT)
        assert relative_error(distances_moved(muon_engine(stage, 0)), unclipped) < 0.02
        # Muon's steps have one size whatever the gradient's, so a true clip would not shrink them.
        matrix = slice(0, 60)
        shrunk = distances_moved(muon_engine(stage, 0.01))
        assert shrunk[matrix].norm() < unclipped[matrix].norm() / 10


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@on_ranks(2)
def test_muon_without_zero_is_clipped(precision):
    expected = distances_moved(muon_engine(0, LIMIT, precision))
    engine = muon_engine(0, 0, precision)
    moved = distances_moved(engine, lambda engine: compat.clip_grad_norm_(engine, LIMIT))
    assert relative_error(moved, expected) < 0.05
    assert relative_error(distances_moved(muon_engine(0, 0, precision)), expected) > 0.2


@on_ranks(2)
def test_muon_in_float16_is_not_sent_to_its_own_clip():
    for stage in (0, 1):
        with refused(ValueError, 'set "gradient_clipping": 0'):
            compat.clip_grad_norm_(muon_engine(stage, 0, "float16"), LIMIT)
