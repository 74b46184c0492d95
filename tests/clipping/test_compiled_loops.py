"""Twelve steps of a real loop under torch.compile, beside torch's own uncompiled clip."""

import copy
import sys
import types

import pytest

import compat
from gradients import close, listed, tensor
from helpers import DEVICE, INF, NAN, counting_compiler, quietly
from releases import require

torch = require("torch")
pytestmark = [pytest.mark.slow, pytest.mark.needs("traced clipping")]


@pytest.fixture(autouse=True)
def compiler_warnings():
    with quietly():
        yield


def gradients_of(model):
    return [p.grad for p in model.parameters()]


def in_two_calls(model, limit, scale):
    norm = compat.get_total_norm([p.grad for p in model.parameters()])
    compat.clip_grads_with_norm_(model.parameters(), limit, norm)
    return norm


def by_loss_scale(model, limit, scale):
    return compat.clip_grad_norm_(model, limit, loss_scale=scale)


def plainly(model, limit, scale):
    return compat.clip_grad_norm_(model.parameters(), limit)


def as_tensor(number):
    return torch.tensor(number, device=DEVICE)


def train(clip, limit_at=lambda step: 0.5, scale_at=lambda step: 1.0, backend="aot_eager"):
    """Gives the number of graphs."""
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2)
    model = torch.nn.Sequential(*layers).to(DEVICE)
    reference = copy.deepcopy(model)
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (model, reference)]
    clip, graphs = counting_compiler(clip, backend)
    kept = []  # so that no new gradient gets an old one's identity
    for step in range(12):
        inputs, limit, scale = torch.randn(5, 4).to(DEVICE), limit_at(step), scale_at(step)
        (model(inputs).sub(3).pow(2).sum() * scale).backward()
        reference(inputs).sub(3).pow(2).sum().backward()
        expected = torch.nn.utils.clip_grad_norm_(reference.parameters(), float(limit)).item()
        assert clip(model, limit, scale).item() == close(expected, 1e-5)
        torch.testing.assert_close(gradients_of(model), gradients_of(reference))
        kept.append(gradients_of(model))
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return len(graphs)


CLIPS = {
    "a generator": plainly,
    "a module": lambda model, limit, _: compat.clip_grad_norm_(model, limit, dtype=torch.float32),
    "repeats": lambda model, limit, _: compat.clip_tensors_(gradients_of(model) * 2, limit),
    "Shards": lambda m, limit, _: compat.clip_grad_norm_(compat.Shards(m.parameters(), []), limit),
    "two calls": in_two_calls,
}


@pytest.mark.parametrize("name", CLIPS)
def test_a_loop_makes_one_graph(name):
    assert train(CLIPS[name]) == 1


def test_a_loop_under_inductor():
    scales = lambda step: as_tensor(2.0**step)  # noqa: E731
    assert train(by_loss_scale, scale_at=scales, backend="inductor") == 1


@pytest.mark.sample
def test_numbers_that_are_tensors_make_one_graph():
    limits = [as_tensor(limit) for limit in (0.5, 1e9, INF, 0.0)] * 3
    assert train(by_loss_scale, limits.__getitem__, lambda step: as_tensor(2.0**step)) == 1


def test_floats_that_change_make_one_more_graph():
    """The compiler takes any float for a constant until it sees a second value."""
    assert train(by_loss_scale, scale_at=lambda step: 2.0 ** (step + 1)) == 2
    assert train(plainly, limit_at=lambda step: 0.5 + step / 10) == 2


@pytest.mark.parametrize("limit", [-1.0, NAN])
def test_a_bad_tensor_limit_makes_the_norm_nan(limit):
    clip, _ = counting_compiler(lambda x, limit: compat.clip_tensors_(x, limit))
    assert clip(tensor([3, 4]), as_tensor(limit)).isnan()


def test_shared_memory_is_scaled_once():
    flat = tensor([1] * 6)
    clip, _ = counting_compiler(lambda a, b: compat.clip_tensors_([a, b], 4, 1))
    assert clip(flat[:4], flat[2:]).item() == 8
    assert listed(flat) == close([0.5] * 6, 1e-6)


def test_the_graph_is_about_as_large_as_torchs():
    model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(100))).to(DEVICE)
    model(torch.ones(2, device=DEVICE)).sum().backward()
    sizes = []
    for clip in (compat.clip_grad_norm_, torch.nn.utils.clip_grad_norm_):
        compiled, graphs = counting_compiler(
            lambda clip=clip: clip(model.parameters(), 1.0), "eager"
        )
        compiled()
        calls = [node for node in graphs[0].graph.nodes if node.op.startswith("call")]
        sizes.append(len(calls))
    assert sizes[0] <= 1.25 * sizes[1]


def test_an_import_between_steps_compiles_nothing_again(monkeypatch):
    model = torch.nn.Linear(2, 2).to(DEVICE)
    model(torch.ones(2, device=DEVICE)).sum().backward()
    clip, graphs = counting_compiler(lambda: compat.clip_grad_norm_(model, 1.0))
    clip()
    monkeypatch.setitem(sys.modules, "imported_late", types.ModuleType("imported_late"))
    clip()
    assert len(graphs) == 1
