import importlib
import importlib.util
import json
import os
import re
from pathlib import Path

import pytest

import compat
from compat._core.loaded import shortcut
from compat._features.changes import CHANGES, FEATURES
from compat._features.selection import select
from helpers import ROOT, dist_info, environment, python_command, refused, run, torch_values
from releases import is_from, minor, needs, require

FRAMEWORKS = ("torch", "onnxruntime")
ROWS = re.findall(r"py\d+-torch([\d.]+)-ort([\d.]+)", (ROOT / "tox.ini").read_text())


# What each release must get, stated here and not derived from the package's table.
# A release gets the line of the newest release here that is not after it.
EXPECTED = {
    "torch": {
        "1.0": """element_size_method typed_storage mkldnn_hidden norm_method mul_each
            norm_each clamp_each padded_pool""",
        "1.9": """element_size_method typed_storage mkldnn_hidden vector_norm mul_each
            norm_each clamp_each padded_pool""",
        "2.0": """element_size_method untyped_storage mkldnn_hidden vector_norm mul_each
            norm_each foreach_clamp padded_pool""",
        "2.1": """itemsize untyped_storage mkldnn_hidden vector_norm foreach_mul
            norm_each foreach_clamp padded_pool""",
        "2.3": """itemsize data_address mkldnn_hidden vector_norm foreach_mul
            norm_each foreach_clamp padded_pool""",
        "2.4": """itemsize data_address mkldnn_nbytes vector_norm foreach_mul
            foreach_norm foreach_clamp padded_pool""",
        "2.13": """itemsize data_address mkldnn_nbytes vector_norm foreach_mul
            foreach_norm foreach_clamp lp_pool""",
    },
    "onnxruntime": {
        "0.5": "size_from_shape numpy_types_only no_initializers",
        "1.0": "size_from_shape numpy_types_only overridable_initializers",
        "1.20": "size_from_shape onnx_element_types overridable_initializers",
        "1.23": "tensor_size_in_bytes onnx_element_types overridable_initializers",
    },
}
# Feature names are API: a name here may never go.
FEATURE_STARTS = """
torch.itemsize:2.1 torch.untyped_storage:2.0 torch.vector_norm:1.9 torch.bfloat16:1.2
torch.sparse_csr:1.9 torch.compile:2.0 torch.float8:2.1 torch.lazy_parameters:1.8 torch.nested:1.12
torch.foreach_norm:2.4 torch.inference_mode:1.9 torch.is_compiling:2.3 torch.lp_pool:2.13
onnxruntime.tensor_size_in_bytes:1.23 onnxruntime.onnx_element_types:1.20
onnxruntime.overridable_initializers:1.0 onnxruntime.ort_value:1.6 onnxruntime.sparse_tensor:1.9
onnxruntime.optional:1.10
"""
# Rows that only the library reads. CHANGELOG.md gives these releases, to use with `at_least`.
PRIVATE_STARTS = """
data_address:2.3 mkldnn_nbytes:2.4 foreach_mul:2.1 foreach_clamp:2.0 quantized:1.1 per_channel:1.3
lazy_buffers:1.9 is_inference:1.10 lazy_conjugate:1.10 zero_tensor:1.11 group_ranks:1.13
backend_config:2.0
"""
STARTS = dict(entry.split(":") for entry in FEATURE_STARTS.split())


def due(framework, release):
    lines = [line for start, line in EXPECTED[framework].items() if minor(start) <= minor(release)]
    return set(lines[-1].split())


def selected(framework):
    return {change.adapter for change, _ in select(framework)}


def bound(framework):
    """For each capability, the adapter that the code takes: the first whose row holds."""
    has, taken = importlib.import_module(f"compat._backends.{framework}").has, {}
    for change in CHANGES:
        is_adapter = change.framework == framework and change.capability
        if is_adapter and (not change.since or getattr(has, change.adapter)):
            taken.setdefault(change.capability, change.adapter)
    return taken


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_this_release_gets_the_adapters_it_is_due(framework):
    release = require(framework).__version__
    assert selected(framework) == due(framework, release)
    assert set(bound(framework).values()) == due(framework, release)
    assert not any("stepped down" in reason for _, reason in select(framework))


