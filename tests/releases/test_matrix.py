import configparser
import csv
import json
import re
import tempfile

import pytest

from compat._cli.releases import index
from helpers import ROOT
from scanning import cases, command, files_in, write_files


def matrix(*arguments, cwd=None, expect=0):
    with tempfile.TemporaryDirectory() as empty:
        return command(cwd or empty, "matrix", *arguments, expect=expect)


def rows(*arguments, **options):
    return json.loads(matrix(*arguments, "--format", "json", **options).stdout)


def test_a_row_for_each_minor_release():
    found = rows("torch>=2.1,<2.5")
    assert found[0] == {
        "name": "py311-torch2.1.2",
        "python": "3.11",
        "requirements": ["torch==2.1.2", "numpy<2"],
    }
    names = "py311-torch2.1.2 py311-torch2.2.2 py311-torch2.3.1 py312-torch2.4.1".split()
    assert [row["name"] for row in found] == names
    assert found[2]["requirements"] == ["torch==2.3.1"]
    assert rows("torch>=2.1,<2.5", "--ends") == [found[0], found[-1]]
    assert [row["name"] for row in rows("torch==2.4.0", "--ends")] == ["py312-torch2.4.0"]
    assert json.loads(matrix("torch>=2.1,<2.5", "--format", "github").stdout) == {"include": found}


@pytest.mark.parametrize("specs", [("torch", "onnxruntime"), ("torch>=2.14", "onnxruntime<1.3")])
def test_two_frameworks_are_paired_and_not_multiplied(specs):
    found = rows(*specs)
    alone = [[row["requirements"][0] for row in rows(spec)] for spec in specs]
    wanted = {each for row in found for each in row["requirements"] if "==" in each}
    assert wanted == {*alone[0], *alone[1]}
    assert len({row["name"] for row in found}) == len(found) <= max(map(len, alone)) + 3
    for row in found:
        for framework, version in (
            each.split("==") for each in row["requirements"] if "==" in each
        ):
            assert row["python"] in index.release_of(framework, version).wheels[version]


def test_the_projects_range_and_pythons(tmp_path):
    project = "[project]\nrequires-python = '>=3.9.2,<3.11'\ndependencies = ['torch>=1.6,<2']"
    (tmp_path / "pyproject.toml").write_text(project)
    done = matrix("--ends", cwd=tmp_path)
    assert "Left out" in done.stderr and "torch 1.6" in done.stderr
    tox = configparser.ConfigParser()
    tox.read_string(done.stdout)
    assert tox["tox"]["env_list"].split() == ["py39-torch1.7.1", "py310-torch1.13.1"]
    assert tox["testenv:py39-torch1.7.1"]["deps"].split() == ["pytest", "torch==1.7.1", "numpy<2"]
    assert "has a wheel for Python" in matrix("torch<1.5", expect=2, cwd=tmp_path).stderr


def rows_of(folder, dependencies, *arguments, python=">=3.7"):
    project = f"[project]\nrequires-python = '{python}'\ndependencies = {dependencies}"
    (folder / "pyproject.toml").write_text(project)
    return rows(*arguments, cwd=folder)


def test_each_row_has_a_python_that_torch_compile_takes():
    """Each of these has a wheel for one Python more, whose torch.compile raises."""
    pythons = {row["name"].split("torch")[1][:4]: row["python"] for row in rows("torch>=2,<2.10")}
    expected = {"2.0.": "3.10", "2.2.": "3.11", "2.3.": "3.11", "2.5.": "3.12", "2.9.": "3.13"}
    assert {minor: pythons[minor] for minor in expected} == expected


def test_the_pins_of_each_framework_in_a_row():
    [old_second] = rows("torch==2.4.1", "onnxruntime==1.17.3")
    assert old_second["requirements"] == ["torch==2.4.1", "onnxruntime==1.17.3", "numpy<2"]
    [old_first] = rows("torch==2.2.2", "onnxruntime==1.20.1")
    assert old_first["requirements"] == ["torch==2.2.2", "onnxruntime==1.20.1", "numpy<2"]
    [both_old] = rows("torch==2.2.2", "onnxruntime==1.17.3")
    assert both_old["requirements"].count("numpy<2") == 1


def test_the_distribution_that_the_project_names_is_pinned(tmp_path):
    found = rows_of(tmp_path, ["onnxruntime-gpu>=1.19,<1.21"])
    pinned = [["onnxruntime-gpu==1.19.2"], ["onnxruntime-gpu==1.20.2"]]
    assert [row["requirements"] for row in found] == pinned


def test_markers_are_obeyed(tmp_path):
    lines = ["torch>=2.1,<2.3; python_version < '3.10'", "torch==2.4.1; python_version >= '3.10'"]
    found = rows_of(tmp_path, [*lines, "torch==2.6.0; sys_platform == 'darwin'"])
    names = ["py39-torch2.1.2", "py39-torch2.2.2", "py312-torch2.4.1"]
    assert [row["name"] for row in found] == names


