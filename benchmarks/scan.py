"""The scan's time beside that of parsing the same files in one process, its memory and its growth.

python scan.py [FOLDER]    # by default, the installed torch
"""

import importlib.util
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PARSE = """
import ast, contextlib, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.py"):
    with contextlib.suppress(SyntaxError):
        ast.parse(path.read_bytes())
"""
SCAN = ["-m", "compat", "scan"]
RANGE = ["--requires", "torch>=2.1"]
ROUNDS = 2
USE = "torch.amp.custom_fwd"


def elif_chains(size):
    """Python cannot parse one chain of 3,000, so the larger file has ten chains."""
    branches = [f"if torch.__version__ < '2.{n}':\n    {USE}\n" for n in range(300)]
    return "el".join(branches) * size


def nested_flags(size):
    flags = [f"f{n + 1} = " + " and ".join([f"f{n}"] * 60) for n in range(4 * size)]
    return "\n".join(["f0 = torch.__version__ >= '2.4'", *flags, f"if f{4 * size}: {USE}"])


def ignore_comments(size):
    return "torch.version.cuda >= '11.0'  # compat: ignore\n" * 5000 * size


def early_returns(size):
    gates = [f"    if torch.__version__ == '2.{n}': return\n" for n in range(300 * size)]
    return "".join(["def f():\n", *gates, f"    {USE}"])


def seconds(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-W", "ignore", *arguments]
    done = subprocess.run(command, capture_output=True, cwd=Path(__file__).parent)
    assert not done.stderr, done.stderr
    return time.perf_counter() - start


def best_times(*commands):
    rounds = [[seconds(*command) for command in commands] for _ in range(ROUNDS)]
    return map(min, zip(*rounds))


def whole_project(folder):
    parsing, checking = best_times(["-c", PARSE, folder], [*SCAN, folder, *RANGE])
    print(f"with a range: {checking:.1f} s, {checking / parsing:.2f} x parsing (<= 1.75)")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"largest process: {peak:.0f} MB (<= 300)")
    one_file = Path(folder, "nn", "modules", "linear.py")
    alone, since = best_times([*SCAN, one_file, *RANGE], ["-m", "compat", "since", USE])
    print(f"one clean file: {alone:.2f} s (<= 1); since: {since:.2f} s (<= 0.5)")


def growth(shape):
    with tempfile.TemporaryDirectory() as folder:
        paths = {size: Path(folder, str(size), "code.py") for size in (1, 10)}
        for size, path in paths.items():
            path.parent.mkdir()
            path.write_text(f"import torch\n{shape(size)}")
        small, large = best_times(*([*SCAN, path, *RANGE] for path in paths.values()))
    print(f"{shape.__name__}: {small:.2f} s, and {large:.2f} s at ten times the size (<= 10 x)")


if __name__ == "__main__":
    whole_project((sys.argv[1:] or importlib.util.find_spec("torch").submodule_search_locations)[0])
    for each in (elif_chains, nested_flags, ignore_comments, early_returns):
        growth(each)
