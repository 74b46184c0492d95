"""Running the scan as a user does, on files in a folder of their own."""

import contextlib
import gc
import io
import json
import signal
import sys
import textwrap

import pytest

from compat._cli.main import main
from helpers import python_command, run

FAULTY = "import torch\nx = 'é', torch.version.cuda >= '11.0'"
RIGHT = "size = t.numel() * t.element_size()\n"
# The cases of the rules about gates follow this, and may use PARTS or CUDA as a line of their own.
HEADER = """\
import operator, sys, importlib.metadata
import numpy as np, onnx, onnxruntime as ort, torch, triton
from packaging import version
from packaging.version import Version as V
from .utils import get_torch_version, is_torch_version, torch_version_is, compare_version
"""
PARTS = "major, minor = map(int, torch.__version__.split('.')[:2])"
CUDA = "major, minor = (int(p) for p in torch.version.cuda.split('.'))"
can_fix = pytest.mark.skipif(sys.version_info < (3, 8), reason="this ast lacks end positions")


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def hear_signals():
    """For a child process: a test run in the background would hand it these signals ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def files_in(case):
    """A case is indented code. A line such as `# file: pkg/a.py` starts each of several files."""
    first, *others = textwrap.dedent(case).lstrip("\n").split("# file: ")
    named = dict(part.split("\n", 1) for part in others)
    return {"code.py": first, **named} if first or not named else named


def cases(table):
    """Parametrize a test over a dict of named cases, which it takes as `case`."""
    return pytest.mark.parametrize("case", list(table.values()), ids=list(table))


@pytest.fixture
def scan(tmp_path):
    """Run the command in a process of its own. Gives its lines, or its JSON."""

    def scanned(files, *arguments, expect=1):
        write_files(tmp_path, files)
        command = python_command("-m", "compat", "scan", *(arguments or ["."]))
        done = run(command, expect=expect, cwd=tmp_path)
        assert done.stderr == ""
        return json.loads(done.stdout) if "json" in arguments else done.stdout.splitlines()

    return scanned


@pytest.fixture
def report(tmp_path_factory, monkeypatch):
    """Run the command in this process, which is much quicker, in a new folder. Gives its JSON."""

    def reported(files, *arguments):
        folder = tmp_path_factory.mktemp("project")
        write_files(folder, files_in(files) if isinstance(files, str) else files)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "argv", ["tensor-compat", "scan", "--format", "json", *arguments])
        output, limit = io.TextIOWrapper(io.BytesIO()), sys.getrecursionlimit()
        try:
            with contextlib.redirect_stdout(output):
                main(None)
        finally:  # the command changes these for the rest of its process
            gc.enable()
            sys.setrecursionlimit(limit)
        return json.loads(output.buffer.getvalue())

    return reported


@pytest.fixture
def findings(report):
    """Each finding as "CODE message", for a range that is torch>=2.1 unless another is given."""

    def found(files, *arguments, requires="torch>=2.1"):
        result = report(files, *arguments, *(["--requires", requires] if requires else []))
        assert result["errors"] == []
        return [f"{each['code']} {each['message']}" for each in result["findings"]]

    return found


@pytest.fixture
def after_header(findings):
    """The faults and suggestions in a case that follows HEADER, with no range."""

    def found(case, requires=None):
        code = textwrap.dedent(case).replace("PARTS\n", f"{PARTS}\n").replace("CUDA\n", f"{CUDA}\n")
        return findings({"code.py": HEADER + code}, "--suggest", requires=requires)

    return found


def faults(found):
    return [each for each in found if each.startswith("CP1")]
