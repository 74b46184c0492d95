"""Rewriting gates in a file's bytes, and leaving every other byte as it was."""

from __future__ import annotations

import codecs
import io
import os
import re
import tokenize
import warnings
from typing import NamedTuple

from ...project.files import is_copy_of_compat, python_files
from ...trees import decode_python
from ...writing import LeftAlone
from ..linking.project import ProjectSummaries, home
from ..meaning import imports
from ..meaning.summary import IMPORTS
from ..meaning.values import Foreign, Module
from ..syntax import documents
from .findings import Edit

# These run in an environment of their own, which has none of the project's dependencies.
_BUILD_SCRIPTS = ("setup.py", "noxfile.py", "toxfile.py", "hatch_build.py", "pdm_build.py")


class Plan(NamedTuple):
    """What is needed to apply a file's edits, once its tree is gone."""

    digest: bytes
    import_edit: Edit
    imported_at: tuple[int, int] | None  # where the file has `import compat` already


class Rewrite(NamedTuple):
    before: bytes
    after: bytes
    gates: int


def rewritten(path: str, plan: Plan, edits: list[Edit]) -> Rewrite:
    """The file's old and new bytes. Raises LeftAlone if the new ones would not be right."""
    try:
        before = documents.read_bytes(path)
    except (OSError, ValueError) as error:
        raise LeftAlone(str(error)) from None
    if documents.digest_of(before) != plan.digest:
        raise LeftAlone("it changed on disk after it was read")
    edits = _without_overlaps(edits)
    gates = len(edits)
    if plan.imported_at is None or plan.imported_at > edits[0].start:
        edits.insert(0, plan.import_edit)
    after = _applied(before, edits)
    try:
        text = decode_python(after)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise LeftAlone(f"the result would not compile: {error}") from None
    # An encoding with shift states may read the bytes around an edit differently afterwards.
    if text.encode() != _applied(decode_python(before).encode(), edits, "utf-8"):
        raise LeftAlone("its encoding cannot be edited in place")
    return Rewrite(before, after, gates)


def _without_overlaps(edits: list[Edit]) -> list[Edit]:
    """In order. Of two that overlap, the outer one stays."""
    kept: list[Edit] = []
    by_end = sorted(edits, key=lambda edit: edit.end, reverse=True)
    for edit in sorted(by_end, key=lambda edit: edit.start):
        if not kept or edit.start >= kept[-1].end:
            kept.append(edit)
    return kept


def _applied(data: bytes, edits: list[Edit], encoding: str = "") -> bytes:
    """Splice bytes. Encoding again would change some: cp932 has two codes for one sign."""
    encoding = (
        encoding or tokenize.detect_encoding(io.BytesIO(data.replace(b"\r", b"\n")).readline)[0]
    )
    line_ends = list(re.finditer(rb"\r\n?|\n", data))
    starts = [3 if encoding == "utf-8-sig" else 0, *(line_end.end() for line_end in line_ends)]
    newline = line_ends[0][0] if line_ends else b"\n"

    def offset(line: int, column: int) -> int:
        position = starts[line - 1]
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        while column > 0 and position < len(data):
            column -= len(decoder.decode(data[position : position + 1]))
            position += 1
        return position

    pieces, done = [], 0
    for edit in edits:
        pieces += [data[done : offset(*edit.start)], edit.text.encode().replace(b"\n", newline)]
        done = offset(*edit.end)
    return b"".join([*pieces, data[done:]])


class Surroundings:
    """Which files of a project must not import compat."""

    def __init__(self, project: ProjectSummaries) -> None:
        self._project = project
        self._build_files: dict[str, set[str]] = {}

    def allow_the_import(self, path: str) -> bool:
        folder = home(path)
        if folder not in self._build_files:
            self._build_files[folder] = self._run_by_builds(list(python_files(folder)))
        is_built = path in self._build_files[folder] or os.path.basename(path) in _BUILD_SCRIPTS
        return not is_built and not self._has_its_own_compat(path)

    def _has_its_own_compat(self, path: str) -> bool:
        """Whether `import compat` would find the project's module, or take that module's place."""
        folder = os.path.dirname(path)
        places = list(imports.roots_for(folder))
        if os.path.basename(path) == "__init__.py":  # `from . import compat` would then find ours
            places.append(folder)
        base = imports.base_of(path)
        importers = self._project.files_with(path, IMPORTS, base)
        for summary in filter(None, map(self._project.summary, importers)):
            if any(
                statement.name == "*" and statement.module == Module(base)
                for statement in summary.imports
            ):
                places.append(os.path.dirname(summary.path))  # a star import passes the name on
                if "compat" in summary.units[0].members and summary.path != path:
                    return True
        own = [os.path.join(place, "compat") for place in places]
        is_there = [
            base_path for base_path in own if imports.file_of(base_path) or os.path.isdir(base_path)
        ]
        return not all(map(is_copy_of_compat, is_there))

    def _run_by_builds(self, paths: list[str]) -> set[str]:
        """The build scripts, all that they import, and the files that they name, as for `exec`."""
        by_stem: dict[str, list[str]] = {}
        for path in paths:
            by_stem.setdefault(os.path.basename(imports.base_of(path)), []).append(path)
        pending = [path for path in paths if os.path.basename(path) in _BUILD_SCRIPTS]
        for script in list(pending):
            named = re.findall(rb"(\w+)\.py\b", documents.read_bytes(script))
            pending += [path for stem in named for path in by_stem.get(stem.decode(), [])]
        found = set()
        for path in pending:
            summary = None if path in found else self._project.summary(path)
            found.add(path)
            for statement in summary.imports if summary else []:
                if type(statement.module) is Module:
                    pending += _files_along(os.path.join(statement.module.base, statement.name))
                elif type(statement.module) is Foreign and os.path.basename(path) in _BUILD_SCRIPTS:
                    # The script may have put a folder of the project's on sys.path.
                    pending += by_stem.get(statement.module.path.partition(".")[0], [])
        return found


def _files_along(base: str) -> list[str]:
    """The module, and the packages around it."""
    base = base.rstrip(os.sep)
    parent = os.path.dirname(base)
    is_last = not imports.file_of(parent)
    return [*filter(None, [imports.file_of(base)]), *([] if is_last else _files_along(parent))]
