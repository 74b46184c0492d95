"""The index against the installed release, and `since`."""

import importlib
import json
import lzma
import random
import re
import runpy
from pathlib import Path

import packaging.utils
import pytest

from compat._cli.releases import index
from compat._cli.releases.history import history, named
from compat._cli.releases.signatures import keyword_history, signatures
from helpers import ROOT, quietly, run_code
from releases import require
from scanning import command

DATA = Path(index.__file__).with_name(index.FILE_NAME).read_bytes()
# In a fresh process, and with none of the code that made the index.
ASK = """
import importlib, inspect, json, os, sys, warnings
warnings.simplefilter("ignore")

def find(dotted):
    parts = dotted.split(".")
    found = importlib.import_module(parts[0])
    for count, part in enumerate(parts[1:], start=2):
        if not hasattr(found, part):
            found = importlib.import_module(".".join(parts[:count]))
        else:
            found = getattr(found, part)
    return found

def has(dotted, keyword):
    # None if this release cannot say.
    try:
        found = find(dotted)
    except ImportError as error:  # a module may be there, and fail on one that it needs
        return False if f"{dotted}.".startswith(f"{error.name}.") else None
    except AttributeError:  # a module that is there, and fails as it loads
        return None
    if inspect.ismodule(found) and "__path__" in vars(found) and not vars(found).get("__file__"):
        return None  # a folder of stubs imports too
    if not keyword:
        return True
    if not (inspect.isfunction(found) or inspect.isclass(found)):
        return None  # a builtin, whose keywords another test tries
    by_name = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    try:
        parameters = inspect.signature(found).parameters.values()
    except ValueError:  # a class that is written in C++
        return None
    if any(each.name == keyword and each.kind in by_name for each in parameters):
        return True
    return None if any(each.kind is each.VAR_KEYWORD for each in parameters) else False

# Importing this one adds to torch._C, and the index lists what is there once all is imported.
if NAMES.endswith("torch"):
    has("torch.distributed.rpc._testing", "")
print(json.dumps([has(*name) for name in json.load(open(NAMES))]), flush=True)
os._exit(0)
"""
OWNERS = {
    "torch": """torch torch.nn torch.nn.functional torch.nn.init torch.nn.Module torch.nn.utils
        torch.Tensor torch.optim torch.optim.lr_scheduler torch.cuda torch.amp torch.jit torch._C
        torch.distributed torch.distributed.ReduceOp torch.utils.data torch.backends.cudnn
        torch.autograd torch.linalg torch._utils torch.compiler torch.onnx""".split(),
    "onnxruntime": """onnxruntime onnxruntime.InferenceSession onnxruntime.SessionOptions
        onnxruntime.OrtValue onnxruntime.IOBinding onnxruntime.RunOptions""".split(),
}
# CUDA's bindings also put private names such as `_scatter` straight into torch._C.
OF_CUDA = re.compile(r"cuda|cudnn|nccl|^torch\._C\._\w+$", re.IGNORECASE)


def names_of(framework):
    """(name, keyword) for every attribute of the owners in any release, and many keywords."""
    names = sorted({f"{owner}.{word}" for owner in OWNERS[framework] for word in words_of(owner)})
    pairs = {(name, "") for name in names}
    for name in random.Random(0).sample(names, min(len(names), 2000)):
        for each, _ in signatures(named(name)):
            if "_" not in each.positional:  # a builtin has no signature to compare with
                pairs.update((name, word) for word in each.positional[1:] + each.keyword_only)
    return sorted(pairs)


def words_of(dotted):
    facts = [fact for key in history(named(dotted)).targets for fact, _ in index.facts_of(key)]
    return filter(str.isidentifier, (fact.partition("=")[0].lstrip("/") for fact in facts))


def said_by_the_index(name, keyword, minor):
    """None where it does not know."""
    found = history(named(name))
    present, absent = keyword_history(named(name), keyword) if keyword else found[:2]
    if minor in present.minors():
        return True
    return False if minor in absent.minors() else None


def is_only_for_cuda(name, is_in_the_index):
    """The index describes PyPI's wheel for Linux, which has CUDA. A CPU build has less."""
    is_a_cpu_build = name.startswith("torch") and require("torch").version.cuda is None
    return is_a_cpu_build and is_in_the_index and bool(OF_CUDA.search(name))


@pytest.mark.slow
@pytest.mark.parametrize("framework", OWNERS)
def test_the_index_agrees_with_the_installed_release(framework, tmp_path):
    release = index.release_of(framework, require(framework).__version__)
    assert release, "add this release with scripts/index_release.py"
    said = {pair: said_by_the_index(*pair, release.minor) for pair in names_of(framework)}
    said = {pair: has for pair, has in said.items() if has is not None}
    (tmp_path / framework).write_text(json.dumps(list(said)))
    answers = json.loads(run_code(f"NAMES = {str(tmp_path / framework)!r}{ASK}").splitlines()[-1])
    judged = {pair: has for pair, has in zip(said, answers) if has is not None}
    differing = [pair for pair, has in judged.items() if has != said[pair]]
    assert [pair for pair in differing if not is_only_for_cuda(pair[0], said[pair])] == []
    assert len(judged) > 0.95 * len(said) > {"torch": 5000, "onnxruntime": 100}[framework]


