import json
import os
import pty
import subprocess

import pytest

from helpers import ROOT, environment, python_command, run, run_code

FAULTY = "import torch\nx = 'é', torch.version.cuda >= '11.0'"
RIGHT = "size = t.numel() * t.element_size()\n"


@pytest.fixture
def scan(tmp_path):
    def scanned(files, *arguments, expect=1):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        command = python_command("-m", "compat", "scan", *(arguments or ["."]))
        done = run(command, expect=expect, cwd=tmp_path)
        assert done.stderr == ""
        return json.loads(done.stdout) if "json" in arguments else done.stdout.splitlines()

    return scanned


def test_text(scan):
    finding, summary = scan({"a/b.py": FAULTY, "c.py": RIGHT, "d.txt": FAULTY})
    assert finding.startswith("a/b.py:2:10: CP101 strings sort by character")
    assert summary == "1 fault in 2 files"


def test_a_suggestion_is_no_failure(scan):
    assert scan({"a.py": RIGHT}, expect=0) == ["0 faults in 1 file"]
    finding, summary = scan({}, "a.py", "--suggest", expect=0)
    assert finding.startswith("a.py:1:8: CP201 ")
    assert summary == "0 faults and 1 suggestion in 1 file"


def test_json(scan):
    found = scan({"a.py": FAULTY, "b.py": RIGHT}, ".", "--suggest", "--format", "json")
    assert found["errors"] == []
    assert all(finding.pop("message") for finding in found["findings"])
    assert found["findings"] == [
        {"path": "a.py", "line": 2, "column": 10, "code": "CP101", "severity": "fault"},
        {"path": "b.py", "line": 1, "column": 8, "code": "CP201", "severity": "suggestion"},
    ]


@pytest.mark.parametrize(
    "comment, status",
    [
        ("# compat: ignore", 0),
        ("# noqa  # compat:ignore[CP105, cp101] since 11.0", 0),
        ("# compat: ignore[CP105]", 1),
        ("# compat: ignore[]", 1),
        ("\n# compat: ignore", 1),
    ],
)
def test_ignore(scan, comment, status):
    assert len(scan({"a.py": f"{FAULTY}  {comment}"}, expect=status)) == 1 + status


def test_environments_and_hidden_folders_are_skipped_unless_named(scan):
    folders = [".git", "env/lib", "conda/lib", "lib/site-packages", "venv"]
    files = {f"{folder}/a.py": FAULTY for folder in folders}
    files.update({"env/pyvenv.cfg": "", "conda/conda-meta/history": ""})
    assert [line.split(":")[0] for line in scan(files)[:-1]] == ["venv/a.py"]
    assert scan({}, ".git", "env/lib/a.py")[-1] == "2 faults in 2 files"


def test_how_a_file_is_saved_changes_no_finding(scan):
    text = f"#\n# \f\n{FAULTY}\npattern = '\\d'\n"
    files = {
        "plain.py": text,
        "bom.py": text.encode("utf-8-sig"),
        "crlf.py": text.replace("\n", "\r\n"),
        "cr.py": text.replace("\n", "\r"),
        "latin.py": text.replace("#", "# coding: latin-1", 1).encode("latin-1"),
        "CAPITALS.PY": text,
    }
    found = scan(files, ".", "--format", "json")["findings"]
    assert [(each["line"], each["column"]) for each in found] == [(4, 10)] * len(files)


@pytest.mark.slow
def test_what_cannot_be_scanned_is_named_and_the_rest_goes_on(scan, tmp_path):
    bad = {
        "syntax.py": "def (",
        "utf16.py": FAULTY.encode("utf-16"),
        "null.py": "x = 1\0",
        "codec.py": "# coding: hex\n",
        "large.py": "#" * 10_000_001,
        "brackets.py": "(" * 5000 + ")" * 5000,
        "sum.py": "1" + "+1" * 500_000,
        "names.py": "v0 = 0\n" + "".join(f"v{n + 1} = v{n}\n" for n in range(3000)) + "v3000 < 1",
    }
    os.mkfifo(tmp_path / "pipe.py")
    (tmp_path / "link.py").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(".")
    (tmp_path / "empty").mkdir()
    files = {**bad, "z.py": FAULTY}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    command = python_command("-m", "compat", "scan", ".", "missing", "empty", "--format", "json")
    found = json.loads(run(command, expect=2, cwd=tmp_path).stdout)  # old parsers use stderr
    errors = {error["path"]: error["message"] for error in found["errors"]}
    assert set(errors) == {*bad, "pipe.py", "link.py", "missing", "empty"}
    assert (errors["large.py"], errors["sum.py"]) == ("it is over 10 MB", "it nests too deeply")
    assert [finding["path"] for finding in found["findings"]] == ["z.py"]


def test_names_stay_text(scan):
    files = {"a\n::stop,%\x1b[2J.py": FAULTY, "b\udcff.py": "def (", "c.py": RIGHT}
    finding, failure, summary = scan(files, expect=2)
    assert finding.startswith("a\\n::stop,%\\x1b[2J.py:2:10: ")
    assert failure.startswith("b\\udcff.py: not scanned: ")
    assert summary == "1 fault in 2 files; 1 not scanned"
    fault, suggestion, failure, _ = scan({}, ".", "--format", "github", "--suggest", expect=2)
    assert fault.startswith(
        "::error file=a%0A%3A%3Astop%2C%25\\x1b[2J.py,line=2,col=10,title=CP101::"
    )
    assert suggestion.startswith("::notice file=c.py,line=1,col=8,title=CP201::")
    assert failure.startswith("::error file=b\\udcff.py,title=not scanned::")


def test_it_runs_nothing_and_writes_nothing(scan, tmp_path):
    scan({"a.py": "open('ran', 'w')\nimport b", "b.py": "open('ran', 'w')"}, expect=0)
    assert sorted(os.listdir(tmp_path)) == ["a.py", "b.py"]


def test_progress_on_a_terminal(tmp_path):
    (tmp_path / "a.py").write_text(RIGHT)
    ours, theirs = pty.openpty()
    command = python_command("-m", "compat", "scan", tmp_path)
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, env=environment(), check=True)
    assert b"0 files scanned" in os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)


def test_importing_the_package_does_not_load_it():
    assert (
        run_code("import sys, compat; print([m for m in sys.modules if '_cli.scan' in m])")
        == "[]\n"
    )


def test_the_hook_calls_the_installed_script():
    assert "entry: tensor-compat scan\n" in (ROOT / ".pre-commit-hooks.yaml").read_text()
    assert "\ntensor-compat = " in (ROOT / "pyproject.toml").read_text()
