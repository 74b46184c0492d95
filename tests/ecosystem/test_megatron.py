"""Megatron's layers and optimizers on two gloo ranks, against one process that uses torch alone."""

from unittest import mock

import pytest
import torch
from megatron.core import parallel_state, tensor_parallel
from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.transformer import TransformerConfig
from small_training import MAX_NORM, STEPS, batch, network, torchs_clip, trained_in_one_process
from without_cuda import stub_cuda, type_as_on_cuda

import compat
from helpers import INF, counting_compiler, refused
from ranks import on_ranks, rank


def start(tensor_ranks, **others):
    stub_cuda()
    parallel_state.destroy_model_parallel()
    parallel_state.initialize_model_parallel(tensor_model_parallel_size=tensor_ranks, **others)
    sizes = {"num_layers": 1, "hidden_size": 2, "num_attention_heads": 2}
    return TransformerConfig(**sizes, use_cpu_initialization=True, perform_initialization=False)


def my_parts(weights, ranks):
    """This rank's part of each weight of the small network."""
    dims = [0, 0, 1, None]
    return [w if d is None else w.chunk(ranks, d)[rank() % ranks] for w, d in zip(weights, dims)]


class TensorParallel(torch.nn.Module):
    """The small network, in Megatron's layers."""

    def __init__(self, ranks):
        super().__init__()
        options = {
            "config": start(ranks),
            "init_method": None,
            "bias": True,
            "skip_bias_add": False,
        }
        self.up = tensor_parallel.ColumnParallelLinear(6, 10, **options)
        self.down = tensor_parallel.RowParallelLinear(10, 3, input_is_parallel=True, **options)
        for weight, dim in ((self.up.weight, 0), (self.down.weight, 1)):
            # Megatron's own initialization sets these, and would also need CUDA's generator.
            vars(weight).update(tensor_model_parallel=True, partition_dim=dim, partition_stride=1)
        for mine, part in zip(self.parameters(), my_parts(network().parameters(), ranks)):
            mine.data.copy_(part)

    def forward(self, x):
        return self.down(self.up(x.unsqueeze(0))[0].tanh())[0]


@on_ranks(2)
def test_split_weights_are_refused_and_the_recipe_trains():
    model, norms = TensorParallel(2), []
    tensor_group = parallel_state.get_tensor_model_parallel_group()
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.9)
    compiled, _ = counting_compiler(lambda *given: compat.clip_grad_norm_(*given), fullgraph=False)
    for step in range(STEPS):
        optimizer.zero_grad()
        model(batch(step, 0)).pow(2).sum().backward()
        for clip in (compat.clip_grad_norm_, compiled):
            for given, limit in ((model, MAX_NORM), (list(model.parameters()), INF)):
                with refused(ValueError, r"compat.Shards\(split, over=tensor_group\), model"):
                    clip(given, limit)
        split = [p for p in model.parameters() if getattr(p, "tensor_model_parallel", False)]
        norm = compat.clip_grad_norm_([compat.Shards(split, over=tensor_group), model], MAX_NORM)
        norms.append(norm.item())
        optimizer.step()
    true_weights, true_norms = trained_in_one_process(1, torchs_clip)
    assert norms == pytest.approx(true_norms, rel=1e-5)
    torch.testing.assert_close(list(model.parameters()), my_parts(true_weights, 2))
    compat.clip_grad_value_(model, 1.0)  # which needs no layout
    assert compat.numel(model) == 103


@on_ranks(2)
def test_weights_in_a_group_of_one_rank_are_whole():
    model, reference = TensorParallel(1), network()
    for each in (model, reference):
        each(batch(0, 0)).pow(2).sum().backward()
    expected = torchs_clip(reference.parameters())
    assert compat.clip_grad_norm_(model, MAX_NORM).item() == pytest.approx(expected, rel=1e-5)
    assert compat.numel(model) == 103


class WithAnExpert(torch.nn.Module):
    """Each rank has an expert of its own, on top of the shared network."""

    def __init__(self):
        super().__init__()
        self.shared = network()
        self.expert = torch.nn.Parameter(torch.full((3,), 1.0 + rank()))
        self.expert.allreduce = False

    def forward(self, x):
        return self.shared(x) * self.expert


