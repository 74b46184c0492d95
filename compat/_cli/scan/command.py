"""Run the scan: find the files, share them among the cores, and print what was found."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Iterator, Tuple, Union

from ..._errors import CompatRuntimeError, CompatValueError
from ..project import Project, project_of
from ..releases.ranges import Range
from . import codes, output, paths
from .files import Failure, Finding, Report, Settings, report_on
from .output import Outcome

_Job = Tuple[str, Settings]
_Result = Union[Report, Failure]
_BATCH = 16  # files that a process takes at a time
_MAX_PROCESSES = 16
_needing_a_range: list[str] = []  # one such file in each process is enough for the summary


def run(options: argparse.Namespace) -> int:
    """The exit status: 2 if anything went unscanned, else 1 with a fault, else 0."""
    if (options.fix or options.diff) and sys.version_info < (3, 8):
        raise CompatRuntimeError(
            "--fix and --diff need Python 3.8 or later, which tells where code ends"
        )
    if options.diff and options.format != "text":
        raise CompatValueError("--diff prints a diff, so it takes no --format")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    _needing_a_range.clear()
    jobs, failures = _jobs(options)
    outcome = _outcome(jobs, failures, write=options.fix)

    if options.format == "json":
        print(output.as_json(outcome))
    else:
        listed: list[Finding | Failure] = [*outcome.findings, *outcome.failures]
        if options.diff:
            listed = [*outcome.failures]
            for path, rewrite in outcome.rewrites.items():
                sys.stdout.buffer.writelines(output.as_diff(path, rewrite))
        severities = {codes.severity(code) for _, settings in jobs for code in settings.listed}
        verb = "fixed" if options.fix else "can be fixed"
        summary = output.summary(outcome, with_suggestions="suggestion" in severities, verb=verb)
        print(*output.as_lines(listed, options.format), *summary, sep="\n")
    if outcome.failures:
        return 2
    return int(any(each.severity == "fault" for each in outcome.findings))


def _jobs(options: argparse.Namespace) -> tuple[list[_Job], list[Failure]]:
    """Each file once, however many of the paths lead to it."""
    jobs: dict[str, _Job] = {}
    failures = []
    by_root: dict[str, Settings] = {}
    for given in options.paths or [os.curdir]:
        project = project_of(given)
        if project.root not in by_root:
            by_root[project.root] = _settings(options, project)
        globs = options.exclude or project.table.get("exclude", [])
        for path in paths.python_files(given, paths.excluder(project.root, globs)):
            if isinstance(path, Failure):
                failures.append(path)
            else:
                jobs.setdefault(os.path.realpath(path), (path, by_root[project.root]))
    return list(jobs.values()), list(dict.fromkeys(failures))


def _settings(options: argparse.Namespace, project: Project) -> Settings:
    # The table's codes are checked even where a flag overrides them.
    table = {key: codes.named(project.table.get(key, [])) for key in ("select", "ignore")}
    listed = codes.named(options.select or []) or table["select"]
    if not listed:
        listed = {
            code for code in codes.CODES if options.suggest or codes.severity(code) == "fault"
        }
    listed -= codes.named(options.ignore or []) or table["ignore"]
    return Settings(
        frozenset(listed), project.ranges(options.requires), options.fix or options.diff
    )


def _outcome(jobs: list[_Job], failures: list[Failure], *, write: bool) -> Outcome:
    reports = []
    ruled_out: dict[Range, int] = {}
    rewrites = {}
    # Scan every file before writing any, since a file's gates may depend on another's.
    for (path, settings), result in zip(jobs, list(_results(jobs))):
        if isinstance(result, Report) and result.rewrite:
            rewrites[path] = result.rewrite
            if write:
                result = _written(path, result.rewrite.after) or report_on(path, settings)
        if isinstance(result, Failure):
            failures.append(result)
            rewrites.pop(path, None)
            continue
        reports.append(result)
        for framework, allowed in settings.ranges.items():
            ruled_out[allowed] = ruled_out.get(allowed, 0) | result.ruled_out[framework]
    findings = [each for report in reports for each in report.at_import]
    findings += [
        each for report in reports for each in report.findings if each not in report.at_import
    ]
    needs_a_range = any(report.needs_a_range for report in reports)
    return Outcome(findings, failures, len(reports), ruled_out, needs_a_range, rewrites)


def _written(path: str, data: bytes) -> Failure | None:
    try:
        with open(path, "wb") as file:
            file.write(data)
    except OSError as error:
        return Failure(path, f"it could not be fixed: {error.strerror}")
    return None


def _results(jobs: list[_Job]) -> Iterator[_Result]:
    batches = [jobs[start : start + _BATCH] for start in range(0, len(jobs), _BATCH)]
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    processes = min(cores, len(batches), _MAX_PROCESSES)
    if processes < 2:
        yield from _with_progress(map(_scan_batch, batches))
        return
    try:
        with ProcessPoolExecutor(processes) as pool:
            yield from _with_progress(pool.map(_scan_batch, batches))
    except BrokenExecutor:
        raise CompatRuntimeError("a scanning process died, perhaps for want of memory") from None


def _scan_batch(jobs: list[_Job]) -> list[_Result]:
    # Left on, the collector spends a third of the time going through trees that are still in use.
    gc.disable()
    results: list[_Result] = []
    for path, settings in jobs:
        result = report_on(path, settings, asks_for_range=not _needing_a_range)
        if isinstance(result, Report) and result.needs_a_range:
            _needing_a_range.append(path)
        results.append(result)
        gc.collect(0)
    gc.enable()
    return results


def _with_progress(batches: Iterator[list[_Result]]) -> Iterator[_Result]:
    done = 0
    _show(f"{output.count(done, 'file')} scanned")
    for batch in batches:
        done += len(batch)
        _show(f"{output.count(done, 'file')} scanned")
        yield from batch
    _show("")


def _show(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text:24}\r", end="", file=sys.stderr, flush=True)
