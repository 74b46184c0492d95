import json
import os
import platform
import signal
import subprocess
from unittest import mock

import pytest

from compat._cli.scan.first_pass.one_file import Job, first_pass
from helpers import ROOT, environment, python_command, run, run_code
from scanning import FAULTY, RIGHT, hear_signals, on_posix, write_files


def test_text(scan):
    finding, summary, _ = scan({"a/b.py": FAULTY, "c.py": RIGHT, "d.txt": FAULTY})
    assert finding.startswith(f"a{os.sep}b.py:2:10: CP101 strings sort by character")
    assert summary == "1 fault in 2 files"


def test_a_suggestion_is_no_failure(scan):
    assert scan({"a.py": RIGHT}, expect=0) == ["0 faults in 1 file"]
    finding, summary = scan({}, "a.py", "--suggest", expect=0)
    assert finding.startswith("a.py:1:8: CP201 ")
    assert summary == "0 faults and 1 suggestion in 1 file"


def test_json(scan):
    found = scan({"a.py": FAULTY, "b.py": RIGHT}, ".", "--suggest", "--format", "json")
    assert found["errors"] == []
    assert all(
        finding.pop("message") and finding.pop("in_package") for finding in found["findings"]
    )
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
        ("# compat: ignore CP105", 1),
        ("# compat: ignore: CP105, cp101", 0),
        ("# compat: ignore since we need CP105's reason", 0),
        (", '# compat: ignore'", 1),
        ("\n# compat: ignore", 1),
    ],
)
def test_ignore(scan, comment, status):
    assert len(scan({"a.py": f"{FAULTY}  {comment}"}, expect=status)) == 1 + 2 * status


def test_environments_and_hidden_folders_are_skipped_unless_named(scan):
    folders = [".git", "env/lib", "conda/lib", "lib/site-packages", "venv"]
    files = {f"{folder}/a.py": FAULTY for folder in folders}
    files.update({"env/pyvenv.cfg": "", "conda/conda-meta/history": ""})
    assert [line.split(":")[0] for line in scan(files)[:-2]] == [f"venv{os.sep}a.py"]
    assert scan({}, ".git", "env/lib/a.py")[-2] == "2 faults in 2 files"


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
    }
    special = ["pipe.py", "link.py"] if os.name == "posix" else []
    if special:
        os.mkfifo(tmp_path / "pipe.py")
        (tmp_path / "link.py").symlink_to("nowhere")
        (tmp_path / "loop").symlink_to(".")
    (tmp_path / "empty").mkdir()
    names = "v0 = 0\n" + "".join(f"v{n + 1} = v{n}\n" for n in range(3000)) + "v3000 < 1"
    files = {**bad, "names.py": names, "z.py": FAULTY}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    command = python_command("-m", "compat", "scan", ".", "missing", "empty", "--format", "json")
    found = json.loads(run(command, expect=2, cwd=tmp_path).stdout)  # old parsers use stderr
    errors = {error["path"]: error["message"] for error in found["errors"]}
    assert set(errors) == {*bad, *special, "missing", "empty"}
    assert (errors["large.py"], errors["sum.py"]) == ("it is over 10 MB", "it nests too deeply")
    assert [finding["path"] for finding in found["findings"]] == ["z.py"]


@on_posix
def test_names_stay_text(scan):
    files = {"a\n::stop,%\x1b[2J.py": FAULTY, "b\udcff.py": "def (", "c.py": RIGHT}
    finding, failure, summary, _ = scan(files, expect=2)
    assert finding.startswith("a\\n::stop,%\\x1b[2J.py:2:10: ")
    assert failure.startswith("b\\udcff.py: not scanned: ")
    assert summary == "1 fault in 2 files; 1 not scanned"
    fault, suggestion, failure, _, _ = scan({}, ".", "--format", "github", "--suggest", expect=2)
    assert fault.startswith(
        "::error file=a%0A%3A%3Astop%2C%25\\x1b[2J.py,line=2,col=10,title=CP101::"
    )
    assert suggestion.startswith("::notice file=c.py,line=1,col=8,title=CP201::")
    assert failure.startswith("::error file=b\\udcff.py,title=not scanned::")


def test_it_runs_nothing_and_writes_nothing(scan, tmp_path):
    scan({"a.py": "open('ran', 'w')\nimport b", "b.py": "open('ran', 'w')"}, expect=0)
    assert sorted(os.listdir(tmp_path)) == ["a.py", "b.py"]


@on_posix
def test_progress_on_a_terminal(tmp_path):
    (tmp_path / "a.py").write_text(RIGHT)
    ours, theirs = os.openpty()
    command = python_command("-m", "compat", "scan", tmp_path)
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, env=environment(), check=True)
    assert b"0 of 1 file read" in os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)


