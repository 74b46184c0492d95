"""Crossing a trainer's states with each way to pass its model, against one process.

A state is a context manager that runs the backward pass. Inside it, the true gradients are those of
the mean loss over the ranks, times the number that it yields. A row of outcomes has a word for
each of WAYS:

    right     the norm is that of one process, and the gradients are scaled
    refused   every rank raises, and no gradient changes
    unseen    nothing that was passed shows the state. docs/clipping.md lists these
"""

import inspect
from contextlib import contextmanager

import pytest
import torch

import compat
from helpers import INF, assert_same_bits_on_every_rank, counting_compiler
from ranks import rank

LIMIT = 0.01
WAYS = {
    "the outer module": lambda model, groups: model,
    "the inner module": lambda model, groups: inner(model),
    "one layer": lambda model, groups: inner(model)[2],
    ".parameters()": lambda model, groups: model.parameters(),
    "the optimizer's groups": lambda model, groups: [p for g in groups for p in g["params"]],
}


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(6, 10), torch.nn.Tanh(), torch.nn.Linear(10, 3))


def inner(model):
    return getattr(model, "module", model)


def loss_of(model, part=None):
    """Each rank has other data."""
    seed = torch.Generator().manual_seed(rank() if part is None else part)
    dtype = torch.bfloat16 if getattr(model, "bfloat16_enabled", bool)() else torch.float32
    return model(torch.randn(5, 6, generator=seed).to(dtype)).float().pow(2).sum()


def backward(model):
    """A DeepSpeed engine runs the backward pass itself."""
    getattr(type(model), "backward", lambda model, loss: loss.backward())(model, loss_of(model))


@contextmanager
def before_backward(model):
    yield 0


@contextmanager
def after_backward(model):
    backward(model)
    yield 1


@contextmanager
def after_evaluating(model):
    backward(model)
    with torch.no_grad():
        loss_of(model)
    yield 1


@contextmanager
def inside_no_sync(model):
    with model.no_sync():
        backward(model)
        yield 1


@contextmanager
def after_no_sync(model):
    with model.no_sync():
        backward(model)
    yield 1


@contextmanager
def accumulated(model):
    with model.no_sync():
        backward(model)
    backward(model)
    yield 2


@contextmanager
def empty_in_no_sync(model):
    with model.no_sync():
        yield 0


def true_norm(way="the outer module"):
    model, ranks = network(), torch.distributed.get_world_size()
    (sum(loss_of(model, part) for part in range(ranks)) / ranks).backward()
    weights = (model[2] if way == "one layer" else model).parameters()
    return torch.cat([weight.grad.flatten() for weight in weights]).double().norm().item()


def check_cells(build, state, outcomes, *, compiled=False, tolerance=1e-4):
    """`build` gives a new model and its optimizer's groups."""
    found = []
    for way in list(WAYS)[: len(outcomes.split())]:
        model, groups = build()
        with state(model) as times:

            def clip(limit, way=way, model=model, groups=groups):
                return compat.clip_grad_norm_(WAYS[way](model, groups), limit)

            first = counting_compiler(clip, "eager", fullgraph=False)[0] if compiled else clip
            found.append(_outcome(model, first, clip, times * true_norm(way), tolerance))
    assert " ".join(found) == outcomes, found


def _outcome(model, first, clip, expected, tolerance):
    before = _local_gradients(model)
    try:
        norm = first(LIMIT)
    except compat.CompatError:
        assert _local_gradients(model) == before
        return "refused"
    # Only the wrong norm of one rank may happen to be close, so the ranks decide together.
    is_right = torch.tensor(float(norm.item() == pytest.approx(expected, rel=tolerance)))
    torch.distributed.all_reduce(is_right, torch.distributed.ReduceOp.MIN)
    if not is_right:
        return "unseen"
    assert_same_bits_on_every_rank(norm)
    assert clip(INF).item() == pytest.approx(min(LIMIT, expected), rel=10 * tolerance)
    return "right"


def _local_gradients(model):
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    return [getattr(gradient, "_local_tensor", gradient).tolist() for gradient in gradients]


def ways_to_change_state(kind):
    """A class's own public context managers, `set_*` methods and settable properties."""
    found = set()
    for name, member in vars(kind).items():
        function = getattr(member, "__func__", member)
        is_a_context = inspect.isgeneratorfunction(getattr(function, "__wrapped__", None))
        is_settable = isinstance(member, property) and member.fset is not None
        if not name.startswith("_") and (is_a_context or is_settable or name.startswith("set_")):
            found.add(name)
    return found


def covered_by(states):
    """A state's name starts with the method that leads to it, if there is one."""
    return {name.partition(":")[0] for name in states}
