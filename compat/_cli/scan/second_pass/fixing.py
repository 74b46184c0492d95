"""`--fix` and `--diff`: carrying out the edits that findings come with, one file at a time."""

from __future__ import annotations

import sys

from ...disk import real_path
from ...writing import LeftAlone, replace_file
from ..first_pass.one_file import Scanned
from ..first_pass.processes import Result
from ..linking.project import ProjectSummaries
from ..report import fixes, formats
from ..report.findings import Edit, Failure, Finding


def count_fixable(findings: list[Finding], project: ProjectSummaries) -> int:
    """How many of the faults --fix would rewrite."""
    surroundings = fixes.Surroundings(project)
    paths = [real_path(finding.path) for finding in findings if finding.is_a_fault and finding.edit]
    return sum(map(surroundings.allow_the_import, paths))


def fix(
    findings: list[Finding], results: dict[str, Result], project: ProjectSummaries, *, write: bool
) -> tuple[dict[str, int], list[Failure]]:
    """Write or print the fixes. Gives the number of gates by file, and the files left alone."""
    edits: dict[str, list[Edit]] = {}
    for finding in findings:
        if finding.edit:
            edits.setdefault(finding.path, []).append(finding.edit)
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
