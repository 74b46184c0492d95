"""The second pass: give each use of a framework to the rules, with the releases that reach it."""

from __future__ import annotations

from functools import lru_cache, partial
from itertools import islice
from typing import Callable, Iterator

from ..._versions.names import FRAMEWORKS
from ..releases import ranges
from ..releases.history import Name, history
from ..releases.ranges import Range
from ..releases.release_set import NOTHING, ReleaseSet, every_release, machine_without, union
from .extents import Extents
from .files import Job, Scanned
from .linking import dependencies, helpers, supplies
from .linking.linker import Linker
from .linking.project import Project, from_home
from .linking.reach import Reach
from .linking.submodules import Submodules
from .meaning import guesses
from .meaning.problems import Problem, Trouble, problems
from .meaning.summary import IMPORTS, MODULE_UNIT, ModuleSummary, Use
from .report.findings import Finding, Limit
from .rules import codes
from .rules.exposure import Exposure
from .rules.rule import UseRule

# Given some releases, and an error or None: those on which a line runs, with no handler for that.
RunsOn = Callable[[ReleaseSet, "type | None"], ReleaseSet]


class Judge:
    """For the files of one project, which share their ranges."""

    def __init__(self, project: Project, declared: dict[str, Range]) -> None:
        self._project = project
        self._ranges = {name: declared.get(name) or ranges.assumed(name) for name in FRAMEWORKS}
        self._allowed = union(allowed.releases for allowed in self._ranges.values())
        self._linker = Linker(project, union(map(_promised, self._ranges.values())))
        self._reach = Reach(self._linker)
        self._submodules = Submodules(project)
        self.extents = Extents(list(declared.values()))

    def findings(self, job: Job, scanned: Scanned, summary: ModuleSummary) -> list[Finding]:
        """All of one file's findings, in order."""
        in_package = guesses.is_shipped(from_home(summary.path))
        self.extents.add_file(in_package)
        found = [
            finding._replace(path=job.path)
            for finding, behind, cleared_by in scanned.candidates
            if not helpers.mention(self._linker, summary.path, behind, cleared_by)
        ]
        # Most uses fail only on old releases that neither the range nor the code so far allows.
        of_interest = self._allowed | self.extents.new_enough(in_package)
        for use in self._project.uses(summary):
            if use.may_fail_on & of_interest:
                runs_on = partial(self._reach.runs_on, summary.path, use.context)
                found += self._of_use(job, summary, use, runs_on, in_package)
        return [finding._replace(in_package=in_package) for finding in _without_lesser(found)]

    def in_dependencies(self, job: Job, own: dict[str, ModuleSummary]) -> list[Finding]:
        """What fails as the imports of these files run, in installed packages."""
        wanted = union(map(every_release, FRAMEWORKS))
        found: dict[object, Finding] = {}
        for loaded in dependencies.loaded_modules(own, wanted, self._linker, self._reach):
            summary = loaded.summary
            faults = job._replace(path=summary.path, listed=job.listed & {"CP301", "CP302"})
            in_package = guesses.is_shipped(from_home(own[loaded.chain[0]].path))
            for use in self._project.uses(summary):
                if use.context.unit == MODULE_UNIT:
                    runs_on = partial(self._runs_in_dependency, loaded, use)
                    for finding in self._of_use(faults, summary, use, runs_on, in_package):
                        shown = finding._replace(chain=loaded.chain, in_package=in_package)
                        found.setdefault(
                            (finding.path, finding.place, finding.code, finding.name), shown
                        )
        return list(found.values())

    def _runs_in_dependency(
        self, loaded: dependencies.Loaded, use: Use, wanted: ReleaseSet, error: type | None
    ) -> ReleaseSet:
        if error in loaded.caught | use.context.caught:
            return NOTHING
        holds_on = self._linker.may_hold(use.context.guard, loaded.summary.path)
        return wanted & loaded.releases & holds_on

    def _of_use(
        self, job: Job, summary: ModuleSummary, use: Use, runs_on: RunsOn, in_package: bool
    ) -> Iterator[Finding]:
        owner = self._linker.value(use.owner, summary.path)
        if type(owner) is not Name:
            return
        allowed, found = self._ranges[owner.framework], problems(owner, use.access)
        silenced = (*use.ignored, *job.hidden)
        reported: set[str] = set()  # one use gets each code once
        earlier = NOTHING  # where an earlier problem of this same use has stopped it
        for problem in found:
            exposed = partial(self._exposed, summary, use, problem, runs_on, earlier)
            if problem.releases & allowed.releases:
                has_compat = partial(self._has_compat, summary.path)
                exposure = Exposure(
                    problem, use.access, allowed, exposed, _absent(problem, found), has_compat
                )
                for rule in _rules(job.listed, (*silenced, *reported)):
                    for cause, advice, needs in islice(rule.check(exposure), 1):
                        reported.add(rule.code)
                        at_import = use.context.unit == MODULE_UNIT
                        about = rule.code, rule.severity, problem.text, cause, advice, at_import
                        yield Finding(job.path, use.place, *about, needs=needs)
            if problem.error is not None:
                earlier |= problem.releases
                limit = Limit(problem.releases, job.path, use.place, problem.text)
                self.extents.add_use(allowed, in_package, limit, problem, silenced, exposed)

    def _has_compat(self, near: str) -> bool:
        return bool(self._project.files_with(near, IMPORTS, "compat"))

    def _exposed(
        self,
        summary: ModuleSummary,
        use: Use,
        problem: Problem,
        runs_on: RunsOn,
        earlier: ReleaseSet,
        wanted: ReleaseSet,
    ) -> ReleaseSet:
        wanted -= earlier
        is_a_submodule = problem.trouble is Trouble.NOT_LOADED
        if wanted and is_a_submodule:
            wanted = self._submodules.unloaded(summary, problem.name, wanted)
        device = guesses.device_needed(problem.name)
        if not wanted or (device and not runs_on(machine_without(device), None)):
            return NOTHING
        releases = runs_on(wanted, AttributeError if is_a_submodule else problem.error)
        is_mended = releases and supplies.is_mended(self._linker, summary.path, use, problem)
        return NOTHING if is_mended else releases


