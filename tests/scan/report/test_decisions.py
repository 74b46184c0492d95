"""What the report tells a maintainer to decide, and how to mend each fault."""

import pytest

from scanning import cases

RANGE = ["--requires", "torch>=2.0"]


def using(*names):
    return "import torch\n" + "".join(f"def f{n}(): {name}\n" for n, name in enumerate(names))


def test_what_each_floor_and_ceiling_buys(scan):
    names = ["torch.compiler.disable"] * 5 + ["torch.get_default_device"] * 4  # 2.1 and 2.3
    names += ["torch.nn.RMSNorm"] * 3 + ["torch.accelerator", "torch.jit.script", "torch.qr(a)"]
    assert scan({"a.py": using(*names)}, *RANGE)[-2:] == [
        "Requiring torch>=2.1 ends 5 faults, torch>=2.3 ends 9, torch>=2.4 ends 12.",
        "Requiring torch<2.16 ends 1 fault, torch<2.14 ends 2.",
    ]
    [found] = scan({}, *RANGE, "--format", "json")["ranges"]
    assert [step["ends"] for step in found["floors"]] == [5, 9, 12, 13]
    for sign, steps in ((">=", found["floors"]), (">=2.0,<", found["ceilings"])):
        for step in steps:
            left = scan({}, "--requires", f"torch{sign}{step['release']}", "--format", "json")
            assert len(left["findings"]) == len(names) - step["ends"]


def test_the_package_comes_first_and_has_a_range_of_its_own(scan):
    files = {
        "examples/a.py": "import torch\ntorch.nn.RMSNorm",
        "pkg/a.py": using("torch.compiler.disable"),
        "tests/test_gpu.py": using("torch.accelerator"),
    }
    lines = scan(files, *RANGE)
    assert [line.split("/")[0].split("\\")[0] for line in lines[:3]] == ["pkg", "examples", "tests"]
    assert lines[5].startswith("The package's names allow torch 2.1 to 2.16.")
    assert lines[6].startswith("Its tests, examples and scripts allow torch 2.6 to 2.16.")
    report = scan({}, *RANGE, "--format", "json")
    assert [finding["in_package"] for finding in report["findings"]] == [True, False, False]
    assert [report["ranges"][0][key][0] for key in ("package", "rest")] == ["2.1", "2.6"]


def test_a_line_that_the_settings_hide_sets_no_end(scan):
    table = "[tool.tensor-compat]\nper-file-ignores = {'b.py' = ['CP301']}"
    files = {"a.py": using("torch.compiler.disable"), "b.py": using("torch.nn.RMSNorm")}
    assert "allow torch 2.1 to 2.16" in scan({**files, "pyproject.toml": table}, *RANGE)[3]


@pytest.mark.parametrize(
    ("removed", "allowed"),
    [("torch.jit.script", "torch 2.3 to 2.15"), ("torch.symeig(a)", "no release of torch")],
)
def test_the_line_that_sets_each_end(scan, removed, allowed):
    lines = scan({"a.py": using("torch.compile", "torch.amp.GradScaler", removed)}, *RANGE)
    assert lines[4] == (
        f"The package's names allow {allowed}. "
        "The oldest is set by torch.amp.GradScaler at a.py:3. "
        f"The newest is set by {removed.partition('(')[0]} at a.py:4."
    )


@pytest.mark.parametrize("flags", [[], RANGE], ids=["no range", "a range"])
def test_a_gate_that_is_wrong_only_on_a_release_to_come_is_a_suggestion(scan, flags):
    parts = "import torch\nmajor, minor = map(int, torch.__version__.split('.')[:2])\n"
    assert scan({"a.py": parts + "major >= 2 and minor >= 1"}, ".", *flags, expect=0)[0][0] == "0"
    [found] = scan({}, "--suggest", "--format", "json", *flags, expect=0)["findings"]
    assert (found["code"], found["severity"]) == ("CP103", "suggestion")
    assert "CP103" in scan({"a.py": parts + "major >= 1 and minor >= 9"}, ".", *flags)[0]


@cases(
    {
        "a moved name": (
            "from torch.distributed.tensor import DTensor",
            "on 2.0 to 2.4 import it from torch.distributed._tensor, or require torch>=2.5",
        ),
        "a new name with a stand-in": (
            "torch.amp.GradScaler",
            "on 2.0 to 2.2 use torch.cuda.amp.GradScaler(), or require torch>=2.3",
        ),
        "a removed method": ("torch.ones(1).qr()", "use torch.linalg.qr(a), or require torch<2.14"),
        "a name that went before the floor": (
            "torch.nn.RNNCellBase.check_forward_input",
            "no allowed release has it, so remove it, or write what it did yourself",
        ),
        "that, with a replacement": ("torch.symeig(a)", 'use torch.linalg.eigh(a, UPLO="U")'),
        "a name": ("torch.uint16", 'require torch>=2.3, or test hasattr(torch, "uint16")'),
        "an import": ("from torch import uint16", "require torch>=2.3, or catch the ImportError"),
        "a name in a new module": (
            "torch.accelerator.device_count",
            'require torch>=2.6, or test hasattr(torch, "accelerator")',
        ),
        "a keyword": (
            "torch.optim.SGD(p, lr=1, fused=True)",
            'require torch>=2.3, or test "fused" in inspect.signature(torch.optim.SGD).parameters',
        ),
        "a builtin's keyword, which no probe can tell": (
            "torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)",
            'require torch>=2.5, or gate it with compat.at_least("torch", "2.5")',
        ),
        "a project that has compat": (
            "import compat\ntorch.uint16",
            'require torch>=2.3, or gate it with compat.at_least("torch", "2.3")',
        ),
        "a decorator": ("@torch.no_grad\ndef f(): ...", "add ()"),
    }
)
def test_the_advice_is_the_mend(findings, case):
    code, advice = case
    [found] = findings(f"import torch\n{code}", requires="torch>=2.0")
    assert found.endswith(f": {advice} (runs at import)")


@cases(
    {
        "hasattr": "hasattr(torch, 'accelerator') and torch.accelerator.device_count",
        "a signature": "'fused' in inspect.signature(torch.optim.SGD).parameters"
        " and torch.optim.SGD(p, lr=1, fused=True)",
        "the moved name": "try:\n    from torch.distributed.tensor import DTensor\n"
        "except ImportError:\n    from torch.distributed._tensor import DTensor",
    }
)
def test_following_the_advice_ends_the_fault(findings, case):
    assert findings(f"import inspect, torch\n{case}", requires="torch>=2.0") == []
