"""Where the scan cannot tell, it reports. NEW is in torch from 2.4, and OLD up to 2.15."""

import sys

import pytest
from generated_packages import Generator, scanned, verdict

from compat._cli.scan.first_pass import one_file as first_pass
from compat._cli.scan.second_pass.judging import Judge
from scanning import cases, command, files_in, write_files

needs_match = pytest.mark.skipif(sys.version_info < (3, 10), reason="this Python lacks `match`")
HEADER = "import operator, pytest, torch\nfrom packaging.version import parse\n"
WORDS = {
    "NEW": "torch.amp.custom_fwd",
    "OLD": "torch.jit.script",
    "GATE": "(torch.__version__ >= '2.4')",
}


def package(case):
    """The first lines are those of pkg/__init__.py."""
    files = files_in(case)
    files["pkg/__init__.py"] = files.pop("code.py", "")
    for word, meaning in WORDS.items():
        files = {name: code.replace(word, meaning) for name, code in files.items()}
    return {name: HEADER + code for name, code in files.items()}


# Each has one use that fails on an allowed release.
UNGUARDED = {
    "a constant flag that is named after a device": """
        USE_XPU = True
        if USE_XPU:
            torch.xpu.synchronize()
        """,
    "that flag, from another file": """
        from . import settings
        if settings.USE_XPU:
            torch.xpu.synchronize()
        # file: pkg/settings.py
        USE_XPU = True
        """,
    "a helper that is only named after a device": """
        def is_xpu_available():
            return work()
        if is_xpu_available():
            torch.xpu.synchronize()
        """,
    "a None that is called, under a handler for another error": """
        try:
            from torch.amp import custom_fwd
        except ImportError:
            custom_fwd = None
        try:
            @custom_fwd
            def forward(): ...
        except AttributeError:
            pass
        """,
    "a test for a special method that subclasses define": """
        from torch.utils.data import Dataset
        def f(data: Dataset):
            assert hasattr(data, "__len__")
            NEW
        """,
    "torch from importorskip": "framework = pytest.importorskip('torch')\nframework.amp.custom_fwd",
    "an annotation that may be an alias of Tensor": """
        from graphs import OptTensor
        def f(x: OptTensor):
            x.module_load
        """,
    "a setting given to patch as a keyword": "torch._dynamo.config.patch(recompile_limit=8)",
    "a setting given to patch by name": "torch._dynamo.config.patch('recompile_limit', 8)",
    "a setting given to patch in a dict": "torch._dynamo.config.patch({'recompile_limit': 8})",
    "a keyword that the function never had": "torch.cuda.amp.custom_fwd(device_type='cuda')",
    "a method that the constructor calls": """
        class Layer(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.reset_parameters()
            def reset_parameters(self):
                torch.nn.init.xavier_uniform_(self.weight, generator=g)
        """,
    "a method that runs before the constructor's check": """
        class Layer:
            def __init__(self):
                self.reset()
                assert GATE
            def reset(self):
                NEW
        """,
    "a class method beside a constructor that checks": """
        class Layer:
            def __init__(self):
                assert GATE
            @classmethod
            def make(cls):
                NEW
        """,
    "a function that the top level calls": "def train(): NEW\ntrain()",
    "a function that runs before the module's check": "def train(): NEW\ntrain()\nassert GATE",
    "a module that loads before the package's check": "from . import a\nassert GATE\n"
    "# file: pkg/a.py\nNEW",
    "a handler for anything": """
        try:
            with torch.autocast("cpu"):
                work()
        except Exception:
            NEW
        """,
    "a handler for an error that no allowed release raises": """
        try:
            with torch.autocast("cpu"):
                work()
        except AttributeError:
            NEW
        """,
    "a handler for another package's import too": """
        try:
            import apex
            from torch.amp import autocast
        except ImportError:
            NEW
        """,
    "a variable that a try sets": """
        hook = None
        try:
            hook = register()
        finally:
            if hook:
                NEW
        """,
    "a method that a subclass overrides": """
        class Base:
            def use_fused(self):
                return False
            def step(self):
                if self.use_fused():
                    NEW
        """,
    "a gate that a subclass in another file overrides": """
        class Base:
            def use_fused(self):
                return GATE
            def step(self):
                self.use_fused() and NEW
        # file: pkg/fused.py
        from . import Base
        class Fused(Base):
            def use_fused(self):
                return True
        """,
    "a flag on self that another file sets": """
        class Model:
            def __init__(self):
                self.fused = GATE
            def step(self):
                self.fused and NEW
        # file: pkg/setup_model.py
        model.fused = True
        """,
    "a flag that changes after the first call": """
        fused = GATE
        def step():
            print(torch.__version__)
            fused and NEW
        step()
        fused = ready()
        """,
    "a constant flag": "VERBOSE = False\nif VERBOSE: NEW",
    "a constant that branches set": "x = False\nif ready: x = None\nif x: NEW",
    "a constant that is passed to a helper": """
        STRICT = True
        def check_version(strict):
            if strict:
                assert GATE
        check_version(STRICT)
        NEW
        """,
    "a helper whose name says the opposite": """
        def check_torch_version(v):
            return parse(torch.__version__) < parse(v)
        if check_torch_version("2.4"):
            NEW
        """,
    "a helper whose body tests nothing": """
        from .utils import is_torch_version
        if is_torch_version(">=", "2.4"):
            NEW
        # file: pkg/utils.py
        def is_torch_version(sign, bound):
            return settings.assume_new
        """,
    "a check whose body only warns": """
        def require_torch_version(v):
            print("needs", v)
        require_torch_version("2.4")
        NEW
        """,
    "code after an expected error": "with pytest.raises(Mine):\n    raise Mine\nNEW",
    "a generator that leaves its try": """
        def _items():
            yield NEW
        try:
            items = _items()
        except AttributeError:
            pass
        list(items)
        """,
    "a generator expression that leaves its try": """
        try:
            items = (NEW for _ in range(2))
        except AttributeError:
            pass
        """,
    "a star import from torch": "from torch.amp import *\ncustom_fwd",
    "that, passed on": "from .a import *\ncustom_fwd\n# file: pkg/a.py\nfrom torch.amp import *",
    "a global that two functions set": """
        _HAS = None
        def has():
            global _HAS
            if _HAS is None:
                _HAS = GATE
            return _HAS
        def force():
            global _HAS
            _HAS = True
        has() and NEW
        """,
    "a specifier that is too wide": """
        from packaging.specifiers import SpecifierSet
        torch.__version__ in SpecifierSet(">=2.3") and NEW
        """,
    "a probe that None passes": "isinstance(getattr(torch.amp, 'custom_fwd', None), "
    "object) and NEW",
    "a load in any other handler": """
        try:
            torch.load(path, weights_only=True)
        except Exception:
            torch.load(path)
        """,
    "a load after safe_globals": "with safe_globals([Mine]):\n    pass\ntorch.load(path)",
    "a position before a star": "torch.nn.parallel.DistributedDataParallel(m, a, b, c, d, "
    "e, *more)",
    "the other framework in a probe's handler": """
        import onnxruntime
        try:
            torch.amp.custom_fwd
        except AttributeError:
            onnxruntime.capi.onnxruntime_inference_collection.OrtValue.tensor_size_in_bytes
        """,
}
GUARDED = {
    "any handler of a plain import": """
        try:
            import torch.nn.attention.flex_attention
        except Exception:
            OLD
        """,
    "another library's test of the device": """
        from transformers import is_torch_xpu_available
        READY = is_torch_xpu_available()
        def f(options, use_xpu):
            wanted = options.use_xpu
            if READY or wanted or use_xpu:
                torch.xpu.synchronize()
        """,
    "importorskip with a version": """
        framework = pytest.importorskip("torch", minversion="2.4")
        framework.amp.custom_fwd
        """,
    "an object of another library's class": """
        from tensordict import TensorDict
        def f(given: TensorDict):
            given.module_load
            made = TensorDict({})
            made.module_load
        """,
    "a fallback for releases that are no longer allowed": """
        def _by_hand(a):
            return torch.symeig(a)
        def f(a):
            try:
                result = torch.linalg.eigh(a)
                work(result)
            except AttributeError:
                return _by_hand(a), torch.eig(a)
        """,
    "a method of a subclass of the annotated class": """
        class Block(torch.nn.Module):
            def set_submodule(self): ...
        def f(model: torch.nn.Module):
            model.set_submodule()
        """,
    "a setting that every release has, given to patch": "torch._dynamo.config.patch(verbose=True)",
    "a keyword that a subclass may take": """
        def f(model: torch.nn.Linear):
            model.forward(x, mask=m)
        """,
    "a keyword that no release has, behind a probe": """
        import inspect
        if "soon" in inspect.signature(torch.nn.Linear).parameters:
            torch.nn.Linear(1, 1, soon=True)
        """,
    "numpy's spelling of a builtin's keyword": "torch.sum(x, axis=0, keepdims=True)",
    "a literal False": "if False: NEW",
    "an operator's overloads": "'dtype' in torch.ops.aten.mm.overloads() and "
    "torch.ops.aten.mm.dtype",
    "isinstance of a probe": "isinstance(getattr(torch.amp, 'custom_fwd', None), bool) and NEW",
    "callable of a probe": "callable(getattr(torch.amp, 'custom_fwd', None)) and NEW",
    "a probe that remembers its answer": """
        _HAS = None
        def has():
            global _HAS
            if _HAS is not None:
                return _HAS
            _HAS = hasattr(torch.amp, "custom_fwd")
            return _HAS
        NEW if has() else OLD
        """,
    "a specifier": """
        from packaging.specifiers import SpecifierSet
        from .flags import INSTALLED, NEEDED
        torch.__version__ in SpecifierSet(">=2.4") and NEW
        INSTALLED in SpecifierSet(">=2.4") and NEW
        torch.__version__ in NEEDED and NEW
        NEEDED.contains(INSTALLED) and NEW
        # file: pkg/flags.py
        from packaging.specifiers import SpecifierSet
        INSTALLED, NEEDED = parse(torch.__version__), SpecifierSet(">=2.4")
        """,
    "a flag from a star import": "from .flags import *\nSHINY and NEW\n# file: pkg/flags.py\n"
    "SHINY = GATE",
    "a module that checks for its package": """
        from . import _check
        NEW
        # file: pkg/_check.py
        if not GATE:
            raise ImportError
        # file: pkg/a.py
        NEW
        """,
    "the fallback of a keyword": """
        try:
            torch.load(path, weights_only=True)
        except TypeError:
            torch.load(path)
        """,
    "safe_globals": "with safe_globals([Mine]):\n    torch.load(path)",
    "positions after a star": "torch.nn.parallel.DistributedDataParallel(*first, a, b, c, d, e, f)",
    "an ONNX symbolic": "def symbolic(g: torch.Graph): g.op('Relu')",
    "a generator expression that its try consumes": """
        try:
            list(NEW for _ in range(2))
        except AttributeError:
            pass
        """,
    "a handler that names the very error": """
        try:
            wrap(NEW)
            work()
        except AttributeError:
            OLD
        """,
    "a helper with a table of signs": """
        import importlib.metadata
        SIGNS = {">=": operator.ge, "<": operator.lt}
        def compare_versions(library_or_version, sign, bound):
            if sign not in SIGNS.keys():
                raise ValueError
            sign = SIGNS[sign]
            if isinstance(library_or_version, str):
                library_or_version = parse(importlib.metadata.version(library_or_version))
            return sign(library_or_version, parse(bound))
        def is_torch_version(sign, version):
            return compare_versions(parse(torch.__version__), sign, version)
        is_torch_version(">=", "2.4") and NEW
        compare_versions("torch", "<", "2.16") and OLD
        """,
    "a helper with two optional bounds": """
        def required_torch_version(min_version=None, max_version=None):
            torch_version = parse(torch.__version__)
            if min_version and parse(str(min_version)) > torch_version:
                return False
            if max_version is not None and parse(str(max_version)) < torch_version:
                return False
            return True
        required_torch_version(min_version=2.4) and NEW
        required_torch_version(max_version="2.15.9") and OLD
        """,
    "a helper that calls compat": """
        import compat
        def has_version(bound):
            return compat.at_least("torch", bound)
        has_version("2.4") and NEW
        """,
}


