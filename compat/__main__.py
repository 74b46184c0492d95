"""The command line. Its tools are in `_cli/`, which a vendored copy may leave out."""

import gc
import sys


def _main() -> int:
    from ._cli.main import main

    status = main(f"python -m {__package__}" if __name__ == "__main__" else None)
    gc.freeze()  # or else Python's exit spends a second on going through a large scan's objects
    return status


if __name__ == "__main__":
    sys.exit(_main())
