"""Whatever happens during `--fix`, each file is wholly old or wholly new."""

import os
import signal
import sys

import pytest

from helpers import python_command, run
from scanning import can_fix, hear_signals, on_posix, write_files

pytestmark = can_fix
OLD = "import torch\ntorch.version.cuda >= '11.0'\n"
NEW = 'import torch\nimport compat\ncompat.at_least("torch.cuda", "11.0")\n'
# The command, with one line run just before each call of a function.
INTERRUPTED = """
import os, sys
from compat._cli.main import main
from compat._cli.scan import command
from compat._cli.scan.second_pass import fixing

def wrapped(*arguments, real={function}, **options):
    {line}
    return real(*arguments, **options)

{function} = wrapped
sys.argv[1:] = ["scan", "--fix"]
sys.exit(main(None))
"""


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def fix_with(tmp_path, tmp_path_factory):
    def fixed(line, before, expect):
        script = tmp_path_factory.mktemp("script") / "interrupted.py"
        script.write_text(INTERRUPTED.format(function=before, line=line))
        prepare = hear_signals if os.name == "posix" else None
        return run(python_command(script), expect=expect, cwd=tmp_path, preexec_fn=prepare)

    return fixed


@on_posix
def test_a_write_that_fails_loses_nothing_and_is_not_counted(tmp_path):
    import resource

    large = OLD + "# padding\n" * 30_000
    write_files(tmp_path, {"large.py": large, "small.py": OLD})
    done = run(
        [sys.executable, "-m", "compat", "scan", "--fix"],  # coverage could not write its own file
        expect=2,
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000)),
    )
    assert contents(tmp_path) == {"large.py": large, "small.py": NEW}
    assert "large.py: not fixed: it was left alone: File too large" in done.stdout
    assert "1 fault in 2 files; 1 fixed; 1 not fixed" in done.stdout


@on_posix
@pytest.mark.parametrize("moment", ["os.fsync", "fixing.replace_file"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_leaves_whole_files_and_no_others(fix_with, tmp_path, name, moment):
    write_files(tmp_path, {"a.py": OLD, "b.py": OLD})
    number = int(getattr(signal, name))
    status = 130 if name == "SIGINT" else -number
    assert fix_with(f"os.kill(os.getpid(), {number})", moment, status).stderr == ""
    assert contents(tmp_path) == {"a.py": NEW if moment == "os.fsync" else OLD, "b.py": OLD}


@pytest.mark.parametrize("moment", ["command.fix", "os.fsync"])
def test_a_file_that_changed_on_disk_is_left_alone(fix_with, tmp_path, moment):
    write_files(tmp_path, {"a.py": OLD})
    done = fix_with("with open('a.py', 'a') as file: file.write('y = 2')", moment, 2)
    assert "a.py: not fixed: it was left alone: it changed on disk" in done.stdout
    assert contents(tmp_path) == {"a.py": OLD + "y = 2"}


def test_a_result_that_does_not_compile_is_not_written(scan, tmp_path):
    code = OLD + "return\n"  # this parses, and only compiling refuses it
    assert "would not compile" in "".join(scan({"a.py": code}, "--fix", expect=2))
    assert contents(tmp_path) == {"a.py": code}


@on_posix
def test_modes_and_symlinks_survive(scan, tmp_path):
    write_files(tmp_path, {"real.txt": OLD})
    (tmp_path / "real.txt").chmod(0o751)
    (tmp_path / "link.py").symlink_to("real.txt")
    scan({}, "--fix", expect=0)
    assert contents(tmp_path) == {"real.txt": NEW, "link.py": NEW}
    assert (tmp_path / "link.py").is_symlink()
    assert (tmp_path / "real.txt").stat().st_mode & 0o777 == 0o751


def test_hard_links_are_not_broken(scan, tmp_path):
    write_files(tmp_path, {"a.py": OLD})
    os.link(tmp_path / "a.py", tmp_path / "twin.txt")
    assert "would break its hard links" in "".join(scan({}, "--fix", expect=2))
    assert contents(tmp_path) == {"a.py": OLD, "twin.txt": OLD}
    assert (tmp_path / "a.py").samefile(tmp_path / "twin.txt")


@pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="only root can give a file to another user"
)
def test_the_owner_stays_or_the_file_is_left_alone(scan, fix_with, tmp_path):
    write_files(tmp_path, {"a.py": OLD})
    os.chown(tmp_path / "a.py", 1234, 5678)
    assert "would change its owner" in fix_with("raise PermissionError", "os.chown", 2).stdout
    assert contents(tmp_path) == {"a.py": OLD}
    scan({}, "--fix", expect=0)
    status = (tmp_path / "a.py").stat()
    assert (status.st_uid, status.st_gid, contents(tmp_path)) == (1234, 5678, {"a.py": NEW})
