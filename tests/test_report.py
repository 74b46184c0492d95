import json
import os
import re
import subprocess
import sys

import pytest

import compat
from compat._cli import live_check
from compat._cli.report import render
from helpers import dist_info, environment, install, python_command, run
from releases import require

FRAMEWORKS = ("torch", "onnxruntime")


def report(*flags, site=(), expect=0):
    return run(python_command("-m", "compat", *flags), expect, env=environment(*site)).stdout


def hide_torch(site):
    """Saves importing it, where a test is about onnxruntime."""
    (site / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")


@pytest.fixture(scope="module")
def data():
    return json.loads(report("--json", "--check"))


def test_json_keys(data):
    assert list(data) == ["tensor_compat", "python", "ok", "frameworks", "packages"]
    assert tuple(data["frameworks"]) == FRAMEWORKS
    assert data["ok"] is True
    for entry in data["frameworks"].values():
        keys = "version distribution build location status cause adapters checks built_with"
        assert list(entry) == keys.split()
        assert all(list(a) == ["capability", "adapter", "reason"] for a in entry["adapters"])
        assert all(list(c) == ["name", "expected", "got", "ok"] for c in entry["checks"])


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_page_shows_the_data(data, name):
    page, entry = render(data), data["frameworks"][name]
    assert page.endswith("No problems found.")
    if entry["status"] == "missing":
        assert f"pip install {name}" in page
        return
    assert f"\n{name} {require(name).__version__}\n" in page
    assert len(entry["checks"]) >= 3
    line = "(?m)^(    {capability} +){adapter} +{reason}$"
    assert len({len(re.search(line.format(**each), page)[1]) for each in entry["adapters"]}) == 1


def test_neither_framework(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys; sys.modules['torch'] = sys.modules['onnxruntime'] = None"
    )
    page = report("--check", site=[tmp_path])
    assert "pip install torch" in page
    assert "pip install onnxruntime" in page


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("raise ImportError('libfoo.so is missing')", "libfoo.so is missing"),
        ("import os; os.kill(os.getpid(), 9)", "exit code -9"),
    ],
)
@pytest.mark.slow
def test_an_install_that_does_not_import(tmp_path, body, cause):
    hide_torch(tmp_path)
    install(tmp_path, "onnxruntime")
    (tmp_path / "onnxruntime" / "__init__.py").write_text(f"__version__ = '1.17.0'\n{body}")
    assert re.search(f"status +broken: .*{cause}", report(site=[tmp_path]))
    assert report("--check", site=[tmp_path], expect=1).endswith("Problems found.\n")


@pytest.mark.parametrize("status", ["conflicting", "mocked", "ok"])
@pytest.mark.slow
def test_check_fails(tmp_path, status):
    hide_torch(tmp_path)
    install(tmp_path, "onnxruntime")
    (tmp_path / "onnxruntime" / "__init__.py").write_text("__version__ = '1.17.0rc1'\nprint('hi')")
    dist_info(tmp_path, "onnxruntime", "1.17.0rc1", "onnxruntime")
    if status == "conflicting":
        dist_info(tmp_path, "onnxruntime-gpu", "1.17.0", "onnxruntime")
    if status == "mocked":
        with (tmp_path / "sitecustomize.py").open("a") as file:
            file.write("\nsys.modules['onnxruntime'] = object()")
    data = json.loads(report("--check", "--json", site=[tmp_path], expect=1))
    entry = data["frameworks"]["onnxruntime"]
    assert (data["ok"], entry["status"]) == (False, status)
    if status == "ok":  # it imports, but can do nothing
        assert entry["build"] == "pre-release"
        assert "FAILED: expected 4" in render(data)


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_live_check_notices_a_wrong_answer(name, monkeypatch, capsys):
    require(name)
    monkeypatch.setattr(live_check, "element_size", lambda x: 3)
    live_check.main(name)
    printed = capsys.readouterr().out
    first, *others = json.loads(printed[printed.index("{") :])["checks"]
    assert (first["got"], first["ok"]) == (3, False)
    assert all(check["ok"] for check in others)


def test_version_and_includes():
    assert report("--version") == f"tensor-compat {compat.__version__}\n"
    flag = report("--includes").strip()
    assert flag.startswith("-I")
    assert os.path.exists(os.path.join(flag[2:], "tensor_compat", "torch.h"))


def test_what_torch_was_built_with(data):
    torch, built_with = require("torch"), data["frameworks"]["torch"]["built_with"]
    assert list(built_with) == ["cuda", "hip", "nccl"]
    assert built_with["cuda"] == torch.version.cuda
    assert re.search(f"CUDA +{torch.version.cuda or 'none'}", render(data))


@pytest.mark.slow
def test_other_packages(tmp_path):
    hide_torch(tmp_path)
    flags = ["--package", "pytest", "--package", "no-such-package", "--check"]
    packages = json.loads(report(*flags, "--json", site=[tmp_path]))["packages"]
    assert [each["version"] for each in packages.values()] == [pytest.__version__, None]
    install(tmp_path, "nameless")
    assert "declares no version" in report(
        "--package", "nameless", "--check", site=[tmp_path], expect=1
    )
    assert "Did you mean" in run(python_command("-m", "compat", "--package", "troch"), 2).stderr


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "compat", "--includes"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
