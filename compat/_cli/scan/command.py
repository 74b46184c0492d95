"""Run the scan: find the files, read them, link them, and report."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Iterator

from ..._errors import CompatRuntimeError, CompatValueError
from ..disk import real_path
from ..releases import index
from ..writing import LeftAlone, replace_file
from . import projects
from .files import Job, Scanned
from .jobs import Jobs, jobs_for
from .linking.dependencies import not_installed
from .linking.project import Project
from .processes import Result, tune_for_trees
from .report import fixes, formats
from .report.baseline import Baseline
from .report.findings import Edit, Extent, Failure, Finding, Outcome
from .rules.codes import OF_FAULTS
from .rules.rule import FAULT
from .store import Store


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
    outcome, with_accepted = _outcome(jobs, results, project, baselines, options)
    if not (options.fix or options.diff):
        return outcome._replace(fixable=_fixable(outcome.findings, project))
    fixed, failures = _fix(with_accepted, results, project, write=not options.diff)
    if fixed and not options.diff:  # what remains has moved, and may have changed
        results.update(_read(store, [job for job in every_job if job.path in fixed]))
        outcome, _ = _outcome(jobs, results, _linked(results, store), baselines, options)
    return outcome._replace(fixed=sum(fixed.values()), failures=outcome.failures + failures)


def _read(store: Store, jobs: list[Job]) -> dict[str, Result]:
    return dict(zip((job.path for job in jobs), store.results(jobs)))


def _linked(results: dict[str, Result], store: Store) -> Project:
    named = {
        real_path(path): result.summary if isinstance(result, Scanned) else None
        for path, result in results.items()
    }
    return Project(named, store.summaries)


def _outcome(
    jobs: Jobs,
    results: dict[str, Result],
    project: Project,
    baselines: dict[Path, Baseline],
    options: argparse.Namespace,
) -> tuple[Outcome, list[Finding]]:
    """What to report, and every finding with those that a baseline accepts."""
    files = {root: _files_read(project, own, results) for root, own in jobs.by_root.items()}
    judged = {root: projects.judged(project, files[root], with_deps=options.deps) for root in files}
    summaries = [file.summary for own in files.values() for file in own]
    failures = [*jobs.failures, *(each for each in results.values() if isinstance(each, Failure))]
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
        unaccepted, gone = _past_baseline(
            baseline, project, files[root], judged[root].findings, options
        )
        shown, stale = shown + unaccepted, stale + gone
    shown.sort(key=lambda finding: (not finding.in_package, not finding.at_import))

    extents = [extent for own in judged.values() for extent in own.extents]
    notes = list(dict.fromkeys([*jobs.notes, *_notes(extents)]))
    unlisted = sorted({module for summary in summaries for module in summary.unlisted})
    if unlisted:
        more = f", and {len(unlisted) - 3} more" if unlisted[3:] else ""
        shown_names = ", ".join(unlisted[:3]) + more
        notes.append(
            f"Uses of these were not checked, as the index lacks their contents: {shown_names}."
        )
    missing = not_installed(summaries) if options.deps else []
    if missing:
        notes.append(f"These are not installed here, and were not checked: {', '.join(missing)}.")
    outcome = Outcome(shown, list(dict.fromkeys(failures)), len(summaries), extents, notes)
    baselined = len(found) - sum(not finding.is_accepted for finding in shown)
    skipped = list(results.values()).count(None)
    has_baseline = any(baseline.counts for baseline in baselines.values())
    outcome = outcome._replace(skipped=skipped, baselined=baselined, stale=stale)
    return outcome._replace(has_baseline=has_baseline), found


def _files_read(
    project: Project, jobs: list[Job], results: dict[str, Result]
) -> list[projects.Done]:
    files = []
    for job in jobs:
        scanned, summary = results[job.path], project.summary(real_path(job.path))
        if isinstance(scanned, Scanned) and summary is not None:
            files.append(projects.Done(job, scanned, summary))
    return files


def _past_baseline(
    baseline: Baseline,
    project: Project,
    files: list[projects.Done],
    found: list[Finding],
    options: argparse.Namespace,
) -> tuple[list[Finding], int]:
    """The findings to show, and how many that the baseline accepts are gone."""
    if not (baseline.counts or options.write_baseline):
        return found, 0
    with_deps = options.deps and not options.paths
    unchecked = projects.Unchecked(project, files, baseline, with_deps=with_deps)
    if options.write_baseline:
        baseline.write([finding for finding in found if finding.severity == FAULT], unchecked)
    gone = baseline.counts - baseline.still_needed(found, unchecked)
    return baseline.unaccepted(found), sum(gone.values())


def _notes(extents: list[Extent]) -> Iterator[str]:
    for allowed in (each.allowed for each in extents):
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


def _fixable(findings: list[Finding], project: Project) -> int:
    """How many of the faults --fix would rewrite."""
    surroundings = fixes.Surroundings(project)
    paths = [real_path(finding.path) for finding in findings if finding.is_a_fault and finding.edit]
    return sum(map(surroundings.allow_the_import, paths))


def _fix(
    findings: list[Finding], results: dict[str, Result], project: Project, *, write: bool
) -> tuple[dict[str, int], list[Failure]]:
    """Write or print the fixes. Gives the number of gates by file, and the files left alone."""
    edits: dict[str, list[Edit]] = {}
    for each in findings:
        if each.edit:
            edits.setdefault(each.path, []).append(each.edit)
    surroundings = fixes.Surroundings(project)
    fixed, failures = {}, []
    for path, its_edits in edits.items():
        scanned = results[path]
        assert isinstance(scanned, Scanned) and scanned.plan  # an edit comes with a plan
        if not surroundings.allow_the_import(real_path(path)):
            continue
        try:
            rewrite = fixes.rewritten(path, scanned.plan, its_edits)
            if write:
                replace_file(path, rewrite.before, rewrite.after)
            else:
                sys.stdout.buffer.writelines(formats.as_diff(path, rewrite.before, rewrite.after))
            fixed[path] = rewrite.gates
        except LeftAlone as reason:
            failures.append(Failure(path, f"it was left alone: {reason}", "fixed"))
    return fixed, failures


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
