"""A second scan reads only what has changed, and gives the answer of a first one."""

import os
import shutil
import subprocess

import pytest

from compat._cli.scan import cache, processes
from helpers import environment, python_command
from scanning import command, write_files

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


def test_another_version_of_the_tool_reads_everything(project, files_read, monkeypatch):
    monkeypatch.setattr(cache, "_tool", lambda: b"another")
    command(project, "scan", *RANGE, expect=0)
    assert len(files_read) == 5


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"flags", b"flogs")],
    ids=["emptied", "cut short", "changed"],
)
def test_a_damaged_cache(project, folder, damage):
    [path] = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    check(project, *RANGE, expect=0)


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
    for run in range(20):
        write_files(project, {"pkg/flags.py": FILES["pkg/flags.py"] + f"# {run}", f"{run}.py": ""})
        command(project, "scan", *RANGE, expect=0)
        (project / f"{run}.py").unlink()
        write_files(tmp_path / str(run), {"setup.cfg": "", "a.py": ""})
        command(tmp_path / str(run), "scan", expect=0)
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