@cases(UNGUARDED)
def test_unguarded(findings, case):
    files, ranges = package(case), ["--requires", "onnxruntime>=1.16.1"]
    [found] = findings(files, *ranges)
    assert [each for name in files for each in findings(files, name, *ranges)] == [found]


@cases(GUARDED)
def test_guarded(findings, case):
    files = package(case)
    assert findings(files) == [each for name in files for each in findings(files, name)] == []


def test_an_accident_hides_nothing(findings):
    files = package(
        "from torch.amp import custom_bwd\ndef f(): NEW\nf()\ncustom_bwd\n# file: pkg/a.py\nNEW"
    )
    assert len(findings(files)) == 3  # the name that the import binds is not reported again


@needs_match
@pytest.mark.parametrize(
    ("subject", "cases", "faults"),
    [
        ("GATE", ["True: NEW", "False: OLD"], 0),
        ("GATE", ["False: OLD", "_: NEW"], 0),
        ("GATE", ["False: NEW", "_: pass"], 1),
        ("(GATE, ready)", ["(True, _): NEW", "_: OLD"], 0),
        ("parse(torch.__version__).minor", ["1 | 2 | 3: OLD", "_ if ready: NEW"], 0),
        ("kind", ["'fused': NEW"], 1),
    ],
)
def test_match(findings, subject, cases, faults):
    code = "".join([f"match {subject}:\n", *(f"    case {case}\n" for case in cases)])
    assert len(findings(package(code), "--select", "CP301,CP302")) == faults


