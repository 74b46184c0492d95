import re
import runpy
import sys

import pytest

import onnx_models as onnx
from helpers import ROOT, python_command, quietly, run
from releases import require

EXAMPLES = ROOT / "examples"


def losses_and_norms(printed):
    return [tuple(map(float, step)) for step in re.findall(r"loss (\S+), norm (\S+)", printed)]


@pytest.mark.slow
def test_sharded_training_matches_one_process():
    torch = require("torch")
    script = EXAMPLES / "sharded_training.py"
    printed = run(python_command(script)).stdout

    # The same training with torch alone.
    with quietly():
        example = runpy.run_path(str(script))
        model, inputs, targets = example["make_problem"]()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        expected = []
        for _ in range(example["STEPS"]):
            optimizer.zero_grad()
            loss = (model(inputs) - targets).pow(2).mean()
            loss.backward()
            norm = float(torch.nn.utils.clip_grad_norm_(model.parameters(), example["MAX_NORM"]))
            optimizer.step()
            expected.append(pytest.approx((loss.item(), norm), rel=1e-4))
            assert norm > example["MAX_NORM"]
    assert losses_and_norms(printed) == expected

    # All 833 parameters, and a gradient and a momentum for the 784 weights or the 49 biases.
    assert f"rank 0: {4 * (833 + 2 * 784)} bytes of float32 on cpu" in printed
    assert f"rank 1: {4 * (833 + 2 * 49)} bytes of float32 on cpu" in printed
    assert not re.search("__version__|at_least|matches|supports|hasattr", script.read_text())


@pytest.mark.slow
def test_tensor_by_pipeline_training_matches_one_process():
    torch = require("torch")
    script = EXAMPLES / "tensor_pipeline_training.py"
    with quietly():
        example = runpy.run_path(str(script))
        stages, inputs, targets = example["make_problem"]()
        weights = [weight.requires_grad_() for stage in stages for weight in stage]
        optimizer = torch.optim.SGD(weights, lr=example["RATE"])
        expected = []
        for _ in range(example["STEPS"]):
            optimizer.zero_grad()
            x = inputs
            for gain, up, down in stages:
                x = torch.tanh((torch.nn.functional.layer_norm(x, (8,)) * gain) @ up.t()) @ down.t()
            loss = (x - targets).pow(2).mean()
            loss.backward()
            norm = float(torch.nn.utils.clip_grad_norm_(weights, example["MAX_NORM"]))
            optimizer.step()
            expected.append(pytest.approx((loss.item(), norm), rel=1e-4))
            assert norm > example["MAX_NORM"]
    assert losses_and_norms(run(python_command(script)).stdout) == expected


@pytest.mark.slow
def test_onnx_inference():
    require("torch")
    require("onnxruntime")
    assert run(python_command(EXAMPLES / "onnx_inference.py")).stdout.splitlines() == [
        "doubles: [1.0, 3.0]",
        "a Python number: 8.0",
        "a transposed tensor: [[2.0, 6.0], [4.0, 8.0]]",
        "too large for a float: cannot feed list to input 'x' of type tensor(float): "
        "1e+40 is out of its range",
    ]


def test_the_model_file_is_what_the_example_says():
    type_ = onnx.tensor(onnx.FLOAT)
    model = onnx.model([onnx.node("Add", ["x", "x"], ["y"])], {"x": type_}, {"y": type_})
    assert (EXAMPLES / "twice.onnx").read_bytes() == model


def test_the_sweep_stops_when_tox_is_missing():
    code = "import runpy, sys; sys.modules['tox'] = None\n"
    code += "runpy.run_path(sys.argv.pop(), None, '__main__')"
    before = (ROOT / "scripts" / "sweep.tsv").read_bytes()
    done = run([sys.executable, "-c", code, ROOT / "scripts" / "sweep.py"], expect=1)
    assert "the sweep needs tox" in done.stderr
    assert (ROOT / "scripts" / "sweep.tsv").read_bytes() == before