def test_one_patch_of_python(tmp_path):
    [row] = rows_of(tmp_path, ["torch==2.4.1"], python="==3.11.9")
    assert (row["name"], row["python"]) == ("py311-torch2.4.1", "3.11.9")
    assert "base_python = python3.11.9" in matrix(cwd=tmp_path).stdout


BOTH_KINDS = """
    # file: pyproject.toml
    [project.optional-dependencies]
    Testing = ["a"]
    gpu = ["b"]
    [dependency-groups]
    tests = ["c"]
    lint = ["d"]
    """
ONLY_FILES = """
    # file: requirements-docs.txt
    # file: requirements/test.txt
    """


@cases(
    {
        "by their names": (BOTH_KINDS, [], {"extras": ["Testing"], "groups": ["tests"]}),
        "another extra": (BOTH_KINDS, ["--extra", "gpu"], {"extras": ["gpu"]}),
        "another group": (BOTH_KINDS, ["--group", "lint"], {"groups": ["lint"]}),
        "a file": (ONLY_FILES, [], {"files": ["requirements/test.txt"]}),
    }
)
def test_the_projects_test_requirements(tmp_path, case):
    files, flags, expected = case
    write_files(tmp_path, files_in(files))
    [row] = rows("torch==2.4.1", *flags, cwd=tmp_path)
    assert {key: row[key] for key in ("extras", "groups", "files") if key in row} == expected


@cases(
    {
        "a file's name": {"requirements-test-{x}.txt": ""},
        "a requirement": {"pyproject.toml": '[dependency-groups]\ntest = ["a\\ncommands = b"]'},
    }
)
def test_text_that_tox_would_read_as_its_own_is_refused(tmp_path, case):
    write_files(tmp_path, case)
    assert "cannot be written" in matrix("torch==2.4.1", cwd=tmp_path, expect=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "pass one"),
        (["torch>3,<2"], "no known release"),
        ([">=2.1"], "not a requirement"),
        (["torch", "--extra", "gpu"], "has no extra 'gpu'"),
        (["torch", "--group", "gpu"], "has no dependency group 'gpu'"),
    ],
)
def test_bad_ranges(arguments, message):
    assert message in matrix(*arguments, expect=2).stderr


def test_the_example_has_the_tox_ini_that_the_command_prints():
    example = ROOT / "examples" / "small_library"
    assert matrix("--ends", cwd=example).stdout == (example / "tox.ini").read_text()
    assert command(example, "scan", expect=0).stdout.startswith("0 faults")


def test_our_own_rows_have_wheels_and_the_sweep_has_every_release():
    with (ROOT / "scripts" / "sweep.tsv").open(encoding="utf-8-sig", newline="") as file:
        swept = [row for row in csv.DictReader(file, delimiter="\t") if row["source"] == "PyPI"]
    ours = re.findall(r"py3(\d+)-torch([\d.]+)-ort([\d.]+)", (ROOT / "tox.ini").read_text())
    ours = [{"python": f"3.{py}", "torch": torch, "onnxruntime": ort} for py, torch, ort in ours]
    for framework in ("torch", "onnxruntime"):
        releases = index.releases(framework)
        assert [row[framework] for row in swept if row[framework]] == [r.version for r in releases]
        wheels = {version: pythons for each in releases for version, pythons in each.wheels.items()}
        assert all(
            row["python"] in wheels[row[framework]] for row in swept + ours if row[framework]
        )


@pytest.mark.parametrize(
    ("python", "oldest", "newest"),
    [("~3.8 || ^3.10", "py311-torch2.1.2", "torch2.16.0"), ("3.10", "py310-torch2.1.2", "py310-")],
)
def test_poetrys_notation_for_python(tmp_path, python, oldest, newest):
    table = f"[tool.poetry.dependencies]\npython = '{python}'\ntorch = '^2.1'"
    write_files(tmp_path, {"pyproject.toml": table})
    first, last = rows("--ends", cwd=tmp_path)
    assert first["name"] == oldest and newest in last["name"] and first["python"].count(".") == 1


@cases(
    {
        "a file": ({"requirements-dev.txt": "hypothesis"}, {"files": ["requirements-dev.txt"]}),
        "a group": ({"pyproject.toml": "[dependency-groups]\ndev = ['x']"}, {"groups": ["dev"]}),
        "tests first": (
            {"requirements-dev.txt": "", "requirements-test.txt": ""},
            {"files": ["requirements-test.txt"]},
        ),
        "none": ({}, {}),
    }
)
def test_the_requirements_for_development_stand_in_for_those_of_tests(tmp_path, case):
    files, expected = case
    write_files(tmp_path, {"setup.cfg": "", **files})
    done = matrix("torch==2.4.1", "--format", "json", cwd=tmp_path)
    [row] = json.loads(done.stdout)
    assert {key: row[key] for key in ("files", "groups") if key in row} == expected
    assert ("No requirements for tests were found" in done.stderr) == (not expected)
