"""pip's requirements files."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import NamedTuple

from ..disk import remembered
from ..releases.ranges import framework_named

_INCLUDE = re.compile(
    r"""(?P<flag>-r|--requirement|-c|--constraint)[\s=]*["']?(?P<name>.+?)["']?"""
)
_WHEEL = re.compile(r"(?:\S*[/\\])?(?P<name>\w+)-\d[^/\\\s]*\.whl\b.*")  # by its address or path
_NOT_ON_DISK = re.compile(r"://|\$\{")  # a URL, or a name with a variable in it
_CONFLICT = re.compile(r"(?m)^(<{7}|>{7})")
# A file that cannot be fetched stays among the requirements, as the `-r` line that pip would read.
OUT_OF_REACH = "-r "
TEST_WORDS = frozenset(["test", "tests", "testing"])
DEVELOPMENT_WORDS = frozenset(["dev", "develop", "devel", "development"])
# Words in the names of files that do not list what users install.
_OTHER_WORDS = {
    *TEST_WORDS,
    *DEVELOPMENT_WORDS,
    *"doc docs documentation readthedocs lint ci".split(),
}


def read_text(path: Path) -> str:
    """A text file in UTF-8, or in the UTF-16 that `pip freeze >` gives in PowerShell."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    text = data.decode(json.detect_encoding(data), errors="replace")
    if _CONFLICT.search(text):
        raise ValueError(f"{path} has the markers of a merge conflict")
    return text


class _Parsed(NamedTuple):
    lines: list[str]  # about a framework, with no comments or options
    included: frozenset[Path]  # by `-r`
    constraints: frozenset[Path]  # by `-c`
    out_of_reach: list[str]  # the names that a `-r` or a `-c` gives, and that are no files here


def requirements_in(path: Path) -> list[str]:
    """The lines about a framework, in the file and in those that it includes.

    Each file that cannot be fetched adds a line that starts with OUT_OF_REACH.
    """
    files = _with_included({path.resolve()})
    required = [line for file in files for line in _parsed(file).lines]
    # A constraint installs nothing, and only narrows what is required.
    constraining = _with_included({other for file in files for other in _parsed(file).constraints})
    named = set(map(framework_named, required))
    constraints = [line for file in constraining for line in _parsed(file).lines]
    unfetched = [name for file in files + constraining for name in _parsed(file).out_of_reach]
    narrowing = [line for line in constraints if framework_named(line) in named]
    return required + narrowing + [OUT_OF_REACH + name for name in unfetched]


def _with_included(first: set[Path]) -> list[Path]:
    """Each file once, however many ways lead to it."""
    found, seen = sorted(first), set(first)
    for path in found:
        new = _parsed(path).included - seen
        seen |= new
        found += sorted(new)
    return found


@remembered
def _parsed(path: Path) -> _Parsed:
    lines, out_of_reach = [], []
    others: dict[bool, set[Path]] = {False: set(), True: set()}  # by whether it only constrains
    # Comments go first, so that a backslash in one continues nothing.
    text = "\n".join(re.sub(r"(^|\s)#.*", "", line) for line in read_text(path).splitlines())
    for line in map(str.strip, text.replace("\\\n", " ").splitlines()):
        include, wheel = _INCLUDE.fullmatch(line), _WHEEL.fullmatch(line)
        if include and _NOT_ON_DISK.search(include["name"]):
            # A URL may hold a password or a token, which must not reach a log.
            out_of_reach.append(re.sub(r"(?<=://)[^/]*@|\?.*", "", include["name"]))
        elif include:
            others["-c" in include["flag"]].add((path.parent / include["name"]).resolve())
        elif not line.startswith("-"):
            line = re.sub(r"\s--?[a-z].*", "", line)  # such as --hash
            is_unnamed = wheel and "@" not in line
            lines.append(f"{wheel['name']} @ file:///{line}" if wheel and is_unnamed else line)
    about_a_framework = list(filter(framework_named, lines))
    return _Parsed(
        about_a_framework, frozenset(others[False]), frozenset(others[True]), out_of_reach
    )


def main_files(root: Path) -> list[Path]:
    found = [path for path in _all_files(root) if path.name.lower() == "requirements.txt"]
    return sorted(found, key=lambda path: len(path.parts))[:1]  # or requirements/requirements.txt


def other_files(root: Path) -> list[Path]:
    """The files beside requirements.txt, but for those of docs, tests and development."""
    main = main_files(root)
    others = [path for path in _all_files(root) if path not in main]
    return [path for path in others if not _words(path, root) & _OTHER_WORDS]


def file_named(root: Path, words: frozenset[str]) -> list[Path]:
    """One file, such as requirements-test.txt or tests/requirements.txt, if there is any."""
    others = [*root.glob("test*/requirements.txt"), *root.glob("*requirements.txt")]
    found = [path for path in _all_files(root) + others if _words(path, root) & words]
    return sorted(found, key=lambda path: len(_words(path, root)))[:1]


def _all_files(root: Path) -> list[Path]:
    """requirements*.txt and requirements/*.txt, in any letter case."""
    entries = sorted(
        entry for entry in root.iterdir() if entry.name.lower().startswith("requirements")
    )
    for folder in [entry for entry in entries if entry.name.lower() == "requirements"]:
        entries += sorted(folder.glob("*"))
    return [entry for entry in entries if entry.suffix.lower() == ".txt" and not entry.is_dir()]


def _name(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix().lower()


def _words(path: Path, root: Path) -> set[str]:
    return set(re.findall("[a-z]+", _name(path, root)))
