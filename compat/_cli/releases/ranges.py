"""The releases that a project allows."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import product
from typing import Iterable, NamedTuple, Tuple
from urllib.parse import unquote, urlparse

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ..._errors import CompatValueError, quote
from ..._versions.names import FRAMEWORKS, dashed
from ..._versions.parsing import specifier_text
from . import index
from .release_set import NOTHING, ReleaseSet, where

# The distributions that install the module onnxruntime. Others with such a name are plug-ins.
_ONNXRUNTIME_BUILD = re.compile(
    r"onnxruntime-(gpu|training(-cpu)?|directml|openvino|rocm|migraphx|cann|qnn|silicon|coreml)"
)
_LOWER_BOUND = re.compile(r">|==|~=")
_UPPER_BOUND = re.compile(r"<|==|~=|!=")
# pip once took `>=1.0.*`, and projects still have it.
_OLD_WILDCARD = re.compile(r"([<>~]=?\s*[\d.]*\d)\.\*")
# A container's or a nightly's version is no release. It has the names of the release that it heads.
_BUILD_SUFFIX = re.compile(r"(?<=\d)(\.?(a|b|rc|dev|post)\d|\+).*")
# pip takes `url; marker`, where the standard wants a space before the semicolon too.
_URL_BEFORE_A_MARKER = re.compile(r"(@\s*\S+?);(?=\s|\w+\s*[<>=!~])")
# The platforms that users install on, as markers see them. The index lists wheels for the first.
PLATFORMS = [
    {
        "sys_platform": name,
        "platform_system": system,
        "os_name": "nt" if system == "Windows" else "posix",
        "platform_machine": machine,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "extra": "",
    }
    for name, system, machines in [
        ("linux", "Linux", ["x86_64", "aarch64"]),
        ("darwin", "Darwin", ["x86_64", "arm64"]),
        ("win32", "Windows", ["AMD64"]),
    ]
    for machine in machines
]

COMMAND_LINE = "the command line"  # as a range's source


class Line(NamedTuple):
    """One requirement on a framework."""

    distribution: str
    specifier: str  # empty for a bare name
    marker: str

    @property
    def framework(self) -> str:
        return "onnxruntime" if self.distribution.startswith("onnxruntime") else self.distribution

    def applies(self, platform: dict[str, str], python: str) -> bool:
        """`python` is a version such as "3.11", which stands for its last patch, or "3.11.4"."""
        full_version = python if python.count(".") == 2 else f"{python}.99"
        versions = {"python_version": index.minor_of(python), "python_full_version": full_version}
        return not self.marker or Marker(self.marker).evaluate({**platform, **versions})


Lines = Tuple[Line, ...]  # those of one file or one extra, which all apply together


class Range(NamedTuple):
    framework: str
    lists: tuple[Lines, ...]  # any one of them may be what a user installs
    source: str  # where the range is declared, or "" if it is only assumed

    @property
    def alternatives(self) -> tuple[str, ...]:
        """Specifiers, of which a release must meet one."""
        return _alternatives(self.lists)

    @property
    def has_lower_bound(self) -> bool:
        return any(map(_LOWER_BOUND.search, self.alternatives))

    @property
    def releases(self) -> ReleaseSet:
        """The allowed releases that the index has."""
        return _releases(self)

    def allows(self, version: str) -> bool:
        return any(meets(version, specifier) for specifier in self.alternatives)

    def __str__(self) -> str:
        return " or ".join(self.framework + specifier for specifier in self.alternatives)


def assumed(framework: str) -> Range:
    """For a project that declares no range: the newest release, which a user would install."""
    newest = Line(framework, f"=={index.releases(framework)[-1].minor}.*", "")
    return Range(framework, ((newest,),), "")


def given(requirements: Iterable[str], source: str) -> dict[str, Range]:
    """The ranges in a flag or a setting. Each is a request, so one that is not met is an error."""
    lines = []
    for text in requirements:
        try:
            line = line_of(text)
        except ValueError:
            raise CompatValueError(
                f"{quote(text)} is not a requirement: write it like 'torch>=2.1,<3'"
            ) from None
        if line is None:
            raise CompatValueError(f"{quote(text)} is no range of {' or '.join(FRAMEWORKS)}")
        lines.append(line)
    found = {}
    for framework in dict.fromkeys(line.framework for line in lines):
        own = tuple(line for line in lines if line.framework == framework)
        found[framework] = Range(framework, (own,), source)
        if not found[framework].releases:
            raise CompatValueError(why_unknown(found[framework]))
    return found


def why_unknown(allowed: Range) -> str:
    known = index.releases(allowed.framework)
    return f"no known release meets {allowed}: the index has {known[0].minor} to {known[-1].minor}"


def framework_named(text: str) -> str:
    """The framework that a requirement is about, however wrong the rest of it is. Otherwise ""."""
    name = dashed(re.split(r"[^\w.-]", text.strip(), maxsplit=1)[0])
    if _ONNXRUNTIME_BUILD.fullmatch(name):
        return "onnxruntime"
    return name if name in FRAMEWORKS else ""


def line_of(text: str) -> Line | None:
    """None for another package. Raises a ValueError if the text is no requirement."""
    requirement = Requirement(_URL_BEFORE_A_MARKER.sub(r"\1 ;", _OLD_WILDCARD.sub(r"\1", text)))
    if not framework_named(text):
        return None
    specifier = specifier_text(requirement.specifier)
    if requirement.url:  # a wheel's name has its version in the second field
        fields = unquote(urlparse(requirement.url).path).rpartition("/")[2].split("-")
        specifier = f"=={fields[1]}" if fields[-1].endswith(".whl") and len(fields) > 4 else ""
    SpecifierSet(specifier)
    line = Line(dashed(requirement.name), specifier, str(requirement.marker or ""))
    is_plug_in = line.distribution == "onnxruntime-qnn" and not _meeting("onnxruntime", specifier)
    return None if is_plug_in else line  # from 2.0 that distribution has versions of its own


@lru_cache(maxsize=4096)
def _plain(specifier: str) -> SpecifierSet:
    return SpecifierSet(",".join(_BUILD_SUFFIX.sub("", clause) for clause in specifier.split(",")))


def meets(version: str, specifier: str) -> bool:
    """Whether a final release meets the specifier, whatever builds the specifier names."""
    return _plain(specifier).contains(version, prereleases=True)


@lru_cache(maxsize=None)
def _alternatives(lists: tuple[Lines, ...]) -> tuple[str, ...]:
    """What can be installed on any platform, by way of any extra or file."""
    found: list[str] = []
    for lines in lists:
        everywhere = [line.specifier for line in lines if not line.marker]
        somewhere = [line.specifier for line in lines if line.marker and line.specifier]
        if not somewhere or _escapes_the_marked_bounds(lines):
            # A marked line can then only narrow the range, or give the floor that it lacks.
            has_a_floor = any(map(_LOWER_BOUND.search, everywhere))
            somewhere = [""] if has_a_floor else [*somewhere, ""]
        found += [",".join(dict.fromkeys(filter(None, [own, *everywhere]))) for own in somewhere]
    bounded = tuple(dict.fromkeys(filter(None, found)))
    if "" not in found:
        return bounded
    # A bare name lifts every ceiling. It promises no release below the floors that stand beside it.
    with_floors = tuple(filter(_LOWER_BOUND.search, bounded))
    has_a_ceiling = any(map(_UPPER_BOUND.search, with_floors))
    return (*with_floors, "") if has_a_ceiling or not with_floors else with_floors


def _escapes_the_marked_bounds(lines: Lines) -> bool:
    """Whether some user gets the framework, and none of the bounds that have a marker."""
    wheels = [release.wheels for release in index.releases(lines[0].framework)]
    pythons = {python for patches in wheels for built in patches.values() for python in built}
    for platform, python in product(PLATFORMS, pythons):
        applying = [line for line in lines if line.applies(platform, python)]
        if applying and not any(line.marker and line.specifier for line in applying):
            return True
    return False


@lru_cache(maxsize=None)
def _releases(allowed: Range) -> ReleaseSet:
    bounded = unbounded = NOTHING
    for specifier in allowed.alternatives:
        if _LOWER_BOUND.search(specifier):
            bounded |= _meeting(allowed.framework, specifier)
        else:
            unbounded |= _meeting(allowed.framework, specifier)
    # An upper bound for one platform does not promise releases older than all the lower bounds.
    return bounded | (unbounded - bounded.before_first() if bounded else unbounded)


def _meeting(framework: str, specifier: str) -> ReleaseSet:
    found = where(framework, lambda version: meets(version, specifier))
    # Another distribution may have a patch that the index lacks, as onnxruntime-gpu has 1.20.2.
    for release in index.releases(framework):
        unlisted = [f"{release.minor}.{patch}" for patch in range(10)]
        is_listed = any(meets(patch, specifier) for patch in release.wheels)
        if not is_listed and any(meets(patch, specifier) for patch in unlisted):
            found |= where(framework, release.version.__eq__)
    return found
