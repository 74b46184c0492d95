"""From the command's flags and paths to the files to scan, each with its project's settings."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import NamedTuple

from ...._errors import CompatValueError
from ...disk import real_path, remembered
from ...project import files
from ...project.declared import Declared, declared_ranges
from ...project.settings import Project, project_of
from ...releases.ranges import why_unknown
from ..report.findings import Failure
from ..rules import codes
from .one_file import Job


class Jobs(NamedTuple):
    by_root: dict[Path, list[Job]]  # each file once, however many of the paths lead to it
    failures: list[Failure]
    notes: list[str]
    has_excluded: bool  # the user's own exclusions left out something under a path that was named


def jobs_for(options: argparse.Namespace) -> Jobs:
    found = Jobs({}, [], [], False)
    declared: dict[Path, Declared] = {}
    seen: set[str] = set()
    has_excluded = False
    for given in options.paths or [os.curdir]:
        paths, left_out = _files_at(given, options, found.failures)
        has_excluded |= left_out and os.path.abspath(given) != os.getcwd()
        for path in paths:
            project = _project_at(path)
            if project.root not in declared:
                declared[project.root] = _checked_ranges(project, options, found.notes)
            if real_path(path) not in seen:
                seen.add(real_path(path))
                job = _job(path, project, declared[project.root], options)
                found.by_root.setdefault(project.root, []).append(job)
    return found._replace(has_excluded=has_excluded)


@remembered
def _project_at(path: str) -> Project:
    """A file's own project, so that it gets one answer however it was named."""
    real = Path(real_path(path)) if os.path.exists(path) else Path(path).absolute()
    return project_of(real if real.is_dir() else real.parent)


def _files_at(
    given: str, options: argparse.Namespace, failures: list[Failure]
) -> tuple[list[str], bool]:
    """The files that a path stands for, and whether an exclusion left any out."""
    outer = _project_at(given)
    excluded = []

    def is_excluded(path: str) -> bool:
        def by(project: Project) -> bool:
            globs = options.exclude or project.table.get("exclude", [])
            return bool(globs) and files.matches(path, project.root, globs)

        # A folder is not asked for its own settings, which may be why it is excluded.
        answer = by(outer) or (os.path.isfile(path) and by(_project_at(path)))
        excluded.append(answer)
        return answer

    def on_error(error: OSError) -> None:
        failures.append(Failure(error.filename, str(error.strerror)))

    if is_excluded(given):
        return [], True
    if not os.path.isdir(given):  # a file that is named is scanned, whatever its name ends in
        return [os.path.normpath(given)], False
    failed_before = len(failures)
    paths = list(files.python_files(given, is_excluded, on_error))
    if not paths and not any(excluded) and len(failures) == failed_before:
        failures.append(Failure(given, "it holds no Python file"))
    return paths, any(excluded)


def _job(path: str, project: Project, declared: Declared, options: argparse.Namespace) -> Job:
    selected = _selected(project, options)
    listed = selected or set(codes.CODES if options.suggest else codes.OF_FAULTS)
    ignored = codes.named(project.table.get("ignore", []))  # checked even where a flag overrides it
    listed -= codes.named(options.ignore or []) or ignored
    hidden: set[str] = set()
    for glob, prefixes in project.per_file_ignores.items():
        ignored_here = codes.named(prefixes)
        if files.matches(path, project.root, [glob]):
            hidden |= ignored_here
    suggests = bool(options.suggest or selected)
    return Job(path, frozenset(listed - hidden), declared.ranges, suggests, frozenset(hidden))


def _selected(project: Project, options: argparse.Namespace) -> set[str]:
    in_table = codes.named(project.table.get("select", []))
    return codes.named(options.select or []) or in_table


def _checked_ranges(project: Project, options: argparse.Namespace, notes: list[str]) -> Declared:
    """The project's ranges. A check that they rule out gets a note, or an error if selected."""
    declared = declared_ranges(project, options.requires)
    notes += declared.unread
    allowed = list(declared.ranges.values())
    for declared_range in allowed:
        if not declared_range.releases:
            notes.append(f"Names were not checked, since {why_unknown(declared_range)}.")
    selected = options.select or project.table.get("select", [])
    by_name = {prefix.strip().upper() for given in selected for prefix in given.split(",")}
    if "CP301" in by_name and not any(
        declared_range.has_lower_bound and declared_range.releases for declared_range in allowed
    ):
        raise CompatValueError(
            "CP301 needs a range with a lower bound that the index has, and the project at "
            f'{project.root} declares none: pass one, like --requires "torch>=2.1"'
        )
    return declared
