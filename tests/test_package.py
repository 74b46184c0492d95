"""The package as a whole: its names, its import, its types, and a vendored copy."""

import inspect
import json
import os
import re
import shutil
import sys
import typing

import pytest

import compat
import compat.build
import compat.testing
import compat.typing
from helpers import environment, public_objects, run, run_code
from releases import require

# A released line may gain optional arguments. None may be removed or changed otherwise.
API = """
Version.at_least(self, bound, *, policy='newest')
Version.matches(self, spec, *, policy='newest')
as_double(value)
at_least(name, bound, *, policy=None)
bind_feeds(binding, session, feeds)
build.check_runtime(name, built_against, *, allow_newer=False)
build.define_macros()
build.include_dir()
byte_size(x)
bytes_breakdown(obj, *, unknown='raise', gradients=False)
cast_scalar(value, dtype, *, overflow='raise', underflow='zero')
clip_grad_norm_(parameters, max_norm, norm_type=2.0, error_if_nonfinite=False, foreach=None, \
*, group=None, loss_scale=None, dtype=None)
clip_grad_value_(parameters, clip_value, foreach=None)
clip_grads_with_norm_(parameters, max_norm, total_norm, foreach=None)
clip_tensors_(tensors, max_norm, norm_type=2.0, error_if_nonfinite=False, foreach=None, \
*, group=None, total_norm=None, loss_scale=None, dtype=None)
coerce_feeds(session, feeds)
convert_dtype(x, to)
dense_bytes(x, *, shape=None, dtype=None)
detect(name)
element_bits(x)
element_size(x)
get_total_norm(tensors, norm_type=2.0, error_if_nonfinite=False, foreach=None, dtype=None, \
*, group=None)
lp_pool1d(input, norm_type, kernel_size, stride=None, ceil_mode=False)
lp_pool2d(input, norm_type, kernel_size, stride=None, ceil_mode=False)
lp_pool3d(input, norm_type, kernel_size, stride=None, ceil_mode=False)
matches(name, spec, *, policy=None)
numel(x)
params_bytes(param, indices=None, *, unique=False)
parse_version(text)
register_parts(kind, parts, *, shape=None)
require(name, spec='', *, reason=None, policy=None)
storage_bytes(x, *, unknown='raise', gradients=False)
storage_id(x)
supports(feature)
testing.override_version(name, text)
total_bytes(obj, *, unknown='raise', gradients=False)
"""


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_names_and_signatures():
    lines = []
    for name, thing in public_objects().items():
        if inspect.isfunction(thing):
            parameters = inspect.signature(thing).parameters.values()
            bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
            lines.append(f"{name}{bare}")
    assert sorted(lines) == API.strip().splitlines()
    assert public(compat) == {*compat.__all__, "build", "testing", "typing"}
    assert {n for n in compat.__all__ if n[0].isupper()} == {
        "CompatError",
        "Installation",
        "Shards",
        "Version",
    }
    fields = "at_least code is_dev is_prerelease local matches release"
    assert public(compat.parse_version("1")) == set(fields.split())
    assert public(compat.detect("torch")) == set(
        "cause distribution location name status version".split()
    )


def test_import_is_silent_and_loads_next_to_nothing():
    code = "import sys, typing, math, re, warnings; before = set(sys.modules)\n"
    code += "import compat; print(*set(sys.modules) - before)"
    done = run([sys.executable, "-Werror", "-c", code])
    assert {name.split(".")[0] for name in done.stdout.split()} <= {"compat", "__future__"}
    assert done.stderr == "" and "compat._cli." not in done.stdout


def test_gates_names_and_build_helpers_import_no_framework():
    code = """
        import sys, compat, compat.build, compat.testing, compat.typing
        for name in ("torch", "onnxruntime"):
            compat.at_least(name, "1.0"), compat.matches(name, "<9"), compat.detect(name)
        compat.build.define_macros()
        print(compat.element_size("torch.float16"), compat.cast_scalar(0.5, 10), end=" ")
        print(compat.total_bytes([1]))
        print({"torch", "onnxruntime", "numpy", "pytest"} & set(sys.modules))
    """
    assert run_code(code) == "2 0.5 0\nset()\n"


def test_a_call_that_needs_a_missing_framework_says_so():
    code = """
        import sys, compat
        sys.modules["torch"] = sys.modules["onnxruntime"] = None
        for call in (lambda: compat.get_total_norm([]), lambda: compat.coerce_feeds(None, {})):
            try:
                call()
            except compat.CompatError as error:
                print(isinstance(error, ImportError), str(error).split(",")[0])
    """
    assert run_code(code) == "True this call needs torch\nTrue this call needs onnxruntime\n"


@pytest.mark.slow
def test_torch_works_without_onnxruntime_or_numpy():
    require("torch")
    code = """
        import sys, torch, compat
        sys.modules["onnxruntime"] = sys.modules["numpy"] = None
        print(compat.total_bytes([torch.ones(4)]), compat.get_total_norm(torch.ones(4)).item())
    """
    assert run_code(code) == "16 2.0\n"


