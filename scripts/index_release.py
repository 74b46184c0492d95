"""Add a release to the index that `since`, `matrix` and the scan read, or renew one.

    python scripts/index_release.py torch 2.17 [MINOR...]
    python scripts/index_release.py --check

It installs the newest patch of that minor release with uv, which needs the Pythons that have a
wheel. Afterwards, run generate_docs.py. With --check it changes nothing, and fails if PyPI has a
release that the index lacks.
"""

from __future__ import annotations

import datetime
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections import Counter
from functools import lru_cache
from itertools import accumulate
from operator import or_
from pathlib import Path
from typing import Any

import index_file
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from compat._cli.releases import index

SCRIPTS = Path(__file__).resolve().parent
FILE = SCRIPTS.parent / "compat" / "_cli" / "releases" / index.FILE_NAME
# The first release whose wheels work beside numpy 2. Earlier ones crash, or cannot convert arrays.
NUMPY_2_FROM = {"torch": Version("2.3"), "onnxruntime": Version("1.19")}
# torch 1.10 imports pkg_resources' copy of packaging, without requiring setuptools.
OTHER_PINS = {("torch", "1.10"): ["setuptools<70"]}
# Other distributions of a framework that have wheels for Linux. Their patches differ.
OTHER_BUILDS = {
    "torch": [],
    "onnxruntime": [f"onnxruntime-{each}" for each in "gpu openvino training training-cpu".split()],
}
# What some modules import, though the framework does not require it. onnxruntime.quantization needs
# onnx, and torch.utils.tensorboard needs tensorboard.
OPTIONAL_PACKAGES = {
    "torch": "numpy packaging tensorboard six pillow onnx onnxscript optree pyyaml tabulate",
    "onnxruntime": "numpy protobuf onnx onnx-ir sympy packaging psutil ml-dtypes",
}
OF_A_BUILTIN = re.compile(r"\((self,)?(_=?,)*\*_?(,\w+=_?)*")  # the form of a merged signature
MAX_REQUIRED = 99  # more arguments than any builtin needs
# The insides of torch's compilers, from which few projects inherit or re-export.
INTERNAL = re.compile(r"torch\.(ops|onnx\.|_(?!C\b|tensor\b|linalg_utils|\w+\.config))")
COMPILE = "import torch; torch.compile(lambda x: x + 1, backend='aot_eager')(torch.ones(1))"


@lru_cache(maxsize=None)
def files_of(distribution: str) -> list[dict[str, Any]]:
    """The package index's record of each wheel for x86-64."""
    page = f"{os.environ.get('UV_DEFAULT_INDEX', 'https://pypi.org/simple')}/{distribution}/"
    accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
    with urllib.request.urlopen(urllib.request.Request(page, headers=accept)) as response:
        files = [file for file in json.load(response)["files"] if not file.get("yanked")]
    return [file for file in files if file["filename"].endswith("x86_64.whl")]


def wheel_names(distribution: str) -> list[str]:
    return [file["filename"] for file in files_of(distribution)]


def day_of_release(framework: str, version: str) -> datetime.date:
    own = [file for file in files_of(framework) if f"-{version}-" in file["filename"]]
    return datetime.date.fromisoformat(min(file["upload-time"] for file in own)[:10])


def wheels_of(distribution: str, minor: str) -> dict[str, list[str]]:
    """Each patch of the minor release, with the Pythons that have a wheel for Linux on x86-64."""
    found = set()
    for _, version, _, tags in map(parse_wheel_filename, wheel_names(distribution)):
        if version.release[:2] != Version(minor).release or str(version) != version.base_version:
            continue
        for tag in tags:
            is_free_threaded = tag.abi.endswith("t")
            if "manylinux" in tag.platform and tag.abi[:3] == "cp3" and not is_free_threaded:
                found.add((version, int(tag.interpreter[3:])))
    wheels: dict[str, list[str]] = {}
    for version, python in sorted(found):
        if python >= 7:
            wheels.setdefault(str(version), []).append(f"3.{python}")
    return wheels


