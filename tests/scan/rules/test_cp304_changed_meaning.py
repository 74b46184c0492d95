"""CP304 and CP307. tests/releases/test_changes.py shows each change on real releases."""

import pytest

from scanning import cases

SCHEDULERS = "torch.optim.lr_scheduler"
# The code, the range that spans its change, and some words of its one finding.
REPORTED = {
    "load": (
        "torch.load(path)",
        "torch>=2.1",
        "CP304 torch.load with no weights_only changes in 2.6",
    ),
    "load by another name": ("torch.serialization.load(path, 'cpu')", "torch", "pass weights_only"),
    "the ONNX exporter": ("torch.onnx.export(m, x, path)", "torch>=2.5", "changes in 2.9"),
    "stft": ("torch.stft(x, 400)", "torch>=1.12", "return_complex"),
    "a scheduler's base": (
        f"isinstance(s, {SCHEDULERS}._LRScheduler)",
        "torch>=1.13",
        "no instances",
    ),
    "prefetching": (
        "torch.utils.data.DataLoader(d, prefetch_factor=2)",
        "torch>=1.13",
        "no workers",
    ),
    "the hub": ("torch.hub.load('someone/models', 'net')", "torch>=2.1", "trust_repo"),
    "DDP's group": (
        "torch.nn.parallel.DistributedDataParallel(m, None, None, 0, True, group)",
        "torch>=2.1",
        "CP304 argument 6 of torch.nn.parallel.DistributedDataParallel is process_group in 1.0 to",
    ),
    "autocast's flag": ("torch.autocast('cuda', False)", "torch>=1.10", "is enabled in 1.10, and"),
    "zero_grad": ("torch.optim.SGD(p, lr=1).zero_grad()", "torch>=1.13", "CP307 "),
    "export": ("torch.export.export(m, (x,))", "torch>=2.4", "CP307 torch.export.export with no"),
}
SILENT = {
    "the keyword is given": ("torch.load(path, weights_only=True)", "torch>=2.1"),
    "the keyword may be given": ("torch.load(path, **options)", "torch>=2.1"),
    "the range is after the change": ("torch.load(path)", "torch>=2.6"),
    "the range is before the change": ("torch.load(path)", "torch>=2.1,<2.6"),
    "no range": ("torch.load(path)", None),
    "only old releases get there": ("torch.__version__ < '2.6' and torch.load(path)", "torch>=2.1"),
    "given by position": (
        "torch.stft(x, 4, 1, 4, w, True, 'reflect', False, True, True)",
        "torch>=1.8",
    ),
    "workers": ("torch.utils.data.DataLoader(d, num_workers=n, prefetch_factor=2)", "torch>=1.13"),
    "a trusted owner": ("torch.hub.load('pytorch/vision', 'net')", "torch>=2.1"),
    "a local folder": ("torch.hub.load(folder, 'net', source='local')", "torch>=2.1"),
    "a group by keyword": (
        "torch.nn.parallel.DistributedDataParallel(m, process_group=g)",
        "torch>=2",
    ),
    "a position that has not moved in the range": ("torch.autocast('cuda', dtype)", "torch>=2.1"),
    "a parameter that was only renamed": ("torch.nn.functional.softmax(x, 1)", "torch>=1.0"),
}


@cases(REPORTED)
def test_reported(findings, case):
    code, spec, words = case
    [found] = findings(code, "--select", "CP304,CP307", requires=spec)
    assert words in found


@cases(SILENT)
def test_silent(findings, case):
    code, spec = case
    assert findings(code, "--select", "CP304,CP307", requires=spec) == []


def test_a_default_that_few_notice_is_no_fault(findings):
    assert findings("torch.optim.SGD(p, lr=1).zero_grad()", requires="torch>=1.13") == []


@pytest.mark.parametrize("setting", ["os.environ[KEY] = '1'", "os.environ.setdefault(KEY, '1')"])
def test_a_project_that_switches_the_change_off(findings, setting):
    setting = "import os\n" + setting.replace("KEY", "'TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD'")
    files = {"pyproject.toml": "", "pkg/__init__.py": "", "pkg/a.py": "import torch\ntorch.load(f)"}
    assert findings({**files, "pkg/__init__.py": setting}) == []
    assert findings({**files, "pkg/__init__.py": setting}, "pkg/a.py") == []
    assert len(findings({**files, "tests/conftest.py": setting})) == 1


def test_issubclass_counts_as_isinstance_does(findings):
    code = "import torch\nissubclass(kind, torch.optim.lr_scheduler._LRScheduler)"
    [found] = findings(code, requires="torch>=1.13")
    assert found.startswith("CP304")


def test_a_session_with_no_providers(findings):
    code = "import onnxruntime\nonnxruntime.InferenceSession(path%s)"
    [found] = findings(code % "", requires="onnxruntime>=1.14")
    assert "Until 1.16.1, it raises on a build for a GPU" in found
    assert findings(code % ", providers=mine", requires="onnxruntime>=1.14") == []
    assert findings(code % "", requires="onnxruntime>=1.16.1") == []
