"""Run the scan: find the files, read them, link them, and report."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Iterator

from ..._errors import CompatRuntimeError, CompatValueError
from ..releases import index
from ..writing import LeftAlone, replace_file
from .files import Job, Scanned, first_pass
from .jobs import Jobs, jobs_for
from .judging import Judge
from .meaning.dependencies import not_installed
from .meaning.modules import Modules
from .processes import Result, first_passes
from .report import fixes, formats
from .report.baseline import Baseline, Key
from .report.findings import Edit, Extent, Failure, Finding, Outcome
from .rules import codes

_ALONE = "That is for this code alone: --deps also checks what it imports."


def run(options: argparse.Namespace) -> int:
    """The exit status: 2 if anything went unscanned or unfixed, else 1 with a fault, else 0."""
    if (options.fix or options.diff) and sys.version_info < (3, 8):
        raise CompatRuntimeError(
            "--fix and --diff need Python 3.8 or later, which tells where code ends"
        )
    if options.diff and options.format != "text":
        raise CompatValueError("--diff prints a diff, so it takes no --format")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    jobs = jobs_for(options)
    baselines = {root: Baseline(root) for root in jobs.by_root}
    every_job = [job for each in jobs.by_root.values() for job in each]
    results = dict(zip((job.path for job in every_job), first_passes(every_job)))

    outcome, modules = _outcome(jobs, results, baselines, options)
    if options.fix or options.diff:
        fixed, failures = _fix(outcome.findings, results, modules, write=options.fix)
        if options.fix and fixed:  # what remains has moved, and may have changed
            results.update((job.path, first_pass(job)) for job in every_job if job.path in fixed)
            outcome, _ = _outcome(jobs, results, baselines, options)
        outcome = outcome._replace(fixed=sum(fixed.values()), failures=outcome.failures + failures)
    _print(outcome, every_job, options)
    if outcome.failures:
        return 2
    return int(any(each.severity == "fault" for each in outcome.findings))


def _outcome(
    jobs: Jobs,
    results: dict[str, Result],
    baselines: dict[Path, Baseline],
    options: argparse.Namespace,
) -> tuple[Outcome, Modules]:
    scanned = {path: each for path, each in results.items() if isinstance(each, Scanned)}
    failures = [*jobs.failures, *(each for each in results.values() if isinstance(each, Failure))]
    if not (scanned or failures or jobs.has_excluded):
        failures.append(Failure(" ".join(options.paths) or ".", "no Python file is left to scan"))
    if options.write_baseline and failures:
        raise CompatValueError(
            f"no baseline was written: {failures[0].path}: {failures[0].message}"
        )
    modules = Modules([each.summary for each in scanned.values()])
    judge = Judge(modules)
    findings: list[Finding] = []
    baselined = can_go = 0
    for root, own_jobs in jobs.by_root.items():
        done = [job for job in own_jobs if job.path in scanned]
        found = [each for job in done for each in judge.findings(job, scanned[job.path])]
        if options.deps and done:
            listed = frozenset(code for job in done for code in job.listed)
            summaries = {job.path: scanned[job.path].summary for job in done}
            found += judge.in_dependencies(done[0]._replace(listed=listed), summaries)
        baseline = baselines[root]
        checked = {baseline.path_of(job.path): job.listed for job in done}
        was_checked = partial(_was_checked, checked, options.deps and not options.paths)
        if options.write_baseline:
            baseline.write([each for each in found if each.severity == "fault"], was_checked)
        new = baseline.new_ones(found)
        findings += new
        baselined += len(found) - len(new)
        can_go += baseline.can_go(found, was_checked)
    extents = judge.extents()
    notes = list(dict.fromkeys([*jobs.notes, *_notes(extents)]))
    missing = not_installed(each.summary for each in scanned.values()) if options.deps else []
    if missing:
        notes.append(f"These are not installed here, and were not checked: {', '.join(missing)}.")
    findings.sort(key=lambda each: not each.at_import)
    skipped = list(results.values()).count(None)
    counts = {"skipped": skipped, "baselined": baselined, "can_go": can_go}
    return Outcome(
        findings, list(dict.fromkeys(failures)), len(scanned), extents, notes, **counts
    ), modules


def _was_checked(listed: dict[str, frozenset[str]], with_dependencies: bool, key: Key) -> bool:
    """Whether this scan would have found what one entry of the baseline counts."""
    path, code, _ = key
    return with_dependencies if path.startswith("<") else code in listed.get(path, ())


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


def _fix(
    findings: list[Finding], results: dict[str, Result], modules: Modules, *, write: bool
) -> tuple[dict[str, int], list[Failure]]:
    """Write or print the fixes. Gives the number of gates by file, and the files left alone."""
    edits: dict[str, list[Edit]] = {}
    for each in findings:
        if each.edit:
            edits.setdefault(each.path, []).append(each.edit)
    surroundings = fixes.Surroundings(modules)
    fixed, failures = {}, []
    for path, its_edits in edits.items():
        scanned = results[path]
        assert isinstance(scanned, Scanned) and scanned.plan  # an edit comes with a plan
        if not surroundings.allow_the_import(scanned.summary.path):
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


def _print(outcome: Outcome, jobs: list[Job], options: argparse.Namespace) -> None:
    if options.format == "json":
        print(formats.as_json(outcome))
        return
    layout = formats.as_annotations if options.format == "github" else formats.as_text
    lines = list(layout([] if options.diff else outcome.findings, outcome.failures))
    listed = {code for job in jobs for code in job.listed}
    with_suggestions = "suggestion" in map(codes.severity, listed)
    verb = "fixed" if options.fix else "can be fixed"
    lines += formats.summary(outcome, options.format, with_suggestions=with_suggestions, verb=verb)
    if not options.deps and any(each.allowed.source for each in outcome.extents):
        lines.append(_ALONE)
    print(*lines, sep="\n")