# Each call is right on some release. `x` is a 2 by 2 tensor.
BUILTIN_CALLS = """
    torch.transpose(input=x,dim0=0,dim1=1) torch.round(x,decimals=1) torch.mul(x,x,out=x.clone())
    torch.div(x,x,rounding_mode="floor") torch.sort(x,stable=True) torch.argsort(x,stable=True)
    torch.std(x,0,correction=0) torch.zeros_like(x,memory_format=None)
    torch.nonzero(x,as_tuple=True)
    torch.ones(2,pin_memory=False) torch.searchsorted(x,x,side="left") torch.ones(2,names=None)
    torch.nn.functional.scaled_dot_product_attention(x,x,x,scale=1.0)
    torch.nn.functional.scaled_dot_product_attention(x,x,x,enable_gqa=False)
    torch.nn.functional.gelu(x,approximate="tanh") torch.Tensor.clone(x,memory_format=None)
    torch.is_autocast_enabled(device_type="cpu")"""


@pytest.mark.parametrize("call", BUILTIN_CALLS.split())
def test_a_builtin_takes_the_keywords_that_the_index_says(call):
    torch = require("torch")
    minor = index.minor_of(torch.__version__)
    name, keywords = call.partition("(")[0], re.findall(r"(\w+)=", call)
    said = [said_by_the_index(name, keyword, minor) for keyword in ["", *keywords]]
    try:
        with quietly():
            eval(call, {"torch": torch, "x": torch.eye(2)})
        works = True
    except (AttributeError, TypeError):
        works = False
    assert False not in said if works else not all(said)


def test_no_builtin_loses_an_argument_for_one_release():
    """The binary of 2.7 hides some overloads."""
    for name, keyword in [("torch.mul", "out"), ("torch.round", "input"), ("torch.maximum", "out")]:
        assert not keyword_history(named(name), keyword)[1]


STUBS = "torch.solve torch.eig torch.lstsq torch.symeig torch.qr torch.cholesky".split()


@pytest.mark.parametrize("name", STUBS + [each.replace(".", ".Tensor.") for each in STUBS])
def test_a_stub_is_what_only_raises(name):
    torch = require("torch")
    arguments = [torch.eye(2)] * (2 if name.endswith(("solve", "lstsq")) else 1)
    try:
        with quietly():
            eval(name)(*arguments)
        outcome = "works"
    except AttributeError:
        outcome = "absent"
    except RuntimeError:
        outcome = "stub"
    found, minor = history(named(name)), index.minor_of(torch.__version__)
    said = "absent" if minor in found.absent.minors() else "works"
    assert outcome == ("stub" if minor in found.stub.minors() else said)


def test_it_says_nothing_of_an_enums_keywords_which_depend_on_python():
    name = named("torch.onnx.JitScalarType")
    assert history(name).present
    assert not any(keyword_history(name, "value"))


def test_it_has_every_minor_release_in_under_2_mb():
    minors = [f"1.{n}" for n in range(14)] + [f"2.{n}" for n in range(17)]
    assert [each.minor for each in index.releases("torch")][: len(minors)] == minors
    minors = ["0.5"] + [f"1.{n}" for n in range(33)]
    assert [each.minor for each in index.releases("onnxruntime")][: len(minors)] == minors
    assert len(DATA) <= 2 * 10**6


def test_adding_a_release_keeps_the_others():
    def release(version):
        return index.Release({version: ["3.11"]}, [], {}, [])

    contents = {"torch": {"2.9": (release("2.9.0"), {"torch": ["*", "old"], "torch.old": ["("]})}}
    writer = runpy.run_path(str(ROOT / "scripts" / "index_file.py"))
    contents = writer["unpacked"](writer["packed"](contents, []))
    contents["torch"]["2.10"] = release("2.10.1"), {"torch": ["*", "new="]}
    lines = lzma.decompress(writer["packed"](contents, [])).decode().split("\n")[1:]
    assert lines == ["torch @1 old @2 new= @3 *", "torch.old @1 ("]


