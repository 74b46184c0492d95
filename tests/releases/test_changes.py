"""Each row of changes.toml, and each moved argument, shown on the installed release.

A probe says whether the release has the new behaviour. The matrix has rows on each side.
"""

import inspect
import io
import pickle
import re
from fractions import Fraction
from unittest import mock

import pytest

from compat._cli.releases.changes import changes
from compat._cli.releases.history import history, named
from helpers import quietly
from releases import is_from, require

torch = require("torch")


def raises(error, match, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except error as caught:
        assert re.search(match, str(caught))
        return True
    return False


def load_refuses_objects():
    file = io.BytesIO()
    torch.save(Fraction(1, 2), file)
    file.seek(0)
    return raises(pickle.UnpicklingError, "weights_only", torch.load, file)


def export_needs_onnxscript():
    with mock.patch.dict("sys.modules", onnxscript=None):
        try:
            torch.onnx.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),), io.BytesIO())
        except Exception as error:  # the old exporter may lack onnx itself
            return "onnxscript" in str(error)
    return False


def stft_refuses_real_input():
    return raises(RuntimeError, "return_complex", torch.stft, torch.ones(16), 4)


def schedulers_have_another_base():
    schedulers = torch.optim.lr_scheduler
    return not issubclass(schedulers.StepLR, schedulers._LRScheduler)


def prefetching_needs_workers():
    if not is_from("torch", "1.7"):  # the keyword is new there
        return False
    return raises(ValueError, "prefetch", torch.utils.data.DataLoader, [1], prefetch_factor=2)


def hub_asks_on_stdin(folder):
    if not is_from("torch", "1.12"):  # the question is new there
        return False
    asked = mock.Mock(return_value="y")
    # The question comes just before the download, which is cut off here.
    cut_off = mock.patch.object(torch.hub, "download_url_to_file", side_effect=InterruptedError)
    in_folder = mock.patch.object(torch.hub, "_hub_dir", str(folder))
    with cut_off, in_folder, mock.patch("builtins.input", asked), pytest.raises(InterruptedError):
        torch.hub.load("someone/model:main", "model", skip_validation=True)
    return asked.called


def zero_grad_drops_gradients(owner_of):
    model = torch.nn.Linear(2, 2)
    model(torch.ones(2)).sum().backward()
    owner_of(model).zero_grad()
    return model.weight.grad is None


def export_runs_python():
    if not is_from("torch", "2.3"):  # `strict` is new in 2.2, and works from 2.3
        return False

    class Model(torch.nn.Module):
        def forward(self, x):
            return x + 1 if torch.compiler.is_dynamo_compiling() else x + 2

    return torch.export.export(Model(), (torch.zeros(1),)).module()(torch.zeros(1)).item() == 2


def encoder_passes_is_causal():
    if not is_from("torch", "1.2"):  # the class is new there
        return False

    class Layer(torch.nn.TransformerEncoderLayer):
        def forward(self, src, src_mask=None, src_key_padding_mask=None):
            return src

    encoder = torch.nn.TransformerEncoder(Layer(2, 1), 1)
    return raises(TypeError, "is_causal", encoder, torch.ones(1, 1, 2))


def decoder_passes_is_causal():
    if not is_from("torch", "1.2"):  # the class is new there
        return False

    class Layer(torch.nn.TransformerDecoderLayer):
        def forward(
            self,
            tgt,
            memory,
            tgt_mask=None,
            memory_mask=None,
            tgt_key_padding_mask=None,
            memory_key_padding_mask=None,
        ):
            return tgt

    decoder = torch.nn.TransformerDecoder(Layer(2, 1), 1)
    return raises(TypeError, "tgt_is_causal", decoder, torch.ones(1, 1, 2), torch.ones(1, 1, 2))


def transformer_passes(keyword, part):
    if not is_from("torch", "1.2"):  # the class is new there
        return False
    stand_in = mock.Mock(return_value=torch.ones(1, 1, 2))
    model = torch.nn.Transformer(2, 1, 1, 1)
    delattr(model, part)
    setattr(model, part, stand_in)
    model(torch.ones(1, 1, 2), torch.ones(1, 1, 2))
    return keyword in stand_in.call_args[1]


