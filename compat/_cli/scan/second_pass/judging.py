"""The second pass: give each use of a framework to the rules, with the releases that reach it."""

from __future__ import annotations

from functools import lru_cache, partial
from itertools import islice
from typing import Callable, Iterator, cast

from ...._versions.names import FRAMEWORKS
from ...releases import ranges
from ...releases.history import CALL, Name, history
from ...releases.ranges import Range
from ...releases.release_set import (
    EVERYTHING,
    NOTHING,
    OUTSIDE_IDLE_HANDLERS,
    ReleaseSet,
    every_release,
    machine_without,
    union,
)
from ..first_pass.one_file import Job, Scanned
from ..linking import dependencies, helpers
from ..linking.linker import Linker
from ..linking.project import ProjectSummaries, from_home
from ..linking.reach import Reach
from ..linking.submodules import Submodules
from ..linking.supplies import Supplies
from ..meaning import guards, guesses
from ..meaning.problems import Action, Problem, ProblemKind, problems, when_left_unset
from ..meaning.summary import IMPORTS, MODULE_UNIT, ModuleSummary, Use
from ..meaning.values import NONE, Choice, is_ambiguous, is_same
from ..report.findings import Finding, Limit
from ..rules import codes
from ..rules.exposure import Exposure
from ..rules.rule import UseRule
from .extents import Extents

# Given some releases, and an error or None: those on which a line runs, with no handler for that.
RunsOn = Callable[[ReleaseSet, "type | None"], ReleaseSet]
_NEED_AN_OBJECT = (Action.CALL, Action.ISINSTANCE, Action.SUBCLASS)


class Judge:
    """For the files of one project, which share their ranges."""

    def __init__(self, project: ProjectSummaries, declared: dict[str, Range]) -> None:
        self._project = project
        self._ranges = {name: declared.get(name) or ranges.assumed(name) for name in FRAMEWORKS}
        self._allowed = union(allowed.releases for allowed in self._ranges.values())
        self._linker = Linker(project, union(map(_promised, self._ranges.values())))
        self._reach = Reach(self._linker)
        self._submodules = Submodules(project)
        self._supplies = Supplies(self._linker)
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
        wanted = union(map(every_release, FRAMEWORKS)) | OUTSIDE_IDLE_HANDLERS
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
        if type(owner) is not Name and type(owner) is not Choice:
            return
        silenced = (*use.ignored, *job.hidden)
        at_import = use.context.unit == MODULE_UNIT
        has_compat = partial(self._has_compat, summary.path)
        has_moved = False  # one argument that has moved stands for those after it
        for problem, ways in _problems_of(owner, use):
            allowed = self._ranges[problem.name.framework]
            exposed = partial(self._exposed, summary, use, ways, runs_on)
            is_a_repeat = has_moved and problem.kind is ProblemKind.MOVED
            if problem.releases & allowed.releases and not is_a_repeat:
                absent = _absent(problem)
                exposure = Exposure(problem, use.access, allowed, exposed, absent, has_compat)
                for rule in _rules(job.listed, silenced):
                    for cause, advice, needs in islice(rule.check(exposure), 1):
                        has_moved |= problem.kind is ProblemKind.MOVED
                        about = rule.code, rule.severity, problem.text, cause, advice, at_import
                        yield Finding(job.path, use.place, *about, needs=needs)
            if problem.error is not None:
                limit = Limit(problem.releases, job.path, use.place, problem.text)
                self.extents.add_use(allowed, in_package, limit, problem, silenced, exposed)

    def _has_compat(self, near: str) -> bool:
        return bool(self._project.files_with(near, IMPORTS, "compat"))

    def _exposed(
        self,
        summary: ModuleSummary,
        use: Use,
        ways: list[Problem],
        runs_on: RunsOn,
        wanted: ReleaseSet,
    ) -> ReleaseSet:
        """Those of the wanted releases on which the line runs, and nothing keeps it from harm."""
        found = NOTHING
        for problem in ways:
            # A rule about a changed meaning also asks about the releases before the change.
            own = wanted & problem.releases if problem.error else wanted
            is_a_submodule = problem.kind is ProblemKind.NOT_LOADED
            if own and is_a_submodule:
                own = self._submodules.unloaded(summary, problem.name, own)
            device = guesses.device_needed(problem.name)
            if not own or (device and not runs_on(machine_without(device), None)):
                continue
            own = runs_on(own, AttributeError if is_a_submodule else problem.error)
            if own and not self._is_an_idle_fallback(problem, runs_on):
                found |= own - self._supplies.supplied_on(summary.path, use, problem)
        return found

    def _is_an_idle_fallback(self, problem: Problem, runs_on: RunsOn) -> bool:
        """Whether the use is left over, in a handler, for releases that are no longer allowed."""
        serves_others = problem.fine_on - _promised(self._ranges[problem.name.framework])
        return bool(serves_others) and not runs_on(OUTSIDE_IDLE_HANDLERS, None)