def test_every_adapter_is_due_on_some_matrix_row():
    """With the test above, which every row runs, each adapter is really picked somewhere."""
    picked = {
        f"{framework}.{adapter}"
        for row in ROWS
        for framework, release in zip(FRAMEWORKS, row)
        for adapter in due(framework, release)
    }
    assert picked == {change.feature for change in CHANGES if change.capability}


def test_the_table_gives_the_start_releases():
    assert {name: change.since for name, change in FEATURES.items()} == STARTS


@pytest.mark.parametrize("feature", STARTS)
def test_supports_agrees_with_the_release_numbers(feature):
    framework = feature.split(".")[0]
    is_installed = importlib.util.find_spec(framework) is not None
    assert compat.supports(feature) is (is_installed and is_from(framework, STARTS[feature]))


@pytest.mark.parametrize("entry", PRIVATE_STARTS.split())
def test_a_private_row_agrees_with_the_release_numbers(entry):
    name, start = entry.split(":")
    expected = is_from("torch", start)
    assert getattr(importlib.import_module("compat._backends.torch").has, name) is expected
    assert f"| `torch.{name}` | {start} |" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


def test_an_unknown_feature():
    with refused(ValueError, r"'torch\.magic': use one of torch\.itemsize, "):
        compat.supports("torch.magic")


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_override_changes_the_adapters_and_puts_them_back(framework):
    release, oldest = require(framework).__version__, next(iter(EXPECTED[framework]))
    before = bound(framework)
    with compat.testing.override_version(framework, oldest):
        assert selected(framework) == due(framework, oldest)
        changed = [name for name, adapter in bound(framework).items() if adapter != before[name]]
        assert len(changed) == len(due(framework, release) - due(framework, oldest))
        with compat.testing.override_version(framework, "0.1.dev1"):
            assert bound(framework) == before
        assert selected(framework) == due(framework, oldest)
    assert bound(framework) == before


def test_the_dense_shortcut_follows_an_override():
    needs("traced sizes")
    torch = require("torch")
    assert compat.byte_size(torch.ones(3)) == 12
    assert shortcut.tensor is torch.Tensor
    with compat.testing.override_version("torch", "2.0"):
        assert compat.byte_size(torch.ones(3)) == 12
        assert shortcut.tensor is not torch.Tensor
    assert shortcut.tensor is torch.Tensor


def test_the_oldest_adapters_still_give_right_answers():
    torch = require("torch")
    with compat.testing.override_version("torch", "1.0"):
        assert compat.storage_bytes(torch.zeros(10, 10)[:2]) == 400
        assert compat.get_total_norm(torch.ones(10000)).item() == 100


def test_the_oldest_adapters_see_through_a_fake_tensor():
    """torch 1.13 has fake tensors but not untyped_storage(), and is no row of the matrix."""
    fake = torch_values().make("fake")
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


@pytest.mark.slow
def test_a_real_install_relabelled_as_a_nightly_steps_down(tmp_path):
    torch = require("torch")
    version = "{}.{}.0.dev20181015".format(*minor(torch.__version__))
    relabel(tmp_path, Path(torch.__file__).parent, version)

    command = python_command("-m", "compat", "--json", "--check")
    entry = json.loads(run(command, env=environment(tmp_path)).stdout)["frameworks"]["torch"]
    assert (entry["version"], entry["build"]) == (version, "dev")
    assert [check["got"] for check in entry["checks"]] == [8, 80, 400, 6.579242335644]
    newest, expected = due("torch", "99.0"), due("torch", torch.__version__)
    assert {each["adapter"] for each in entry["adapters"]} == expected
    for each in entry["adapters"]:
        is_newest = each["adapter"] in newest
        assert each["reason"].startswith("newest adapter" if is_newest else "stepped down")


def test_a_private_row_is_no_feature():
    private = [change.feature for change in CHANGES if not change.is_public]
    assert private
    for feature in private:
        with refused(ValueError, "unknown feature"):
            compat.supports(feature)


def test_an_override_changes_the_routes_and_hides_no_kind_of_value():
    needs("traced clipping")
    has = importlib.import_module("compat._backends.torch").has
    nested = torch_values().make("nested")
    with compat.testing.override_version("torch", "1.0"):
        assert not (has.foreach_mul or has.cpu_16_bit or has.compiled_clipping)
        assert not compat.supports("torch.nested") and compat.byte_size(nested) == 72
    assert has.foreach_mul and has.cpu_16_bit and has.compiled_clipping