PROBES = {
    "torch.load": load_refuses_objects,
    "torch.onnx.export": export_needs_onnxscript,
    "torch.stft": stft_refuses_real_input,
    "torch.optim.lr_scheduler._LRScheduler": schedulers_have_another_base,
    "torch.utils.data.DataLoader": prefetching_needs_workers,
    "torch.hub.load": hub_asks_on_stdin,
    "torch.optim.Optimizer().zero_grad": lambda: zero_grad_drops_gradients(
        lambda model: torch.optim.SGD(model.parameters(), lr=1)
    ),
    "torch.nn.Module().zero_grad": lambda: zero_grad_drops_gradients(lambda model: model),
    "torch.export.export": export_runs_python,
    "torch.nn.TransformerEncoderLayer().forward": encoder_passes_is_causal,
    "torch.nn.TransformerDecoderLayer().forward": decoder_passes_is_causal,
    "torch.nn.TransformerEncoder().forward": lambda: transformer_passes("is_causal", "encoder"),
    "torch.nn.TransformerDecoder().forward": lambda: transformer_passes("tgt_is_causal", "decoder"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "row", [row for row in changes() if row.name.startswith("torch")], ids=lambda row: row.name
)
def test_the_change_comes_in_the_release_that_its_row_names(row, tmp_path):
    probe = PROBES[row.name]
    with quietly():
        has_changed = probe(tmp_path) if probe is hub_asks_on_stdin else probe()
    assert has_changed == is_from("torch", row.release)
    assert row.link.startswith("https://github.com/pytorch/pytorch/")


def test_the_switch_restores_the_old_behaviour(monkeypatch):
    [row] = [row for row in changes() if row.switch]
    monkeypatch.setenv(row.switch, "1")
    with quietly():
        assert not PROBES[row.name]()


@pytest.mark.needs("DDP on the CPU")
def test_the_argument_that_the_index_says_moved_has_moved(findings):
    code = "import torch\ntorch.nn.parallel.DistributedDataParallel(m, None, None, 0, True, group)"
    [found] = findings(code)
    assert "argument 6" in found and "init_sync in 2.7 to" in found
    sixth = list(inspect.signature(torch.nn.parallel.DistributedDataParallel).parameters)[5]
    assert sixth == ("init_sync" if is_from("torch", "2.7") else "process_group")


def load_with(**advised):
    file = io.BytesIO()
    torch.save({"weight": torch.ones(1)}, file)
    return torch.load(io.BytesIO(file.getvalue()), **advised)["weight"].item() == 1


def hub_with(folder, **advised):
    (folder / "hubconf.py").write_text("def model():\n    return 1\n")
    return torch.hub.load(str(folder), "model", source="local", **advised) == 1


def export_with(**advised):
    with mock.patch.dict("sys.modules", onnxscript=None):
        try:
            torch.onnx.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),), io.BytesIO(), **advised)
        except TypeError:
            raise
        except Exception as error:  # the old exporter was reached, and lacks the package onnx
            return "onnx" in str(error) and "onnxscript" not in str(error)
    return True


def zeros_with(owner_of, **advised):
    model = torch.nn.Linear(2, 2)
    model(torch.ones(2)).sum().backward()
    owner_of(model).zero_grad(**advised)
    return model.bias.grad.tolist() == [0, 0]


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=1)


# For each row whose advice is a keyword: a call for the scan, and the same call for real.
FOLLOWING = {
    "torch.load": ("torch.load(file, {})", lambda folder, **advised: load_with(**advised)),
    "torch.hub.load": ("torch.hub.load('someone/model', 'model', {})", hub_with),
    "torch.onnx.export": (
        "torch.onnx.export(model, args, file, {})",
        lambda folder, **advised: export_with(**advised),
    ),
    "torch.stft": (
        "torch.stft(x, 4, {})",
        lambda folder, **advised: torch.stft(torch.ones(16), 4, **advised)[0, 0].real == 4,
    ),
    "torch.optim.Optimizer().zero_grad": (
        "torch.optim.SGD(p, lr=1).zero_grad({})",
        lambda folder, **advised: zeros_with(sgd, **advised),
    ),
    "torch.nn.Module().zero_grad": (
        "torch.nn.Linear(1, 1).zero_grad({})",
        lambda folder, **advised: zeros_with(lambda model: model, **advised),
    ),
    "torch.export.export": (
        "torch.export.export(model, args, {})",
        lambda folder, **advised: torch.export.export(torch.nn.ReLU(), (torch.ones(1),), **advised),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "row",
    [row for row in changes() if row.use == "call" and row.without and "torch" in row.name],
    ids=lambda row: row.name,
)
def test_the_advised_keyword_works_from_the_floor_that_the_advice_names(row, findings, tmp_path):
    template, call = FOLLOWING[row.name]
    code, flags = "import torch\n" + template, ["--select", "CP301,CP302,CP304,CP307"]
    oldest = f"torch>={history(named(row.name)).present.minors()[0]}"
    found = findings(code.format(""), *flags, requires=oldest)
    [advice] = [finding for finding in found if finding.startswith(row.code)]
    keyword, floor = re.search(r"pass (\w+=\w+).*require torch>=([\d.]+)", advice).groups()
    assert findings(code.format(keyword), *flags, requires=f"torch>={floor}") == []
    assert f"{row.without}=" in " ".join(findings(code.format(keyword), requires=oldest))
    assert "require" not in findings(code.format(""), *flags, requires=f"torch>={floor}")[0]
    if is_from("torch", floor):
        with quietly():
            assert eval(f"call(tmp_path, {keyword})", {"call": call, "tmp_path": tmp_path})


def test_the_advised_base_of_schedulers():
    [row] = [row for row in changes() if row.use == "isinstance"]
    lr_scheduler = torch.optim.lr_scheduler
    base = eval(row.advice.partition("test for ")[2], {"lr_scheduler": lr_scheduler})
    assert issubclass(lr_scheduler.StepLR, base)
