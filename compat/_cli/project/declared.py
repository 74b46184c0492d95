"""The range of each framework that a project declares, and what its tests need."""

from __future__ import annotations

from itertools import chain
from pathlib import Path
from typing import Iterator, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ..._errors import CompatValueError, quote
from ..._versions.names import FRAMEWORKS, dashed
from ..releases import ranges
from ..releases.matrix_formats import TestRequirements
from ..releases.ranges import Line, Range
from . import requirement_files
from .metadata import Metadata, metadata_of
from .settings import Project, table_at

_TEST_NAMES = ("test", "tests", "testing")


class Declared(NamedTuple):
    ranges: dict[str, Range]
    unread: list[str]  # a sentence for each file or line that might have held a range


def declared_ranges(project: Project, flags: list[str] | None) -> Declared:
    """Each framework's range, from the first place that names the framework."""
    found = Declared({}, [])
    if "requires" in project.table:
        found.ranges.update(ranges.given(project.table["requires"], "[tool.tensor-compat]"))
    found.ranges.update(ranges.given(flags or [], "the command line"))
    for lists in _places(project, found.unread):
        lines = {source: _lines(texts, source, found.unread) for source, texts in lists.items()}
        for framework in FRAMEWORKS:
            own = {source: _about(framework, each) for source, each in lines.items()}
            own = {source: each for source, each in own.items() if each}
            if own and framework not in found.ranges:
                found.ranges[framework] = Range(framework, tuple(own.values()), ", ".join(own))
    return found


def _places(project: Project, unread: list[str]) -> Iterator[dict[str, list[str]]]:
    """Each place in order, as its lists of requirements by the name of their source."""
    metadata = _readable_metadata(project, unread)
    yield from ({each.source: each.dependencies} for each in metadata)
    root = project.root
    for files in (requirement_files.main_files(root), requirement_files.other_files(root)):
        yield {_shown(path, root): requirement_files.requirements_in(path) for path in files}
    yield {
        f"the extra {name} in {each.source}": texts
        for each in metadata
        for name, texts in each.extras.items()
    }


def _readable_metadata(project: Project, unread: list[str]) -> list[Metadata]:
    found: list[Metadata] = []
    try:
        found.extend(metadata_of(project))
    except CompatValueError as error:
        unread.append(f"No range could be read from {error}.")
    return found


def _lines(texts: list[str], source: str, unread: list[str]) -> list[Line]:
    """The requirements on a framework. Those of other packages are not even parsed."""
    lines = []
    for text in filter(ranges.framework_named, texts):
        try:
            lines.append(ranges.line_of(text))
        except ValueError:
            unread.append(f"No range could be read from {quote(text)} in {source}.")
    return [line for line in lines if line]


def _about(framework: str, lines: list[Line]) -> tuple[Line, ...]:
    return tuple(line for line in lines if line.framework == framework)


def _shown(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix()


def requires_python(project: Project) -> str:
    specifier = next(filter(None, (each.requires_python for each in metadata_of(project))), "")
    try:
        SpecifierSet(specifier)
    except InvalidSpecifier:
        raise CompatValueError(f"requires-python {quote(specifier)} is no specifier") from None
    return specifier


def test_requirements(project: Project, extras: list[str], groups: list[str]) -> TestRequirements:
    """The named extras and groups. With none, those that the project has for its tests."""
    all_extras = list(chain.from_iterable(each.extras for each in metadata_of(project)))
    all_groups = list(table_at(project.pyproject, "dependency-groups"))
    if extras or groups:
        # A setup.py may compute extras that cannot be read here.
        if not (project.root / "setup.py").exists():
            _check_names("extra", extras, all_extras)
        _check_names("dependency group", groups, all_groups)
        return TestRequirements(extras, _contents(project, groups), [])
    extras = [name for name in dict.fromkeys(all_extras) if name.lower() in _TEST_NAMES]
    groups = [name for name in all_groups if name.lower() in _TEST_NAMES]
    files = [] if extras or groups else requirement_files.test_files(project.root)
    shown = [_shown(path, project.root) for path in files]
    return TestRequirements(extras, _contents(project, groups), shown)


def _contents(project: Project, groups: list[str]) -> dict[str, list[str]]:
    """The requirements of each dependency group, with those of the groups that it includes."""
    table = table_at(project.pyproject, "dependency-groups")
    entries = {dashed(name): each for name, each in table.items()}
    found: dict[str, list[str]] = {}
    for group in groups:
        found[group], included = [], [dashed(group)]
        for name in included:
            if not isinstance(entries.get(name), list):
                raise CompatValueError(f"the dependency group {quote(name)} is missing, or no list")
            for entry in entries[name]:
                if not isinstance(entry, dict):
                    found[group].append(str(entry))
                elif dashed(str(entry.get("include-group"))) not in included:
                    included.append(dashed(str(entry.get("include-group"))))
    return found


def _check_names(kind: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if dashed(name) not in map(dashed, known):
            choices = ", ".join(known) or "none"
            raise CompatValueError(f"the project has no {kind} {quote(name)}: it has {choices}")
