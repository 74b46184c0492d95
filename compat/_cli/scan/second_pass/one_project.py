"""The findings of one project's files."""

from __future__ import annotations

import os
from typing import NamedTuple

from ..first_pass.one_file import Job, Scanned, failure_of
from ..linking.project import ProjectSummaries
from ..meaning.summary import ModuleSummary
from ..report.findings import Extent, Failure, Finding
from .judging import Judge


class ReadFile(NamedTuple):
    """A file that was read."""

    job: Job
    scanned: Scanned
    summary: ModuleSummary


class Judged(NamedTuple):
    findings: list[Finding]
    failures: list[Failure]
    extents: list[Extent]


def judged(project: ProjectSummaries, files: list[ReadFile], *, with_deps: bool) -> Judged:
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
