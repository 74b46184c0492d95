"""The releases that a project allows."""

from __future__ import annotations

import re
from typing import Iterable, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from ..._errors import CompatValueError, quote
from ..._versions.names import FRAMEWORKS, dashed
from . import index

_ONNXRUNTIME_BUILD = re.compile(r"onnxruntime-(gpu|training|directml|openvino|rocm|qnn|silicon)")


class Range(NamedTuple):
    framework: str
    alternatives: tuple[str, ...]  # specifiers. Several, if they are for different platforms

    def allows(self, version: str) -> bool:
        return any(SpecifierSet(each).contains(version, True) for each in self.alternatives)

    def has_lower_bound(self) -> bool:
        return all(re.search(r">|==|~=", each) for each in self.alternatives)

    def patches(self, release: index.Release) -> list[str]:
        return [version for version in release.wheels if self.allows(version)]

    def __str__(self) -> str:
        return " or ".join(self.framework + each for each in self.alternatives)


def read(requirements: Iterable[str], *, skip_others: bool = False) -> dict[str, Range]:
    """Each framework's range. Another package is an error, unless `skip_others`."""
    by_framework: dict[str, list[Requirement]] = {}
    for text in requirements:
        try:
            requirement = Requirement(text)
            SpecifierSet(str(requirement.specifier))
        except (InvalidRequirement, ValueError):
            raise CompatValueError(
                f"{quote(text)} is not a requirement: write it like 'torch>=2.1,<3'"
            ) from None
        name = _ONNXRUNTIME_BUILD.sub("onnxruntime", dashed(requirement.name))
        if name in FRAMEWORKS:
            by_framework.setdefault(name, []).append(requirement)
        elif not skip_others:
            raise CompatValueError(f"{quote(text)} is no range of {' or '.join(FRAMEWORKS)}")
    return {name: _range(name, each) for name, each in by_framework.items()}


def _range(framework: str, requirements: list[Requirement]) -> Range:
    """What holds on every platform, or else what holds on any."""
    everywhere = [_text(each) for each in requirements if each.marker is None]
    if everywhere:
        found = Range(framework, (",".join(dict.fromkeys(filter(None, everywhere))),))
    else:
        found = Range(framework, tuple(dict.fromkeys(map(_text, requirements))))
    known = index.releases(framework)
    if not any(map(found.patches, known)):
        raise CompatValueError(
            f"no known release meets {found}: the index has {known[0].minor} to {known[-1].minor}"
        )
    return found


def _text(requirement: Requirement) -> str:
    """With the lower bound first, and no local label, which the index does not have."""
    clauses = [str(clause).partition("+")[0] for clause in requirement.specifier]
    return ",".join(sorted(clauses, key=lambda clause: (clause[0] in "<!", clause)))


def described(framework: str, mask: int) -> str:
    """Such as "1.0 to 1.4 and 2.1"."""
    runs: list[list[str]] = []
    for bit, release in enumerate(index.releases(framework)):
        if mask >> bit & 1:
            if not bit or not mask >> (bit - 1) & 1:
                runs.append([])
            runs[-1].append(release.minor)
    return " and ".join(" to ".join(dict.fromkeys([run[0], run[-1]])) for run in runs)