@pytest.mark.skipif(
    not hasattr(packaging.utils, "parse_wheel_filename"),
    reason="this packaging cannot read a wheel's name, which the maintainers' script needs",
)
def test_the_weekly_check_fails_for_a_release_that_the_index_lacks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    script = importlib.import_module("index_release")
    on_pypi = {"torch": ["0.4.1", "2.16.0", "99.0.0rc1"], "onnxruntime": ["1.32.0"]}
    wheel = "{}-{}-cp313-cp313-manylinux_2_28_x86_64.whl"
    monkeypatch.setattr(
        script, "wheel_names", lambda name: [wheel.format(name, v) for v in on_pypi[name]]
    )
    script.main("--check")
    on_pypi["torch"] += ["2.16.99", "99.0.0"]
    with pytest.raises(SystemExit, match=r"lacks torch 2\.16\.99, torch 99\.0\.0\."):
        script.main("--check")


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        (
            "from onnxruntime.quantization import quantize_dynamic as q\n"
            "q(a, b, optimize_model=True)",
            "(optimize_model=) was removed in 1.16",
        ),
        ("from onnxruntime.quantization import matmul_4bits_quantizer", "was removed in 1.22"),
    ],
)
def test_it_has_modules_that_need_an_optional_package(findings, code, fault):
    [found] = findings(code, requires="onnxruntime>=1.17")
    assert fault in found


def since(*arguments, expect=0):
    return command(".", "since", *arguments, expect=expect)


@pytest.mark.parametrize(
    ("name", "said", "advice"),
    [
        (
            "torch.jit.script",
            "torch 1.0 to 2.15, and was removed in 2.16",
            "Use the plain function, or torch.compile, or require torch<2.16",
        ),
        (
            "torch.amp.custom_fwd",
            "torch 2.4 to 2.16",
            "On 1.6 to 2.3 use torch.cuda.amp.custom_fwd, with no device_type and require "
            "torch>=1.6, or require torch>=2.4",
        ),
        (
            "torch.distributed.tensor.DTensor",
            "torch 2.5 to 2.16",
            "On 2.0 to 2.4 import it from torch.distributed._tensor and require torch>=2.0, "
            "or require torch>=2.5",
        ),
        (
            "torch.nn.Linear.compile",
            "torch 2.1 to 2.16",
            'Require torch>=2.1, or test hasattr(x, "compile")',
        ),
        (
            "onnxruntime.OrtValue",
            "onnxruntime 1.6 to 1.32",
            'Require onnxruntime>=1.6, or test hasattr(onnxruntime, "OrtValue")',
        ),
    ],
)
def test_since(name, said, advice):
    assert since(name).stdout.startswith(f"{name} is in {said}\n{advice}\n")


def test_since_for_a_name_that_came_and_went():
    printed = since("torch.distributed.fsdp.FullyShardedDataParallel._handles").stdout
    assert ",<2.1" in printed and "at_least" not in printed


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("torch.solve", "1.1 to 1.11, and was removed in 1.12"),
        ("torch.Tensor.symeig", "it is a stub that raises"),
        ("torch.Tensor.untyped_storage", "is in torch 2.0 to 2.16"),
        ("torch.nn.functional.scaled_dot_product_attention(enable_gqa=)", "torch 2.5 to 2.16"),
        ("torch.is_autocast_enabled(_)", "is in torch 2.4 to 2.16"),
        ("torch.Tensor.__dlpack__", "is in torch 1.10 to 2.16"),
        ("torch.Tensor.__torch_dispatch__", "is in torch 1.12 to 2.16"),
        ("torch.utils.tensorboard.SummaryWriter.add_mesh", "to 2.16"),
        ("torch.ones(device=)", "is in torch 1.0 to 2.16"),
        ("torch.ops.aten.rms_norm.default", "is in torch 2.4 to 2.16"),
        ("torch._dynamo.config.recompile_limit", "is in torch 2.7 to 2.16"),
        ("torch.distributed.tensor", "`import torch` does not load it"),
        ("torch.load", "From 2.6, it raises for a checkpoint"),
        ("torch.cuda.amp.autocast", "It is deprecated in 2.4"),
        ("torch.optim.Optimizer._cuda_graph_capture_health_check", "!=2.11.*"),
    ],
)
def test_since_for_each_kind_of_name(name, said):
    assert said in since(name).stdout


def test_since_for_a_keyword_as_json():
    name = "torch.nn.init.kaiming_uniform_(generator=)"
    found = json.loads(since(name, "--format", "json").stdout)
    assert found == {"name": name, "releases": [f"2.{n}" for n in range(2, 17)]}
    assert since("torch.ones").stdout == "torch.ones is in torch 1.0 to 2.16\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("torch.amp.custom_fwdd", "no release of torch has"),
        ("torch.ops.torchvision.nms", "cannot see"),
        ("torch.load(encoding=)", "cannot see"),
        ("numpy.ones", "no name in torch or onnxruntime"),
        ("torch..ones", "no name in torch or onnxruntime"),
    ],
)
def test_since_refuses_what_it_does_not_know(name, message):
    assert message in since(name, expect=2).stderr