def published(framework: str, minor: str) -> index.Release:
    wheels = wheels_of(framework, minor)
    if not wheels:
        sys.exit(f"{framework} {minor} has no wheel for Linux on x86-64")
    pins = ["numpy<2"] if Version(minor) < NUMPY_2_FROM[framework] else []
    pins += OTHER_PINS.get((framework, minor), [])
    builds = {name: wheels_of(name, minor) for name in OTHER_BUILDS[framework]}
    return index.Release(wheels, pins, {name: each for name, each in builds.items() if each}, [])


def measured(framework: str, release: index.Release) -> tuple[index.Release, dict[str, list[str]]]:
    """The release with the Pythons that its torch.compile refuses, and the release's facts."""
    refused: list[str] = []
    has_compile = framework == "torch" and Version(release.version) >= Version("2.0")
    for python in reversed(release.wheels[release.version]):
        if not (shutil.which("uv") and shutil.which(f"python{python}")):
            sys.exit(f"this needs uv and python{python} on PATH")
        with tempfile.TemporaryDirectory() as folder:
            program = installed(framework, release, python, folder)
            if has_compile and subprocess.run([program, "-c", COMPILE], cwd=folder).returncode:
                refused.append(python)
                continue
            facts = listed(framework, release, program, folder)
            return release._replace(cannot_compile=refused), facts
    sys.exit(f"torch.compile of {release.version} works on no Python")


def installed(framework: str, release: index.Release, python: str, folder: str) -> Path:
    """The Python of a new environment that has the release."""
    program = Path(folder, "venv", "bin", "python")
    install = ["uv", "pip", "install", "-q", "--python", program]
    for command in [
        ["uv", "venv", "-q", "--python", f"python{python}", Path(folder, "venv")],
        [*install, f"{framework}=={release.version}", *release.pins],
        [program, "-W", "ignore", "-c", f"import {framework}"],  # so the pins are enough
        [*install, "numpy", "setuptools<70", *release.pins],  # more of its modules import
    ]:
        subprocess.run(command, check=True, cwd=folder)
    return program


def listed(
    framework: str, release: index.Release, program: Path, folder: str
) -> dict[str, list[str]]:
    """The facts of the release that the Python has."""
    for package in OPTIONAL_PACKAGES[framework].split():
        install_as_of_the_release(package, framework, release, program)
    if framework == "torch" and Version(release.minor) < Version("1.11"):
        # Its tensorboard module reads `setuptools.distutils.version`, which setuptools 59.6 lost.
        subprocess.run(["uv", "pip", "install", "-q", "-p", program, "setuptools<59.6"], check=True)
    output = Path(folder, "facts.json")
    listing = [SCRIPTS / "listing" / "list_names.py", framework, output]
    subprocess.run([program, "-W", "ignore", *listing], check=True, cwd=folder)
    return json.loads(output.read_bytes())


def install_as_of_the_release(
    package: str, framework: str, release: index.Release, program: Path
) -> None:
    """A later version may not work with the release. But its wheel for this Python may come late.

    A package that did not exist by then is left out, as the release cannot need it.
    """
    install = ["uv", "pip", "install", "-q", "--python", program, "--only-binary", ":all:"]
    install += ["--reinstall-package", package]  # or a later version that is installed would stay
    for days in (1, 180, 360):
        day = day_of_release(framework, release.version) + datetime.timedelta(days)
        command = [*install, "--exclude-newer", str(day), package, *release.pins]
        if subprocess.run(command, stderr=subprocess.DEVNULL).returncode == 0:
            return


