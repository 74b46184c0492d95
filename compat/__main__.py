"""The command line."""

from __future__ import annotations

import argparse
import json
import sys

from . import __version__
from ._cli import report as _report
from .build import include_dir


def _main() -> int:
    parser = argparse.ArgumentParser(
        prog=f"python -m {__package__}",
        description="Report the installed frameworks, the adapters picked, and a live check.",
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--check",
        action="store_true",
        help="exit 1 on a broken, mocked or conflicting install, or a failed live check",
    )
    parser.add_argument(
        "--includes", action="store_true", help="print the compiler flag for the C++ headers"
    )
    parser.add_argument("--version", action="version", version=f"tensor-compat {__version__}")
    options = parser.parse_args()

    if options.includes:
        print(f"-I{include_dir()}")
        return 0
    report = _report.gather(__version__)
    print(json.dumps(report, indent=2) if options.json else _report.render(report))
    return 1 if options.check and not report["ok"] else 0


if __name__ == "__main__":
    sys.exit(_main())
