"""The command line. Its tools are in `_cli/`, which a vendored copy may leave out."""

import sys


def _main() -> int:
    from ._cli.main import main

    return main(f"python -m {__package__}" if __name__ == "__main__" else None)


if __name__ == "__main__":
    sys.exit(_main())
