"""The speed of sizes, gates, feeds and the import."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import torch
from accelerate.utils import compute_module_sizes
from lightning_utilities.core.imports import RequirementCache

import compat
from timing import compare, heading, timed

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import onnx_models


def timed_import(module):
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    # With -S, no start-up hook of the environment has imported anything for either side.
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return lambda: float(subprocess.check_output([sys.executable, "-S", "-c", code], env=env))


def calls():
    dense = torch.ones(10, 10)
    for kind, t in [("Tensor", dense), ("Parameter", torch.nn.Parameter(dense))]:
        for name, inline, target in [
            ("byte_size", "t.numel() * t.element_size()", 2.5),
            ("element_size", "t.element_size()", 2),
        ]:
            ours, theirs = timed(f"compat.{name}(t)", 50_000, t=t), timed(inline, 50_000, t=t)
            compare(f"{name}, {kind}", inline, target, ours, theirs)

    gate = timed("compat.at_least('torch', '2.1')", 50_000)
    compare(
        "at_least",
        "torch.__version__ >= '2.1'",
        1 / 50,
        gate,
        timed("torch.__version__ >= '2.1'", 1000),
    )
    cached = timed("bool(cache)", 10_000, cache=RequirementCache("torch>=2.1"))
    compare("at_least", "lightning's RequirementCache", None, gate, cached)
    imports = timed_import("compat"), timed_import("packaging.version")
    compare("import compat", "import packaging.version", 1, *imports)

    names = {"session": onnx_models.identity(onnx_models.FLOAT), "feeds": {"x": np.ones(4, "f4")}}
    ours = timed("compat.coerce_feeds(session, feeds)", 5000, **names)
    theirs = timed("session.run(None, feeds)", 5000, **names)
    compare("coerce_feeds, already right", "session.run, one node", 0.3, ours, theirs)


def first_gate():
    code = "import time, compat; t = time.perf_counter(); compat.at_least({!r}, '1'); "
    code += "print(time.perf_counter() - t)"
    with tempfile.TemporaryDirectory() as site:
        for name in (f"package{number}" for number in range(300)):
            info = Path(site, f"{name}-1.0.dist-info")
            info.mkdir()
            (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
            files = [f"{name}/{file}.py,sha256={'0' * 43},1" for file in ["__init__", *range(200)]]
            (info / "RECORD").write_text("\n".join(files))
            Path(site, name).mkdir()
            Path(site, name, "__init__.py").touch()
        env = {**os.environ, "PYTHONPATH": os.pathsep.join([site, *sys.path])}
        for name in ("torch", "package299", "not-installed"):
            command = [sys.executable, "-S", "-c", code.format(name)]
            best = min(float(subprocess.check_output(command, env=env)) for _ in range(9))
            print(f"the first gate on {name}, with 300 more distributions: {best * 1e3:.0f} ms")


def lists():
    session = onnx_models.identity(onnx_models.FLOAT)
    for what, value, convert in [
        ("one int among 100,000 floats", [1] + [0.5] * 100_000, "np.array(x, 'f4')"),
        ("32 images", list(np.ones((32, 3, 224, 224), "f4")), "np.stack(x)"),
    ]:
        ours = timed("compat.coerce_feeds(session, {'x': x})", 1, session=session, x=value)
        compare(f"coerce_feeds, {what}", convert, 5, ours, timed(convert, 1, np=np, x=value))
        tracemalloc.start()
        size = compat.coerce_feeds(session, {"x": value})["x"].nbytes
        print(f"  peak memory: {tracemalloc.get_traced_memory()[1] / size:.2f} x the result")
        tracemalloc.stop()


class Holder:
    def __init__(self, tensor):
        self.tensor = tensor


def totals():
    model = torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(150)))
    ours = timed("compat.total_bytes(model)", 10, model=model)
    theirs = timed("sizes(model)", 10, model=model, sizes=compute_module_sizes)
    compare("total_bytes, 300 tensors", "compute_module_sizes", 1.2, ours, theirs)

    words = torch.nn.Linear(32, 32)
    words.vocabulary = {f"word{number}": number for number in range(250_000)}
    ours = timed("compat.total_bytes(words)", 1, words=words)
    theirs = timed("vocabulary.copy()", 1, vocabulary=words.vocabulary)
    compare("total_bytes, a vocabulary of 250,000 words", "copying that dict", None, ours, theirs)

    columns = [part for _ in range(300) for part in torch.empty(4096, 12).chunk(3, 1)]
    ours = timed("compat.total_bytes(x)", 1, x=columns)
    rows = [part for _ in range(300) for part in torch.empty(4096, 12).chunk(3, 0)]
    compare(
        "total_bytes, 300 weights by columns",
        "by rows",
        None,
        ours,
        timed("compat.total_bytes(x)", 1, x=rows),
    )

    flat = torch.ones(100_001)
    views = [flat[i : i + 2] for i in torch.randperm(100_000).tolist()]
    many, few = (timed("compat.total_bytes(views)", 1, views=views[:n]) for n in (100_000, 10_000))
    compare("total_bytes, 100,000 views", "10,000 views (n log n: 12.5)", None, many, few)

    nodes = [Holder(view) for view in views]
    walk = "compat.total_bytes(nodes, unknown='walk')"
    many, few = (timed(walk, 1, nodes=nodes[:n]) for n in (100_000, 10_000))
    compare("the walk, 100,000 objects", "10,000 objects (n log n: 12.5)", None, many, few)


if __name__ == "__main__":
    heading()
    calls()
    first_gate()
    lists()
    totals()
