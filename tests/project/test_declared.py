"""Finding the range that a project declares."""

import pytest

from scanning import cases, files_in

CODE = {"code.py": "import torch\ntorch.amp.custom_fwd\n"}
# Each declares torch>=2.1. Beside it is what the source's name must hold.
PLACES = {
    "the project table": (
        "pyproject.toml",
        """
        # file: pyproject.toml
        [project]
        dependencies = ["bar>=1.0.*", "torch>=2.1"]
        # file: requirements.txt
        torch>=1.0
        """,
    ),
    "setuptools' dynamic files": (
        "deps/base.in by way of pyproject.toml",
        """
        # file: pyproject.toml
        [tool.setuptools.dynamic]
        dependencies = {file = ["deps/base.in"]}
        # file: deps/base.in
        torch>=2.1
        """,
    ),
    "Poetry": (
        "Poetry's table",
        """
        # file: pyproject.toml
        [tool.poetry.dependencies]
        python = "^3.9"
        torch = {version = ">=2.1", source = "cpu"}
        """,
    ),
    "setup.cfg": (
        "setup.cfg",
        """
        # file: setup.cfg
        [options]
        install_requires =
            numpy
            torch>=2.1  # for compile
        """,
    ),
    "setup.cfg with a file": (
        "setup.cfg",
        """
        # file: setup.cfg
        [options]
        install_requires = file: base.in
        # file: base.in
        torch>=2.1
        """,
    ),
    "setup.py, which is not run": (
        "setup.py",
        """
        # file: setup.py
        raise SystemExit(3)
        BASE = ["numpy"]
        BASE.append("torch>=2.1")
        setup(install_requires=[*BASE] + ["tqdm"])
        """,
    ),
    "requirements.txt and what it includes": (
        "requirements.txt",
        """
        # file: requirements.txt
        --index-url https://example.invalid
        -r deps/base.txt
        # file: deps/base.txt
        -r ../requirements.txt
        torch>=2.1 --hash=sha256:00  # why
        # file: requirements-gpu.txt
        torch>=1.0
        """,
    ),
    "another requirements file": (
        "requirements/runtime.txt",
        """
        # file: requirements/runtime.txt
        torch>=2.1
        # file: requirements/docs.txt
        torch==1.4.0
        # file: requirements-test.txt
        torch==1.5.0
        # file: requirements_dev.txt
        torch==1.6.0
        """,
    ),
    "an extra": (
        "the extra train in pyproject.toml",
        """
        # file: pyproject.toml
        [project.optional-dependencies]
        train = ["torch>=2.1"]
        all = ["torch"]
        """,
    ),
    "an extra in setup.py": (
        "the extra train in setup.py",
        """
        # file: setup.py
        extras = dict(docs=["sphinx"])
        extras["train"] = ["torch>=2.1"]
        setup(extras_require=extras)
        """,
    ),
    "an extra of Poetry's": (
        "the extra train in Poetry's table",
        """
        # file: pyproject.toml
        [tool.poetry.dependencies]
        torch = {version = ">=2.1", optional = true}
        [tool.poetry.extras]
        train = ["torch"]
        """,
    ),
}


@cases(PLACES)
def test_each_place(report, case):
    source, files = case
    result = report({**CODE, **files_in(files)})
    [allowed] = result["ranges"]
    assert allowed["declared"] == "torch>=2.1" and source in allowed["source"]
    assert [each["code"] for each in result["findings"]] == ["CP301"]


def test_the_summary_names_the_source(scan):
    lines = scan({**CODE, "requirements.txt": "torch>=2.1"})
    assert lines[2].endswith("The project declares torch>=2.1, in requirements.txt.")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["requirements.txt", "Requirements.TXT"])
def test_how_a_requirements_file_is_saved_changes_nothing(findings, name, encoding):
    saved = "Torch>=2.1\r\nnumpy\r\n".encode(encoding)
    [found] = findings({**CODE, name: saved}, requires=None)
    assert "torch>=2.1 allows 2.1" in found


@pytest.mark.parametrize(
    ("constraint", "declared"),
    [
        ('"^2.1"', "torch>=2.1,<3"),
        ('"~2.1.1"', "torch>=2.1.1,<2.2"),
        ('"2.1.2"', "torch==2.1.2"),
        ('"~1.13 || ^2.1"', "torch>=1.13,<1.14 or torch>=2.1,<3"),
        (
            '[{version = ">=2.1", python = "<3.12"}, {version = ">=2.4", platform = "linux"}]',
            "torch>=2.1 or torch>=2.4",
        ),
    ],
)
def test_poetrys_notation(report, constraint, declared):
    table = f"[tool.poetry.dependencies]\ntorch = {constraint}"
    assert report({**CODE, "pyproject.toml": table})["ranges"][0]["declared"] == declared


@cases(
    {
        "a bare name beside a marker": "torch\ntorch>=2.3; sys_platform == 'linux'",
        "two markers": "torch>=2.3; os_name == 'nt'\ntorch>=2.5; os_name != 'nt'",
        "a bare name with a marker": "torch; os_name == 'nt'\ntorch>=2.3; os_name != 'nt'",
        "a cap for one platform": "torch>=2.3; os_name == 'nt'\ntorch<2.6; os_name != 'nt'",
        "a container's build": "torch==2.3.0a0+6ddf5cf85e.nv24.04",
        "a nightly": "torch==2.3.0.dev20240101",
        "a local label": "torch==2.3.1+cu121",
        "a wheel's address": "torch @ https://example.invalid/torch-2.3.1-cp311-cp311-any.whl",
        "an old-style wildcard": "torch>=2.3.*",
    }
)
def test_lines_that_keep_the_check_on(findings, case):
    [found] = findings({**CODE, "requirements.txt": case}, requires=None)
    assert "is new in 2.4" in found and "allows 2.3" in found


@cases(
    {
        "a release after the index": ("torch>=2.99", "no known release meets torch>=2.99"),
        "no lower bound": ("torch<3", "has no lower bound"),
        "no requirement": ("torch=>2.1", "No range could be read from 'torch=>2.1'"),
    }
)
def test_what_cannot_be_checked_is_said_and_the_other_rules_run(report, case):
    line, note = case
    code = CODE["code.py"] + "torch.version.cuda >= '11.0'"
    result = report({"code.py": code, "requirements.txt": line})
    assert [each["code"] for each in result["findings"]] == ["CP101"]
    assert note in " ".join(result["notes"])


def test_a_damaged_setup_cfg_is_named(report):
    assert "setup.cfg" in report({**CODE, "setup.cfg": "no section"})["notes"][0]


@pytest.mark.parametrize(
    ("line", "declared"),
    [
        ("onnxruntime-gpu==1.20.2", ["onnxruntime==1.20.2"]),
        ("onnxruntime-training-cpu>=1.16", ["onnxruntime>=1.16"]),
        ("onnxruntime-qnn>=2.0", []),
        ("onnxruntime-extensions>=0.10", []),
    ],
)
def test_the_builds_of_onnxruntime(report, line, declared):
    result = report({"code.py": "", "requirements.txt": line})
    assert [each["declared"] for each in result["ranges"]] == declared
    assert result["notes"] == []


@pytest.mark.parametrize("style", ["text", "github", "json"])
def test_with_no_range_names_are_checked_against_the_newest_release(scan, style):
    printed = str(scan({"a.py": "import torch\ntorch.jit.script"}, "--format", style))
    assert "torch.jit.script was removed in 2.16" in printed
    assert "No range of torch was found, so names were checked against the newest" in printed
