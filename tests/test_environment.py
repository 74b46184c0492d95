"""Each tox environment has what its name says, and the package as an installed wheel."""

import importlib.util
import os
import re
import sys

import packaging
import pytest

import compat
from helpers import ROOT, run
from releases import require

NAME = os.environ.get("TOX_ENV_NAME", "")
pytestmark = [pytest.mark.skipif(not NAME, reason="not run by tox")]
if NAME.startswith("native"):
    pytestmark.append(pytest.mark.native)
IS_CURRENT = "current" in NAME or NAME == "quick"


def named(factor):
    found = re.search(rf"(?:^|-){factor}(\d[^-]*)", NAME)
    return found and found[1]


@pytest.mark.parametrize(("module", "factor"), [("torch", "torch"), ("onnxruntime", "ort")])
def test_frameworks(module, factor):
    if not named(factor) and not IS_CURRENT:
        assert importlib.util.find_spec(module) is None
        assert compat.detect(module).status == "missing"
        return
    assert importlib.util.find_spec(module) is not None
    real = require(module)
    assert named(factor) in (None, real.__version__.split("+")[0])
    found = compat.detect(module)
    assert (found.status, found.distribution) == ("ok", module)
    assert str(found.version) == str(real.__version__)
    assert found.location == os.path.dirname(real.__file__)


def test_the_other_optional_modules():
    """A test skips where one of these is absent, so the newest row must have them all."""
    has_framework = named("torch") or named("ort") or IS_CURRENT
    assert bool(importlib.util.find_spec("numpy")) == bool(has_framework)
    if not NAME.startswith("native") and (IS_CURRENT or named("torch") == "2.16.0"):
        assert importlib.util.find_spec("ml_dtypes") and importlib.util.find_spec("mypy")


def test_python_and_packaging():
    assert named("py") in (None, "{}{}".format(*sys.version_info))
    assert named("packaging") in (None, packaging.__version__)


def test_the_lowest_packaging_row_is_the_declared_floor():
    floor = re.search(r'"packaging>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())[1]
    assert f"packaging{floor}: packaging=={floor}" in (ROOT / "tox.ini").read_text()


def test_the_installed_wheel_is_under_test():
    assert compat.__file__.startswith(sys.prefix)
    assert os.path.exists(os.path.join(os.path.dirname(compat.__file__), "py.typed"))


def test_the_console_script_runs_beside_a_users_own_compat(tmp_path):
    (tmp_path / "compat.py").write_text("print('mine')")
    script = os.path.join(os.path.dirname(sys.executable), "tensor-compat")
    assert run([script, "--version"], cwd=tmp_path).stdout.startswith("tensor-compat ")
