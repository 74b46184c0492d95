"""Speed as ratios: both sides run in alternating rounds, and the best round of each counts."""

import os
import platform
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np
import torch
from accelerate.utils import compute_module_sizes
from lightning_utilities.core.imports import RequirementCache

import compat

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import onnx_models

ROUNDS = 25


def compare(what, against, target, ours, theirs):
    """`ours` and `theirs` each run one round, and give the seconds that a call took."""
    rounds = [(ours(), theirs()) for _ in range(ROUNDS)]
    mine, other = map(min, zip(*rounds))
    ratio = mine / other
    verdict = "" if target is None else f"{'ok' if ratio <= target else 'MISSED'} (<= {target:g})"
    print(f"{what:38} {against:30} {mine * 1e6:10.3f} {other * 1e6:10.3f} {ratio:7.3f}  {verdict}")


def timed(statement, calls, setup="pass", **names):
    names.update(compat=compat, torch=torch, compute_module_sizes=compute_module_sizes)
    timer = timeit.Timer(statement, setup, globals=names)
    return lambda: timer.timeit(calls) / calls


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


def totals():
    model = torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(150)))
    ours = timed("compat.total_bytes(model)", 10, model=model)
    theirs = timed("compute_module_sizes(model)", 10, model=model)
    compare("total_bytes, 300 tensors", "compute_module_sizes", 1, ours, theirs)

    flat = torch.ones(100_001)
    views = [flat[i : i + 2] for i in torch.randperm(100_000).tolist()]
    many, few = (timed("compat.total_bytes(views)", 1, views=views[:n]) for n in (100_000, 10_000))
    compare("total_bytes, 100,000 views", "10,000 views (n log n: 12.5)", None, many, few)


def clipping():
    # 50 layers of six tensors each.
    large = [(768, 256), (768,), (1024, 256), (1024,), (256, 1168), (256,)] * 50
    for what, shapes, max_norm, target in [
        ("38M, over the limit", large, 1.0, 1.15),
        ("38M, under the limit", large, 1e9, 0.8),
        ("300 tiny", [(4, 4), (4,)] * 150, 1.0, 2),
    ]:
        parameters = [torch.nn.Parameter(torch.empty(shape)) for shape in shapes]
        originals = [torch.randn(shape) for shape in shapes]
        for parameter, original in zip(parameters, originals):
            parameter.grad = original.clone()
        names = {"parameters": parameters, "originals": originals, "max_norm": max_norm}
        restore = "for p, original in zip(parameters, originals): p.grad.copy_(original)"
        ours, theirs = (
            timed(f"{module}.clip_grad_norm_(parameters, max_norm)", 1, restore, **names)
            for module in ("compat", "torch.nn.utils")
        )
        compare(f"clip_grad_norm_, {what}", "torch's own", target, ours, theirs)


if __name__ == "__main__":
    print(f"Python {platform.python_version()}, torch {torch.__version__}", end=", ")
    print(f"{torch.get_num_threads()} threads")
    print(f"{'what':38} {'against':30} {'ours, us':>10} {'theirs, us':>10} {'ratio':>7}")
    calls()
    totals()
    clipping()
