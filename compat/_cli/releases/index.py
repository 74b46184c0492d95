"""The file format of the generated index of releases.

The file is xz-compressed text. The first line is JSON, which lists each framework's releases, and
the attribute names that differ between them. Every other line has the key of one module, class or
function, and then its facts, all separated by spaces:

    name         an attribute, whose own facts are on the line "<this key>.name"
    name=key     an attribute whose facts are on another line, or are unknown if the key is empty
    name=key()   an attribute that is an instance of that class
    .name        an attribute that only the instances of this class have
    /name        a submodule that can be imported; "=key" may follow here too
    -name        a submodule that importing the framework does not load
    ^name        a submodule whose attribute the package deletes
    +key         a module that this module imports as it loads
    <key         a base class
    >key         the class of a function's result; ">self" is that of its receiver
    (a,b=,*,c=   the parameters; "=" marks an optional one, "_" has no name, "*_" and "**" take any,
                 and those before a "/" take no keyword. A builtin's "d=_" may stand for a position.
                 "**:e:f" can use only e and f. It refuses others, or hands them to foreign code
    *            it has no other attributes
    ?            its instances make attributes on demand
    :            it refuses an assignment to an unknown attribute
    !            it is a stub that only raises
    ~            it is deprecated

A word such as "@3f" is a bit mask, in hexadecimal, of the minor releases that the facts after it
hold in. Bit 0 is the framework's oldest release.
"""

from __future__ import annotations

import json
import lzma
import pkgutil
import re
from bisect import bisect_left
from functools import lru_cache
from typing import Any, Dict, Iterator, List, NamedTuple

FILE_NAME = "index.xz"
_ALIAS = re.compile(r" (\w+=[\w.]+)(?= |$)")
Wheels = Dict[str, List[str]]  # each patch, oldest first, and the Pythons that have a Linux wheel


class Release(NamedTuple):
    """A minor release. Its facts are those of its newest patch."""

    wheels: Wheels
    pins: list[str]  # what else must be pinned for the release to work
    builds: dict[str, Wheels]  # those of other distributions, such as onnxruntime-gpu
    cannot_compile: list[str]  # the Pythons that have a wheel, and that torch.compile refuses

    @property
    def version(self) -> str:
        return list(self.wheels)[-1]

    @property
    def minor(self) -> str:
        return minor_of(self.version)


def minor_of(version: str) -> str:
    """The "2.4" of "2.4.1"."""
    return ".".join(version.split(".")[:2])


@lru_cache(maxsize=None)
def releases(framework: str) -> list[Release]:
    """The framework's minor releases, oldest first."""
    return [Release(*row) for row in _load()[0]["releases"][framework]]


def release_of(framework: str, version: str) -> Release | None:
    """The minor release that a version belongs to, if the index has it."""
    return next(
        (release for release in releases(framework) if release.minor == minor_of(version)), None
    )


@lru_cache(maxsize=None)
def varying_names() -> frozenset[str]:
    """The attribute names that come, go or change their parameters while their owner stays."""
    return frozenset(_load()[0]["varying"])


def facts_of(key: str) -> Iterator[tuple[str, int]]:
    """Each fact on the key's line, with its mask."""
    lines = _load()[1]
    position = bisect_left(lines, f"{key} ")
    if key and position < len(lines) and lines[position].startswith(f"{key} "):
        yield from facts_on(lines[position])


@lru_cache(maxsize=None)
def aliases() -> dict[str, list[str]]:
    """For each fact such as "name=key": the modules and classes that have it, in any release."""
    owners: dict[str, list[str]] = {}
    for line in _load()[1]:
        owner = line[: line.find(" ")]
        for fact in _ALIAS.findall(line):
            owners.setdefault(fact, []).append(owner)
    return owners


@lru_cache(maxsize=None)
def modules_named(last: str) -> list[str]:
    """The keys of the modules that have this name, with or without an underscore before it."""
    found = []
    for line in _packages():
        words = {*line.split(" ")} if last in line else set()
        package = line.partition(" ")[0]
        found += [f"{package}.{name}" for name in (last, f"_{last}") if f"/{name}" in words]
    return found


@lru_cache(maxsize=None)
def _packages() -> list[str]:
    return [line for line in _load()[1] if " /" in line]


def facts_on(line: str) -> Iterator[tuple[str, int]]:
    mask = 0
    for word in line.split(" ")[1:]:
        if word.startswith("@"):
            mask = int(word[1:], 16)
        else:
            yield word, mask


@lru_cache(maxsize=None)
def _load() -> tuple[dict[str, Any], list[str]]:
    return header_and_lines(pkgutil.get_data(__name__, FILE_NAME) or b"")


def header_and_lines(data: bytes) -> tuple[dict[str, Any], list[str]]:
    header, *lines = lzma.decompress(data).decode().split("\n")
    return json.loads(header), lines
