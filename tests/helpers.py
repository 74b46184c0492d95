import contextlib
import gc
import importlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import textwrap
import time
import warnings
from pathlib import Path
from unittest import mock

import pytest

import compat
import compat.build
import compat.testing
from releases import needs, require

TESTS = Path(__file__).parent
ROOT = TESTS.parent
# `pytest --device` sets this, and the ranks that a test starts inherit it.
DEVICE = os.environ.get("COMPAT_TEST_DEVICE", "cpu")
INF, NAN = float("inf"), float("nan")
STRICT_COMPILER = [os.environ.get("CXX", "c++"), f"-I{compat.build.include_dir()}"]
STRICT_COMPILER += ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def public_objects():
    found = {name: getattr(compat, name) for name in compat.__all__}
    for owner in ("build", "testing"):
        module = getattr(compat, owner)
        found.update({f"{owner}.{name}": getattr(module, name) for name in module.__all__})
    methods = [name for name in dir(compat.Version) if not name.startswith("_")]
    methods = [name for name in methods if callable(getattr(compat.Version, name))]
    return {**found, **{f"Version.{name}": getattr(compat.Version, name) for name in methods}}


@contextlib.contextmanager
def quietly():
    """For building values. Frameworks warn as they make some, but must not as we measure them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def build(what, make):
    """A value from the framework alone, on the releases that are declared to have `what`."""
    needs(what)
    with quietly():
        return make()


def torch_values():
    require("torch")
    return importlib.import_module("torch_values")


@contextlib.contextmanager
def refused(builtin, match):
    with pytest.raises(builtin, match=match) as caught:
        yield
    assert isinstance(caught.value, compat.CompatError)


def counting_compiler(function, backend="aot_eager", fullgraph=True):
    """The function compiled afresh, and a list that gets each graph that is made of it."""
    import torch._dynamo
    from torch._dynamo.backends.registry import lookup_backend

    torch._dynamo.reset()
    graphs = []

    def counted(graph, inputs):
        graphs.append(graph)
        return lookup_backend(backend)(graph, inputs)

    return torch.compile(function, backend=counted, fullgraph=fullgraph), graphs


def python_command(*arguments):
    measured = ["-m", "coverage", "run"] if "COVERAGE_RUN" in os.environ else []
    return [sys.executable, *measured, *map(str, arguments)]


def environment(*paths, **variables):
    search = [*map(str, paths), str(TESTS), os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, search)), **variables}


def run(command, expect=0, **options):
    options.setdefault("env", environment())
    with tempfile.TemporaryDirectory() as elsewhere:
        options.setdefault("cwd", elsewhere)
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=900, **options
        )
    assert expect in (None, done.returncode), done.stdout + done.stderr
    return done


def run_code(code, *paths):
    """Run in a fresh process, with `paths` searched first. Gives what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(textwrap.dedent(code))
        return run(python_command(script), env=environment(*paths)).stdout


def assert_hears_of_a_refusal(call):
    """On the CPU a peer of the refusing rank raises. Elsewhere its norm is NaN."""
    if DEVICE == "cpu":
        with refused(RuntimeError, "another rank"):
            call()
    else:
        assert call().isnan()


def new_storage_bytes():
    """A function that gives the bytes of the storages made since, and still alive, by asking gc."""
    import torch

    def storages():
        # A thread of gloo lets go of a collective's buffers a moment after it has finished. A
        # tensor that gc lists just then is half destroyed, and raises.
        time.sleep(0.2)
        gc.collect()
        tensors = [x for x in gc.get_objects() if type(x) in (torch.Tensor, torch.nn.Parameter)]
        # On torch 2.6, gc also lists the shells of freed parameters, whose `.grad` raises.
        tensors = [x for x in tensors if torch._C._has_storage(x)]
        parameters = [x for x in tensors if type(x) is torch.nn.Parameter]
        tensors += [x.grad for x in parameters if x.grad is not None]
        real = [x.untyped_storage() for x in tensors if x.device.type == "cpu"]
        return {storage.data_ptr(): storage for storage in real}

    def new_bytes():
        return sum(each.nbytes() for key, each in storages().items() if key not in before)

    def once_settled():
        readings = [None, new_bytes()]
        while readings[-1] != readings[-2]:
            readings.append(new_bytes())
        return readings[-1]

    before = storages()  # these stay alive, so that no address is reused
    return once_settled


def install(site, module, version=None, file="__init__.py"):
    """Lay out a package as a framework's wheel does. Importing it fails, as detection must not."""
    (site / module).mkdir(parents=True, exist_ok=True)
    (site / module / "__init__.py").write_text("raise ImportError('libfoo.so is missing')\n")
    if version is not None:
        with (site / module / file).open("a") as source:
            source.write(f"__version__ = {version!r}\n")


def dist_info(site, name, version, module, record=True):
    folder = site / f"{name.replace('-', '_')}-{version}.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n\nVersion: 0 in prose\n")
    if record:
        (folder / "RECORD").write_text(f"bin/tool,,\n{module}/__init__.py,sha256=x,1\n")
    return folder


@contextlib.contextmanager
def counted_collectives():
    """Gives a function that counts the real collectives so far. Warnings are errors inside."""
    import torch.distributed as dist

    names = ("all_gather", "all_reduce", "broadcast", "reduce", "gather", "barrier")
    spies = {name: mock.Mock(wraps=getattr(dist, name)) for name in names}
    with mock.patch.multiple(dist, **spies), warnings.catch_warnings():
        warnings.simplefilter("error")
        yield lambda: sum(spy.call_count for spy in spies.values())


def assert_same_bits_on_every_rank(norm):
    import torch.distributed as dist

    gathered = [norm.new_zeros(1) for _ in range(dist.get_world_size())]
    dist.all_gather(gathered, norm.reshape(1))
    assert len({each.cpu().numpy().tobytes() for each in gathered}) == 1
