"""pip's requirements files."""

from __future__ import annotations

import json
import re
from pathlib import Path

_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(.+)")
_TEST_WORDS = {"test", "tests", "testing"}
# Words in the names of files that do not list what users install.
_OTHER_WORDS = {*"doc docs documentation readthedocs dev develop devel development lint ci".split()}


def read_text(path: Path) -> str:
    """A text file in UTF-8, or in the UTF-16 that `pip freeze >` gives in PowerShell."""
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors="replace")


def requirements_in(path: Path, seen: frozenset[Path] = frozenset()) -> list[str]:
    """The file's lines and those of its `-r` files, with no comments or options."""
    if path.resolve() in seen or not path.is_file():
        return []
    found = []
    for line in re.sub(r"\\(\r\n?|\n)", " ", read_text(path)).splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        include = _INCLUDE.fullmatch(line)
        if include:
            found += requirements_in(path.parent / include[1], seen | {path.resolve()})
        elif line and not line.startswith("-"):
            found.append(re.sub(r"\s--?[a-z].*", "", line))  # such as --hash
    return found


def main_files(root: Path) -> list[Path]:
    found = [path for path in _all_files(root) if path.name.lower() == "requirements.txt"]
    return sorted(found, key=lambda path: len(path.parts))[:1]  # or requirements/requirements.txt


def other_files(root: Path) -> list[Path]:
    """The files beside requirements.txt, but for those of docs, tests and development."""
    others = [path for path in _all_files(root) if path not in main_files(root)]
    return [path for path in others if not _words(path, root) & (_TEST_WORDS | _OTHER_WORDS)]


def test_files(root: Path) -> list[Path]:
    """One file, such as requirements-test.txt or tests/requirements.txt, if there is any."""
    beside_tests = [*root.glob("test*/requirements.txt"), *root.glob("test*requirements.txt")]
    found = [path for path in _all_files(root) + beside_tests if _words(path, root) & _TEST_WORDS]
    return sorted(found, key=lambda path: len(_words(path, root)))[:1]


def _all_files(root: Path) -> list[Path]:
    """requirements*.txt and requirements/*.txt, in any letter case."""
    entries = sorted(
        each for each in root.iterdir() if each.name.lower().startswith("requirements")
    )
    for folder in [each for each in entries if each.name.lower() == "requirements"]:
        entries += sorted(folder.glob("*"))
    return [each for each in entries if each.suffix.lower() == ".txt"]


def _name(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix().lower()


def _words(path: Path, root: Path) -> set[str]:
    return set(re.findall("[a-z]+", _name(path, root)))
