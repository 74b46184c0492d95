import importlib
import re
import shutil
import sys

import pytest

import compat
from helpers import ROOT, STRICT_COMPILER, build, quietly, run, run_code, torch_values
from releases import require

pytestmark = [pytest.mark.native, pytest.mark.slow]
torch, values = require("torch"), torch_values()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder in which examples/extension is installed, as its setup.py says to."""
    source, site = tmp_path_factory.mktemp("source") / "extension", tmp_path_factory.mktemp("site")
    shutil.copytree(str(ROOT / "examples" / "extension"), str(source))
    pip = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-index"]
    run([*pip, "--target", site, source])
    return site


@pytest.fixture
def extension(site, monkeypatch):
    monkeypatch.syspath_prepend(str(site))
    return importlib.import_module("tensor_sizes")


@pytest.mark.parametrize("name", values.KINDS)
def test_it_agrees_with_python_or_throws(extension, name):
    value, expected = values.make(name), values.KINDS[name].sizes[0]
    if name in values.PYTHON_ONLY:
        for size in (extension.byte_size, extension.element_size):
            with pytest.raises(ValueError, match=r"cannot measure a (nested|Python wrapper)"):
                size(value)
    elif expected >= 2**63:
        with pytest.raises((OverflowError, RuntimeError), match="does not fit in int64_t"):
            extension.byte_size(value)
    else:
        assert extension.byte_size(value) == compat.byte_size(value) == expected
        assert extension.element_size(value) == compat.element_size(value)


def test_mkldnn_throws(extension):
    with pytest.raises(ValueError, match="layout Mkldnn"):
        extension.byte_size(build("mkldnn", lambda: torch.ones(2).to_mkldnn()))


def test_the_version_macro(extension):
    major, minor, patch = map(int, re.findall(r"\d+", torch.__version__)[:3])
    assert extension.torch_code() == int(f"{major}{minor:03}{patch:03}000")


def test_another_torch_is_told_to_rebuild(site):
    code = """
        import compat.testing
        with compat.testing.override_version("torch", "3.0.0"):
            try:
                import tensor_sizes
            except ImportError as error:
                print(error)
    """
    assert f"built for torch {torch.__version__}, but torch 3.0.0 is" in run_code(code, site)


@pytest.mark.parametrize("standard", [11, 14, 17, 20])
def test_no_warnings_and_no_macros(standard, tmp_path):
    with quietly():
        folders = importlib.import_module("torch.utils.cpp_extension").include_paths()
    command = [*STRICT_COMPILER, f"-std=c++{standard}", "-fsyntax-only"]
    command += [flag for folder in folders for flag in ("-isystem", folder)]
    (tmp_path / "theirs.cpp").write_text("#include <ATen/ATen.h>\n")
    (tmp_path / "ours.cpp").write_text("#include <tensor_compat/torch.h>\n" * 2)
    if run([*command, "-Wfatal-errors", tmp_path / "theirs.cpp"], expect=None).returncode:
        pytest.skip(f"this release's own headers lack C++{standard} support")
    assert run([*command, tmp_path / "ours.cpp"]).stderr == ""
