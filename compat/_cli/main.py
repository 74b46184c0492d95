"""The command line."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from typing import Iterator

from .. import __version__
from .._errors import CompatError
from ..build import include_dir
from . import report


def main(program: str | None) -> int:
    parser = _parser(program)
    options = parser.parse_args()
    try:
        return int(options.command(options))
    except CompatError as error:
        parser.error(str(error))


def _parser(program: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=program,
        description="Report the installed frameworks, the adapters picked, and a live check.",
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
    scan = parser.add_subparsers(title="commands").add_parser(
        "scan",
        help="find faulty hand-written gates and sizes in Python files",
        description="Exits 0 with no faults, 1 with any, and 2 if a path could not be scanned.",
    )
    scan.set_defaults(command=_scan)
    scan.add_argument("paths", nargs="+", metavar="PATH", help="a file or a folder")
    scan.add_argument("--suggest", action="store_true", help="also list what one call can replace")
    scan.add_argument("--format", choices=("text", "json", "github"), default="text")
    return parser


def _report(options: argparse.Namespace) -> int:
    if options.includes:
        text, status = f"-I{include_dir()}", 0
    else:
        found = report.gather(__version__, options.package)
        text = json.dumps(found, indent=2) if options.json else report.render(found)
        status = int(options.check and not found["ok"])
    with _reader_may_leave():
        print(text, flush=True)
    return status


def _scan(options: argparse.Namespace) -> int:
    from .scan import command

    with _reader_may_leave():
        status = command.run(options.paths, options.suggest, options.format)
        sys.stdout.flush()
        return status
    return 2


@contextlib.contextmanager
def _reader_may_leave() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # so that Python's own flush at exit stays quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