@pytest.mark.slow
def test_a_renamed_copy_inside_another_package(tmp_path):
    copy = tmp_path / "trainer" / "_vendored"
    shutil.copytree(os.path.dirname(compat.__file__), str(copy))
    (tmp_path / "trainer" / "__init__.py").write_text("")
    (tmp_path / "compat.py").write_text("raise AssertionError('the copy used its old name')")

    def command(*flags):
        return run([sys.executable, "-m", "trainer._vendored", *flags], env=environment(tmp_path))

    assert command("since", "torch.compile").stdout.startswith("torch.compile is in torch 2.0 to")
    assert command("--includes").stdout == f"-I{copy / 'include'}\n"
    assert (copy / "include" / "tensor_compat" / "onnxruntime.h").exists()
    for name, entry in json.loads(command("--json", "--check").stdout)["frameworks"].items():
        assert bool(entry["checks"]) == (compat.detect(name).status == "ok")
    for source in copy.rglob("*.py"):
        assert not re.search(r"(?m)^\s*(from|import) compat\b", source.read_text())


@pytest.mark.slow
def test_a_copy_without_the_tools(tmp_path):
    ignored = shutil.ignore_patterns("_cli")
    shutil.copytree(os.path.dirname(compat.__file__), str(tmp_path / "small"), ignore=ignored)
    code = """
        import importlib.util, small, small.build, small.testing, small.typing
        print(small.at_least("packaging", "20"), small.total_bytes([1]))
        if importlib.util.find_spec("torch"):
            import torch
            assert small.get_total_norm(torch.ones(4)).item() == 2
    """
    assert run_code(code, tmp_path) == "True 0\n"


TYPES = {
    "compat.byte_size(x)": "int",
    "compat.element_size(x)": "int",
    "compat.bytes_breakdown(x)": "dict[tuple[str, str], int]",
    "compat.at_least('torch', (2, 1))": "bool",
    "compat.at_least('torch', '2.1', policy=policy)": "bool",
    "compat.supports('torch.compile')": "bool",
    "compat.detect('torch').version": "Version | None",
    "compat.parse_version('2').release": "tuple[int, int, int]",
    "compat.as_double(x)": "float",
    "compat.cast_scalar(1.0, 'fp16')": "float",
    "compat.cast_scalar(2.5, 'int8')": "int",
    "compat.clip_grad_norm_(torch.nn.ReLU(), 1, group=torch.distributed.group.WORLD)": "Tensor",
    "compat.cast_scalar(1j, 'complex64')": "complex",
    "compat.convert_dtype(x, 'torch')": "dtype",
    "compat.convert_dtype(x, 'onnx')": "int",
    "compat.clip_grad_norm_(torch.nn.Linear(1, 1).parameters(), x, 'inf')": "Tensor",
    "compat.lp_pool2d(x, 2, (2, 2))": "Tensor",
    "compat.build.include_dir()": "str",
}


MISTAKES = [
    "compat.at_least('torch', '2.1', policy='strcit')",
    "compat.at_least('torch', 2.1)",
    "compat.parse_version('2').matches('>=1', policy='newset')",
    "compat.parse_version(2.1)",
    "compat.parse_version('2').is_dev = True",
    "compat.total_bytes(x, unknown='wlak')",
    "compat.cast_scalar(1.0, 'fp16', overflow='clamp')",
    "compat.cast_scalar(1.0, 'fp16', underflow='flush')",
    "compat.cast_scalar('1.0', 'fp16')",
    "compat.as_double('1.0')",
    "compat.detect('torch').status == 'mising'",
    "compat.detect('torch').status = 'ok'",
    "compat.convert_dtype(x, 'nunpy')",
    "compat.clip_grad_norm_(x, 1.0, group='world')",
    "compat.clip_grad_norm_(x, 1.0, 'fro')",
    "compat.clip_grad_norm_(x, 1.0, dtype='float32')",
    "compat.get_total_norm(torch.nn.Linear(1, 1))",
    "compat.Shards([x], over=0)",
    "compat.testing.override_version('torch', 2.1)",
]


def test_annotations_can_be_read_at_run_time():
    for thing in public_objects().values():
        function = thing.__init__ if inspect.isclass(thing) else thing
        if inspect.isfunction(function):
            parameters = set(inspect.signature(function).parameters) - {"self"}
            assert set(typing.get_type_hints(function)) >= {*parameters, "return"}
    assert all(hasattr(compat.typing, name) for name in compat.typing.__all__)


@pytest.mark.slow
def test_a_users_mypy_sees_real_types(tmp_path):
    require("mypy"), require("torch")
    lines = [
        "import torch, compat, compat.build, compat.testing, compat.typing",
        "x = torch.ones(1)",
    ]
    lines += ["policy: compat.typing.Policy = 'base'"]
    (tmp_path / "user.py").write_text("\n".join(lines + [f"reveal_type({call})" for call in TYPES]))
    (tmp_path / "wrong.py").write_text("\n".join(lines + MISTAKES))
    mypy = [sys.executable, "-m", "mypy", "--strict"]
    printed = run([*mypy, "user.py"], cwd=tmp_path).stdout
    errors = run([*mypy, "wrong.py"], expect=1, cwd=tmp_path).stdout
    flagged = {int(line) - len(lines) - 1 for line in re.findall(r"wrong.py:(\d+): error", errors)}
    assert [mistake for index, mistake in enumerate(MISTAKES) if index not in flagged] == []
    revealed = [re.sub(r"(\w+\.)+", "", name) for name in re.findall('type is "(.*)"', printed)]
    assert revealed == list(TYPES.values())
