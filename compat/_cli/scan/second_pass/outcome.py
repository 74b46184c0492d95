"""Putting together what a scan reports, for all the projects that its paths lead to."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Iterator

from ...._errors import CompatValueError
from ...disk import real_path
from ...releases import index
from ..first_pass.jobs import Jobs
from ..first_pass.one_file import Job, Scanned
from ..first_pass.processes import Result
from ..linking.dependencies import not_installed
from ..linking.project import ProjectSummaries
from ..meaning.summary import ModuleSummary
from ..report.baseline import Baseline
from ..report.findings import Extent, Failure, Finding, Outcome
from . import one_project
from .accounts import past_baseline

_MODULES_NAMED = 3  # in a note


def outcome_of(
    jobs: Jobs,
    results: dict[str, Result],
    project: ProjectSummaries,
    baselines: dict[Path, Baseline],
    options: argparse.Namespace,
) -> tuple[Outcome, list[Finding]]:
    """What to report, and every finding with those that a baseline accepts."""
    files = {root: _files_read(project, own, results) for root, own in jobs.by_root.items()}
    judged = {
        root: one_project.judged(project, files[root], with_deps=options.deps) for root in files
    }
    summaries = [file.summary for own in files.values() for file in own]
    failures = [
        *jobs.failures,
        *(result for result in results.values() if isinstance(result, Failure)),
    ]
    failures += [failure for own in judged.values() for failure in own.failures]
    if not (summaries or failures or jobs.has_excluded):
        failures.append(Failure(" ".join(options.paths) or ".", "no Python file is left to scan"))
    if options.write_baseline and failures:
        path, message, _ = failures[0]
        raise CompatValueError(f"no baseline was written: {path}: {message}")

    found = [finding for own in judged.values() for finding in own.findings]
    shown: list[Finding] = []
    stale = 0
    for root, baseline in baselines.items():
        unaccepted, gone = past_baseline(
            baseline, project, files[root], judged[root].findings, options
        )
        shown, stale = shown + unaccepted, stale + gone
    shown.sort(key=lambda finding: (not finding.in_package, not finding.at_import))

    extents = [extent for own in judged.values() for extent in own.extents]
    notes = [*jobs.notes, *_notes(extents), *_about_unchecked(summaries, with_deps=options.deps)]
    notes = list(dict.fromkeys(notes))
    outcome = Outcome(shown, list(dict.fromkeys(failures)), len(summaries), extents, notes)
    baselined = len(found) - sum(not finding.is_accepted for finding in shown)
    skipped = list(results.values()).count(None)
    has_baseline = any(baseline.counts for baseline in baselines.values())
    outcome = outcome._replace(skipped=skipped, baselined=baselined, stale=stale)
    return outcome._replace(has_baseline=has_baseline), found


def _files_read(
    project: ProjectSummaries, jobs: list[Job], results: dict[str, Result]
) -> list[one_project.ReadFile]:
    files = []
    for job in jobs:
        scanned, summary = results[job.path], project.summary(real_path(job.path))
        if isinstance(scanned, Scanned) and summary is not None:
            files.append(one_project.ReadFile(job, scanned, summary))
    return files


def _notes(extents: list[Extent]) -> Iterator[str]:
    for allowed in (extent.allowed for extent in extents):
        framework = allowed.framework
        example = f'--requires "{framework}>={"2.1" if framework == "torch" else "1.16"}"'
        if not allowed.source:
            newest = index.releases(framework)[-1].minor
            yield (
                f"No range of {framework} was found, so names were checked against the newest "
                f"release alone, {newest}. Give one with {example}, or in pyproject.toml."
            )
        elif allowed.releases and not allowed.has_lower_bound:
            yield (
                f"{allowed} in {allowed.source} has no lower bound, so no name was checked for "
                f"being too new. Give one with {example}."
            )


def _about_unchecked(summaries: list[ModuleSummary], *, with_deps: bool) -> Iterator[str]:
    unlisted = sorted({module for summary in summaries for module in summary.unlisted})
    if unlisted:
        names = ", ".join(unlisted[:_MODULES_NAMED])
        if len(unlisted) > _MODULES_NAMED:
            names += f", and {len(unlisted) - _MODULES_NAMED} more"
        yield f"Uses of these were not checked, as the index lacks their contents: {names}."
    missing = not_installed(summaries) if with_deps else []
    if missing:
        yield f"These are not installed here, and were not checked: {', '.join(missing)}."
