"""Comparing a project's findings with its baseline: which are new, and which entries can go.

An entry can go only if this scan has checked for it. A run on one file, or with a narrower range on
the command line, passes over findings that the project still has.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter

from ...._versions.names import FRAMEWORKS
from ...releases import ranges
from ..linking.dependencies import is_installed
from ..linking.project import ProjectSummaries
from ..report.baseline import Baseline, Key
from ..report.findings import Finding
from ..rules.rule import FAULT
from .one_project import ReadFile, judged

_ALL = sys.maxsize


def past_baseline(
    baseline: Baseline,
    project: ProjectSummaries,
    files: list[ReadFile],
    found: list[Finding],
    options: argparse.Namespace,
) -> tuple[list[Finding], int]:
    """The findings to show, and how many that the baseline accepts are gone."""
    if not (baseline.counts or options.write_baseline):
        return found, 0
    with_deps = options.deps and not options.paths
    unchecked = _Unchecked(project, files, baseline, with_deps=with_deps)
    if options.write_baseline:
        baseline.write([finding for finding in found if finding.severity == FAULT], unchecked)
    gone = baseline.counts - baseline.still_needed(found, unchecked)
    return baseline.unaccepted(found), sum(gone.values())


class _Unchecked:
    """Tells how many findings of a baseline's entry this scan may have passed over."""

    def __init__(
        self,
        project: ProjectSummaries,
        files: list[ReadFile],
        baseline: Baseline,
        *,
        with_deps: bool,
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
                self._baseline.key_of(finding) for finding in found if finding.is_about_a_use
            )
        return self._on_any_release