def varying_names(contents: index_file.Contents) -> list[str]:
    """The attribute names that differ between two releases in which their owner exists.

    The scan follows a project's own objects across files only for these names.
    """
    varying: set[str] = set()
    for by_minor in contents.values():
        tables = [by_minor[minor][1] for minor in sorted(by_minor, key=Version)]
        for older, newer in zip(tables, tables[1:]):
            for key in older.keys() & newer.keys():
                changed = set() if INTERNAL.match(key) else {*older[key]} ^ {*newer[key]}
                if changed:
                    varying |= names_in(older[key]) ^ names_in(newer[key])
                if any(fact[0] in "(!~" for fact in changed):  # its parameters, or its state
                    varying.add(key.rpartition(".")[2])
    return sorted(filter(str.isidentifier, varying))


def fill_gaps(contents: index_file.Contents) -> None:
    """Give a builtin each argument that it takes in both an earlier and a later release.

    A builtin's parameters are read from the strings in torch's binary. Some builds, such as 2.7's,
    keep part of a string in machine code, and so seem to lack an overload.
    """
    tables = [contents["torch"][minor][1] for minor in sorted(contents["torch"], key=Version)]
    builtins = {key for table in tables for key in table if words_of_builtin(table[key])}
    for key in builtins:
        history = [table[key] for table in tables if key in table]
        words = list(map(words_of_builtin, history))
        earlier, later = accumulate(words, or_), list(accumulate(words[::-1], or_))[::-1]
        for facts, before, after in zip(history, earlier, later):
            others = [fact for fact in facts if not OF_A_BUILTIN.fullmatch(fact)]
            is_python = any(fact[0] in "(!" for fact in others)
            if before and after and not is_python:
                facts[:] = [*others, builtin_signature(before & after)]


def words_of_builtin(facts: list[str]) -> Counter[str]:
    """What a builtin takes, as a multiset in which more words always mean that it takes more.

    Each position is the word "_=". Each of the first MAX_REQUIRED that is not required is "_".
    """
    words: Counter[str] = Counter()
    for signature in filter(OF_A_BUILTIN.fullmatch, facts):
        words.update(signature[1:].split(","))
        required = words["_"]
        words["_="] += required
        words["_"] = MAX_REQUIRED - required
        words.update([word[:-1] for word in words if word.endswith("=_")])
    return words


def builtin_signature(words: Counter[str]) -> str:
    """The reverse of `words_of_builtin`."""
    names = sorted(word for word in words if word.endswith("=") and word != "_=")
    keywords = [name + "_" if words[name + "_"] else name for name in names]
    required = MAX_REQUIRED - words["_"]
    positions = ["self"] * words["self"] + ["_"] * required + ["_="] * (words["_="] - required)
    return "(" + ",".join([*positions, "*_" if words["*_"] else "*", *keywords])


def names_in(facts: list[str]) -> set[str]:
    return {fact.partition("=")[0].lstrip("./") for fact in facts}


def unindexed(framework: str) -> list[str]:
    """The final releases on PyPI, from the index's oldest on, that the index does not have."""
    releases = index.releases(framework)
    known = {version for release in releases for version in release.wheels}
    versions = {parse_wheel_filename(name)[1] for name in wheel_names(framework)}
    later = [version for version in versions if version >= Version(releases[0].minor)]
    minors = sorted({index.minor_of(str(version)) for version in later}, key=Version)
    on_pypi = [version for minor in minors for version in wheels_of(framework, minor)]
    return [version for version in on_pypi if version not in known]


def check() -> None:
    missing = [f"{name} {version}" for name in NUMPY_2_FROM for version in unindexed(name)]
    if missing:
        sys.exit(
            f"The index lacks {', '.join(missing)}. docs/contributing.md says how to add them."
        )


def main(framework: str, *minors: str) -> None:
    if framework == "--check":
        return check()
    if framework not in NUMPY_2_FROM or not minors:
        sys.exit(__doc__)
    contents = index_file.unpacked(FILE.read_bytes())
    for minor in minors:
        contents[framework][minor] = measured(framework, published(framework, minor))
        print(f"{framework} {minor} is indexed")
    fill_gaps(contents)
    FILE.write_bytes(index_file.packed(contents, varying_names(contents)))


if __name__ == "__main__":
    main(*sys.argv[1:] or [""])
