"""The index against the installed release, and `since`."""

import json
import lzma
import random
from pathlib import Path

import pytest

from compat._cli.releases import index
from helpers import python_command, run, run_code
from releases import require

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
    if inspect.isfunction(found) and "removed" in str(found.__code__.co_consts):
        return None  # it may be kept only to say that
    if not keyword:
        return True
    by_name = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    parameters = inspect.signature(found).parameters.values()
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


def names_of(framework):
    """Every attribute that these have in any release, and many of their keywords."""
    names = []
    for owner in OWNERS[framework]:
        for word in words_of(owner):
            if word.lstrip("/").isidentifier():
                names.append(index.Name(f"{owner}.{word.lstrip('/')}"))
    names = sorted(set(names))
    for name in random.Random(0).sample(names, min(len(names), 2000)):
        names += [name._replace(keyword=w[1:]) for w in words_of(name.dotted) if w[:1] == "(" != w]
    return names


def words_of(dotted):
    framework, *parts = dotted.split(".")
    places = {framework: index.everything(framework)}
    for part in parts:
        places, _, _ = index._step(places, part, is_import=False)
    return sorted({word for key in places for word in index._facts(key)})


@pytest.mark.slow
@pytest.mark.parametrize("framework", OWNERS)
def test_the_index_agrees_with_the_installed_release(framework, tmp_path):
    bit = index.bit_of(framework, require(framework).__version__)
    assert bit, "add this release with scripts/index_release.py"
    said = {name: index.presence(name) for name in names_of(framework)}
    said = {
        name: bool(each.has & bit) for name, each in said.items() if (each.has | each.lacks) & bit
    }
    (tmp_path / framework).write_text(json.dumps([[name.dotted, name.keyword] for name in said]))
    answers = json.loads(run_code(f"NAMES = {str(tmp_path / framework)!r}{ASK}").splitlines()[-1])
    judged = {name: has for name, has in zip(said, answers) if has is not None}
    assert " ".join(str(name) for name, has in judged.items() if has != said[name]) == ""
    assert len(judged) > 0.98 * len(said) > {"torch": 5000, "onnxruntime": 100}[framework]


def test_it_says_nothing_of_an_enums_keywords_which_depend_on_python():
    name = index.Name("torch.onnx.JitScalarType")
    assert index.presence(name).has
    keyword = index.presence(name._replace(keyword="value"))
    assert (keyword.has | keyword.lacks) & index.presence(name).has == 0


def test_it_has_every_minor_release_in_under_1_mb():
    minors = [f"1.{n}" for n in range(14)] + [f"2.{n}" for n in range(17)]
    assert [each.minor for each in index.releases("torch")][: len(minors)] == minors
    minors = ["0.5"] + [f"1.{n}" for n in range(33)]
    assert [each.minor for each in index.releases("onnxruntime")][: len(minors)] == minors
    assert len(DATA) <= 10**6


def test_adding_a_release_keeps_the_others():
    def release(version):
        return index.Release({version: ["3.11"]}, [])

    contents = {"torch": {"2.9": (release("2.9.0"), {"torch": ["*", "old"], "torch.old": ["("]})}}
    contents = index.unpacked(index.packed(contents))
    contents["torch"]["2.10"] = release("2.10.1"), {"torch": ["*", "new="]}
    lines = lzma.decompress(index.packed(contents)).decode().split("\n")[1:]
    assert lines == ["torch @1 old @2 new= @3 *", "torch.old @1 ("]


def since(*arguments, expect=0):
    return run(python_command("-m", "compat", "since", *arguments), expect=expect)


@pytest.mark.parametrize(
    ("name", "said", "gate"),
    [
        (
            "torch.jit.script",
            "torch 1.0 to 2.15, and was removed in 2.16",
            'matches("torch", "<2.16")',
        ),
        ("torch.amp.custom_fwd", "torch 2.4 to 2.16", 'at_least("torch", "2.4")'),
        ("torch.nn.Linear.compile", "torch 2.1 to 2.16", 'at_least("torch", "2.1")'),
        ("onnxruntime.OrtValue", "onnxruntime 1.6 to 1.32", 'at_least("onnxruntime", "1.6")'),
    ],
)
def test_since(name, said, gate):
    assert since(name).stdout == f"{name} is in {said}\nGate it with compat.{gate}\n"


def test_since_for_a_keyword_as_json():
    name = "torch.nn.init.kaiming_uniform_(generator=)"
    found = json.loads(since(name, "--format", "json").stdout)
    assert found == {"name": name, "releases": [f"2.{n}" for n in range(2, 17)]}
    assert since("torch.ones").stdout == "torch.ones is in torch 1.0 to 2.16\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("torch.amp.custom_fwdd", "no release of torch has"),
        ("torch.ops.aten.add", "cannot see"),
        ("torch.ones(device=)", "cannot see"),
        ("numpy.ones", "no name in torch or onnxruntime"),
        ("torch..ones", "no name in torch or onnxruntime"),
    ],
)
def test_since_refuses_what_it_does_not_know(name, message):
    assert message in since(name, expect=2).stderr
