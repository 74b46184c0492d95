"""The scan's time beside that of parsing the same files in one process, and its peak memory.

python scan.py [FOLDER]    # by default, the installed torch
"""

import importlib.util
import resource
import subprocess
import sys
import time

PARSE = """
import ast, contextlib, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.py"):
    with contextlib.suppress(SyntaxError):
        ast.parse(path.read_bytes())
"""


def seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-W", "ignore", *arguments], stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


if __name__ == "__main__":
    folder = (sys.argv[1:] or importlib.util.find_spec("torch").submodule_search_locations)[0]
    scan = ["-m", "compat", "scan", folder, "--suggest"]
    commands = [["-c", PARSE, folder], scan, [*scan, "--requires", "torch>=2.1"]]
    commands.append(["-m", "compat", "since", "torch.jit.script"])
    rounds = [[seconds(*command) for command in commands] for _ in range(3)]
    parsing, scanning, checking, since = map(min, zip(*rounds))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"scan: {scanning:.1f} s, {scanning / parsing:.2f} x parsing (<= 1)")
    print(f"with a range: {checking:.1f} s, {checking / scanning:.2f} x the scan (<= 1.5)")
    print(f"largest process: {peak:.0f} MB (<= 300); since: {since:.2f} s (<= 1)")