def test_importing_the_package_does_not_load_it():
    assert (
        run_code("import sys, compat; print([m for m in sys.modules if '_cli.scan' in m])")
        == "[]\n"
    )


def test_the_hook_calls_the_installed_script():
    assert "require_serial: true" in (ROOT / ".pre-commit-hooks.yaml").read_text()
    assert "entry: tensor-compat scan\n" in (ROOT / ".pre-commit-hooks.yaml").read_text()
    assert "\ntensor-compat = " in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize(
    ("code", "faults"),
    [
        ("x = (\n    torch.version.cuda >= '11.0'\n    and y\n)  # compat: ignore[CP101]", 0),
        ("if (\n    torch.version.cuda >= '11.0'\n):  # compat: ignore\n    pass", 0),
        ("if y:  # compat: ignore\n    x = torch.version.cuda >= '11.0'", 1),
        ("x = [\n    y,  # compat: ignore\n    torch.version.cuda >= '11.0',\n]", 1),
    ],
)
def test_an_ignore_that_a_formatter_has_moved(scan, code, faults):
    assert len(scan({"a.py": f"import torch\n{code}\n"}, expect=faults)) == 1 + 2 * faults


def notebook(*cells, language="python"):
    cells = [{"cell_type": kind, "source": text.splitlines(True)} for kind, text in cells]
    return json.dumps({"cells": cells, "metadata": {"kernelspec": {"language": language}}})


def test_notebooks(scan):
    text = notebook(
        ("markdown", "torch.version.cuda >= '11.0'"),
        ("code", "!pip install \\\n  torch\nimport torch\nfiles = !ls\ntorch.ones?"),
        ("code", "%%bash\nls -l $HOME"),
        ("code", "%%time\nif x:\n    %env A=1\n%time y = torch.version.cuda >= '11.0'"),
    )
    files = {"a.ipynb": text, "B.IPYNB": text.encode("utf-8-sig"), "c.ipynb": text.encode("utf-16")}
    *findings, summary, _ = scan(
        {**files, "r.ipynb": notebook(("code", "x <- 1 %in% y"), language="R")}
    )
    assert [line.split(".", 1)[1][5:29] for line in findings] == [":4:11: CP101 in cell 4: "] * 3
    assert summary == "3 faults in 3 files; 1 skipped, as not Python"
    files = {"bad.ipynb": notebook(("code", "x = 1"), ("code", "def (")), "list.ipynb": "[]"}
    bad, other, _ = scan(files, *files, expect=2)
    assert "cell 2" in bad and "not a notebook" in other


def test_a_syntax_error_names_the_python(scan):
    assert f"Python {platform.python_version()} cannot" in scan({"a.py": "def ("}, expect=2)[0]


def test_running_out_of_memory_is_called_that(tmp_path, monkeypatch):
    (tmp_path / "a.py").write_text("")
    monkeypatch.setattr("ast.parse", mock.Mock(side_effect=MemoryError))
    failure = first_pass(Job(str(tmp_path / "a.py"), frozenset(), {}))
    monkeypatch.undo()
    assert "out of memory" in failure.message


def test_overlapping_paths_count_once(scan, tmp_path):
    paths = [".", "a", "./a/b.py", str(tmp_path / "a")]
    assert scan({"a/b.py": FAULTY}, *paths)[-2] == "1 fault in 1 file"


def test_the_default_path_and_the_folders_that_it_skips(scan):
    names = ["build/lib/a.py", "dist/a.py", "node_modules/a.py", "pkg/dist/__init__.py"]
    finding, _, _ = scan(dict.fromkeys(names, FAULTY), "--suggest")
    assert finding.startswith(os.path.normpath("pkg/dist/__init__.py:"))


def test_many_files_are_shared_among_processes_and_listed_in_order(scan):
    files = {f"{number:02}.py": FAULTY for number in range(70)}
    assert [line[:5] for line in scan(files)[:-2]] == list(files)


def test_a_helper_in_another_file_that_calls_compat(scan):
    files = {"pkg/__init__.py": "", "pkg/a.py": "from .utils import is_torch_version\n"}
    files["pkg/a.py"] += "is_torch_version('>', '2.2')\n"
    helper = "import {}\ndef is_torch_version(sign, bound):\n    return {}.matches(name, sign)\n"
    assert "CP105" in scan({**files, "pkg/utils.py": helper.format("other", "other")})[0]
    scan({"pkg/utils.py": helper.format("compat", "compat")}, expect=0)


def test_a_run_that_scans_nothing_does_not_pass(scan):
    assert "holds no Python file" in scan({"a.txt": ""}, expect=2)[0]
    assert "no Python file is left" in scan({"a.py": ""}, "--exclude", "*.py", expect=2)[0]
    only_r = {"r/a.ipynb": notebook(("code", "x <- 1"), language="R")}
    assert "no Python file is left" in scan(only_r, "r", expect=2)[0]
    scan({}, "a.py", "--exclude", "*.py", expect=0)  # as pre-commit names an excluded file


