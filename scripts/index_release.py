"""Add a release to the index that `since`, `matrix` and the scan read, or renew one.

    python scripts/index_release.py torch 2.17 [MINOR...]

It installs the newest patch of that minor release with uv, which needs a Python that has a wheel.
Afterwards, run generate_docs.py.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from compat._cli.releases import index

SCRIPTS = Path(__file__).resolve().parent
FILE = SCRIPTS.parent / "compat" / "_cli" / "releases" / index.FILE_NAME
# The first release whose wheels work beside numpy 2. Earlier ones crash, or cannot convert arrays.
NUMPY_2_FROM = {"torch": (2, 3), "onnxruntime": (1, 19)}
# It imports pkg_resources' copy of packaging, without requiring it.
OTHER_PINS = {("torch", "1.10"): ["setuptools<70"]}


def numbers(version):
    return tuple(map(int, version.split(".")))


def published(framework, minor):
    """The release, with the wheels that it has for Linux on x86-64."""
    project = f"{os.environ.get('UV_DEFAULT_INDEX', 'https://pypi.org/simple')}/{framework}/"
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    with urllib.request.urlopen(urllib.request.Request(project, headers=accept)) as response:
        files = [file for file in json.load(response)["files"] if not file.get("yanked")]
    wheel = rf"{framework}-({re.escape(minor)}\.\d+)(?:-\d\w*)?-cp3(\d+)-cp3\d+m?-manylinux.*x86_64"
    found = [match for match in (re.match(wheel, file["filename"]) for file in files) if match]
    if not found:
        sys.exit(f"{framework} {minor} has no wheel for Linux on x86-64")
    wheels = {}
    for version, python in sorted({(numbers(match[1]), int(match[2])) for match in found}):
        if python >= 7:
            wheels.setdefault(".".join(map(str, version)), []).append(f"3.{python}")
    pins = ["numpy<2"] if numbers(minor) < NUMPY_2_FROM[framework] else []
    return index.Release(wheels, pins + OTHER_PINS.get((framework, minor), []))


def facts_of(framework, release):
    supported = release.wheels[release.version]
    pythons = [each for each in supported if shutil.which(f"python{each}")]
    if not shutil.which("uv") or not pythons:
        sys.exit(f"this needs uv on PATH, and one of Python {', '.join(supported)}")
    with tempfile.TemporaryDirectory() as folder:
        python, output = Path(folder, "venv", "bin", "python"), Path(folder, "facts.json")
        install = ["uv", "pip", "install", "-q", "--python", python]
        for command in [
            ["uv", "venv", "-q", "--python", f"python{pythons[-1]}", Path(folder, "venv")],
            [*install, f"{framework}=={release.version}", *release.pins],
            [python, "-W", "ignore", "-c", f"import {framework}"],  # so the pins are enough
            [*install, "numpy", "setuptools<70", *release.pins],  # more of its modules import
            [python, "-W", "ignore", SCRIPTS / "list_names.py", framework, output],
        ]:
            subprocess.run(command, check=True, cwd=folder)
        return json.loads(output.read_text(encoding="utf-8"))


def main(framework, *minors):
    if framework not in NUMPY_2_FROM or not minors:
        sys.exit(__doc__)
    contents = index.unpacked(FILE.read_bytes())
    for minor in minors:
        release = published(framework, minor)
        contents[framework][minor] = release, facts_of(framework, release)
        print(f"{framework} {release.version} is indexed")
    FILE.write_bytes(index.packed(contents))


if __name__ == "__main__":
    main(*sys.argv[1:] or [""])
