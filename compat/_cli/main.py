"""The command line."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

from .. import __version__
from .._errors import CompatError, CompatValueError
from ..build import include_dir
from . import disk

_NO_TEST_REQUIREMENTS = (
    "No requirements for tests were found, so each row has only pytest and the project. "
    "Name yours with --extra or --group."
)


def main(program: str | None) -> int:
    parser = _parser(program)
    options = parser.parse_args()
    disk.forget()
    try:
        return int(options.command(options))
    except CompatError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        return 130  # what a shell reports for Ctrl-C
    except OSError as error:  # such as a full disk. Exit status 1 would mean "faults found"
        _discard_output()
        if not isinstance(error, BrokenPipeError):
            print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 2


def _parser(program: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=program,
        description="With no command, report on the installed frameworks.",
    )
    parser.set_defaults(command=_report)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--check",
        action="store_true",
        help="exit 1 on a broken, mocked or conflicting install, or a failed live check",
    )
    parser.add_argument(
        "--package", action="append", default=[], metavar="NAME", help="report this package too"
    )
    parser.add_argument(
        "--includes", action="store_true", help="print the compiler flag for the C++ headers"
    )
    parser.add_argument("--version", action="version", version=f"tensor-compat {__version__}")
    commands = parser.add_subparsers(title="commands")
    _add_scan(commands)
    _add_since(commands)
    _add_matrix(commands)
    return parser


def _add_scan(commands: Any) -> None:
    scan = commands.add_parser(
        "scan",
        help="find faulty gates and sizes, and names that an allowed release lacks",
        description="Exits 0 with no faults, 1 with any, and 2 if something could not be checked. "
        "A flag overrides the key of its name in [tool.tensor-compat].",
    )
    scan.set_defaults(command=_scan)
    scan.add_argument("paths", nargs="*", metavar="PATH", help="a file or a folder; by default .")
    for flag, value, meaning in [
        ("--requires", "SPEC", 'the releases to allow, such as "torch>=2.1"'),
        ("--select", "CODES", "list only these codes or prefixes, such as CP1,CP302"),
        ("--ignore", "CODES", "list none of these codes or prefixes"),
        ("--exclude", "GLOB", "skip files and folders with this name or path"),
    ]:
        scan.add_argument(flag, action="append", metavar=value, help=meaning)
    scan.add_argument("--suggest", action="store_true", help="also list what one call can replace")
    scan.add_argument(
        "--deps", action="store_true", help="also check what installed dependencies run at import"
    )
    scan.add_argument("--format", choices=("text", "json", "github"), default="text")
    scan.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")
    scan.add_argument("--fix", action="store_true", help="rewrite the gates that are certain")
    scan.add_argument("--diff", action="store_true", help="print what --fix would write")
    scan.add_argument(
        "--write-baseline",
        action="store_true",
        help="record today's faults in .compat-baseline.json, so that only new ones fail",
    )


def _add_since(commands: Any) -> None:
    since = commands.add_parser("since", help="say which releases have a name or a keyword")
    since.set_defaults(command=_since)
    since.add_argument("name", help='such as torch.amp.custom_fwd or "torch.load(weights_only=)"')
    since.add_argument("--format", choices=("text", "json"), default="text")


def _add_matrix(commands: Any) -> None:
    matrix = commands.add_parser("matrix", help="print a test matrix for a range of releases")
    matrix.set_defaults(command=_matrix)
    matrix.add_argument("specs", nargs="*", metavar="SPEC", help="by default, the project's range")
    matrix.add_argument("--ends", action="store_true", help="only the oldest and the newest")
    for flag, kind in [("--extra", "extra"), ("--group", "dependency group")]:
        meaning = f"install this {kind}, in place of the project's test requirements"
        matrix.add_argument(flag, action="append", default=[], metavar="NAME", help=meaning)
    matrix.add_argument("--format", choices=("tox", "github", "json"), default="tox")


def _report(options: argparse.Namespace) -> int:
    if options.includes:
        text, status = f"-I{include_dir()}", 0
    else:
        from . import report

        found = report.gather(__version__, options.package)
        text = json.dumps(found, indent=2) if options.json else report.render(found)
        status = int(options.check and not found["ok"])
    _print(text)
    return status


def _since(options: argparse.Namespace) -> int:
    from .releases import since

    _print(since.answer(options.name, options.format))
    return 0


def _matrix(options: argparse.Namespace) -> int:
    from .project import declared
    from .project.settings import project_of
    from .releases import matrix, matrix_formats, ranges

    project = project_of(Path.cwd())
    allowed = ranges.given(options.specs, ranges.COMMAND_LINE)
    if not allowed:
        allowed, unread = declared.declared_ranges(project, None)
        for note in unread:
            print(note, file=sys.stderr)
    if not allowed:
        raise CompatValueError('the project here declares no range: pass one, like "torch>=2.1"')
    rows = matrix.rows(allowed, declared.requires_python(project), ends=options.ends)
    needs = declared.test_requirements(project, options.extra, options.group)
    if not (needs.extras or needs.groups or needs.files):
        print(_NO_TEST_REQUIREMENTS, file=sys.stderr)
    _print(matrix_formats.rendered(rows, needs, options.format))
    return 0


def _scan(options: argparse.Namespace) -> int:
    from .scan import command

    status = command.run(options)
    sys.stdout.flush()
    return status


def _print(text: str) -> None:
    """For an answer whose reader may leave early, as `head` does, with no harm done."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        _discard_output()


def _discard_output() -> None:
    """Keep Python's own flush at exit from failing in the same way."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
