"""The second pass: link the summaries, and give each use of a framework to the rules."""

from __future__ import annotations

from functools import partial
from typing import Callable, Iterator

from ..._versions.names import FRAMEWORKS
from ..releases import ranges
from ..releases.history import CALL, Name, history
from ..releases.ranges import Range
from ..releases.release_set import NOTHING, ReleaseSet, every_release, machine_without, union
from .files import Candidate, Job, Scanned
from .meaning import dependencies, guesses, imports, operations
from .meaning.definitions import ABOUT_VERSIONS
from .meaning.linking import Linker
from .meaning.modules import Modules
from .meaning.problems import Problem, Trouble, problems
from .meaning.reach import Reach
from .meaning.reading import is_patched
from .meaning.submodules import Submodules
from .meaning.summary import MODULE_UNIT, ModuleSummary, Use
from .meaning.values import Defined, Module, Pending, Value
from .report.findings import Extent, Finding, Limit
from .rules import codes
from .rules.exposure import Exposure

# Given some releases, and an error or None: those on which a line runs, with no handler for that.
RunsOn = Callable[[ReleaseSet, "type | None"], ReleaseSet]


class Judge:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._linker = Linker(modules)
        self._reach = Reach(self._linker)
        self._submodules = Submodules(modules)
        # For each range: the uses that may rule out releases, with a way to ask which they do.
        self._limits: dict[Range, list[tuple[Limit, Callable[[ReleaseSet], ReleaseSet]]]] = {}

    def findings(self, job: Job, scanned: Scanned) -> list[Finding]:
        """All of one file's findings, in order."""
        summary = scanned.summary
        found = [each.finding for each in scanned.candidates if not self._is_cleared(each, summary)]
        for allowed in job.ranges.values():
            self._limits.setdefault(allowed, [])
        for use in summary.uses:
            runs_on = partial(self._reach.runs_on, summary.path, use.context)
            found += self._of_use(job, summary, use, runs_on)
        return _without_lesser(found)

    def in_dependencies(self, job: Job, own: dict[str, ModuleSummary]) -> list[Finding]:
        """What fails as the imports of these files run, in installed packages."""
        wanted = union(map(every_release, FRAMEWORKS))
        found: dict[object, Finding] = {}
        for loaded in dependencies.loaded_modules(own, wanted, self._linker, self._reach):
            summary = loaded.summary
            faults = job._replace(path=summary.path, listed=job.listed & {"CP301", "CP302"})
            for use in summary.uses:
                if use.context.unit == MODULE_UNIT:
                    runs_on = partial(self._runs_in_dependency, loaded, use)
                    for each in self._of_use(faults, summary, use, runs_on):
                        found.setdefault(each, each._replace(chain=loaded.chain))
        return list(found.values())

    def _runs_in_dependency(
        self, loaded: dependencies.Loaded, use: Use, wanted: ReleaseSet, error: type | None
    ) -> ReleaseSet:
        if error in loaded.caught | use.context.caught:
            return NOTHING
        return (
            wanted & loaded.releases & self._linker.may_hold(use.context.guard, loaded.summary.path)
        )

    def _of_use(
        self, job: Job, summary: ModuleSummary, use: Use, runs_on: RunsOn
    ) -> Iterator[Finding]:
        owner = self._linker.value(use.owner, summary.path)
        if type(owner) is not Name:
            return
        allowed = job.ranges.get(owner.framework) or ranges.assumed(owner.framework)
        found = problems(owner, use.access)
        earlier = NOTHING  # where an earlier problem of this same use has stopped it
        reported: set[str] = set()
        for problem in found:
            exposed = partial(self._exposed, summary, use, problem, runs_on, earlier)
            absent = union(
                each.releases for each in found if each.text == problem.text and each.error
            )
            exposure = Exposure(problem, allowed, exposed, absent | _lacking(problem))
            is_ignored = False
            for code, rule in codes.USE_RULES.items():
                is_silenced = code.startswith(use.ignored)
                is_wanted = code in job.listed and code not in reported
                for verdict in rule(exposure) if is_wanted or is_silenced else ():
                    is_ignored |= is_silenced
                    if not is_silenced:
                        reported.add(code)
                        at_import = use.context.unit == MODULE_UNIT
                        yield Finding(job.path, use.place, code, problem.text, *verdict, at_import)
            if problem.error is not None:
                earlier |= problem.releases
                if not is_ignored:
                    limit = Limit(problem.releases, job.path, use.place, problem.text)
                    self._limits.setdefault(allowed, []).append((limit, exposed))

    def _exposed(
        self,
        summary: ModuleSummary,
        use: Use,
        problem: Problem,
        runs_on: RunsOn,
        earlier: ReleaseSet,
        wanted: ReleaseSet,
    ) -> ReleaseSet:
        error = AttributeError if problem.trouble is Trouble.NOT_LOADED else problem.error
        wanted -= earlier
        device = guesses.device_needed(problem.name)
        if not wanted or (device and not runs_on(machine_without(device), None)):
            return NOTHING
        releases = runs_on(wanted, error)
        if releases and problem.trouble is Trouble.NOT_LOADED:
            return releases - self._submodules.loaded_on(summary.path, problem.name, releases)
        if releases and problem.change and self._is_switched_off(summary, problem.change.switch):
            return NOTHING
        is_a_name = problem.error in (AttributeError, ImportError)
        may_be_supplied = releases and is_a_name and not _is_of_super(use)
        return NOTHING if may_be_supplied and self._is_supplied(summary, problem.name) else releases

    def _is_switched_off(self, summary: ModuleSummary, switch: str) -> bool:
        """Whether the project sets the environment variable that undoes a change."""
        mentioning = self._modules.matching(summary.path, switch) if switch else iter([])
        deciding = self._modules.deciding(summary.path, mentioning)
        return any(switch in each.stored for each in deciding)

    def _is_supplied(self, summary: ModuleSummary, name: Name) -> bool:
        """Whether the project sets the name itself, as a back-port or in a subclass."""
        if CALL in name.parts:
            is_a_tensors = history(name.first(-1)).places.keys() == {"torch.Tensor()"}
            if not is_a_tensors:  # the object may be of a subclass that the project defines
                return self._linker.defines(summary.path, name.parts[-1])
            name = Name(("torch", "Tensor", name.parts[-1]))
        patching = self._modules.matching(
            summary.path, name.parts[-1], r"\.{0}\s*=[^=]|setattr\(.*,\s*.{0}.\s*,"
        )
        return any(is_patched(name, each.patched) for each in patching)

    def _is_cleared(self, candidate: Candidate, summary: ModuleSummary) -> bool:
        words = (self._words_behind(helper, summary.path) for helper in candidate.helpers)
        return any(not candidate.cleared_by.isdisjoint(each) for each in words)

    def _words_behind(self, helper: Value, near: str, depth: int = 3) -> set[str]:
        """The words in the definition of one of the project's names, and in those that it uses."""
        if type(helper) is Defined:
            path, name = helper.path, self._linker.unit(helper).name
        elif type(helper) is Pending and helper.operation is operations.attribute:
            module = self._linker.value(helper.arguments[0], near)
            path = imports.file_of(module.base) if type(module) is Module else ""
            name = helper.arguments[1]
        else:
            return set()
        summary = self._modules.summary(path)
        if summary is None or not depth:
            return set()
        words = set(summary.words.get(name, ()))
        members = summary.units[MODULE_UNIT].members
        # With no definition here, the name is passed on from another module.
        for word in filter(ABOUT_VERSIONS.search, words - {name} if words else {name}):
            words |= summary.words.get(word) or self._words_behind(
                members.get(word), path, depth - 1
            )
        return words

    def extents(self) -> list[Extent]:
        """For each range, the releases that no unguarded use rules out."""
        found = []
        for allowed, limits in self._limits.items():
            releases = everything = every_release(allowed.framework)
            deciding = []
            # The widest first. Most of the others then rule out nothing new, and need no search.
            for limit, exposed in sorted(limits, key=lambda each: -len(each[0].releases)):
                ruled_out = exposed(limit.releases & releases)
                if ruled_out:
                    releases -= ruled_out
                    deciding.append(limit._replace(releases=ruled_out))
            below, above = everything & releases.before_first(), everything & releases.after_last()
            oldest = next((each for each in deciding if _has_last_of(each, below)), None)
            newest = next((each for each in deciding if _has_first_of(each, above)), None)
            found.append(Extent(allowed, releases, oldest, newest))
        return found


