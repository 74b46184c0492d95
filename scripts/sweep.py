"""Run the quick tests on each row of sweep.tsv, and write the results back there.

    python scripts/sweep.py [TEXT...] [-- PYTEST_ARGUMENTS]

With TEXT, such as torch2.6 or Debian, only the rows whose name holds it run. Each environment is
deleted before the next is made. Afterwards, run generate_docs.py.

conda-forge's rows need micromamba, and Debian's needs Debian 12's python3-torch and python3-venv.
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

TABLE = Path(__file__).resolve().with_name("sweep.tsv")
ROOT = TABLE.parent.parent
# The support page is generated from the results, so it is stale until the sweep ends.
QUICK = ["-q", "-k", "not generated_parts", "-m", "not slow and not native and not no_framework"]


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
    name = "-".join(factor + version for factor, version in factors if version)
    return name if row["source"] == "PyPI" else f"{row['source']}-{name}"


def requirements(row):
    wanted = []
    for framework in filter(row.get, ("torch", "onnxruntime")):
        release = index.release_of(framework, row[framework])
        wanted += [f"{framework}=={row[framework]}", *release.pins]
        if framework == "torch" and release.pins:
            wanted.append("setuptools<70")  # those wheels' compilers import it, unrequired
    return wanted


def from_pypi(row, folder, arguments):
    name = name_of(row)
    command = [sys.executable, "-m", "tox", "-c", ROOT, "--workdir", folder]
    command += ["-x", f"tox.env_list={name}", "-e", name]
    command += ["-x", "testenv.deps+=" + "\n".join(requirements(row))]
    command += ["-x", "testenv.commands=pytest {posargs}"]  # without coverage
    return [[*command, "--", *arguments]]


def from_conda_forge(row, folder, arguments):
    packages = [f"python={row['python']}", "pip", "numpy", f"pytorch-cpu={row['torch']}"]
    packages += [f"onnxruntime={row['onnxruntime']}=*cpu"] if row["onnxruntime"] else []
    create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
    return [[*create, "-p", folder / "env", *packages], *tested_in(folder / "env", row, arguments)]


def from_debian(row, folder, arguments):
    create = ["/usr/bin/python3", "-m", "venv", "--system-site-packages", folder / "env"]
    return [create, *tested_in(folder / "env", row, arguments)]


def tested_in(prefix, row, arguments):
    python = prefix / "bin" / "python"
    check = f"import torch; assert torch.__version__.split('+')[0] == {row['torch']!r}"
    install = [python, "-m", "pip", "install", "-q", "pytest", "hypothesis", ROOT]
    return [[python, "-c", check], install, [python, "-m", "pytest", *arguments]]


# For each source of builds: the commands that install a row in a folder, and test it.
COMMANDS = {"PyPI": from_pypi, "conda-forge": from_conda_forge, "Debian": from_debian}


def run(row, pytest_arguments):
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "UV_CACHE_DIR": os.path.join(folder, "cache")}
        for command in COMMANDS[row["source"]](row, Path(folder), QUICK + pytest_arguments):
            # Away from the checkout's own compat/, so that the installed package is what runs.
            where = {"cwd": ROOT / "tests", "env": environment}
            done = subprocess.run(command, capture_output=True, text=True, **where)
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
