"""The generated index of releases: its file, and asking it about a name.

The file is xz-compressed text. The first line is JSON that lists each framework's releases. Every
other line is one module, class or function, then its facts, all separated by spaces:

    name         an attribute, whose own facts are on the line "<this one>.name"
    name=other   an attribute whose facts are on the line "other", or are unknown if that is empty
    /name        a submodule that can be imported; "=other" may follow here too
    <base        a base class
    (name        a keyword parameter
    (            it takes no other keywords
    *            it has no other attributes

A word such as "@3f" is a bit mask, in hexadecimal, of the releases that the facts after it hold in.
"""

from __future__ import annotations

import json
import lzma
import pkgutil
from bisect import bisect_left
from collections import defaultdict
from functools import lru_cache
from typing import Dict, Iterable, List, NamedTuple, Tuple

FILE_NAME = "index.xz"


class Release(NamedTuple):
    """A minor release. Its names are those of its newest patch."""

    wheels: dict[str, list[str]]  # each patch, oldest first, and the Pythons that have a wheel
    pins: list[str]  # what else must be pinned for it to work

    @property
    def version(self) -> str:
        return list(self.wheels)[-1]

    @property
    def minor(self) -> str:
        return self.version.rpartition(".")[0]


class Name(NamedTuple):
    """Something that code refers to. Its first `imported` parts are reached by importing."""

    dotted: str
    imported: int = 1
    keyword: str = ""

    @property
    def framework(self) -> str:
        return self.dotted.partition(".")[0]

    def __str__(self) -> str:
        return f"{self.dotted}({self.keyword}=)" if self.keyword else self.dotted


class Presence(NamedTuple):
    """Two bit masks over a framework's releases. Of a release in neither, nothing is known."""

    has: int
    lacks: int


# By framework and minor release: the release, and the facts of each module, class and function.
Contents = Dict[str, Dict[str, Tuple[Release, Dict[str, List[str]]]]]
_Places = Dict[str, int]  # the lines that a name leads to, each with the releases where it does


def releases(framework: str) -> list[Release]:
    """Oldest first. Bit N of a mask stands for the Nth."""
    return _load()[0][framework]


def selected(framework: str, mask: int) -> list[Release]:
    return [release for bit, release in enumerate(releases(framework)) if mask >> bit & 1]


@lru_cache(maxsize=None)
def bit_of(framework: str, version: str) -> int:
    """The mask of the version's minor release, or 0 if the index does not have that."""
    minor = ".".join(version.split(".")[:2])
    return sum(1 << bit for bit, each in enumerate(releases(framework)) if each.minor == minor)


def everything(framework: str) -> int:
    return (1 << len(releases(framework))) - 1


@lru_cache(maxsize=None)
def presence(name: Name) -> Presence:
    framework, *parts = name.dotted.split(".")
    places, has, lacks = {framework: everything(framework)}, everything(framework), 0
    for position, part in enumerate(parts, start=1):
        places, has, missing = _step(places, part, is_import=position < name.imported)
        lacks |= missing
    if name.keyword:
        has = _where(places, f"({name.keyword}")
        lacks |= _where(places, "(") & ~has
    return Presence(has, lacks)


def _step(places: _Places, part: str, *, is_import: bool) -> tuple[_Places, int, int]:
    """Where one more part of a name leads, the releases that have it, and those that lack it."""
    following: _Places = defaultdict(int)
    has = lacks = 0
    for key, mask in places.items():
        found = 0
        # An attribute hides a submodule of the same name, except from an import.
        for word in [f"/{part}"] if is_import else [part, f"/{part}"]:
            for target, where in _lookup(key, word, mask & ~found):
                following[target] |= where
                found |= where
        has |= found
        lacks |= _where({key: mask}, "*") & ~found
    return following, has, lacks


def _lookup(key: str, word: str, mask: int) -> Iterable[tuple[str, int]]:
    """The targets of an attribute, on a line or on those of its base classes."""
    facts = _facts(key)
    for target, where in facts.get(word, {}).items():
        if where & mask:
            yield target, where & mask
            mask &= ~where
    for base, where in facts.get("<", {}).items():
        if where & mask:
            yield from _lookup(base, word, where & mask)


def _where(places: _Places, word: str) -> int:
    found = 0
    for key, mask in places.items():
        found |= mask & sum(_facts(key).get(word, {}).values())
    return found


@lru_cache(maxsize=None)
def _facts(key: str) -> dict[str, _Places]:
    """One line, parsed on first use: for each word, where it leads."""
    lines = _load()[1]
    position = bisect_left(lines, f"{key} ")
    facts: dict[str, _Places] = {}
    if key and position < len(lines) and lines[position].startswith(f"{key} "):
        for fact, mask in _parsed(lines[position]):
            word, has_target, target = fact.replace("<", "<=", fact[0] == "<").partition("=")
            facts.setdefault(word, {})[target if has_target else f"{key}.{word.lstrip('/')}"] = mask
    return facts


def _parsed(line: str) -> Iterable[tuple[str, int]]:
    mask = 0
    for word in line.split(" ")[1:]:
        if word.startswith("@"):
            mask = int(word[1:], 16)
        else:
            yield word, mask


@lru_cache(maxsize=None)
def _load() -> tuple[dict[str, list[Release]], list[str]]:
    return _split(pkgutil.get_data(__name__, FILE_NAME) or b"")


def _split(data: bytes) -> tuple[dict[str, list[Release]], list[str]]:
    header, *lines = lzma.decompress(data).decode().split("\n")
    listed = {name: [Release(*each) for each in rows] for name, rows in json.loads(header).items()}
    return listed, lines


def unpacked(data: bytes) -> Contents:
    listed, lines = _split(data)
    contents: Contents = {
        framework: {release.minor: (release, defaultdict(list)) for release in each}
        for framework, each in listed.items()
    }
    for line in lines:
        key = line.partition(" ")[0]
        tables = [facts for _, facts in contents[key.partition(".")[0]].values()]
        for fact, mask in _parsed(line):
            for bit, facts in enumerate(tables):
                if mask >> bit & 1:
                    facts[key].append(fact)
    return contents


def packed(contents: Contents) -> bytes:
    header: dict[str, list[Release]] = {}
    masks: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for framework, by_minor in contents.items():
        minors = sorted(by_minor, key=lambda minor: [int(part) for part in minor.split(".")])
        header[framework] = [by_minor[minor][0] for minor in minors]
        for bit, minor in enumerate(minors):
            for key, facts in by_minor[minor][1].items():
                for fact in facts:
                    masks[key][fact] |= 1 << bit
    lines = []
    for key, by_fact in masks.items():
        words, last = [key], 0
        for mask, fact in sorted((mask, fact) for fact, mask in by_fact.items()):
            if mask != last:
                words.append(f"@{mask:x}")
            words.append(fact)
            last = mask
        lines.append(" ".join(words))
    text = "\n".join([json.dumps(header), *sorted(lines)])
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 9 | lzma.PRESET_EXTREME, "pb": 0}]
    filters[0]["dict_size"] = 2**24  # the preset's would take 64 MB to read
    return lzma.compress(text.encode(), filters=filters)