def test_a_notebooks_annotation_marks_no_line_of_the_file(scan):
    text = notebook(("code", "x = 1"), ("code", FAULTY))
    annotation = scan({"a.ipynb": text}, "--format", "github")[0]
    assert annotation.startswith("::error file=a.ipynb,title=CP101::line 2 in cell 2: ")


@on_posix
@pytest.mark.parametrize("name", ["::warning::w.py", " ::warning::w.py", "##[error]w.py"])
def test_a_name_is_no_command_for_github(scan, name):
    for content, status in ((FAULTY, 1), ("def (", 2)):
        first = scan({name: content}, expect=status)[0]
        assert "w.py" in first
        assert not first.lstrip().startswith("::") and "##[" not in first


def test_a_name_that_repeats_is_folded_in_text_and_whole_in_json(scan):
    code = "import torch\n" + "".join(f"def f{n}(): torch.amp.custom_fwd\n" for n in range(50))
    files = {"a.py": code + "def last(): torch.nn.RMSNorm"}
    lines = scan(files, "--requires", "torch>=2.1")
    assert [line.split(":")[1] for line in lines if line.startswith("a.py")] == "2 3 4 52".split()
    assert "and 47 more of CP301 torch.amp.custom_fwd" in lines[3]
    assert lines[5] == "51 faults in 1 file"
    assert len(scan({}, "--requires", "torch>=2.1", "--format", "json")["findings"]) == 51


def started(folder, *paths, **options):
    command = python_command("-m", "compat", "scan", *paths)
    return subprocess.Popen(command, cwd=folder, env=environment(), **options)


@on_posix
def test_a_full_disk_is_no_fault_of_the_code(tmp_path):
    (tmp_path / "a.py").write_bytes(FAULTY.encode())
    with open("/dev/full", "w") as full:
        process = started(tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    [message] = process.communicate()[1].splitlines()
    assert "No space left" in message and process.returncode == 2


@on_posix
def test_a_closed_pipe_is_no_fault_of_the_code(tmp_path):
    (tmp_path / "a.py").write_bytes(FAULTY.encode())
    reader, writer = os.pipe()
    os.close(reader)
    process = started(tmp_path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == (b"", 2)


@on_posix
@pytest.mark.parametrize("count", [1, 40], ids=["one process", "several processes"])
def test_ctrl_c_prints_no_traceback(tmp_path, count):
    for number in range(count):
        (tmp_path / f"{number}.py").write_text("x = f(1)\n" * (100_000 // count))
    ours, theirs = os.openpty()
    process = started(tmp_path, stderr=theirs, start_new_session=True, preexec_fn=hear_signals)
    shown = os.read(ours, 1000)  # the progress line says that the scan is under way
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 130
    os.write(theirs, b"end")
    while not shown.endswith(b"end"):
        shown += os.read(ours, 1000)
    assert b"Traceback" not in shown
    os.close(ours)
    os.close(theirs)


@on_posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_the_workers_end_with_their_parent(tmp_path, name):
    for number in range(64):
        (tmp_path / f"{number}.py").write_text("x = f(1)\n" * 2000)
    ours, theirs = os.openpty()
    process = started(tmp_path, stdout=subprocess.PIPE, stderr=theirs, preexec_fn=hear_signals)
    os.read(ours, 1000)  # the progress line says that the workers have started
    process.send_signal(getattr(signal, name))
    assert process.communicate(timeout=60)[0] == b""  # this waits for all who hold the pipe
    os.close(ours)
    os.close(theirs)


@on_posix
def test_progress_when_one_file_makes_the_scan_read_the_rest(tmp_path):
    write_files(tmp_path, {f"{number}.py": "import torch" for number in range(9)})
    write_files(tmp_path, {"a.py": "import torch\ntorch.distributed.fsdp"})
    ours, theirs = os.openpty()
    assert started(tmp_path, "a.py", stdout=subprocess.DEVNULL, stderr=theirs).wait(60) == 1
    assert b"0 of 9 files read" in os.read(ours, 10_000)
    os.close(ours)
    os.close(theirs)


def test_an_annotation_has_slashes_and_utf_8_on_any_console(tmp_path):
    write_files(tmp_path, {"src/é.py": FAULTY})
    options = {"cwd": tmp_path, "env": environment(PYTHONIOENCODING="cp1252"), "input": b""}
    scan = python_command("-m", "compat", "scan", "--format", "github")
    printed = subprocess.run(scan, capture_output=True, **options).stdout
    assert printed.startswith("::error file=src/é.py,".encode())
