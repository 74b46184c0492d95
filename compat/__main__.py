"""The command line."""

from __future__ import annotations

import argparse
import json
import os
import sys

from . import __version__
from ._cli import report
from ._errors import CompatError
from .build import include_dir


def _main() -> int:
    parser = _parser()
    options = parser.parse_args()
    try:
        text, status = options.command(options)
    except CompatError as error:
        parser.error(str(error))
    try:
        print(text, flush=True)
    except BrokenPipeError:  # so that Python's own flush at exit stays quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return int(status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"python -m {__package__}" if __name__ == "__main__" else None,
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
    return parser


def _report(options: argparse.Namespace) -> tuple[str, int]:
    if options.includes:
        return f"-I{include_dir()}", 0
    found = report.gather(__version__, options.package)
    text = json.dumps(found, indent=2) if options.json else report.render(found)
    return text, int(options.check and not found["ok"])


if __name__ == "__main__":
    sys.exit(_main())
