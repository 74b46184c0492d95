"""The requirements that a build has written down, in an sdist, a checkout or an unpacked wheel."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator

from .requirement_files import read_text

_EXTRA = re.compile(r"""(?:\s+and\s+)?\bextra\s*==\s*["']([^"']*)["'](?:\s+and\s+)?""")


def files_in(root: Path) -> list[Path]:
    """A folder with the metadata of several packages is an environment, and no project."""
    found = [root / "PKG-INFO"]
    for pattern in (
        "*.egg-info/requires.txt",
        "src/*.egg-info/requires.txt",
        "*.dist-info/METADATA",
    ):
        paths = list(root.glob(pattern))
        found += paths if len(paths) == 1 else []
    return [path for path in found if path.is_file()]


def requirements_in(path: Path) -> Iterator[tuple[str, str]]:
    """Each requirement, after the name of its extra or ""."""
    lines = read_text(path).splitlines()
    if path.name == "requires.txt":
        yield from _in_sections(lines)
        return
    for line in lines:
        if not line:  # the description follows the headers
            break
        header, _, requirement = line.partition(":")
        if header.lower() == "requires-dist":
            extra = _EXTRA.search(requirement)
            yield extra[1] if extra else "", _EXTRA.sub("", requirement).strip(" ;")


def _in_sections(lines: list[str]) -> Iterator[tuple[str, str]]:
    """setuptools' own format, whose headings are [extra], [:marker] or [extra:marker]."""
    extra = marker = ""
    for line in lines:
        if line.startswith("["):
            extra, _, marker = line.strip("[] ").partition(":")
        elif line.strip():
            yield extra, f"{line}; {marker}" if marker else line
