"""`--deps`, on packages that are installed beside the tool."""

import json

import pytest

from helpers import environment, python_command, run
from scanning import write_files

INSTALLED = {
    "layers/__init__.py": "open('ran', 'w')\nfrom .blocks import norm\n",
    "layers/blocks/__init__.py": "",
    "layers/blocks/norm.py": "import torch, helpers_of_layers\n\n@torch.jit.script\ndef f(): ...\n",
    "layers/unused.py": "import torch\ntorch.amp.custom_fwd\n",
    "careful/__init__.py": "try:\n    import layers\nexcept AttributeError:\n    pass\n",
    "gated.py": "import torch\nif torch.__version__ < '2.16':\n    import layers\n",
    "lazy.py": "def later():\n    import layers\n",
    "indirect.py": "import careful, layers\n",
    "helpers_of_layers.py": "import torch\ndef later():\n    torch.amp.custom_fwd\n",
}


@pytest.fixture
def with_dependencies(tmp_path):
    def scanned(code, *flags, expect):
        write_files(tmp_path / "site-packages", INSTALLED)
        write_files(tmp_path / "project", {"a.py": code})
        command = python_command("-m", "compat", "scan", "--requires", "torch>=2.1", *flags)
        where = {"cwd": tmp_path / "project", "env": environment(tmp_path / "site-packages")}
        printed = run(command, expect=expect, **where).stdout
        assert not (tmp_path / "project" / "ran").exists()
        return json.loads(printed) if "json" in flags else printed

    return scanned


def test_what_a_dependency_runs_at_import(with_dependencies, tmp_path):
    found = with_dependencies("import layers", "--deps", "--format", "json", expect=1)
    [finding] = found["findings"]
    path = tmp_path / "site-packages" / "layers" / "blocks" / "norm.py"
    assert (finding["path"], finding["line"], finding["code"]) == (str(path), 3, "CP302")
    assert finding["message"].endswith("(runs at import: a.py -> layers -> layers.blocks.norm)")
    assert found["ranges"][0]["releases"][-1] == "2.15"


def test_without_the_flag_the_summary_says_so(with_dependencies):
    assert "Dependencies were not checked" in with_dependencies("import layers", expect=0)
    assert "Dependencies were not checked" not in with_dependencies("import os", "--deps", expect=0)


@pytest.mark.parametrize(
    "code",
    [
        "import torch\nif torch.__version__ < '2.16':\n    import layers",
        "try:\n    import layers\nexcept AttributeError:\n    pass",
    ],
    ids=["a gate", "a handler"],
)
def test_a_guard_in_the_project_holds_for_the_dependency(with_dependencies, code):
    with_dependencies(code, "--deps", expect=0)


def test_a_guard_inside_a_dependency_holds_for_that_way_alone(with_dependencies):
    with_dependencies("import careful, gated, lazy", "--deps", expect=0)
    printed = with_dependencies("import careful, indirect", "--deps", expect=1)
    assert "a.py -> indirect -> layers -> layers.blocks.norm" in printed


def test_a_file_of_the_project_is_no_dependency(with_dependencies, tmp_path):
    write_files(tmp_path / "project", {"setup.cfg": "", "own.py": "import torch\ntorch.jit.script"})
    with_dependencies("import own", "--deps", "a.py", expect=0)


def test_a_dependency_that_is_not_installed_is_named(with_dependencies):
    printed = with_dependencies("import os, not_installed_here", "--deps", expect=0)
    assert "were not checked: not_installed_here." in printed


def test_a_baseline_holds_no_path_of_this_machine(with_dependencies, tmp_path):
    with_dependencies("import layers", "--deps", "--write-baseline", expect=0)
    stored = json.loads((tmp_path / "project" / ".compat-baseline.json").read_text())
    assert stored["findings"] == {"<layers.blocks.norm>": {"CP302": {"torch.jit.script": 1}}}
    assert "can go" not in with_dependencies("import layers", expect=0)
