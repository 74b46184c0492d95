"""From text to PEP 440 versions and specifiers. `packaging` loads on first use."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Iterable

from .._errors import CompatTypeError, CompatValueError, quote, type_name

if TYPE_CHECKING:
    from packaging.version import Version as Pep440

_MAX_LENGTH = 256
# As in 2.3.0a0fb. Not after a dash, where HIP puts a commit's hash, such as a1b2c3.
_TAG_BEFORE_A_LABEL = r"(?<![a-z-])(?:alpha|beta|rc|a|b|c|dev|post)\d+(?=[a-z])"


def split_version(text: str) -> tuple[Pep440, str | None]:
    """The PEP 440 version with no local segment, and the vendor's label if there is one."""
    from packaging.version import InvalidVersion, Version

    _check_length(text)
    found = re.fullmatch(
        r"v?(\d+(\.\d+)*)((?:[._-]?[a-z0-9!])*)-?(?:\+(\S+))?", text.strip().lower(), re.ASCII
    )
    if found:
        release, has_minor, suffix, local = found.groups()
        # Vendors append labels with no "+" (2.0.0.nv23.05, 6.4.43482-0f2d60242). The version is
        # the longest run of whole segments that PEP 440 accepts, and the rest is the label.
        cuts = [0] + [separator.start() for separator in re.finditer("[._-]", suffix)]
        cuts = sorted(cuts + [tag.end() for tag in re.finditer(_TAG_BEFORE_A_LABEL, suffix)])
        for cut in [len(suffix), *reversed(cuts if has_minor else [])]:
            try:
                version = Version(release + suffix[:cut])
            except InvalidVersion:
                continue
            label = ".".join(filter(None, [suffix[cut:].lstrip("._-"), local]))
            return Version(version.public), label or None
    raise CompatValueError(f"{quote(text)} is not a version: write it like '2.1' or '2.1.0+cu121'")


def split_specifiers(spec: object) -> list[tuple[str, str]]:
    """The (operator, version text) of each clause in a specifier such as ">=2.1,<3"."""
    from packaging.specifiers import InvalidSpecifier, Specifier, SpecifierSet

    if not isinstance(spec, (str, Specifier, SpecifierSet)):
        raise CompatTypeError(f"a specifier is a string such as '>=2.1,<3', not {type_name(spec)}")
    _check_length(str(spec))
    try:
        clauses = [Specifier(clause) for clause in str(spec).split(",") if clause.strip()]
    except InvalidSpecifier:
        raise CompatValueError(
            f"{quote(spec)} is not a version specifier: write it like '>=2.1,<3' or '==2.4.*'"
        ) from None
    return [(clause.operator, clause.version) for clause in clauses]


def _check_length(text: str) -> None:
    if len(text) > _MAX_LENGTH:
        raise CompatValueError(f"{quote(text)} is over {_MAX_LENGTH} characters: not a version")


def split_requirement(text: str) -> tuple[str, str] | None:
    """The name and the specifier of a text such as "torch>=2.1". None for any other text."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    if not requirement.specifier or requirement.marker:
        return None
    return requirement.name, specifier_text(requirement.specifier)


def specifier_text(clauses: Iterable[object]) -> str:
    """A specifier as people write it, with the lower bound first."""
    return ",".join(sorted(map(str, clauses), key=lambda clause: (clause[0] in "<!", clause)))
