"""The scan against a declared range. The facts are from each release's notes."""

import pytest

from compat._cli.releases import ranges
from compat._cli.scan.files import Settings, scan_file

HEADER = """\
import contextlib, inspect, typing, unittest
import compat, onnxruntime, pytest, torch
import torch.distributed as dist
from packaging.version import parse
"""
NEW = "torch.amp.custom_fwd"  # from 2.4


@pytest.fixture
def findings(tmp_path):
    def scanned(code, *specs, severity="fault"):
        header = "" if "__future__" in code else HEADER
        (tmp_path / "code.py").write_text(header + code.replace("NEW", NEW))
        settings = Settings(ranges=ranges.read(specs or ["torch>=2.1"]))
        found = scan_file(str(tmp_path / "code.py"), settings)
        return [f"{each.code} {each.message}" for each in found if each.severity == severity]

    return scanned


@pytest.mark.parametrize(
    ("code", "spec", "start"),
    [
        (
            "NEW",
            "torch>=2.1",
            f"CP301 {NEW} is new in 2.4, and torch>=2.1 allows 2.1: "
            'gate it with compat.at_least("torch", "2.4")',
        ),
        ("from torch.amp import custom_fwd as f\nf()", "torch>=2.1", f"CP301 {NEW} is new"),
        ("amp = torch.amp\namp.custom_fwd.x", "torch~=2.3.0", f"CP301 {NEW} is new"),
        ("import torch.distributed.device_mesh", "torch>=2.0", "CP301 torch.distributed.device_m"),
        (
            "dist.ReduceOp.AVG",
            "torch>=1.8.0",
            "CP301 torch.distributed.ReduceOp.AVG is new in 1.11",
        ),
        ("torch.Tensor.itemsize", "torch>=2", "CP301 torch.Tensor.itemsize is new in 2.1"),
        (
            "torch.optim.SGD(p, fused=True)",
            "torch>=2.1",
            "CP301 torch.optim.SGD(fused=) is new in 2.3",
        ),
        ("@torch.jit.script\ndef f(): ...", "torch", "CP302 torch.jit.script was removed in 2.16"),
        ("from torch._six import inf", "torch>=1.8", "CP302 torch._six.inf was removed in 2.0"),
        ("torch.symeig(x)", "torch>=2.1", "CP302 torch.symeig was removed in 2.0"),
        (
            "onnxruntime.OrtValue",
            "onnxruntime-gpu>=1.4",
            "CP301 onnxruntime.OrtValue is new in 1.6",
        ),
    ],
)
def test_names_that_an_allowed_release_lacks(findings, code, spec, start):
    [found] = findings(code, spec)
    assert found.startswith(start)


@pytest.mark.parametrize(
    ("code", "spec"),
    [
        ("NEW", "torch>=2.4"),
        ("NEW", "torch<2.10"),
        ("NEW", "onnxruntime>=1.4"),
        ("torch.jit.script", "torch>=2.1,<2.16"),
        ("torch.npu.is_available(), torch.version.cann, torch.ops.aten.made_up", "torch>=2.1"),
        ("torch.ones(1, made_up=1), torch.backends.cuda.matmul.fp32_precision", "torch>=2.1"),
        ("from torch.export.unflatten import UnflattenedModule", "torch>=2.4"),
        ("torch.compile = lambda f: f\ntorch.compile(g)", "torch>=1.13"),
        ("if device == 'mps':\n    torch.mps.synchronize()", "torch>=1.13"),
    ],
)
def test_nothing_is_said_inside_the_range_or_of_the_unknown(findings, code, spec):
    assert findings(code, spec) == []


