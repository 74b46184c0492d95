"""The summaries of a project's files, each made when it is first needed.

A scan of the whole project has them all at hand. A scan of one file reads only those that matter to
that file, and so gives the same answer.
"""

from __future__ import annotations

import os
import re
import tokenize
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path, PurePath
from typing import Callable, Iterator

from ...project.files import python_files
from ...project.settings import project_of
from ...releases.history import Name
from ..syntax import documents
from . import guesses, imports
from .statements import read_module
from .summary import ModuleSummary
from .values import Module

# What reading a file that is damaged, or is not Python, may raise.
READING_ERRORS = (
    documents.NotPython,
    tokenize.TokenError,
    LookupError,
    MemoryError,
    OSError,
    RecursionError,
    SyntaxError,
    ValueError,
)
TextTest = Callable[[str, str], object]  # given a file's path and its text


class Modules:
    def __init__(self, summaries: list[ModuleSummary]) -> None:
        self._scanned = {each.path: each for each in summaries}
        self._summaries: dict[str, ModuleSummary | None] = dict(self._scanned)
        self._homes: dict[str, str] = {}
        self._by_key: dict[str, list[str]] = {}  # the scanned files, under each of `_keys_of`
        self._unscanned: dict[str, list[str]] = {}  # by home
        self._sources: dict[str, bytes] = {}  # of the files that were not scanned
        self._is_test: dict[str, bool] = {}

    def summary(self, path: str) -> ModuleSummary | None:
        """None for a file that cannot be read. Its own scan says why."""
        path = os.path.realpath(path) if path and path not in self._summaries else path
        if path not in self._summaries:
            try:
                self._summaries[path] = read_module(documents.read(path)).summary
            except READING_ERRORS:
                self._summaries[path] = None
        return self._summaries[path]

    def home(self, path: str) -> str:
        """The folder whose files may import this one, or use what it defines."""
        folder = os.path.dirname(path)
        if folder not in self._homes:
            root = project_of(Path(folder)).root
            is_inside = root in Path(path).parents and "site-packages" not in Path(path).parts
            self._homes[folder] = str(root) if is_inside else imports.top_package(folder) or folder
        return self._homes[folder]

    def is_test(self, path: str) -> bool:
        if path not in self._is_test:
            self._is_test[path] = guesses.is_test(PurePath(os.path.relpath(path, self.home(path))))
        return self._is_test[path]

    def deciding(self, path: str, summaries: Iterator[ModuleSummary]) -> Iterator[ModuleSummary]:
        """Those that have a say about the file. What a test does decides nothing for a package."""
        return (each for each in summaries if self.is_test(path) or not self.is_test(each.path))

    def matching(self, near: str, word: str, pattern: str = r"\b{}\b") -> Iterator[ModuleSummary]:
        """The summaries of the files, in the project of `near`, that may have to do with a word.

        A file that was not scanned is read as code only if its text has the word in the pattern.
        """
        expression = pattern.format(re.escape(word))
        unscanned = self._unscanned_with(near, word, lambda path, text: re.search(expression, text))
        return self._candidates(near, word, unscanned)

    def importing(self, path: str) -> Iterator[ModuleSummary]:
        """The summaries of the files that may import this one."""
        base = imports.base_of(path)
        may_import = partial(imports.may_import, base)
        unscanned = self._unscanned_with(path, os.path.basename(base), may_import)
        return self._candidates(path, base, unscanned)

    def _candidates(self, near: str, key: str, unscanned: Iterator[str]) -> Iterator[ModuleSummary]:
        """The nearest files come first, since they are the likeliest to settle a question."""
        home = self.home(near)
        scanned = (path for path in self._scanned_with(key) if path.startswith(home + os.sep))
        paths = chain([near], scanned, unscanned)
        seen = set()
        for path in paths:
            summary = None if path in seen else self.summary(path)
            seen.add(path)
            if summary is not None:
                yield summary

    def _scanned_with(self, key: str) -> list[str]:
        if not self._by_key:
            for summary in self._scanned.values():
                for each in _keys_of(summary):
                    self._by_key.setdefault(each, []).append(summary.path)
        return self._by_key.get(key, [])

    def _unscanned_with(self, near: str, word: str, may_matter: TextTest) -> Iterator[str]:
        """Searching a file's text is a hundred times as fast as reading it as code."""
        home = self.home(near)
        if home not in self._unscanned:
            self._unscanned[home] = [p for p in python_files(home) if p not in self._scanned]
        paths = self._unscanned[home]
        packages = [str(each / "__init__.py") for each in Path(near).parents] if paths else []
        packages = [path for path in packages if path in paths]
        needle = word.encode()
        for path in chain(packages, paths):
            data = self._bytes_of(path)
            if needle in data and may_matter(path, data.decode(errors="replace")):
                yield path

    def _bytes_of(self, path: str) -> bytes:
        if path not in self._sources:
            try:
                self._sources[path] = documents.read_bytes(path)
            except (OSError, ValueError):
                self._sources[path] = b""
        return self._sources[path]


def _keys_of(summary: ModuleSummary) -> set[str]:
    """Each word by which `matching` may be asked for this file, and each module that it imports."""
    keys = {*summary.references, *summary.stored}
    keys.update(name.rpartition(".")[2] for name in summary.patched)
    for unit in summary.units:
        if unit.is_class:
            keys.update(unit.members, unit.attributes)
    for each in summary.imports:
        keys.add(each.name)
        if type(each.module) is Name:
            keys.update(each.module.parts)
        elif type(each.module) is Module:
            keys.add(os.path.join(each.module.base, each.name))
            keys.update(_with_folders_above(each.module.base))
    return keys


@lru_cache(maxsize=None)
def _with_folders_above(base: str) -> list[str]:
    """Importing a module loads each package around it too."""
    return [base, *map(str, PurePath(base).parents)]
