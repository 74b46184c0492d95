"""What guards a line from elsewhere in its project, and whose attribute a line reads."""

import shutil
from pathlib import Path

from small_packages import CLEAN, FAULTY, FROM_OLDER, package

import compat
from compat._cli.scan.meaning.guesses import is_tensor_attribute
from releases import require
from scanning import cases, write_files

NEW = "import torch\ntorch.amp.custom_fwd\n"


def file_by_file(findings, files, **options):
    """As pre-commit scans them."""
    return [each for name in files for each in findings(files, name, **options)]


@cases(CLEAN)
def test_clean(findings, case):
    assert findings(package(case)) == file_by_file(findings, package(case)) == []


@cases(FAULTY)
def test_faulty(findings, case):
    start, code = case
    [found] = findings(package(code))
    assert found.startswith(start)
    assert file_by_file(findings, package(code)) == [found]


@cases(FROM_OLDER)
def test_faulty_in_a_wider_range(findings, case):
    oldest, start, code = case
    [found] = findings(package(code), requires=f"torch>={oldest}")
    assert found.startswith(start)


@cases(
    {
        "a module": {"pkg/unused.py": NEW},
        "a private function": {"pkg/a.py": "import torch\ndef _unused(): torch.amp.custom_fwd"},
        "a circle of modules": {
            "pkg/a.py": f"from . import b\n{NEW}",
            "pkg/b.py": "from . import a",
        },
        "a circle of functions": {
            "pkg/a.py": "import torch\ndef _a(): _b(), torch.amp.custom_fwd\ndef _b(): _a()"
        },
        "an import for annotations": {
            "pkg/a.py": NEW,
            "pkg/b.py": "import typing\nif typing.TYPE_CHECKING: from . import a",
        },
        "a guarded import in a test": {
            "pkg/a.py": NEW,
            "tests/test_a.py": "import torch\nif torch.__version__ >= '2.4': import pkg.a",
        },
    }
)
def test_what_nothing_in_the_package_uses_is_reported(findings, case):
    assert len(findings({"pkg/__init__.py": "", **case})) == 1


def test_a_package_that_demands_a_release_guards_its_modules(findings):
    demanding = "import compat\ncompat.require('torch', '>=2.4')"
    assert findings({"pkg/__init__.py": demanding, "pkg/a.py": NEW}) == []
    assert len(findings({"pkg/__init__.py": NEW, "pkg/a.py": NEW})) == 2


def test_a_function_that_calls_itself_twice_with_constants(findings):
    """Following each call afresh would take 2 ** 40 steps."""
    code = """
        def first(batch, inside=False):
            if isinstance(batch, dict):
                return first(batch["input"], inside=True)
            if isinstance(batch, list):
                return first(batch[0], inside=inside)
            if isinstance(batch, tuple):
                return first(batch[1], inside=False)
            return batch
        if first(data, inside=False):
            torch.amp.custom_fwd
        """
    assert len(findings(code)) == 1


def test_a_flag_behind_star_imports_that_cross(findings):
    """There are 2 ** 40 ways through the layers, and the flag is at the end of none."""
    files = {"pkg/__init__.py": "", "pkg/a40.py": "", "pkg/b40.py": ""}
    for n in range(40):
        imports = f"from .a{n + 1} import *\nfrom .b{n + 1} import *\n"
        files.update({f"pkg/a{n}.py": imports, f"pkg/b{n}.py": imports})
    files["pkg/a0.py"] += "from .flags import *"
    files["pkg/flags.py"] = "import torch\nNEW = torch.__version__ >= '2.4'"
    files["pkg/use.py"] = "import torch\nfrom .a0 import NEW\nif NEW: torch.amp.custom_fwd"
    assert findings(files) == []


