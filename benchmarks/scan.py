"""The scan's time beside that of pyflakes and ruff, its memory, and its growth.

python scan.py [FOLDER]    # by default, the installed torch
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from shapes import SHAPES

SCAN = ["-m", "compat", "scan"]
RANGE = ["--requires", "torch>=2.1"]
ROUNDS = 2


def measured(folder, *arguments):
    """The seconds that a command takes, and the megabytes of its largest process."""
    start = time.perf_counter()
    command = [sys.executable, "-W", "ignore", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert os.WIFEXITED(status)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def best_time(folder, *arguments):
    return min(measured(folder, *arguments)[0] for _ in range(ROUNDS))


def copied(package, scratch):
    def others(folder, names):
        return [name for name in names if not (name.endswith(".py") or Path(folder, name).is_dir())]

    project = Path(scratch, Path(package).name)
    shutil.copytree(package, project / Path(package).name, ignore=others)
    (project / "setup.cfg").touch()
    return project


def whole_project(project):
    files = sorted(project.rglob("*.py"))
    pyflakes = measured(project, "-m", "pyflakes", ".")[0]
    ruff = best_time(project, "-m", "ruff", "check", "--isolated", "--no-cache", "--silent")
    first, first_peak = measured(project, *SCAN, *RANGE)
    with files[len(files) // 2].open("a") as edited:
        edited.write("\n# an edit\n")
    second, second_peak = measured(project, *SCAN, *RANGE)
    print(f"{project.name}, {len(files)} files: pyflakes {pyflakes:.1f} s, ruff {ruff:.2f} s")
    print(f"  first scan: {first:.1f} s, {first / pyflakes:.2f} x pyflakes (<= 1.1)")
    print(f"  second, with one file edited: {second:.1f} s, {second / first:.2f} x (<= 0.2)")
    print(f"  largest process: {max(first_peak, second_peak):.0f} MB (<= 300)")
    alone = sorted(best_time(project, *SCAN, path, *RANGE) for path in files[:: len(files) // 8])
    print(
        f"  one named file: {alone[len(alone) // 2]:.2f} s, from {alone[0]:.2f} to {alone[-1]:.2f}"
    )


def growth(shape, scratch):
    times = []
    for size in (1, 10):
        project = Path(scratch, f"{shape.__name__}{size}")
        files, named = shape(size)
        for name, text in {"setup.cfg": "", **files}.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)
        times.append(best_time(project, *SCAN, "--no-cache", *named, *RANGE))
    small, large = times
    print(
        f"{shape.__name__}: {small:.2f} s, and {large / small:.1f} x at ten times the size (<= 10)"
    )


if __name__ == "__main__":
    packages = sys.argv[1:] or importlib.util.find_spec("torch").submodule_search_locations
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = os.path.join(scratch, "cache")
        for package in packages:
            whole_project(copied(package, scratch))
        for name in ("torch.amp.custom_fwd", "torch.distributed.tensor.DTensor"):
            seconds = best_time(scratch, "-m", "compat", "since", name)
            print(f"since {name}: {seconds:.2f} s (<= 0.5)")
        for shape in SHAPES:
            growth(shape, scratch)
