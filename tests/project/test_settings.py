"""The flags, and the table in pyproject.toml."""

from pathlib import Path

import pytest

from scanning import FAULTY, RIGHT, command, needs_symlinks

FILES = {"a.py": FAULTY, "b.py": RIGHT, "lib/vendor/c.py": "float(torch.version.cuda)"}
NEW = "import torch\ntorch.amp.custom_fwd\n"


def codes(lines):
    return [line.split()[1] for line in lines if " CP" in line]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--select", "CP1"], ["CP101", "CP102"]),
        (["--select", "cp102, CP2"], ["CP201", "CP102"]),
        (["--ignore", "CP101", "--suggest"], ["CP201", "CP102"]),
        (["--select", "CP1", "--ignore", "CP102"], ["CP101"]),
        (["--exclude", "vendor"], ["CP101"]),
        (["--exclude", "./lib/vendor/"], ["CP101"]),
        (["--exclude", "lib/*.py", "--exclude", "b.py", "--suggest"], ["CP101"]),
        (["--exclude", "vendor/c.py"], ["CP101", "CP102"]),
    ],
)
def test_flags(scan, flags, expected):
    assert codes(scan(FILES, *flags)) == expected


@pytest.mark.parametrize(
    "saved", [str.encode, lambda t: t.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_the_table_and_the_flags_that_override_it(scan, saved):
    table = saved("[tool.tensor-compat]\nignore = ['CP101']\nexclude = ['lib/vendor']\n")
    assert scan({**FILES, "pyproject.toml": table}, expect=0) == ["0 faults in 2 files"]
    assert scan({}, "lib/vendor/c.py", expect=0) == ["0 faults in 0 files"]  # as a hook names it
    assert scan({}, "lib", expect=0) == ["0 faults in 0 files"]
    assert codes(scan({}, "--ignore", "CP102")) == ["CP101"]
    assert codes(scan({}, "--exclude", "a.py")) == ["CP102"]


def test_per_file_ignores(scan):
    table = '[tool.tensor-compat]\nper-file-ignores = { "tests/*" = ["CP301"] }\n'
    table += 'requires = ["torch>=2.1"]'
    code = f"{NEW}torch.version.cuda >= '11.0'"
    files = {"pyproject.toml": table, "a.py": code, "tests/deep/test_a.py": code}
    found = scan(files, "--format", "json")["findings"]
    expected = [("a.py", "CP101"), ("a.py", "CP301"), ("tests/deep/test_a.py", "CP101")]
    assert sorted((Path(each["path"]).as_posix(), each["code"]) for each in found) == expected
    assert codes(scan({}, "tests/deep/test_a.py")) == ["CP101"]


@needs_symlinks
def test_the_settings_hold_for_a_project_that_is_named_through_a_symlink(scan, tmp_path):
    table = "[tool.tensor-compat]\nexclude = ['src/old']\nper-file-ignores = {'src/b.py' = ['CP1']}"
    names = ["real/src/a.py", "real/src/b.py", "real/src/old/c.py"]
    files = {"real/pyproject.toml": table, **dict.fromkeys(names, FAULTY)}
    (tmp_path / "link").symlink_to("real", target_is_directory=True)
    assert scan(files, "link")[-2] == scan({}, "real")[-2] == "1 fault in 2 files"


def test_where_the_range_comes_from(scan):
    project = "[project]\ndependencies = ['numpy', 'Torch >= 2.1']\n"
    assert "--requires" in scan({"src/a.py": NEW}, expect=0)[-1]
    assert "on torch 2.1 to 2.3" in scan({"pyproject.toml": project}, "src/a.py")[0]
    table = "[tool.tensor-compat]\nrequires = ['torch>=2.2']\n"
    assert "on torch 2.2 to 2.3" in scan({"pyproject.toml": project + table})[0]
    scan({}, "--requires", "torch>=2.4", "--requires", "onnxruntime>=1.16", expect=0)
    nearer = (
        "[project]\ndependencies = [\"torch>=2.3; os_name=='nt'\", \"torch>=2.4; os_name!='nt'\"]"
    )
    assert "on torch 2.3:" in scan({"src/pyproject.toml": nearer}, "src")[0]


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ("", ["--select", "CP9"], "unknown code 'CP9'"),
        ("", ["--ignore", ""], "unknown code ''"),
        ("", ["--requires", "torch=>2"], "not a requirement"),
        ("", ["--requires", "troch>=2"], "no range of torch or onnxruntime"),
        ("", ["--requires", "torch>=99"], "no known release meets torch>=99"),
        ("", ["--fix", "--write-baseline"], "not allowed with"),
        ("[tool.tensor-compat]\nignored = []", [], "unknown key 'ignored'"),
        ("[tool.tensor-compat]\nignore = ['E501']", ["--ignore", "CP1"], "unknown code 'E501'"),
        ("[tool.tensor-compat]\nexclude = 'a.py'", [], "exclude must be a list"),
        ("[tool.tensor_compat]\nignore = []", [], "write tensor-compat"),
        ("[tool.tensor-compat]\nper-file-ignores = ['CP1']", [], "per-file-ignores"),
        ("[tool.tensor-compat]\nper-file-ignores = {'b.py' = ['E5']}", [], "unknown code 'E5'"),
        ("", ["--select", "CP301"], "CP301 needs a range with a lower bound"),
        ("", ["--select", "CP301", "--requires", "torch<3"], "CP301 needs a range with a lower"),
        ("[tool", [], "pyproject.toml: "),
    ],
)
def test_bad_settings(tmp_path, table, flags, message):
    (tmp_path / "a.py").write_text(RIGHT)
    (tmp_path / "pyproject.toml").write_text(table)
    done = command(tmp_path, "scan", *flags, expect=2)
    assert message in done.stderr and done.stdout == ""
