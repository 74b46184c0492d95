import importlib
import json
import os
import re
from pathlib import Path

import pytest

import compat
from compat._features.changes import CHANGES, FEATURES
from compat._features.selection import select
from helpers import ROOT, dist_info, environment, python_command, refused, require, run

FRAMEWORKS = ("torch", "onnxruntime")
ROWS = re.findall(r"py\d+-torch([\d.]+)-ort([\d.]+)", (ROOT / "tox.ini").read_text())


def numbers(text):
    return tuple(map(int, re.match(r"(\d+)\.(\d+)", text).groups()))


def due(framework, release):
    """The adapters that a release should get, going by its number alone."""
    adapters = {}
    for change in CHANGES:
        is_ours = change.framework == framework and change.capability
        if is_ours and numbers(change.since or "0.0") <= numbers(release):
            adapters.setdefault(change.capability, change.adapter)
    return adapters


def in_use(framework):
    variants = importlib.import_module(f"compat._backends.{framework}.variants")
    return {capability: function.__name__ for capability, function in vars(variants.picked).items()}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_this_release_gets_the_adapters_it_is_due(framework):
    release = require(framework).__version__
    assert in_use(framework) == due(framework, release)
    assert not any("stepped down" in reason for _, reason in select(framework))


def test_every_adapter_is_due_on_some_matrix_row():
    """With the test above, which every row runs, each adapter is really picked somewhere."""
    picked = {
        f"{framework}.{adapter}"
        for row in ROWS
        for framework, release in zip(FRAMEWORKS, row)
        for adapter in due(framework, release).values()
    }
    assert picked == {change.feature for change in CHANGES if change.capability}


def test_each_capability_runs_from_newest_to_a_fallback():
    for key in {(change.framework, change.capability) for change in CHANGES if change.capability}:
        *newer, last = [c.since for c in CHANGES if (c.framework, c.capability) == key]
        assert last is None
        assert newer == sorted(newer, key=numbers, reverse=True)


@pytest.mark.parametrize("feature", FEATURES)
def test_supports_agrees_with_the_release_numbers(feature):
    change = FEATURES[feature]
    if compat.detect(change.framework).status == "missing":
        assert compat.supports(feature) is False
    else:
        release = require(change.framework).__version__
        assert compat.supports(feature) is (numbers(release) >= numbers(change.since))


def test_an_unknown_feature():
    with refused(ValueError, r"'torch\.magic': use one of torch\.itemsize, "):
        compat.supports("torch.magic")


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_override_changes_the_adapters_and_puts_them_back(framework):
    release = require(framework).__version__
    with compat.testing.override_version(framework, "0.5"):
        assert in_use(framework) == due(framework, "0.5")
        with compat.testing.override_version(framework, "0.1.dev1"):
            assert in_use(framework) == due(framework, release)
        assert in_use(framework) == due(framework, "0.5")
    assert in_use(framework) == due(framework, release)


def test_the_oldest_adapters_still_give_right_answers():
    torch = require("torch")
    with compat.testing.override_version("torch", "1.0"):
        assert compat.storage_bytes(torch.zeros(10, 10)[:2]) == 400
        assert compat.get_total_norm(torch.ones(10000)).item() == 100


def test_the_oldest_adapters_see_through_a_fake_tensor():
    """torch 1.13 has fake tensors but not untyped_storage(), and is no row of the matrix."""
    require("torch")
    fake = require("torch_values").make("fake")
    with compat.testing.override_version("torch", "1.13"):
        assert compat.storage_bytes(fake) == 0
        assert compat.bytes_breakdown([fake, fake]) == {("meta", "float32"): 400}


def relabel(site, real, version):
    """The real torch's files, under another version."""
    (site / "torch").mkdir()
    for entry in real.iterdir():
        if entry.name not in ("version.py", "__pycache__"):
            os.symlink(entry, site / "torch" / entry.name)
    source = (real / "version.py").read_text()
    labelled = re.sub(r"(?m)^__version__ = .*", f"__version__ = {version!r}", source)
    (site / "torch" / "version.py").write_text(labelled)
    dist_info(site, "torch-nightly", version, "torch")


def test_a_real_install_relabelled_as_a_nightly_steps_down(tmp_path):
    torch = require("torch")
    version = "{}.{}.0.dev20181015".format(*numbers(torch.__version__))
    relabel(tmp_path, Path(torch.__file__).parent, version)

    command = python_command("-m", "compat", "--json", "--check")
    entry = json.loads(run(command, env=environment(tmp_path)).stdout)["frameworks"]["torch"]
    assert (entry["version"], entry["build"]) == (version, "dev")
    assert [check["got"] for check in entry["checks"]] == [8, 80, 400, 6.579242335644]
    newest, expected = due("torch", "99.0"), due("torch", torch.__version__)
    assert {each["capability"]: each["adapter"] for each in entry["adapters"]} == expected
    for each in entry["adapters"]:
        is_newest = each["adapter"] == newest[each["capability"]]
        assert each["reason"].startswith("newest adapter" if is_newest else "stepped down")
