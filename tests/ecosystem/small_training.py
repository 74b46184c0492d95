"""A small network, and what training it in one process gives."""

import os

import pytest
import torch

from helpers import assert_same_bits_on_every_rank

MAX_NORM = 0.1
STEPS = 3


def network(seed=0):
    torch.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Linear(6, 10), torch.nn.Tanh(), torch.nn.Linear(10, 3))


def loss_of(model):
    return model(torch.linspace(-2, 2, 30).view(5, 6)).pow(2).sum()


def backward(model):
    loss_of(model).backward()
    return list(model.parameters())


def in_one_process(*seeds):
    """The norm in double, and each network's clipped gradients."""
    grads = [[p.grad for p in backward(network(seed))] for seed in seeds]
    norm = torch.cat([grad.flatten() for each in grads for grad in each]).double().norm().item()
    assert norm > MAX_NORM
    return norm, [[grad * (MAX_NORM / norm) for grad in each] for each in grads]


def check(ours, theirs, expected):
    assert_same_bits_on_every_rank(ours)
    assert [ours.item(), float(theirs)] == pytest.approx([expected] * 2, rel=1e-5)


def batch(step, part, dtype=torch.float32):
    """Each part of each step's data is different."""
    return torch.randn(5, 6, generator=torch.Generator().manual_seed(100 * step + part)).to(dtype)


def trained_in_one_process(parts, clip):
    """The weights after training on the mean loss of the parts, and what each `clip` gave."""
    model, results = network(), []
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.9)
    for step in range(STEPS):
        optimizer.zero_grad()
        (sum(model(batch(step, part)).pow(2).sum() for part in range(parts)) / parts).backward()
        results.append(clip(list(model.parameters())))
        optimizer.step()
    return list(model.parameters()), results


def torchs_clip(parameters):
    norm = torch.nn.utils.clip_grad_norm_(parameters, MAX_NORM).item()
    assert norm > 10 * MAX_NORM
    return norm


def size(*tensors):
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def start_afresh():
    """accelerate keeps one state for the process, and some of it in the environment."""
    from accelerate.state import AcceleratorState, GradientState

    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0", LOCAL_WORLD_SIZE="2")
    for name in [name for name in os.environ if name.startswith(("ACCELERATE_", "FSDP_"))]:
        del os.environ[name]
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
