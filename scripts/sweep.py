"""Run the quick tests on each row of sweep.tsv, and write the results back there.

    python scripts/sweep.py [TEXT...] [-- PYTEST_ARGUMENTS]

With TEXT, such as torch2.6, only the rows whose tox name holds it run. Each environment and its
downloads are deleted before the next is made. Afterwards, run generate_docs.py.
"""

import csv
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import compat
from compat._cli.releases import index

TABLE = Path(__file__).with_name("sweep.tsv")


def read_rows():
    with TABLE.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def write_rows(rows):
    with TABLE.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def name_of(row):
    factors = [("py", row["python"].replace(".", "")), ("torch", row["torch"])]
    factors.append(("ort", row["onnxruntime"]))
    return "-".join(factor + version for factor, version in factors if version)


def requirements(row):
    wanted = []
    for framework in filter(row.get, ("torch", "onnxruntime")):
        release = index.release_of(framework, row[framework])
        wanted += [f"{framework}=={row[framework]}", *release.pins]
        if framework == "torch" and release.pins:
            wanted.append("setuptools<70")  # those wheels' compilers import it, unrequired
    return wanted


def run(row, pytest_arguments):
    name = name_of(row)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tox", "-c", TABLE.parent.parent, "--workdir", folder]
        command += ["-x", f"tox.env_list={name}", "-e", name]
        command += ["-x", "testenv.deps+=" + "\n".join(requirements(row))]
        command += ["-x", "testenv.commands=pytest {posargs}"]  # without coverage
        # The support page is generated from the results, so it is stale until the sweep ends.
        command += ["--", "-q", "-k", "not generated_parts"]
        command += ["-m", "not slow and not native and not no_framework"]
        command += pytest_arguments
        environment = {**os.environ, "UV_CACHE_DIR": os.path.join(folder, "cache")}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout, done.stderr, flush=True)
        return "failed"
    return f"passed with {compat.__version__}"


def main(arguments):
    if importlib.util.find_spec("tox") is None:
        sys.exit(f"the sweep needs tox: {sys.executable} -m pip install tox tox-uv")
    end = arguments.index("--") if "--" in arguments else len(arguments)
    texts, pytest_arguments = arguments[:end] or [""], arguments[end + 1 :]
    chosen = [row for row in read_rows() if any(text in name_of(row) for text in texts)]
    if not chosen:
        sys.exit(f"no row of {TABLE.name} has {' or '.join(texts)} in its name")
    for row in chosen:
        row["result"] = run(row, pytest_arguments)
        print(f"{name_of(row)}: {row['result']}", flush=True)
        if not pytest_arguments:  # which may leave tests out
            write_rows([row if name_of(old) == name_of(row) else old for old in read_rows()])
    return any(row["result"] == "failed" for row in chosen)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