def _is_of_super(use: Use) -> bool:
    """Whether the use is `super().name`, which no subclass can supply."""
    inner = use.owner.arguments[0] if type(use.owner) is Pending else None
    return type(inner) is Pending and inner.operation is operations.base_of


def _has_last_of(limit: Limit, releases: ReleaseSet) -> bool:
    return bool(releases) and list(releases)[-1] in list(limit.releases)


def _has_first_of(limit: Limit, releases: ReleaseSet) -> bool:
    return bool(releases) and next(iter(releases)) in list(limit.releases)


def _lacking(problem: Problem) -> ReleaseSet:
    """Where the name itself is missing, for the gate that the message suggests."""
    found = history(problem.name)
    return found.absent | found.stub


def _without_lesser(findings: list[Finding]) -> list[Finding]:
    """No suggestion on a line with a fault, one at most for each place, and one for an import."""
    faults = [each for each in findings if each.severity == "fault"]
    faulty = {(each.place.cell, each.place.line) for each in faults}
    by_place = {
        each.place: each
        for each in findings
        if each.severity != "fault" and (each.place.cell, each.place.line) not in faulty
    }
    distinct: dict[object, Finding] = {}
    for each in faults:
        distinct.setdefault((each.place, each.code, each.cause if each.code < "CP3" else ""), each)
    kept = [*distinct.values(), *by_place.values()]
    return sorted(kept, key=lambda each: (each.place.cell, each.place, each.code))
