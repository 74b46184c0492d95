"""Finding the range that a project declares."""

import pytest

from compat._cli.releases import ranges
from scanning import cases, command, files_in, write_files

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
    "setup.cfg with dashes": (
        "setup.cfg",
        "# file: setup.cfg\n[options]\ninstall-requires = torch>=2.1",
    ),
    "Poetry's main group": (
        "Poetry's table",
        "# file: pyproject.toml\n[tool.poetry.group.main.dependencies]\ntorch = '>=2.1+cpu'",
    ),
    "an sdist's metadata, where setup.py computes the list": (
        "PKG-INFO",
        """
        # file: setup.py
        setup(install_requires=reqs(), keywords=["torch"])
        # file: PKG-INFO
        Requires-Dist: torch>=2.1
        Requires-Dist: torch>=1.0; python_version < "4" and extra == "old"

        Requires-Dist: torch>=2.4
        """,
    ),
    "an egg's metadata": (
        "pkg.egg-info/requires.txt",
        "# file: pkg.egg-info/requires.txt\ntorch>=2.1\n\n[old]\ntorch>=1.0",
    ),
    "an unpacked wheel": (
        "pkg-1.0.dist-info/METADATA",
        "# file: pkg-1.0.dist-info/METADATA\nRequires-Dist: torch (>=2.1)",
    ),
    "a table in setup.py": (
        "the strings of setup.py",
        """
        # file: setup.py
        _deps = ["numpy", "torch>=2.1"]
        deps = {re.split("[<>=]", each)[0]: each for each in _deps}
        print("torch is missing", f"torch>=1.{minor}")
        setup(install_requires=[deps["torch"]], extras_require={"new": ["torch>=2.4"]})
        """,
    ),
    "a line after a comment that ends in a backslash": (
        "requirements.txt",
        "# file: requirements.txt\n# see C:\\wheels\\\ntorch>=2.1",
    ),
    "an included file with a space in its name": (
        "requirements.txt",
        '# file: requirements.txt\n-r "a b.in"\n# file: a b.in\ntorch>=2.1',
    ),
    "a constraint": (
        "requirements.txt",
        "# file: requirements.txt\ntorch\n-c constraints.txt\n# file: constraints.txt\ntorch>=2.1",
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
    "an extra in a call of dict": (
        "the extra train in setup.py",
        """
        # file: setup.py
        base = ("torch>=2.1",)
        setup(extras_require=dict(train=[*base]))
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
    assert lines[2] == "The project declares torch>=2.1, in requirements.txt."


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["requirements.txt", "Requirements.TXT"])
def test_how_a_requirements_file_is_saved_changes_nothing(findings, name, encoding):
    saved = "Torch>=2.1\r\nnumpy\r\n".encode(encoding)
    [found] = findings({**CODE, name: saved}, requires=None)
    assert "fails on torch 2.1 to 2.3" in found


@pytest.mark.parametrize(
    ("constraint", "declared"),
    [
        ('"^2.1"', "torch>=2.1,<3"),
        ('"^2.1.0+cpu"', "torch>=2.1.0,<3"),
        ('"^0.4 || ^1.0"', "torch>=0.4,<0.5 or torch>=1.0,<2"),
        ('"^0.0 || ^1.0"', "torch>=0.0,<0.1 or torch>=1.0,<2"),
        ('"^0.0.0 || ~1"', "torch>=0.0.0,<0.0.1 or torch>=1,<2"),
        ('"^0.0.3 || ^1.0"', "torch>=0.0.3,<0.0.4 or torch>=1.0,<2"),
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
        "only a wheel's address": "https://example.invalid/torch-2.3.1%2Bcpu-cp311-cp311-any.whl",
        "only a wheel's path": "./wheels/torch-2.3.1-cp311-cp311-any.whl",
        "an old-style wildcard": "torch>=2.3.*",
    }
)
def test_lines_that_keep_the_check_on(findings, case):
    [found] = findings({**CODE, "requirements.txt": case}, requires=None)
    assert "is new in 2.4" in found and "fails on torch 2.3:" in found


@cases(
    {
        "a release after the index": ("torch>=2.99", "no known release meets torch>=2.99"),
        "no lower bound": ("torch<3", "has no lower bound"),
    }
)
def test_what_cannot_be_checked_is_said_and_the_other_rules_run(report, case):
    line, note = case
    code = CODE["code.py"] + "torch.version.cuda >= '11.0'"
    result = report({"code.py": code, "requirements.txt": line})
    assert [each["code"] for each in result["findings"]] == ["CP101"]
    assert note in " ".join(result["notes"])


@cases(
    {
        "no requirement": ({"requirements.txt": "torch=>2.1"}, "'torch=>2.1' in requirements.txt"),
        "in the project table": (
            {"pyproject.toml": "[project]\ndependencies = ['torch=>2.1']"},
            "'torch=>2.1' in pyproject.toml",
        ),
        "a merge conflict": (
            {"requirements.txt": "<<<<<<< HEAD\ntorch>=2.1\n=======\ntorch>=2.4\n>>>>>>> b"},
            "requirements.txt has the markers of a merge conflict",
        ),
        "a missing file": ({"requirements.txt": "-r base.txt"}, "base.txt cannot be read"),
        "a damaged setup.cfg": ({"setup.cfg": "no section"}, "setup.cfg"),
    }
)
def test_a_declaration_that_cannot_be_read_stops_the_scan(tmp_path, case):
    files, cause = case
    write_files(tmp_path, {**CODE, **files})
    for name in ("scan", "matrix"):
        message = command(tmp_path, name, expect=2).stderr
        assert cause in message and "--requires" in message
    assert "CP301" in command(tmp_path, "scan", "--requires", "torch>=2.1", expect=1).stdout


def test_a_damaged_file_after_the_range_only_gets_a_note(report):
    files = {"setup.cfg": "[options]\ninstall_requires = torch>=2.1", "requirements.txt": "-r gone"}
    assert "gone cannot be read" in report({**CODE, **files})["notes"][0]


@cases(
    {
        "if and else": "if old: needs = ['torch>=1.13']\nelse: needs = ['torch>=2.1', 'torch<3']",
        "appended": "needs = []\nif old: needs.append('torch>=1.13')\n"
        "else: needs += ['torch>=2.1']",
        "an expression": "needs = ['torch>=1.13' if old else 'torch>=2.1']",
    }
)
def test_the_branches_of_a_setup_script_give_their_union(findings, case):
    files = {
        "a.py": "import torch\ntorch.compile",
        "setup.py": f"{case}\nsetup(install_requires=needs)",
    }
    [found] = findings(files, requires=None)
    assert "fails on torch 1.13:" in found


def test_a_constraint_alone_declares_nothing(report):
    files = {"requirements.txt": "numpy\n-c pins.txt", "pins.txt": "torch==2.1.2"}
    assert report({**CODE, **files})["ranges"][0]["declared"] is None


def test_a_module_called_setup_inside_a_package_is_no_project(findings):
    files = {"setup.py": "setup(install_requires=['torch>=2.1'])", "pkg/__init__.py": ""}
    files.update(
        {"pkg/setup.py": "setup(install_requires=['torch>=2.4'])", "pkg/a.py": CODE["code.py"]}
    )
    assert len(findings(files, "pkg/a.py", requires=None)) == 1


def test_files_that_each_include_all_the_earlier_ones(report):
    """There are 2 ** 40 ways to the first."""
    files = {f"requirements/{n}.txt": "".join(f"-r {m}.txt\n" for m in range(n)) for n in range(41)}
    files["requirements/0.txt"] = "torch>=2.1"
    assert report({**CODE, **files})["ranges"][0]["declared"] == "torch>=2.1"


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


DARWIN = '; sys_platform == "darwin"'
WHEEL = "https://example.com/torch-2.1.2-cp311-cp311-linux_x86_64.whl"


def allowed_by(report, files):
    """The oldest and the newest minor release of the range that the scan finds."""
    declared = report({**CODE, **files})["ranges"][0]["declared"].split(" or ")
    lists = tuple((ranges.line_of(text),) for text in declared)
    minors = ranges.Range("torch", lists, "").releases.minors()
    return f"{minors[0]} to {minors[-1]}"


@cases(
    {
        "a ceiling for one platform": (["torch", f"torch<2.3{DARWIN}"], "1.0 to 2.16"),
        "a pin for one platform": (["torch", f"torch==2.2.2{DARWIN}"], "2.2 to 2.16"),
        "a bare name for another": (
            ["torch; os_name == 'nt'", f"torch==2.2.2{DARWIN}"],
            "2.2 to 2.16",
        ),
        "a floor everywhere": (["torch>=2.1", f"torch<2.3{DARWIN}"], "2.1 to 2.16"),
        "a ceiling for one Python": (
            ["torch>=2.1", "torch<2.5; python_version < '3.9'"],
            "2.1 to 2.16",
        ),
        "a ceiling for every platform": (
            ["torch>=2.1", f"torch<2.3{DARWIN}", "torch<2.5; sys_platform != 'darwin'"],
            "2.1 to 2.4",
        ),
        "only one platform": ([f"torch>=2.1,<2.3{DARWIN}"], "2.1 to 2.2"),
        "a wheel with a marker": ([f"torch @ {WHEEL}{DARWIN}"], "2.1 to 2.1"),
        "that, with no space at all": ([f"{WHEEL};os_name=='posix'"], "2.1 to 2.1"),
    }
)
def test_the_range_is_what_can_be_installed_on_any_platform(report, case):
    lines, expected = case
    assert allowed_by(report, {"requirements.txt": "\n".join(lines)}) == expected


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [("2.x", "2.0 to 2.16"), ("^1.x", "1.0 to 1.13"), ("2.1.X", "2.1 to 2.1")],
)
def test_poetrys_x(report, constraint, expected):
    table = f"[tool.poetry.dependencies]\ntorch = '{constraint}'"
    assert allowed_by(report, {"pyproject.toml": table}) == expected


READS_THE_FILE = "setup(install_requires=open('requirements.txt').readlines(), {})"
STALE = {"demo.egg-info/requires.txt": "torch>=2.5", "requirements.txt": "torch>=2.1"}


@cases(
    {
        "a stale egg-info": {"setup.py": READS_THE_FILE.format("")},
        "tests_require": {"setup.py": READS_THE_FILE.format("tests_require=['torch>=2.6']")},
        "setup_requires, with a computed name": {
            "setup.py": "setup(install_requires=read(), setup_requires=['torch>=2.6'])",
            "demo.egg-info/requires.txt": "",
        },
        "a file beside the main one": {
            "setup.py": "setup(install_requires=read(HERE / 'requirements/base.txt'))",
            "requirements/base.txt": "torch>=2.1",
            "requirements.txt": "torch>=2.6",
        },
        "a string of setup.py": {"setup.py": "NEEDS = ['torch>=2.1']\nsetup(**chosen(NEEDS))"},
        "a piece of an f-string": {
            "setup.py": "setup(install_requires=[f'torch>=2{minor}', 'torch>=1' + rest])",
            "demo.egg-info/requires.txt": "",
        },
        "a project table that no longer lists it": {
            "pyproject.toml": "[project]\ndependencies = []"
        },
    }
)
def test_what_users_install_decides(report, case):
    assert allowed_by(report, {**STALE, **case}) == "2.1 to 2.16"


@pytest.mark.parametrize("flag", ["-c", "-r"])
@pytest.mark.parametrize("name", ["https://me:secret@example.com/pins.txt?secret", "${PINS}"])
def test_a_file_that_cannot_be_fetched_gets_a_note_if_the_range_is_known(
    report, tmp_path, flag, name
):
    result = report({**CODE, "requirements.txt": f"{flag} {name}\ntorch>=2.1"})
    [note] = result["notes"]
    assert result["ranges"][0]["declared"] == "torch>=2.1"
    assert "cannot be fetched" in note and "secret" not in note
    write_files(tmp_path, {**CODE, "requirements.txt": f"{flag} {name}"})
    assert "cannot be fetched" in command(tmp_path, "scan", expect=2).stderr


@pytest.mark.parametrize("sign", [".git/HEAD", "PKG-INFO"])
def test_a_repository_inside_another_project_has_its_own_range(report, sign):
    files = {"pyproject.toml": '[project]\ndependencies = ["torch>=1.10"]', "inner/code.py": ""}
    files["inner/requirements.txt"] = "torch>=2.1"
    assert report(files, "inner")["ranges"][0]["declared"] == "torch>=1.10"
    assert report({**files, f"inner/{sign}": ""}, "inner")["ranges"][0]["declared"] == "torch>=2.1"