PARTS = "major, minor = map(int, torch.__version__.split('.')[:2])\n"
GATES = [
    "compat.at_least('torch', '2.N')",
    "compat.matches('torch', '>=2.N,<3')",
    "torch.__version__ >= '2.N'",
    "not parse(torch.__version__) < parse('2.N')",
    "tuple(map(int, torch.__version__.split('.')[:2])) >= (2, N)",
    "is_torch_greater_or_equal('2.N') and ready",
    "torch_version_ge(2, N)",
    "check_version(TORCH_VERSION, '2.N')",
    "RequirementCache('torch>=2.N')",
]
GUARDS = [
    "if GATE:\n    NEW",
    "if not (GATE):\n    pass\nelse:\n    NEW",
    "FLAG = GATE\ndef f():\n    return NEW if FLAG else None",
    "(GATE) and NEW",
    "[NEW for x in y if GATE]",
    "def f():\n    if not (GATE):\n        return\n    NEW",
    "if not (GATE):\n    raise ImportError\ndef f():\n    NEW",
    "assert GATE\nNEW",
    "def new():\n    if not there:\n        return False\n    return GATE\nif new():\n    NEW",
    "def check():\n    assert GATE\ndef f():\n    check()\n    NEW",
    "class A:\n    def __init__(self):\n        assert GATE\n    def f(self):\n        NEW",
    "class A:\n    def g(self):\n        self.ok = GATE\n    def f(self):\n        self.ok and NEW",
    "@pytest.mark.skipif(not (GATE), reason='old')\ndef test():\n    NEW",
    "@unittest.skipUnless(GATE, 'old')\nclass Test:\n    x = NEW",
]


@pytest.mark.parametrize("guard", GUARDS)
def test_a_gate_guards_only_with_the_right_bound(findings, guard):
    for gate in GATES:
        code = guard.replace("GATE", gate.replace("2.N", "2.{0}").replace("N)", "{0})"))
        assert findings(code.format(4)) == []
        [found] = findings(code.format(3))
        assert "is new in 2.4, and torch>=2.1 allows 2.3" in found


@pytest.mark.parametrize(
    "code",
    [
        "if hasattr(torch.amp, 'custom_fwd'):\n    NEW",
        "assert hasattr(torch.amp, 'custom_bwd'), 'too old'\nNEW",
        "found = getattr(torch.amp, 'custom_fwd', None)\nif found is not None:\n    NEW",
        "if 'fused' in inspect.signature(torch.optim.SGD).parameters:\n    x = 1\n    "
        "torch.optim.SGD(fused=1)",
        "try:\n    NEW\nexcept (KeyError, AttributeError):\n    pass",
        "with contextlib.suppress(Exception):\n    NEW",
        "try:\n    from torch.amp import custom_fwd\nexcept ImportError:\n    custom_fwd = None\n"
        "if custom_fwd is not None:\n    NEW",
        "try:\n    from torch.amp import custom_fwd\n    OK = True\nexcept ImportError:\n"
        "    OK = False\nif OK:\n    NEW",
        "def f():\n    try:\n        from torch.amp import custom_bwd\n    except ImportError:\n"
        "        return\n    NEW",
        "try:\n    torch.compiler.is_compiling\nexcept AttributeError:\n    torch.jit.script",
        "if typing.TYPE_CHECKING:\n    from torch.amp import custom_fwd",
        "from __future__ import annotations\nimport torch\ndef f(x: NEW) -> NEW: ...",
        "def f(y: 'NEW'):\n    x: NEW = 1",
        "compat.require('torch', '>=2.4')\nNEW",
        "class A:\n    def has(self, v):\n        return is_torch_version('>=', v) and x\n"
        "    def f(self):\n        return self.has('2.4') and NEW",
        "if compat.supports('torch.foreach_norm'):\n    NEW",
        "@pytest.mark.requires(torch='>=2.4')\ndef test():\n    NEW",
        "pytestmark = pytest.mark.requires('torch>=2.4')\ndef test():\n    NEW",
        PARTS + "if major > 2 or (major == 2 and minor >= 4):\n    NEW",
    ],
)
def test_other_guards(findings, code):
    assert findings(code) == []