def _problems_of(owner: Name | Choice, use: Use) -> Iterator[tuple[Problem, list[Problem]]]:
    """Each thing that is wrong with a use, and the ways in which it fails on different releases.

    `from torch.compiler import is_compiling` is one thing, though torch 2.0 lacks the module, and
    2.1 only the name. Each of those raises another error, which other handlers catch.
    """
    alike: dict[tuple[ProblemKind, str], list[Problem]] = {}
    for problem in _ways_to_fail(owner, use):
        alike.setdefault((problem.kind, problem.text), []).append(problem)
    for ways in alike.values():
        yield ways[0]._replace(releases=union(way.releases for way in ways)), ways


def _ways_to_fail(owner: Name | Choice, use: Use) -> Iterator[Problem]:
    """Each problem, on the releases where the owner is that name and nothing has failed before."""
    for name, holds_on in _names_in(owner):
        stopped = EVERYTHING - holds_on
        for problem in problems(name, use.access):
            # Another branch's class may well take a keyword that this one never had.
            is_doubtful = is_ambiguous(owner) and not problem.fine_on
            if problem.releases - stopped and not is_doubtful:
                yield problem._replace(releases=problem.releases - stopped)
            if problem.error is not None:
                stopped |= problem.releases
    is_needed = use.access.action in _NEED_AN_OBJECT and not use.access.attributes
    if type(owner) is Choice and is_needed:
        yield from _left_unset(owner)


def _names_in(owner: Name | Choice) -> list[tuple[Name, ReleaseSet]]:
    """The framework's names that the owner may be, each with the releases on which it may."""
    if type(owner) is Name:
        return [(owner, EVERYTHING)]
    options = cast(Choice, owner).options
    return [(option, guards.upper_bound(when)) for when, option in options if type(option) is Name]


def _left_unset(owner: Choice) -> Iterator[Problem]:
    """For a variable that is None on the releases where the name that it stands for is missing."""
    unset = union(guards.upper_bound(when) for when, value in owner.options if is_same(value, NONE))
    unset -= union(
        guards.upper_bound(when) for when, value in owner.options if not is_same(value, NONE)
    )
    for name, _ in _names_in(owner)[:1]:
        problem = when_left_unset(name)
        if CALL not in name.parts and problem.fine_on and problem.releases & unset:
            yield problem._replace(releases=problem.releases & unset)


@lru_cache(maxsize=None)
def _rules(listed: frozenset[str], left_out: tuple[str, ...]) -> list[UseRule]:
    return [r for r in codes.USE_RULES if r.code in listed and not r.code.startswith(left_out)]


def _promised(allowed: Range) -> ReleaseSet:
    """With no lower bound, nobody has promised more than the newest release that is allowed."""
    releases = allowed.releases
    return releases if allowed.has_lower_bound else releases.last()


def _absent(problem: Problem) -> ReleaseSet:
    """Every release on which the use fails for want of this, or of the name itself."""
    found = history(problem.name)
    return problem.releases | found.absent | found.stub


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
            (fault.place, fault.code, fault.name if fault.is_about_a_use else fault.cause), fault
        )
    kept = [*distinct.values(), *by_place.values()]
    return sorted(kept, key=lambda finding: (finding.place.cell, finding.place, finding.code))