def test_a_real_vendored_copy_under_another_name(scan, tmp_path):
    code = "import torch\nfrom ._vendor import gates\n"
    code += "gates.supports('torch.foreach_norm') and torch.amp.custom_fwd\n"
    write_files(tmp_path, {"pkg/__init__.py": code, "pkg/_vendor/__init__.py": ""})
    shutil.copytree(str(Path(compat.__file__).parent), str(tmp_path / "pkg" / "_vendor" / "gates"))
    assert scan({}, "--requires", "torch>=2.1", expect=0)[0] == "0 faults in 2 files"


def test_the_names_of_numpy_and_the_builtins_are_never_taken_for_a_tensors():
    numpy = require("numpy")
    owners = [numpy, numpy.ndarray, numpy.linalg, str, bytes, list, dict, set, float, memoryview]
    assert [name for owner in owners for name in dir(owner) if is_tensor_attribute(name)] == []
    assert is_tensor_attribute("untyped_storage")


def test_the_order_and_the_summary(scan):
    files = {
        "pkg/__init__.py": "from .flags import WITH_PT24",
        "pkg/flags.py": "import torch\nWITH_PT24 = torch.__version__ >= '2.4'",
        "pkg/a.py": "import torch\ndef f():\n    torch.compiler.is_compiling()",
        "pkg/b.py": "import pkg, torch\nif pkg.WITH_PT24:\n    torch.amp.custom_fwd\n"
        "torch.jit.script",
        "pkg/c.py": "import torch\ntorch.amp.custom_fwd  # compat: ignore[CP301]",
    }
    first, second, *summary = scan(files, "--requires", "torch>=2.1")
    a, b = Path("pkg/a.py"), Path("pkg/b.py")  # Windows shows them with a backslash
    assert first.startswith(f"{b}:4:1: CP302") and second.startswith(f"{a}:3:5: CP301")
    assert summary == [
        "2 faults in 5 files",
        "The project declares torch>=2.1, in the command line.",
        "Everything that the package uses is in torch 2.3 to 2.15. "
        f"The oldest is set by torch.compiler.is_compiling at {a}:3. "
        f"The newest is set by torch.jit.script at {b}:4.",
        "Dependencies were not checked: --deps does that.",
        "Requiring torch>=2.3 would fix 1 fault.",
        "Requiring torch<2.16 would fix 1 fault.",
        "To accept today's faults and fail only on new ones, use --write-baseline.",
    ]
    [found] = scan({}, "--requires", "torch>=2.1", "--format", "json")["ranges"]
    releases = [f"2.{n}" for n in range(3, 16)]
    assert found == {
        "declared": "torch>=2.1",
        "source": "the command line",
        "releases": releases,
        "package": releases,
        "rest": None,
        "floors": [{"release": "2.3", "ends": 1}],
        "ceilings": [{"release": "2.16", "ends": 1}],
    }


@cases(
    {
        "setattr over two lines": ("setattr(\n    torch.amp, 'custom_fwd', f)", "amp.custom_fwd"),
        "two names at once": ("torch.amp.custom_fwd, torch.amp.b = f, g", "amp.custom_fwd"),
        "a second module in an import": ("import os, torch.distributed.fsdp", "distributed.fsdp"),
        "import_module": (
            "import importlib\nimportlib.import_module('torch.distributed.fsdp')",
            "distributed.fsdp",
        ),
        "a class's own attribute": ("class Box:\n    module_load = None", "x[0].module_load"),
    }
)
def test_another_file_counts_however_it_is_written(findings, case):
    other, use = case
    files = {"a.py": f"import torch\n{'' if use[0] == 'x' else 'torch.'}{use}"}
    assert len(findings(files)) == 1
    files.update({"a.py": f"import b\n{files['a.py']}", "b.py": f"import torch\n{other}"})
    assert findings(files) == findings(files, "a.py") == []


def test_an_attribute_that_its_file_sets_from_outside_has_no_known_class(findings):
    code = """
        class Model:
            def __init__(self):
                self.layer = torch.nn.Linear(1, 1)
            def go(self):
                self.layer.set_submodule
        """
    assert len(findings(code)) == 1
    assert findings(code + "model.layer = Mine()") == []
