"""Layers that carry Megatron's marks, split or not.

Transformer Engine needs a GPU, so these have only the two attributes that its source sets.
"""

import pytest

import compat
from helpers import INF, counting_compiler, refused
from ranks import on_ranks
from releases import has, require

torch = require("torch")
pytestmark = pytest.mark.needs("DDP on the CPU")


def marked(tp_size):
    torch.manual_seed(0)
    layer = torch.nn.Linear(2, 1, bias=False)
    layer.tp_size, layer.weight.tensor_model_parallel = tp_size, True
    model = torch.nn.parallel.DistributedDataParallel(layer)
    model(torch.tensor([3.0, 4.0])).sum().backward()
    return model


@on_ranks(2)
def test_a_layer_that_says_it_is_whole():
    model = marked(1)
    assert (compat.clip_grad_norm_(model, INF).item(), compat.numel(model)) == (5, 2)
    if has("traced clipping"):
        assert counting_compiler(lambda: compat.clip_grad_norm_(model, INF))[0]().item() == 5
    with refused(ValueError, "tensor parallelism"):  # only the layer can tell
        compat.clip_grad_norm_(list(model.parameters()), 1)


@on_ranks(2)
def test_a_layer_that_says_it_is_split():
    model = marked(2)
    assert compat.numel(model) == 4
    with refused(ValueError, "tensor parallelism"):
        compat.clip_grad_norm_(model, 1)
    split = compat.Shards(model.parameters(), over=torch.distributed.group.WORLD)
    assert compat.clip_grad_norm_([split, model], INF).item() == pytest.approx(50**0.5)
