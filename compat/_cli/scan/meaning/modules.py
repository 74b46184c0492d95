"""The summaries of a project's files, each made when it is first needed.

A scan of the whole project has them all at hand. A scan of one file reads only those that matter to
that file, and so gives the same answer.
"""

from __future__ import annotations

import os
import re
import tokenize
from pathlib import Path, PurePath
from typing import Iterator

from ...project.files import python_files
from ...project.settings import project_of
from ..syntax import documents
from . import guesses, imports
from .statements import read_module
from .summary import ModuleSummary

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


class Modules:
    def __init__(self, summaries: list[ModuleSummary]) -> None:
        self._summaries: dict[str, ModuleSummary | None] = {each.path: each for each in summaries}
        self._homes: dict[str, str] = {}
        self._sources: dict[str, dict[str, bytes]] = {}
        self._found: dict[tuple[str, str, str], list[str]] = {}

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
        return guesses.is_test(PurePath(os.path.relpath(path, self.home(path))))

    def matching(self, near: str, word: str, pattern: str = r"\b{}\b") -> Iterator[ModuleSummary]:
        """The summaries of the files, in the project of `near`, that have the word in the pattern.

        Searching the text is a hundred times as fast as reading it as code. The file `near` comes
        first, since it is the likeliest to settle a question.
        """
        key = self.home(near), word, pattern
        if key not in self._found:
            needle = word.encode()
            expression = re.compile(pattern.format(re.escape(word)).encode())
            sources = self.sources(key[0]).items()
            self._found[key] = [
                p for p, data in sources if needle in data and expression.search(data)
            ]
        others = [path for path in self._found[key] if path != near]
        return filter(None, map(self.summary, [near, *others]))

    def sources(self, home: str) -> dict[str, bytes]:
        """The bytes of each Python file in a folder, by its path."""
        if home not in self._sources:
            self._sources[home] = {}
            for path in python_files(home):
                try:
                    self._sources[home][path] = documents.read_bytes(path)
                except (OSError, ValueError):
                    continue
        return self._sources[home]
