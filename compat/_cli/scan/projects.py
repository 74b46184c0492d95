"""The findings of one project's files, and what its baseline makes of them."""

from __future__ import annotations

import os
import sys
from collections import Counter
from typing import NamedTuple

from ..._versions.names import FRAMEWORKS
from ..releases import ranges
from .files import Job, Scanned, failure_of
from .judging import Judge
from .linking.dependencies import is_installed
from .linking.project import Project
from .meaning.summary import ModuleSummary
from .report.baseline import Baseline, Key
from .report.findings import Extent, Failure, Finding

_ALL = sys.maxsize


class Done(NamedTuple):
    """A file that was read."""

    job: Job
    scanned: Scanned
    summary: ModuleSummary


class Judged(NamedTuple):
    findings: list[Finding]
    failures: list[Failure]
    extents: list[Extent]


def judged(project: Project, files: list[Done], *, with_deps: bool) -> Judged:
    if not files:
        return Judged([], [], [])
    judge, found = Judge(project, files[0].job.ranges), Judged([], [], [])
    for file in files:
        try:
            found.findings.extend(judge.findings(*file))
        except Exception as error:
            found.failures.append(failure_of(file.job.path, error))
    try:
        if with_deps:
            listed = frozenset(code for file in files for code in file.job.listed)
            job = files[0].job._replace(listed=listed, hidden=frozenset())
            found.findings.extend(
                judge.in_dependencies(job, {f.job.path: f.summary for f in files})
            )
        found.extents.extend(judge.extents.worked_out())
    except Exception as error:  # this belongs to no one file
        found.failures.append(failure_of(os.curdir, error))
    return found


class Unchecked:
    """Tells how many findings of a baseline's entry this scan may have passed over."""

    def __init__(
        self, project: Project, files: list[Done], baseline: Baseline, *, with_deps: bool
    ) -> None:
        self._project = project
        self._baseline = baseline
        self._files = files
        self._by_path = {baseline.path_of(file.job.path): file for file in files}
        self._with_deps = with_deps
        self._on_any_release: Counter[Key] | None = None

    def __call__(self, key: Key) -> int:
        path, code, name = key
        file = self._by_path.get(path)
        if path.startswith("<"):  # a dependency's module
            is_followed = self._with_deps and is_installed(path[1:].rstrip(">").partition(".")[0])
            if not (is_followed and any(code in file.job.listed for file in self._files)):
                return _ALL
        elif file is None or code not in file.job.listed:
            return _ALL
        framework = "onnxruntime" if "onnxruntime" in name else "torch"
        if self._is_the_projects_own(framework):
            return 0
        outside = file.scanned.outside_the_range.count((code, name)) if file else 0
        return outside + self._found_on_any_release()[key]

    def _is_the_projects_own(self, framework: str) -> bool:
        """Whether the range is one that the project has decided on, and that checks every code."""
        allowed = self._files[0].job.ranges.get(framework)
        is_declared = allowed is not None and allowed.source != ranges.COMMAND_LINE
        return bool(allowed and is_declared and allowed.has_lower_bound and allowed.releases)

    def _found_on_any_release(self) -> Counter[Key]:
        if self._on_any_release is None:
            widest = ranges.given([f"{framework}>=0" for framework in FRAMEWORKS], "")
            files = [file._replace(job=file.job._replace(ranges=widest)) for file in self._files]
            found = judged(self._project, files, with_deps=self._with_deps).findings
            self._on_any_release = Counter(
                self._baseline.key_of(each) for each in found if each.is_about_a_use
            )
        return self._on_any_release