@cases(
    {
        "None as a module's name": "import importlib\nNAME = None\nimportlib.import_module(NAME)",
        "a huge integer": f"def has_version(v): return v\n"
        f"has_version(0x{'f' * 4000}) and torch.abs",
        "a tuple that doubles": "t = (1, 2)\n"
        + "t = (t, t)\n" * 40
        + "is_torch_version(t) and t == t",
        "a text that doubles": "t = '1'\n" + "t = str((t, t))\n" * 60 + "torch.__version__ in t",
        "a version that is stripped without end": "v = torch.__version__\n"
        + "v = v.strip()\n" * 5000
        + "v in ('1',)",
    }
)
def test_odd_constants_neither_crash_nor_hang(findings, case):
    assert len(findings(package(f"{case}\nNEW"))) == 1


@pytest.mark.parametrize("step", ["files.read_module", "judging.Judge.findings"])
def test_an_error_of_our_own_names_its_file_and_the_rest_goes_on(tmp_path, monkeypatch, step):
    owner, name = (first_pass, "read_module") if "read" in step else (Judge, "findings")
    real = getattr(owner, name)

    def failing(*arguments):
        if any(str(getattr(each, "path", "")).endswith("a.py") for each in arguments):
            raise KeyError("ours")
        return real(*arguments)

    monkeypatch.setattr(owner, name, failing)
    write_files(tmp_path, dict.fromkeys(["a.py", "b.py"], "import torch\ntorch.jit.script"))
    lines = command(tmp_path, "scan", "--no-cache", expect=2).stdout.splitlines()
    assert lines[0].startswith("b.py:2:1: CP302")
    assert lines[1].startswith("a.py: not scanned: the scan itself failed") and "ours" in lines[1]


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_no_failing_use_in_a_generated_package_is_missed(tmp_path, first):
    verdicts = {seed: verdict(seed, tmp_path / str(seed)) for seed in range(first, first + 50)}
    assert [seed for seed, outcome in verdicts.items() if outcome == "missed"] == []
    assert {"found", "rightly silent"} <= set(verdicts.values())


def test_a_generated_file_gets_the_same_answer_alone_as_with_its_project(tmp_path):
    packages = (Generator(seed).package() for seed in range(1000, 1200))
    several = [files for files in packages if len(files) > 1]
    assert len(several) > 50
    for number, files in enumerate(several):
        folder = tmp_path / str(number)
        write_files(folder, files)
        alone = [finding for name in files for finding in scanned(folder, name)]
        assert sorted(alone, key=str) == sorted(scanned(folder), key=str)


@pytest.mark.parametrize(
    ("first", "second", "faults"), [("raise", "pass", 1), ("pass", "raise", 0)]
)
def test_the_first_handler_that_fits_decides(findings, first, second, faults):
    code = f"try:\n    NEW\nexcept AttributeError:\n    {first}\nexcept Exception:\n    {second}"
    assert len(findings(package(code))) == faults


@pytest.mark.parametrize(("body", "faults"), [("torch.compile", 0), ("torch.ones(1).T", 1)])
def test_a_try_with_a_call_is_no_probe(findings, body, faults):
    code = f"try:\n    y = {body}\nexcept Exception:\n    torch.symeig(a)"
    assert len(findings(package(code), requires="torch>=2.0")) == faults
