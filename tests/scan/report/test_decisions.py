"""What the report tells a maintainer to decide, and how to mend each fault."""

import json
import random

import pytest

from scanning import FAULTY, can_fix, cases, command, write_files

RANGE = ["--requires", "torch>=2.0"]


def using(*names):
    return "import torch\n" + "".join(f"def f{n}(): {name}\n" for n, name in enumerate(names))


def test_what_each_floor_and_ceiling_buys(scan):
    names = ["torch.compiler.disable"] * 5 + ["torch.get_default_device"] * 4  # 2.1 and 2.3
    names += ["torch.nn.RMSNorm"] * 3 + ["torch.accelerator", "torch.jit.script", "torch.qr(a)"]
    assert scan({"a.py": using(*names)}, *RANGE)[-3:-1] == [
        "Requiring torch>=2.1 would fix 5 faults, torch>=2.3 would fix 9 faults, "
        "torch>=2.4 would fix 12 faults.",
        "Requiring torch<2.16 would fix 1 fault, torch<2.14 would fix 2 faults.",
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
    assert lines[5].startswith("Everything that the package uses is in torch 2.1 to 2.16.")
    assert lines[6].startswith(
        "Everything that the tests, examples and scripts use is in torch 2.6"
    )
    report = scan({}, *RANGE, "--format", "json")
    assert [finding["in_package"] for finding in report["findings"]] == [True, False, False]
    assert [report["ranges"][0][key][0] for key in ("package", "rest")] == ["2.1", "2.6"]


def test_a_line_that_the_settings_hide_sets_no_end(scan):
    table = "[tool.tensor-compat]\nper-file-ignores = {'b.py' = ['CP301']}"
    files = {"a.py": using("torch.compiler.disable"), "b.py": using("torch.nn.RMSNorm")}
    assert "is in torch 2.1 to 2.16" in scan({**files, "pyproject.toml": table}, *RANGE)[3]


@pytest.mark.parametrize(
    ("removed", "allowed"),
    [
        ("torch.jit.script", "Everything that the package uses is in torch 2.3 to 2.15"),
        ("torch.symeig(a)", "No release of torch has everything that the package uses"),
    ],
)
def test_the_line_that_sets_each_end(scan, removed, allowed):
    lines = scan({"a.py": using("torch.compile", "torch.amp.GradScaler", removed)}, *RANGE)
    assert lines[4] == (
        f"{allowed}. "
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
        "a name that is newer than its module": (
            "from torch.compiler import is_compiling",
            "fails on torch 2.0 to 2.2: on 2.0 to 2.2 use torch._dynamo.is_compiling(), after "
            "import torch._dynamo, or require torch>=2.3",
        ),
        "a function whose other home was a module at first": (
            "torch.cond",
            'require torch>=2.2, or test hasattr(torch, "cond")',
        ),
        "a stand-in that needs a higher floor itself": (
            "torch.library.register_fake",
            "on 2.2 to 2.3 use torch.library.impl_abstract and require torch>=2.2, "
            "or require torch>=2.4",
        ),
        "a module that was renamed": ("import torch._overrides", "import torch.overrides instead"),
        "a module that has moved": (
            "from torch.onnx._internal.jit_utils import GraphContext",
            "import it from torch.onnx._internal.torchscript_exporter.jit_utils, "
            "or require torch<2.9",
        ),
        "a keyword that no release has": (
            "torch.cuda.amp.custom_fwd(device_type='cuda')",
            "remove that keyword, or check its spelling",
        ),
        "a decorator": ("@torch.no_grad\ndef f(): ...", "add ()"),
    }
)
def test_the_advice_is_the_mend(findings, case):
    code, advice = case
    [found] = findings(f"import torch\n{code}", requires="torch>=2.0")
    assert found.endswith(f" {advice} (runs at import)")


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


USES = """torch.compiler.disable torch.load(p) torch.load(p,mmap=True) torch.jit.script torch.qr(a)
    torch.nn.functional.scaled_dot_product_attention(q,k,v,enable_gqa=True) torch.cond
    torch.optim.lr_scheduler.StepLR(o,1,verbose=True) torch.stft(x,4) torch.accelerator.device_count
    torch.utils.checkpoint.checkpoint(f,use_reentrant=False) torch.__version__.startswith('2.1')
    torch.distributed.tensor.parallel.loss_parallel torch.linspace(0,1)""".split()
