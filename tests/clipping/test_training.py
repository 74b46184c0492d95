"""Each layout of the transformer example, against one process that uses torch alone."""

import contextlib
import math
import runpy
from types import SimpleNamespace

import pytest

from helpers import DEVICE, INF, ROOT, counting_compiler
from ranks import on_ranks, rank
from releases import has, require

torch = require("torch")
example = SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / "transformer_training.py")))
NEEDS = {
    "ddp": "DDP on the CPU",
    "fsdp_wrapper": "FSDP on the CPU",
    "fsdp2": "fully_shard on the CPU",
    "fsdp2_and_tensor": "fully_shard on the CPU",
    "tensor_and_pipeline": "float32",
    "eager": "float32",
    "scaled": "GradScaler on the CPU",
    "compiled": "torch.compile",
}
CASES = [
    pytest.param(
        layout.__name__, mode, marks=pytest.mark.needs(NEEDS[layout.__name__], NEEDS[mode])
    )
    for mode in ("eager", "scaled", "compiled")
    for layout in example.LAYOUTS
    # torch's GradScaler cannot unscale gradients that lie on two different meshes.
    if not (mode == "scaled" and layout is example.fsdp2_and_tensor)
]
OVERFLOW_AT = 5


def in_one_process(skipped_step):
    model, norms = example.Transformer().to(DEVICE), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for step, words in enumerate(example.batches(DEVICE)):
        if step != skipped_step:
            optimizer.zero_grad()
            model(words).backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), example.MAX_NORM)
            norms.append(float(norm))
            optimizer.step()
    assert len(norms) >= 11 and min(norms) > example.MAX_NORM
    return model, norms


def scaler_for(layout):
    if layout in (example.fsdp_wrapper, example.tensor_and_pipeline):
        from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

        return ShardedGradScaler(DEVICE, init_scale=1024)
    return torch.amp.GradScaler(DEVICE, init_scale=1024)


def overflowing(model, backward, is_replicated):
    """At one step a gradient is infinite: on the last rank alone, unless all hold the same."""
    steps = iter(range(example.STEPS))

    def run(words, scale):
        backward(words, scale)
        if next(steps) == OVERFLOW_AT and (is_replicated or rank() == 3):
            for parameter in model.parameters():
                if parameter.grad is not None:
                    getattr(parameter.grad, "_local_tensor", parameter.grad).fill_(INF)

    return run


def whole_weights(layout, model):
    gathering = contextlib.nullcontext()
    if layout is example.fsdp_wrapper:
        gathering = type(model).summon_full_params(model)
    with gathering:
        whole = [p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters()]
        return torch.cat([weight.detach().reshape(-1) for weight in whole]).tolist()


@pytest.mark.parametrize(("name", "mode"), CASES)
@on_ranks(4, on_device=True)
def test_a_transformer_trains_as_in_one_process(name, mode):
    layout = getattr(example, name)
    reference, expected = in_one_process(OVERFLOW_AT if mode == "scaled" else None)
    model, backward, clip = layout(example.Transformer().to(DEVICE))
    scaler = None
    if mode == "scaled":
        scaler = scaler_for(layout)
        backward = overflowing(model, backward, layout is example.ddp)
    if mode == "compiled":
        clip, graphs = counting_compiler(clip, fullgraph=has("traced clipping"))

    norms = list(example.train(model, backward, clip, DEVICE, scaler))
    if mode == "scaled":
        assert not math.isfinite(norms.pop(OVERFLOW_AT))
        assert scaler.get_scale() == 512
    if mode == "compiled" and has("traced clipping"):
        assert len(graphs) == 1
    assert norms == pytest.approx(expected, rel=1e-4)
    if layout is example.tensor_and_pipeline:
        example.keep_my_part(reference)
    assert whole_weights(layout, model) == pytest.approx(whole_weights(None, reference), abs=1e-4)
