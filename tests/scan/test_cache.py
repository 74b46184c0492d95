"""A second scan reads only what has changed, and gives the answer of a first one."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import compat
from compat._cli.scan.first_pass import processes
from helpers import environment, python_command, run
from scanning import FAULTY, can_fix, command, on_posix, write_files

RANGE = ["--requires", "torch>=2.1"]
FILES = {
    "setup.cfg": "",
    "pkg/__init__.py": "",
    "pkg/flags.py": "import torch\nNEW = torch.__version__ >= '2.4'\n",
    "pkg/sub/use.py": "import torch\nfrom pkg.flags import NEW\nNEW and torch.amp.custom_fwd\n",
    "pkg/sub/near.py": "import torch\nfrom gates import NEW\nNEW and torch.amp.custom_fwd\n",
    "pkg/sub/gates.py": "import torch\nNEW = torch.__version__ >= '2.4'\n",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tensor-compat"


@pytest.fixture
def project(tmp_path, folder):
    write_files(tmp_path / "project", FILES)
    command(tmp_path / "project", "scan", *RANGE, expect=0)
    return tmp_path / "project"


@pytest.fixture
def files_read(monkeypatch):
    read, real = [], processes.first_pass
    monkeypatch.setattr(processes, "first_pass", lambda job: read.append(job.path) or real(job))
    return read


def check(project, *arguments, expect):
    """With the cache, and then without."""
    printed = command(project, "scan", *arguments, expect=expect).stdout
    assert printed == command(project, "scan", "--no-cache", *arguments, expect=expect).stdout


def test_a_second_scan_reads_only_the_edited_file(project, files_read):
    write_files(project, {"pkg/flags.py": FILES["pkg/flags.py"] + "\n"})
    command(project, "scan", *RANGE, expect=0)
    command(project / "pkg", "scan", "sub/use.py", *RANGE, expect=0)
    assert files_read == [os.path.join("pkg", "flags.py")]


def test_an_edit_that_keeps_the_size_and_the_time(project):
    path = project / "pkg" / "flags.py"
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(b"2.4", b"2.3"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    check(project, "pkg/sub/use.py", *RANGE, expect=1)
    check(project, *RANGE, expect=1)


def test_a_new_init_changes_what_an_import_means(project):
    write_files(project, {"pkg/sub/__init__.py": ""})
    check(project, *RANGE, expect=1)


@pytest.mark.parametrize("moved_to", [None, "elsewhere.py"], ids=["deleted", "moved"])
def test_a_file_that_is_gone(project, moved_to):
    path = project / "pkg" / "sub" / "gates.py"
    path.rename(project / moved_to) if moved_to else path.unlink()
    check(project, *RANGE, expect=1)


def test_other_settings(project):
    write_files(project, {"gate.py": "import torch\ntorch.__version__.startswith('2.1')"})
    check(project, "--requires", "torch>=2.2,<2.5", expect=0)
    check(project, *RANGE, expect=1)
    check(project, *RANGE, "--ignore", "CP1", expect=0)


@pytest.mark.slow
def test_a_tool_whose_code_has_changed_does_not_believe_the_cache(project, tmp_path):
    copy = tmp_path / "tool" / "compat"
    shutil.copytree(Path(compat.__file__).parent, copy)
    write_files(project, {"gate.py": FAULTY})
    scan = [sys.executable, "-B", "-m", "compat", "scan"]
    options = {"cwd": project, "env": environment(copy.parent), "expect": 1}
    assert "strings sort" in run(scan, **options).stdout
    rule = copy / "_cli" / "scan" / "rules" / "cp101_text_order.py"
    rule.write_text(rule.read_text().replace("strings sort", "these texts sort"))
    assert "these texts sort" in run(scan, **options).stdout


@can_fix
def test_a_file_that_is_newly_ignored_has_no_findings_and_is_not_fixed(project):
    write_files(project, {"legacy/gate.py": FAULTY})
    command(project, "scan", "--diff", expect=1)
    ignoring = "[tool.tensor-compat]\nper-file-ignores = {'legacy/*' = ['CP']}"
    write_files(project, {"pyproject.toml": ignoring})
    check(project, *RANGE, expect=0)
    command(project, "scan", "--fix", *RANGE, expect=0)
    assert (project / "legacy" / "gate.py").read_text(encoding="utf-8") == FAULTY


EDITS = {
    "pkg/flags.py": [f"import torch\nNEW = torch.__version__ >= '2.{n}'\n" for n in (3, 4)],
    "legacy/gate.py": [
        "",
        FAULTY,
        "import torch\ntorch.__version__.startswith('2.1')\ntorch.qr(a)",
    ],
    "pkg/sub/__init__.py": [None, ""],
    "pkg/sub/gates.py": [None, FILES["pkg/sub/gates.py"]],
    "requirements.txt": [None, "torch>=2.1", "torch>=2.2,<2.5"],
    "pyproject.toml": [
        f"[tool.tensor-compat]\n{setting}"
        for setting in (
            "",
            "per-file-ignores = {'legacy/*' = ['CP']}",
            "per-file-ignores = {'legacy/*' = ['CP1']}",
            "ignore = ['CP']",
            "exclude = ['flags.py']",
        )
    ],
}
FLAGS = [[], [], RANGE, ["--suggest"], ["--select", "CP3"], ["pkg/sub/use.py"], ["--diff"]]


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_edits_settings_and_flags_makes_the_cache_change_an_answer(project, seed):
    draw = random.Random(seed)
    for _ in range(25):
        name = draw.choice(list(EDITS))
        content = draw.choice(EDITS[name])
        write_files(project, {name: content or ""})
        if content is None:
            (project / name).unlink()
        flags = draw.choice(FLAGS)
        cached, afresh = (command(project, "scan", *flags, *more) for more in ([], ["--no-cache"]))
        assert (cached.returncode, cached.stdout) == (afresh.returncode, afresh.stdout)


def test_dependencies_are_kept_with_their_project(project, folder, files_read):
    write_files(project, {"uses.py": "import packaging.version, pluggy"})
    command(project, "scan", "--deps", *RANGE, expect=0)
    assert len(files_read) > 3 and len(list(folder.iterdir())) == 1
    files_read.clear()
    command(project, "scan", "--deps", *RANGE, expect=0)
    assert files_read == []


def test_a_write_that_fails_leaves_no_temporary_file(project, folder):
    [path] = folder.iterdir()
    path.unlink()
    path.mkdir()  # which no file can replace
    check(project, *RANGE, expect=0)
    assert list(folder.iterdir()) == [path]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"flags", b"flogs")],
    ids=["emptied", "cut short", "changed"],
)
def test_a_damaged_cache(project, folder, damage):
    [path] = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    check(project, *RANGE, expect=0)


@on_posix
@pytest.mark.parametrize("other", [-1, 1])
def test_a_cache_of_another_user_is_not_loaded(project, files_read, monkeypatch, other):
    user = os.getuid() + other
    monkeypatch.setattr(os, "getuid", lambda: user)
    command(project, "scan", *RANGE, expect=0)
    assert len(files_read) == sum(name.endswith(".py") for name in FILES)


def test_a_cache_that_cannot_be_written(project, folder):
    """A file in the folder's place stops root too, where a read-only folder would not."""
    shutil.rmtree(folder)
    folder.write_text("")
    check(project, *RANGE, expect=0)


