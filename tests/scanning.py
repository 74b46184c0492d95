"""Running the scan as a user does, on files in a folder of their own."""

import contextlib
import gc
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from compat._cli.main import main

RECURSION_LIMIT = sys.getrecursionlimit()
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
on_posix = pytest.mark.skipif(
    os.name != "posix", reason="Windows lacks POSIX signals, terminals, modes and file names"
)
needs_symlinks = pytest.mark.skipif(
    os.name != "posix", reason="Windows lacks symlinks for an ordinary user"
)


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


def command(folder, *arguments, expect=None):
    """Run the command in this process, which is much quicker than starting one."""
    output, errors = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "argv", ["tensor-compat", *map(str, arguments)])
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
            try:
                status = main(None)
            except SystemExit as refusal:
                status = refusal.code
            finally:  # the scan sets these for the life of its process
                gc.enable()
                sys.setrecursionlimit(RECURSION_LIMIT)
    output.seek(0)
    done = subprocess.CompletedProcess(arguments, status, output.read(), errors.getvalue())
    assert expect in (None, status), done.stdout + done.stderr
    return done


@pytest.fixture
def scan(tmp_path):
    """Write the files into the test's folder, and scan it. Gives the lines, or the JSON."""

    def scanned(files, *arguments, expect=1):
        write_files(tmp_path, files)
        done = command(tmp_path, "scan", *(arguments or ["."]), expect=expect)
        assert done.stderr == ""
        return json.loads(done.stdout) if "json" in arguments else done.stdout.splitlines()

    return scanned


@pytest.fixture
def report(tmp_path_factory):
    """Scan the files in a new folder. Gives the JSON."""

    def reported(files, *arguments):
        folder = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
        write_files(folder, files_in(files) if isinstance(files, str) else files)
        return json.loads(
            command(folder, "scan", "--no-cache", "--format", "json", *arguments).stdout
        )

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
