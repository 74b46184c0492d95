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
            tensor_parallel.set_tensor_model_parallel_attributes(weight, True, dim, 1)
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


@pytest.mark.parametrize("is_distributed", [False, True], ids=["whole", "distributed optimizer"])
@on_ranks(2)
def test_main_grads_are_refused_and_the_recipe_trains(is_distributed):
    shared = {"use_distributed_optimizer": is_distributed}
    model = DistributedDataParallel(start(1), DistributedDataParallelConfig(**shared), network())
    settings = OptimizerConfig(lr=0.1, weight_decay=0.0, clip_grad=0.0, adam_eps=1e-2, **shared)
    # The distributed optimizer refuses a parameter whose type has another name.
    with mock.patch.object(torch.Tensor, "type", type_as_on_cuda):
        optimizer = get_megatron_optimizer(settings, [model])
    reference = network()
    theirs = torch.optim.Adam(reference.parameters(), lr=0.1, eps=1e-2)
    for step in range(STEPS):
        theirs.zero_grad()
        (sum(reference(batch(step, part)).pow(2).sum() for part in (0, 1)) / 2).backward()
        expected = torchs_clip(reference.parameters())
        theirs.step()

        model.zero_grad_buffer()
        optimizer.zero_grad()
        model(batch(step, rank())).pow(2).sum().backward()
        model.finish_grad_sync()
        with refused(ValueError, "get_main_grads_for_grad_norm"):
            compat.clip_grad_norm_(model, MAX_NORM, group=torch.distributed.group.WORLD)
        optimizer.prepare_grads()
        gradients = optimizer.get_main_grads_for_grad_norm()
        norm = compat.get_total_norm(gradients, group=optimizer.get_grad_stats_parallel_group())
        compat.clip_grads_with_norm_(optimizer.get_parameters(), MAX_NORM, norm)
        optimizer.step_with_ready_grads()
        assert norm.item() == pytest.approx(expected, rel=1e-4)
    torch.testing.assert_close(list(model.parameters()), list(reference.parameters()))


class WithAnExpert(torch.nn.Module):
    """Each rank has an expert of its own, on top of the shared network."""

    def __init__(self, number):
        super().__init__()
        self.shared = network()
        self.expert = torch.nn.Parameter(torch.full((3,), 1.0 + number))
        self.expert.allreduce = False

    def forward(self, x):
        return self.shared(x) * self.expert


@on_ranks(2)
def test_the_recipe_for_experts():
    config = start(1, expert_model_parallel_size=2)
    model = DistributedDataParallel(config, DistributedDataParallelConfig(), WithAnExpert(rank()))
    optimizer = get_megatron_optimizer(OptimizerConfig(lr=0.1, clip_grad=0.0), [model])
    assert len(optimizer.chained_optimizers) == 2
    first, second = WithAnExpert(0), WithAnExpert(1)
    second.shared = first.shared
    (sum(each(batch(0, n)).pow(2).sum() for n, each in enumerate([first, second])) / 2).backward()
    expected = torchs_clip([*first.parameters(), second.expert])

    model.zero_grad_buffer()
    model(batch(0, rank())).pow(2).sum().backward()
    model.finish_grad_sync()
    optimizer.prepare_grads()
    parts = optimizer.chained_optimizers
    gradients = [
        compat.Shards(part.get_main_grads_for_grad_norm(), part.get_grad_stats_parallel_group())
        for part in parts
    ]
    norm = compat.get_total_norm(gradients)
    for part in parts:
        compat.clip_grads_with_norm_(part.get_parameters(), MAX_NORM, norm)
    assert norm.item() == pytest.approx(expected, rel=1e-4)
    mine = [p.grad for p in [first, second][rank()].parameters()]
    torch.testing.assert_close([p.main_grad for p in model.parameters()], mine)