def test_no_cache_is_in_the_project_or_made_on_request(tmp_path, monkeypatch):
    write_files(tmp_path / "project", FILES)
    for place, flags in (("project/.cache", []), ("cache", ["--no-cache"])):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / place))
        command(tmp_path / "project", "scan", *RANGE, *flags, expect=0)
        assert not (tmp_path / place).exists()


def test_the_default_place(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    command(project, "scan", *RANGE, expect=0)
    assert len(list((tmp_path / "home" / ".cache" / "tensor-compat").iterdir())) == 1


def test_it_does_not_grow_with_the_runs(project, folder, tmp_path):
    [path] = folder.iterdir()
    size = path.stat().st_size
    for turn in range(20):
        write_files(
            project, {"pkg/flags.py": FILES["pkg/flags.py"] + f"# {turn}", f"{turn}.py": ""}
        )
        command(project, "scan", *RANGE, expect=0)
        (project / f"{turn}.py").unlink()
        write_files(tmp_path / str(turn), {"setup.cfg": "", "a.py": ""})
        command(tmp_path / str(turn), "scan", expect=0)
    assert path.stat().st_size < 1.5 * size and len(list(folder.iterdir())) == 16


@pytest.mark.slow
def test_scans_at_once(project, folder, files_read):
    shutil.rmtree(folder)
    options = {"cwd": project, "env": environment(), "stdout": subprocess.PIPE}
    scans = [
        subprocess.Popen(python_command("-m", "compat", "scan", *RANGE), **options) for _ in "abc"
    ]
    assert len({scan.communicate()[0] for scan in scans}) == 1
    command(project, "scan", *RANGE, expect=0)
    assert files_read == []
