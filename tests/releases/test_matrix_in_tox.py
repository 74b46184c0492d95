"""Real tox runs what `matrix` prints, on stub wheels in a folder. Nothing is downloaded."""

import os
import re
import sys
import zipfile

import pytest

from helpers import python_command, run
from scanning import write_files

pytestmark = pytest.mark.slow
pytest.importorskip("tox_uv", reason="this row has no tox")
PYTHON = "{}.{}".format(*sys.version_info)
BACKEND = """
import shutil

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    return shutil.copy("demo-1-py3-none-any.whl", wheel_directory).rpartition("/")[2]

def build_sdist(sdist_directory, config_settings=None):
    return shutil.make_archive(f"{sdist_directory}/demo-1", "gztar", "..", "demo-1").split("/")[-1]
"""
PYPROJECT = f"""
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "demo"
version = "1"
requires-python = "=={PYTHON}.*"
dependencies = ["torch>=2.15", "vision"]
"""
# It stands in for pytest, and says what the row has.
RUNNER = """
import importlib.metadata, os

def main():
    if os.path.exists("train.py"):
        import train

    print("ran with", *sorted(f"{d.name}-{d.version}" for d in importlib.metadata.distributions()))
"""


def wheel(folder, name, version, *requires, files=()):
    metadata = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *metadata, ""]))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
        for path, text in dict(files).items():
            archive.writestr(path.format(info=info), text)


@pytest.fixture
def oldest_row(tmp_path):
    """Run the row of torch 2.15, where the newest `vision` and `helper` need torch 2.16."""
    wheels, project = tmp_path / "wheels", tmp_path / "demo-1"
    wheels.mkdir()
    project.mkdir()
    script = "[console_scripts]\npytest = runner:main"
    wheel(wheels, "pytest", "1", files={"runner.py": RUNNER, "{info}/entry_points.txt": script})
    wheel(project, "demo", "1", "torch>=2.15", "vision")
    for number, torch in (("1", "2.15.0"), ("2", "2.16.0")):
        wheel(wheels, "torch", torch)
        wheel(wheels, "vision", number, f"torch=={torch}")
        wheel(wheels, "helper", number, f"torch=={torch}")

    def ran(table="", files=(), change=lambda text: text, expect=0):
        given = {"pyproject.toml": PYPROJECT + table, "backend.py": BACKEND, **dict(files)}
        write_files(project, given)
        printed = run(python_command("-m", "compat", "matrix", "torch==2.15.0"), cwd=project).stdout
        (project / "tox.ini").write_text(change(printed))
        variables = {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
            "UV_FIND_LINKS": str(wheels),
            "UV_CACHE_DIR": str(tmp_path / "cache"),
            "UV_OFFLINE": "1",
        }
        command = [sys.executable, "-m", "tox", "--workdir", tmp_path / "work"]
        done = run(command, cwd=project, env=variables, expect=expect)
        return done.stdout + done.stderr

    return ran


def test_a_dependency_does_not_replace_the_rows_release(oldest_row):
    assert "ran with demo-1 pytest-1 torch-2.15.0 vision-1\n" in oldest_row()


@pytest.mark.parametrize(
    ("table", "files"),
    [
        ("[project.optional-dependencies]\ntest = ['helper']", {}),
        ("[dependency-groups]\ntest = [{include-group = 'Base'}]\nbase = ['helper']", {}),
        ("", {"requirements-test.txt": "helper"}),
    ],
    ids=["an extra", "a group", "a file"],
)
def test_nor_do_the_test_requirements(oldest_row, table, files):
    assert "ran with demo-1 helper-1 pytest-1 torch-2.15.0 vision-1\n" in oldest_row(table, files)


def test_a_dependency_that_needs_another_release_fails_the_row(oldest_row, tmp_path):
    (tmp_path / "wheels" / "vision-1-py3-none-any.whl").unlink()
    printed = oldest_row(expect=1)
    assert "torch==2.15.0" in printed and "unsatisfiable" in printed and "ran with" not in printed


def test_a_row_that_has_another_release_fails_before_its_tests(oldest_row, tmp_path):
    (tmp_path / "wheels" / "vision-1-py3-none-any.whl").unlink()
    printed = oldest_row(change=lambda text: text.replace("= true", "= false"), expect=1)
    assert "this row has torch 2.16.0" in printed and "ran with" not in printed


def test_a_project_with_no_packaging_gets_its_requirements_and_can_be_imported(oldest_row):
    files = {"pyproject.toml": "", "requirements.txt": "torch>=2.15\nvision", "train.py": ""}
    assert "ran with pytest-1 torch-2.15.0 vision-1\n" in oldest_row(
        files=files, change=on_this_python
    )


def on_this_python(text):
    """Such a project states no Python, so its row has the newest."""
    return re.sub(r"py3\d+", f"py{PYTHON.replace('.', '')}", text)
