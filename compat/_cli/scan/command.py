"""Run the scan: find the files, read them, link them, and report."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from ..._errors import CompatRuntimeError, CompatValueError
from ..disk import real_path
from .first_pass.jobs import Jobs, jobs_for
from .first_pass.one_file import Job, Scanned
from .first_pass.processes import Result, tune_for_trees
from .first_pass.store import Store
from .linking.project import ProjectSummaries
from .report import formats
from .report.baseline import Baseline
from .report.findings import Outcome
from .rules.codes import OF_FAULTS
from .rules.rule import FAULT
from .second_pass.fixing import count_fixable, fix
from .second_pass.outcome import outcome_of


def run(options: argparse.Namespace) -> int:
    """The exit status: 2 if anything went unscanned or unfixed, else 1 with a fault, else 0."""
    _check(options)
    # GitHub reads UTF-8, whatever the console's code page is.
    encoding = "utf-8" if options.format == "github" else None
    sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    jobs, store = jobs_for(options), Store(is_cached=not options.no_cache)
    tune_for_trees()
    outcome = _scan_and_fix(jobs, store, options)
    store.save()
    _print(outcome, jobs, options)
    return 2 if outcome.failures else int(any(finding.is_a_fault for finding in outcome.findings))


def _check(options: argparse.Namespace) -> None:
    if options.diff and options.format != "text":
        raise CompatValueError("--diff prints a diff, so it takes no --format")
    if options.write_baseline and (options.fix or options.diff):
        raise CompatValueError("--write-baseline is not allowed with --fix or --diff: fix first")
    if (options.fix or options.diff) and sys.version_info < (3, 8):
        raise CompatRuntimeError(
            "--fix and --diff need Python 3.8 or later, which tells where code ends"
        )


def _scan_and_fix(jobs: Jobs, store: Store, options: argparse.Namespace) -> Outcome:
    baselines = {root: Baseline(root) for root in jobs.by_root}
    every_job = [job for own_jobs in jobs.by_root.values() for job in own_jobs]
    results = _read(store, every_job)
    store.save()  # now, as this takes memory too, and Ctrl-C should not lose the work so far
    project = _linked(results, store)
    outcome, with_accepted = outcome_of(jobs, results, project, baselines, options)
    if not (options.fix or options.diff):
        return outcome._replace(fixable=count_fixable(outcome.findings, project))
    fixed, failures = fix(with_accepted, results, project, write=not options.diff)
    if fixed and not options.diff:  # what remains has moved, and may have changed
        results.update(_read(store, [job for job in every_job if job.path in fixed]))
        outcome, _ = outcome_of(jobs, results, _linked(results, store), baselines, options)
    return outcome._replace(fixed=sum(fixed.values()), failures=outcome.failures + failures)


def _read(store: Store, jobs: list[Job]) -> dict[str, Result]:
    return dict(zip((job.path for job in jobs), store.results(jobs)))


def _linked(results: dict[str, Result], store: Store) -> ProjectSummaries:
    named = {
        real_path(path): result.summary if isinstance(result, Scanned) else None
        for path, result in results.items()
    }
    return ProjectSummaries(named, store.summaries)


def _print(outcome: Outcome, jobs: Jobs, options: argparse.Namespace) -> None:
    if options.format == "json":
        print(formats.as_json(outcome))
        return
    layout = formats.as_annotations if options.format == "github" else formats.as_text
    lines = list(layout([] if options.diff else outcome.findings, outcome.failures))
    listed = {code for own in jobs.by_root.values() for job in own for code in job.listed}
    has_suggestions = any(finding.severity != FAULT for finding in outcome.findings)
    with_suggestions = has_suggestions or not listed <= OF_FAULTS
    is_of_some_files = not all(map(_is_a_whole_package, options.paths))
    wording = formats.Wording(
        options.format, with_suggestions, options.deps, options.diff, is_of_some_files
    )
    lines += formats.summary(outcome, wording)
    print(*lines, sep="\n")


def _is_a_whole_package(path: str) -> bool:
    """Whether this is a folder, and no subpackage."""
    folder = Path(real_path(path))
    return folder.is_dir() and not (folder.parent / "__init__.py").exists()
