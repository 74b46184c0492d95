"""The scan's time beside that of parsing the same files, and its peak memory.

python scan.py [FOLDER]    # by default, the installed torch
"""

import ast
import contextlib
import importlib.util
import os
import resource
import sys
import time
import warnings
from pathlib import Path

from compat._cli.scan import command, files


def parse(folder):
    for path in files.python_files(folder):
        with contextlib.suppress(SyntaxError):
            ast.parse(Path(path).read_bytes())


def scan(folder):
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        command.run([folder], suggest=True, style="text")


def seconds(function, folder):
    start = time.process_time()
    function(folder)
    return time.process_time() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = (sys.argv[1:] or importlib.util.find_spec("torch").submodule_search_locations)[0]
    rounds = [(seconds(parse, folder), seconds(scan, folder)) for _ in range(3)]
    parsing, scanning = map(min, zip(*rounds))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{scanning:.1f} s, {scanning / parsing:.2f} x parsing, {peak:.0f} MB at most")