def step_with_compat(optimizer):
    if optimizer.prepare_grads():  # float16 has overflowed, so skip this step
        return None
    parts, gradients = getattr(optimizer, "chained_optimizers", [optimizer]), []
    for part in parts:
        find = getattr(part, "get_grads_for_grad_norm", None) or part.get_main_grads_for_grad_norm
        gradients.append(compat.Shards(find(), over=part.get_grad_stats_parallel_group()))
    norm = compat.get_total_norm(gradients)
    for part in parts:
        compat.clip_grads_with_norm_(part.get_parameters(), MAX_NORM, norm)
    optimizer.step_with_ready_grads()
    return norm


def megatron_for(precision, setup, clip_grad):
    """A model in Megatron's DDP, and its optimizer."""
    dtype = getattr(torch, precision)
    config = start(1, expert_model_parallel_size=2 if setup == "experts" else 1)
    module = (WithAnExpert() if setup == "experts" else network()).to(dtype)
    if setup == "head":
        module[0].requires_grad_(False)
    shared = {"use_distributed_optimizer": setup == "distributed optimizer"}
    reduction = DistributedDataParallelConfig(grad_reduce_in_fp32=True, **shared)
    model = DistributedDataParallel(config, reduction, module)
    shared.update(fp16=precision == "float16", bf16=precision == "bfloat16", params_dtype=dtype)
    shared.update(lr=0.1, weight_decay=0.0, adam_eps=1e-2, initial_loss_scale=64.0, hysteresis=1)
    return model, get_megatron_optimizer(OptimizerConfig(clip_grad=clip_grad, **shared), [model])


SKIPPED = -1.0  # stands for the norm of a step that overflowed


def trained(precision, setup, with_recipe):
    """The weights, and each step's norm. In float16 the second step overflows on one rank."""
    model, optimizer = megatron_for(precision, setup, 0.0 if with_recipe else MAX_NORM)
    norms = []
    for step in range(STEPS + 1):
        model.zero_grad_buffer()
        optimizer.zero_grad()
        for turn in range(2 if setup == "accumulation" else 1):
            data = batch(step, 2 * turn + rank(), getattr(torch, precision))
            loss = model(data).float().pow(2).sum() * (1e6 if (step, rank()) == (1, 0) else 1)
            optimizer.scale_loss(loss).backward()
        model.finish_grad_sync()
        with refused(ValueError, "set clip_grad in its OptimizerConfig"):
            compat.clip_grad_norm_(model, MAX_NORM, group=torch.distributed.group.WORLD)
        norm = step_with_compat(optimizer) if with_recipe else optimizer.step()[1]
        norms.append(SKIPPED if norm is None else float(norm))
    return [weight.detach().clone() for weight in model.parameters()], norms


SETUPS = ["plain", "distributed optimizer", "accumulation", "head", "experts"]


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("setup", SETUPS)
@on_ranks(2)
def test_main_grads_are_refused_and_the_recipe_trains(precision, setup):
    # The optimizers refuse a parameter whose type has another name.
    with mock.patch.object(torch.Tensor, "type", type_as_on_cuda):
        ours, our_norms = trained(precision, setup, with_recipe=True)
        theirs, their_norms = trained(precision, setup, with_recipe=False)
    assert (our_norms[1] == SKIPPED) == (precision == "float16")
    assert our_norms == pytest.approx(their_norms, rel=1e-4)
    torch.testing.assert_close(ours, theirs)
    if (precision, setup) == ("float32", "plain"):
        assert our_norms[0] == pytest.approx(trained_in_one_process(2, torchs_clip)[1][0], rel=1e-4)


@on_ranks(2)
def test_the_way_out_for_experts_with_no_optimizer_of_megatrons():
    model = WithAnExpert()
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight)
    with refused(ValueError, r"compat.Shards\(experts, over=expert_group\)"):
        compat.clip_grad_norm_(model, INF)
    experts = compat.Shards([model.expert], over=torch.distributed.group.WORLD)
    assert compat.clip_grad_norm_([experts, model], INF).item() == pytest.approx((103 + 6) ** 0.5)
