"""The summaries of a project's files. Every question about the project is asked of these.

    summaries.files_with("pkg/amp.py", REFERS_TO, "_wrap")    # the files that mention `_wrap`

A summary is unpacked only when it is needed. A file that was not named is read only if its text has
the word that is asked for. So a scan of one file gets the same answers as a scan of them all,
without reading them all.

A file's *home* is the folder whose files may import it, which is usually the project's root.
"""

from __future__ import annotations

import os
import pickle
import zlib
from pathlib import Path, PurePath
from typing import Any, Callable, Dict, Iterable, List, NamedTuple, Optional

from ...disk import real_path, remembered
from ...project.files import python_files
from ...project.settings import project_of
from ..meaning import guesses, imports
from ..meaning.summary import LOADS, ModuleSummary, Use, keys_of
from ..syntax import documents

# After this many searches of the unread files, reading them all is cheaper than searching on.
_MAX_SEARCHES = 200


class Packed(NamedTuple):
    """A summary as it leaves a worker or the cache, with the keys that it is found by."""

    keys: tuple[str, ...]
    summary: bytes
    uses: bytes  # kept apart, since they are half of the bytes and no other file needs them


def packed(summary: ModuleSummary, uses: list[Use]) -> Packed:
    return Packed(tuple(set(keys_of(summary))), _pickled(summary), _pickled(uses))


def _pickled(value: object) -> bytes:
    return zlib.compress(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), level=1)


def _unpickled(data: bytes) -> Any:
    return pickle.loads(zlib.decompress(data))


# Given some files: the summary of each, or None for one that cannot be read.
Summarize = Callable[[List[str]], Dict[str, Optional[Packed]]]


@remembered
def home_of(folder: str) -> str:
    """The folder whose files may import those in this one, or use what they define."""
    root, path = project_of(Path(folder)).root, Path(folder)
    is_inside = root in [path, *path.parents] and "site-packages" not in path.parts
    if is_inside:
        return str(root)
    return imports.top_package(folder) or folder


def home(path: str) -> str:
    return home_of(os.path.dirname(path))


def from_home(path: str) -> PurePath:
    return PurePath(os.path.relpath(path, home(path)))


@remembered
def is_test(path: str) -> bool:
    return guesses.is_test(from_home(path))


class _Home:
    """The files under one home: those that are indexed, and the text of the others."""

    def __init__(self, folder: str) -> None:
        self.unindexed: dict[str, bytes | None] = dict.fromkeys(
            map(real_path, python_files(folder))
        )
        self.by_key: dict[str, list[str]] = {}
        self.searched: set[str] = set()


class ProjectSummaries:
    def __init__(self, named: dict[str, Packed | None], summarize: Summarize) -> None:
        self._packed: dict[str, Packed | None] = dict(named)
        self._summarize = summarize
        self._summaries: dict[str, ModuleSummary | None] = {}
        self._homes: dict[str, _Home] = {}

    def summary(self, path: str) -> ModuleSummary | None:
        """None for a file that cannot be read. If that file was named, its failure is reported."""
        if path not in self._summaries:
            real = path if path in self._packed or not path else real_path(path)
            if real and real not in self._packed:
                self._packed.update(self._summarize([real]))
            if real not in self._summaries:
                found = self._packed.get(real)
                self._summaries[real] = found and _unpickled(found.summary)
            self._summaries[path] = self._summaries[real]
        return self._summaries[path]

    def uses(self, summary: ModuleSummary) -> list[Use]:
        found = self._packed[summary.path]
        assert found is not None  # the summary came from it
        uses: list[Use] = _unpickled(found.uses)
        return uses

    def files_with(self, near: str, kind: str, word: str) -> list[str]:
        """The files in the home of `near` whose summary has the key `kind + word`.

        If the word is a path, the files' text is searched for its last part, such as `utils`,
        since that is what an import statement spells.
        """
        return self._index(near, os.path.basename(word)).get(kind + word, [])

    def summaries_with(self, near: str, kind: str, word: str) -> list[ModuleSummary]:
        """The summaries of `files_with`, and that of `near` itself.

        Tests are left out unless `near` is one. A test may call a private function with no guard,
        and that must not make the package's own code look unguarded.
        """
        paths = [
            path for path in self.files_with(near, kind, word) if is_test(near) or not is_test(path)
        ]
        return list(filter(None, map(self.summary, dict.fromkeys([near, *paths]))))

    def imported_names(self, near: str, framework: str) -> list[str]:
        """What the files in the home of `near` import from a framework."""
        keys = self._index(near, framework)
        return [key[len(LOADS) :] for key in keys if key.startswith(LOADS + framework)]

    def _index(self, near: str, word: str) -> dict[str, list[str]]:
        """The home's files by their keys, after reading every file whose text has the word."""
        folder = home(near)
        if folder not in self._homes:
            found = self._homes[folder] = _Home(folder)
            self._add(found, [path for path in found.unindexed if path in self._packed])
        found = self._homes[folder]
        if found.unindexed and word not in found.searched:
            found.searched.add(word)
            self._add(found, self._mentioning(found, word))
        return found.by_key

    def _mentioning(self, found: _Home, word: str) -> list[str]:
        if len(found.searched) > _MAX_SEARCHES or not word.isascii():
            return list(found.unindexed)
        for path, text in found.unindexed.items():
            if text is None:
                found.unindexed[path] = _bytes_of(path)
        needle = word.encode()
        # A notebook in UTF-16 starts with a zero byte. A search of its bytes would miss the word,
        # so it is always read.
        texts = found.unindexed.items()
        return [path for path, text in texts if text and (needle in text or b"\0" in text[:4])]

    def _add(self, found: _Home, paths: Iterable[str]) -> None:
        paths = list(paths)
        self._packed.update(self._summarize([path for path in paths if path not in self._packed]))
        for path in paths:
            del found.unindexed[path]
            summary = self._packed[path]
            for key in summary.keys if summary else ():
                found.by_key.setdefault(key, []).append(path)


def _bytes_of(path: str) -> bytes:
    try:
        return documents.read_bytes(path)
    except (OSError, ValueError):
        return b""
