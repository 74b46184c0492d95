"""The range of each framework that a project declares, and what its tests need."""

from __future__ import annotations

from itertools import chain
from pathlib import Path
from typing import Iterator, List, NamedTuple, Tuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ..._errors import CompatValueError, quote
from ..._versions.names import FRAMEWORKS, dashed
from ..releases import ranges
from ..releases.matrix_formats import TestRequirements
from ..releases.ranges import Line, Range
from . import requirement_files
from .metadata import metadata_of
from .settings import Project, table_at

# The lists of requirements in one place, each after the name of its source.
Declarations = List[Tuple[str, List[str]]]


class Declared(NamedTuple):
    ranges: dict[str, Range]
    unread: list[str]  # a sentence for each file or line that might have held another range


def declared_ranges(project: Project, flags: list[str] | None) -> Declared:
    """Each framework's range, from the first place that names the framework.

    What cannot be read is an error, unless a better place has given a range.
    """
    found = Declared({}, [])
    if "requires" in project.table:
        found.ranges.update(ranges.given(project.table["requires"], "[tool.tensor-compat]"))
    found.ranges.update(ranges.given(flags or [], ranges.COMMAND_LINE))
    had_a_range = bool(found.ranges)
    unfetched: list[str] = []
    try:
        for declarations in _declarations(project):
            for framework in FRAMEWORKS:
                if framework not in found.ranges:
                    found.ranges.update(_range_in(declarations, framework))
            if not had_a_range:
                unfetched += _out_of_reach(declarations)
            had_a_range = bool(found.ranges)
        if unfetched and not found.ranges:
            raise ValueError(f"{unfetched[0]} cannot be fetched")
    except ValueError as error:
        if not found.ranges:
            way_out = 'Mend that, or pass a range such as "torch>=2.1", to the scan with --requires'
            raise CompatValueError(f"no range could be read: {error}. {way_out}") from None
        found.unread.append(f"No further range could be read: {error}.")
    for name in dict.fromkeys(unfetched):
        found.unread.append(f"{name} cannot be fetched, so any bound in it was not counted.")
    return found


def _out_of_reach(declarations: Declarations) -> list[str]:
    mark = requirement_files.OUT_OF_REACH
    return [
        text[len(mark) :] for _, texts in declarations for text in texts if text.startswith(mark)
    ]


def _declarations(project: Project) -> Iterator[Declarations]:
    """In order. Each is read only when its turn comes."""
    metadata = []
    for declared in metadata_of(project):
        metadata.append(declared)
        yield [(declared.source, texts) for texts in declared.dependencies]
    root = project.root
    for files in (requirement_files.main_files(root), requirement_files.other_files(root)):
        yield [(_shown(path, root), requirement_files.requirements_in(path)) for path in files]
    yield [
        (f"the extra {name} in {declared.source}", texts)
        for declared in metadata
        for name, texts in declared.extras.items()
    ]


def _range_in(declarations: Declarations, framework: str) -> dict[str, Range]:
    """The union of the place's lists, if any of them names the framework."""
    lists = [(source, _lines(texts, framework, source)) for source, texts in declarations]
    sources = ", ".join(dict.fromkeys(source for source, lines in lists if lines))
    alternatives = tuple(dict.fromkeys(lines for _, lines in lists if lines))
    return {framework: Range(framework, alternatives, sources)} if alternatives else {}


def _lines(texts: list[str], framework: str, source: str) -> tuple[Line, ...]:
    """The requirements on the framework. Those of other packages are not even parsed."""
    lines = []
    for text in texts:
        try:
            lines.append(
                ranges.line_of(text) if ranges.framework_named(text) == framework else None
            )
        except ValueError:
            raise ValueError(f"{quote(text)} in {source} is no requirement") from None
    return tuple(filter(None, lines))


def _shown(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix()


def requires_python(project: Project) -> str:
    specifier = next(
        filter(None, (metadata.requires_python for metadata in metadata_of(project))), ""
    )
    try:
        list(map(SpecifierSet, specifier.split("||")))
    except InvalidSpecifier:
        raise CompatValueError(f"requires-python {quote(specifier)} is no specifier") from None
    return specifier


def test_requirements(project: Project, extras: list[str], groups: list[str]) -> TestRequirements:
    """The named extras and groups. With none, those that the project has for its tests."""
    all_extras = list(chain.from_iterable(metadata.extras for metadata in metadata_of(project)))
    all_groups = list(table_at(project.pyproject, "dependency-groups"))
    if extras or groups:
        # A setup.py may compute extras that cannot be read here.
        if not (project.root / "setup.py").exists():
            _check_names("extra", extras, all_extras)
        _check_names("dependency group", groups, all_groups)
        return _with_own_requirements(project, extras, groups, [])
    for words in (requirement_files.TEST_WORDS, requirement_files.DEVELOPMENT_WORDS):
        extras = [name for name in dict.fromkeys(all_extras) if name.lower() in words]
        groups = [name for name in all_groups if name.lower() in words]
        files = [] if extras or groups else requirement_files.file_named(project.root, words)
        if extras or groups or files:
            break
    return _with_own_requirements(project, extras, groups, files)


def _with_own_requirements(
    project: Project, extras: list[str], groups: list[str], files: list[Path]
) -> TestRequirements:
    """A project with no packaging cannot be installed, so its requirements.txt is."""
    has_a_table = any(key in project.pyproject for key in ("project", "build-system"))
    has_a_table = has_a_table or bool(table_at(project.pyproject, "tool", "poetry"))
    is_packaged = has_a_table or (project.root / "setup.py").is_file()
    if not is_packaged:
        files = [*requirement_files.main_files(project.root), *files]
    shown = [_shown(path, project.root) for path in files]
    return TestRequirements(extras, _contents(project, groups), shown, is_packaged)


def _contents(project: Project, groups: list[str]) -> dict[str, list[str]]:
    """The requirements of each dependency group, with those of the groups that it includes."""
    table = table_at(project.pyproject, "dependency-groups")
    entries = {dashed(name): entry for name, entry in table.items()}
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