@pytest.mark.parametrize(
    ("code", "at_import"),
    [
        ("if ready():\n    NEW", True),
        ("if hasattr(torch, 'compile'):\n    NEW", True),
        ("if compat.at_least('torch', '2.4') or ready:\n    NEW", True),
        ("if compat.at_least('triton', '2.4'):\n    NEW", True),
        ("try:\n    NEW\nexcept ImportError:\n    pass", True),
        ("def f(x: NEW): ...", True),
        ("class A:\n    @NEW\n    def f(self): ...", True),
        ("def f():\n    NEW", False),
        ("f = lambda: NEW", False),
        ("if __name__ == '__main__':\n    NEW", False),
        ("try:\n    def f():\n        NEW\nexcept AttributeError:\n    pass", False),
    ],
)
def test_what_guards_nothing(findings, code, at_import):
    [found] = findings(code)
    assert found.endswith("(runs at import)") == at_import


@pytest.mark.parametrize(
    ("gate", "spec", "said"),
    [
        ("compat.at_least('torch', '2.1')", "torch>=2.1", "always true"),
        ("compat.supports('torch.compile')", "torch>=2.1", "always true"),
        ("pytest.mark.requires(torch='>=1.8')", "torch>=2.1", "always true"),
        ("parse(torch.__version__) < parse('1.12')", "torch>=2.1", "always false"),
        ("torch_version_ge(2, 5)", "torch>=2.1,<2.5", "always false"),
        ("parse(torch.__version__) <= parse('1.12')", "torch>=2.1", "always false"),
        ("torch.__version__.startswith('1.1')", "torch>=2.1", "always false"),
        (PARTS + "major >= 2 and minor >= 1", "torch>=2.1,<3", "always true"),
        (PARTS + "major >= 2 and minor >= 4", "torch>=2.1,<3", "wrong only outside torch>=2.1,<3"),
        ("str(torch.__version__) >= '2.4'", "torch>=2.1,<2.10", "wrong only outside"),
    ],
)
def test_a_gate_that_the_range_settles(findings, gate, spec, said):
    assert findings(gate, spec) == []
    [found] = findings(gate, spec, severity="suggestion")
    assert found.startswith("CP303") and said in found


@pytest.mark.parametrize(
    "gate",
    [
        "compat.at_least('torch', '2.1.1')",
        "compat.at_least('torch', '2.40')",
        "compat.matches('torch', '<7')",
        "compat.require('torch', '>=2.1')",
    ],
)
def test_a_gate_that_it_does_not_settle(findings, gate):
    assert findings(gate, severity="suggestion") == []


def test_a_fault_inside_the_range_stays_one(findings):
    for gate in (PARTS + "major >= 2 and minor >= 4", "torch.__version__ > '2.4.0'"):
        assert findings(gate)[0].startswith("CP10")


def test_flags_in_other_files_the_order_and_the_summary(scan):
    files = {
        "pkg/__init__.py": "from .flags import WITH_PT24",
        "pkg/flags.py": "import torch\nWITH_PT24 = torch.__version__ >= '2.4'",
        "pkg/a.py": "import torch\ndef f():\n    torch.compiler.is_compiling()",
        "pkg/b.py": f"import pkg, torch\nif pkg.WITH_PT24:\n    {NEW}\ntorch.jit.script",
        "pkg/c.py": f"import torch\n{NEW}  # compat: ignore[CP301]",
    }
    first, second, count, allowed = scan(files, "--requires", "torch>=2.1")
    assert first.startswith("pkg/b.py:4:1: CP302") and second.startswith("pkg/a.py:3:5: CP301")
    assert count == "2 faults in 5 files"
    assert allowed == "The code's names allow torch 2.3 to 2.15. The project declares torch>=2.1."
    [found] = scan({}, "--requires", "torch>=2.1", "--format", "json")["ranges"]
    assert found == {"declared": "torch>=2.1", "releases": [f"2.{n}" for n in range(3, 16)]}