USES += ["from torch.compiler import is_compiling", "import torch.nn.attention.flex_attention"]
WRAPPERS = [
    "{}",
    "if torch.__version__ >= '2.2':\n    {}",
    "try:\n    {}\nexcept ImportError:\n    pass",
    "try:\n    torch.compile(f)\n    work()\nexcept AttributeError:\n    torch.symeig(a)\n{}",
]


def count_faults(folder, requires):
    done = command(folder, "scan", "--no-cache", "--format", "json", "--requires", requires)
    report = json.loads(done.stdout)
    return len(report["findings"]), report["ranges"][0]


@pytest.mark.parametrize("seed", range(8))
def test_each_step_fixes_as_many_faults_as_a_second_scan_shows(tmp_path, seed):
    draw = random.Random(seed)
    lines = [draw.choice(WRAPPERS).format(use) for use in draw.sample(USES, 8)]
    write_files(tmp_path, {f"{n}.py": f"import torch\n{line}" for n, line in enumerate(lines)})
    floor = draw.choice(["1.10", "1.13", "2.0"])
    before, promised = count_faults(tmp_path, f"torch>={floor}")
    assert promised["floors"]
    for sign, steps in ((">=", promised["floors"]), (f">={floor},<", promised["ceilings"])):
        for step in steps:
            after, _ = count_faults(tmp_path, f"torch{sign}{step['release']}")
            assert before - after == step["ends"], step


def test_no_bound_is_offered_as_the_cure_for_a_changed_default(scan):
    assert not any("Requiring" in line for line in scan({"a.py": using("torch.load(p)")}, *RANGE))


def test_a_removed_name_is_not_looked_for_in_a_private_module(findings):
    [found] = findings("import torch\ntorch.jit.fork", requires="torch>=2.1")
    assert "torch.jit._" not in found


@can_fix
def test_a_first_run_ends_with_steps_that_lead_to_a_green_one(scan, tmp_path):
    files = {"a.py": FAULTY, "b.py": using("torch.nn.RMSNorm"), "setup.py": FAULTY}
    first = scan(files, *RANGE)
    assert first[-1].startswith("Run again with --fix to rewrite 1 gate. To accept today's faults")
    assert "--fix" not in scan({}, *RANGE, "--fix")[-1]
    assert first[0].partition(": use ")[2] in (tmp_path / "a.py").read_text(encoding="utf-8")
    scan({}, *RANGE, "--write-baseline", expect=0)
    assert len(scan({}, *RANGE, expect=0)) == 2
    assert "--write-baseline" not in scan({"c.py": using("torch.nn.RMSNorm")}, *RANGE)[-1]


def test_a_run_on_named_files_does_not_describe_the_package(scan):
    files = {"pkg/__init__.py": "", "pkg/sub/a.py": using("torch.nn.RMSNorm")}
    files["tests/test_a.py"] = using("torch.jit.script")
    assert "the package uses" in "".join(scan(files, "pkg", *RANGE))
    assert "package" not in "".join(scan({}, "pkg/sub", *RANGE))
    lines = scan({}, "pkg/sub/a.py", "tests/test_a.py", *RANGE)
    assert lines[4].startswith("Everything that the scanned code uses is in torch 2.4 to 2.15.")
    assert "RMSNorm" in lines[4] and "jit.script" in lines[4]


def test_a_module_that_the_index_cannot_see_into_gets_a_note(report):
    code = "import torch.nn\nfrom torch._inductor.ir import Buffer"
    [note] = report(code, *RANGE)["notes"]
    assert note.endswith("the index lacks their contents: torch._inductor.ir.")
    assert report("import torch.nn, torch.npu, torch._inductor.config", *RANGE)["notes"] == []


@pytest.mark.parametrize(
    ("gate", "severity"),
    [
        ("torch.version.cuda.startswith('12.9')", "suggestion"),
        ("float(torch.version.cuda) >= 11.8", "suggestion"),
        ("'1.1' in torch.version.cuda", "fault"),
        ("torch.version.cuda >= '11.8'", "fault"),
    ],
)
def test_a_gate_of_cuda_is_a_fault_only_if_it_is_wrong_on_a_real_release(report, gate, severity):
    [found] = report(f"import torch\n{gate}", "--suggest")["findings"]
    assert found["severity"] == severity