@lru_cache(maxsize=None)
def _rules(listed: frozenset[str], left_out: tuple[str, ...]) -> list[UseRule]:
    return [r for r in codes.USE_RULES if r.code in listed and not r.code.startswith(left_out)]


def _promised(allowed: Range) -> ReleaseSet:
    """With no lower bound, nobody has promised more than the newest release that is allowed."""
    releases = allowed.releases
    return releases if allowed.has_lower_bound else releases.last()


def _absent(problem: Problem, of_the_use: list[Problem]) -> ReleaseSet:
    """Every release on which the use fails for want of this, or of the name itself."""
    found = history(problem.name)
    alike = [other.releases for other in of_the_use if other.text == problem.text and other.error]
    return union([*alike, found.absent, found.stub])


def _without_lesser(findings: list[Finding]) -> list[Finding]:
    """Each fault once. No suggestion on a line with a fault, and one at most for each place."""
    # A gate that is wrong only on a release to come outranks a mere rewrite too.
    faults = [finding for finding in findings if finding.code in codes.OF_FAULTS]
    faulty = {(fault.place.cell, fault.place.line) for fault in faults}
    by_place = {
        finding.place: finding
        for finding in findings
        if finding.code not in codes.OF_FAULTS
        and (finding.place.cell, finding.place.line) not in faulty
    }
    distinct: dict[object, Finding] = {}
    for fault in faults:
        distinct.setdefault(
            (fault.place, fault.code, fault.name if fault.needs else fault.cause), fault
        )
    kept = [*distinct.values(), *by_place.values()]
    return sorted(kept, key=lambda finding: (finding.place.cell, finding.place, finding.code))
