"""Measure the tests: how many small faults, planted by cosmic-ray, do they catch?

    python scripts/mutants.py SEED COUNT [NUMBER...]

It draws COUNT mutants at random, and runs the tests of each one's feature on a copy of the package.
With NUMBERs it runs only those of the draw again. It needs `pip install cosmic-ray`, and the
environments of `tox --notest -e quick,ecosystem`. Read each survivor: it needs a test, or its code
can go, or it changes no behaviour.
"""

from __future__ import annotations

import ast
import difflib
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator, NamedTuple

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

ROOT = Path(__file__).resolve().parent.parent
# A test that takes two minutes hangs, and so has caught its mutant.
TIMEOUT = ["-o", "faulthandler_timeout=120", "-o", "faulthandler_exit_on_timeout=true"]
NOT_SLOW = ["-m", "not slow and not native"]
OF_THE_SCAN = [
    ["quick", "scan/meaning", "scan/rules", "scan/report", "scan", "project", *NOT_SLOW],
]
OF_CLIPPING = [["quick", "clipping", *NOT_SLOW], ["quick", "clipping", "-m", "slow"]]
# For each path, the tox environment and pytest's arguments of each run. The first match counts.
RUNS = {
    **{
        f"_clipping/layouts/{name}.py": [
            OF_CLIPPING[0],
            ["ecosystem", "ecosystem", "-k", f"test_{name}", "-W", "default"],
        ]
        for name in ("deepspeed", "fairscale", "megatron")
    },
    "_clipping/layouts/": [OF_CLIPPING[0], ["quick", "clipping/layouts"]],
    "_clipping/": OF_CLIPPING,
    "_cli/project/": [["quick", "project", "releases/test_matrix.py", "scan/test_command.py"]],
    "_cli/scan/meaning/": OF_THE_SCAN,
    "_cli/scan/linking/": OF_THE_SCAN,
    "_cli/scan/first_pass/cache.py": [["quick", "scan/test_cache.py"]],
    "_cli/scan/first_pass/store.py": [["quick", "scan/test_cache.py"]],
}


class Mutant(NamedTuple):
    path: str  # inside the package
    operator: str
    occurrence: int  # which of the operator's places in the file


def mutants_in(path: str) -> Iterator[Mutant]:
    """All but those in annotations, where `A | None` is no computation."""
    source = (ROOT / "compat" / path).read_text(encoding="utf-8")
    hints = [
        getattr(node, field, None)
        for node in ast.walk(ast.parse(source))
        for field in ("annotation", "returns")
    ]
    spans = [((h.lineno, h.col_offset), (h.end_lineno, h.end_col_offset)) for h in hints if h]
    nodes = list(ast_nodes(get_ast(source)))
    for name in sorted(operator_names()):
        kind = get_operator(name)
        if not kind.arguments():
            starts = [start for node in nodes for start, _ in kind().mutation_positions(node)]
            for occurrence, start in enumerate(starts):
                if not any(first <= start < last for first, last in spans):
                    yield Mutant(path, name, occurrence)


def passes(run: list[str], folder: str) -> bool:
    python = ROOT / ".tox" / run[0] / "bin" / "python"
    variables = {"PYTHONPATH": folder, "DS_ACCELERATOR": "cpu", "OMP_WAIT_POLICY": "passive"}
    command = [python, "-m", "pytest", "-x", "-p", "no:cacheprovider", *TIMEOUT, *run[1:]]
    environment = {**os.environ, **variables}
    done = subprocess.run(command, cwd=ROOT / "tests", env=environment, stdout=subprocess.DEVNULL)
    return done.returncode == 0


def survives(mutant: Mutant) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "compat", Path(folder, "compat"))
        file = Path(folder, "compat", mutant.path)
        before = file.read_text(encoding="utf-8")
        after = mutate_code(before, get_operator(mutant.operator)(), mutant.occurrence)
        file.write_text(after, encoding="utf-8")
        print(*list(difflib.unified_diff(before.split("\n"), after.split("\n"), n=0))[2:], sep="\n")
        runs = next(runs for start, runs in RUNS.items() if mutant.path.startswith(start))
        return all(passes(run, folder) for run in runs)


def main(seed: int, count: int, *numbers: int) -> None:
    files = [path.relative_to(ROOT / "compat").as_posix() for path in ROOT.glob("compat/**/*.py")]
    paths = sorted(path for path in files if path.startswith(tuple(RUNS)))
    drawn = random.Random(seed).sample([m for path in paths for m in mutants_in(path)], count)
    survivors = []
    for number in numbers or range(count):
        print(f"\n{number}: {drawn[number].path}")
        if survives(drawn[number]):
            survivors.append(number)
        print("SURVIVED" if number in survivors else "caught", flush=True)
    print(f"\nThese survived: {survivors}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
