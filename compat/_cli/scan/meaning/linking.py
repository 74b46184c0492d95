"""Working out the values and guards that one file alone could not: the linker."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Callable, Iterator, Mapping, NamedTuple

from ...releases.history import MODULE, TENSOR, Name, history, named
from ...releases.release_set import EVERYTHING, ReleaseSet
from . import gates, guards, guesses, imports, operations
from .guards import ALWAYS, UNKNOWN, Combined, Guard, Known, Question
from .modules import Modules
from .operations import Arguments
from .summary import MODULE_UNIT, ModuleSummary, Unit
from .values import (
    NEEDS_LINKING,
    Choice,
    Constant,
    Defined,
    Foreign,
    Installed,
    Instance,
    Items,
    Marker,
    Module,
    Parameter,
    Pending,
    Truth,
    Value,
    choice,
    settled,
)

_MAX_DEPTH = 40  # of calls and imports that are followed one inside another
_MAX_FRAMES = 5  # of those calls whose arguments are kept
# In a file's text: a method, an assignment to an attribute, or a name in the body of a class.
_DEFINITION = r"(def|class) +{0}\b|\.{0}\s*(:|=[^=]|,[\w., ]+=[^=])|\n[ \t]+{0}\s*[=:]"


class Super(NamedTuple):
    """`super()` in a method of this class."""

    kind: Defined


class Frame:
    """The arguments of the call that is being followed, and the answers that depend on them."""

    def __init__(self, arguments: Mapping[int | str, Value]) -> None:
        self.arguments = arguments
        # By the identity of a value or a guard. Each entry holds that too, to keep the identity.
        self.answers: dict[int, tuple[object, Any]] = {}


class Linker:
    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self._top = Frame({})
        self._frames: dict[str, Frame] = {}  # by arguments, while the outermost call is followed
        self._open_frames = 0
        self._depth = 0
        self._near = ""  # the file whose use is being linked
        self._lineages: dict[Defined, list[Value]] = {}
        self._defines: dict[tuple[str, str, tuple[str, ...]], bool] = {}
        self._operations: dict[object, Callable[..., Any]] = {
            operations.attribute: self._attribute,
            operations.base_of: self._base_of,
            operations.call: self._call,
            operations.has_attribute: self._has_attribute,
            operations.loads: self._loads,
            operations.method: self._method,
            operations.module_with: self._module_with,
            operations.passes: self._passes,
            operations.receiver: self._receiver,
            operations.returns: self._returns,
            operations.stand_in: self._stand_in,
        }

    def may_hold(self, guard: Guard, near: str) -> ReleaseSet:
        """The releases on which a guard of the file `near` may be true."""
        self._near = near
        return self._guard(guard, self._top).may_be_true

    def value(self, value: Value, near: str) -> Value:
        """What a value of the file `near` is. The result holds nothing that is still pending."""
        self._near = near
        found: Value = self._resolve(value, self._top)
        return found

    def unit(self, defined: Defined) -> Unit:
        summary = self.modules.summary(defined.path)
        assert summary is not None  # the value came from that summary
        return summary.units[defined.unit]

    def _guard(self, guard: Guard, frame: Frame) -> Known:
        if isinstance(guard, Known):
            return guard
        if id(guard) not in frame.answers:
            frame.answers[id(guard)] = guard, UNKNOWN  # this ends a circle
            if isinstance(guard, Combined):
                answer = guard.operator(*(self._guard(part, frame) for part in guard.parts))
            else:
                answer = self._answer(guard, frame)
            frame.answers[id(guard)] = guard, answer
        known: Known = frame.answers[id(guard)][1]
        return known

    def _answer(self, question: Question, frame: Frame) -> Known:
        answer = operations.truth(self._resolve(question.value, frame))
        return answer if isinstance(answer, Known) else UNKNOWN

    def _resolve(self, value: Any, frame: Frame) -> Any:
        kind = type(value)
        if kind is Pending:
            if id(value) not in frame.answers:
                frame.answers[id(value)] = value, None  # this ends a circle
                frame.answers[id(value)] = value, self._carry_out(value, frame)
            return frame.answers[id(value)][1]
        if kind is Parameter:
            return frame.arguments.get(value.position, frame.arguments.get(value.name))
        if kind is Choice:
            options = value.options
            return choice([(self._guard(g, frame), self._resolve(v, frame)) for g, v in options])
        if kind is Truth or kind is Marker:
            return kind(self._guard(value.guard, frame))
        if kind is Items:
            return Items(self._resolve(value.values, frame))
        return tuple(self._resolve(each, frame) for each in value) if kind is tuple else value

    def _carry_out(self, pending: Pending, frame: Frame) -> Value:
        if self._depth > _MAX_DEPTH:
            return pending.guess
        self._depth += 1
        operation = self._operations.get(pending.operation) or pending.operation
        found = operation(*(self._resolve(each, frame) for each in pending.arguments))
        self._depth -= 1
        if type(found) is Pending:  # such as a sum of the project's own objects
            found = found.guess
        return pending.guess if found is None else found

    def _attribute(self, owner: Any, name: str) -> Value:
        owner = settled(owner)
        if type(owner) is Module:
            found = self._in_module(owner, name, set())
        elif type(owner) in (Defined, Instance, Super):
            found = self._in_class(owner, name)
        else:
            return operations.attribute(owner, name)
        # Users set a module's or an object's plain constants, so only a version is taken as it is.
        return None if type(found) is Constant and not _is_version_like(found) else found

    def _in_module(self, module: Module, name: str, seen: set[Module]) -> Value:
        """`seen` has the modules whose star imports have been searched, by whichever way."""
        summary = self.modules.summary(imports.file_of(module.base))
        members = summary.units[MODULE_UNIT].members if summary else {}
        found: Value = self._resolve(members.get(name), self._top)
        found = found or imports.submodule(module, name)
        if found is None and summary and name not in members and module not in seen:
            seen.add(module)
            for each in summary.imports:
                if each.name == "*" and type(each.module) is Module:
                    found = found or self._in_module(each.module, name, seen)
        return found

    def lineage(self, kind: Defined) -> list[Value]:
        """The class and its ancestors, nearest first. None stands for a base that is unknown."""
        if kind not in self._lineages:
            self._lineages[kind] = [kind]  # this ends a circle
            found: list[Value] = [kind]
            for base in self.unit(kind).bases:
                base = settled(self._resolve(base, self._top))
                found += self.lineage(base) if type(base) is Defined else [base]
            # A base that several classes share comes after all of them.
            distinct = [each if type(each) in (Defined, Name, Foreign) else None for each in found]
            self._lineages[kind] = list(dict.fromkeys(reversed(distinct)))[::-1]
        return self._lineages[kind]

    def _holders(self, owner: Any, name: str) -> Iterator[Value]:
        """The classes in which Python would look for the attribute, up to the one that has it."""
        kind = owner if type(owner) is Defined else owner.kind
        for each in self.lineage(kind)[type(owner) is Super :]:
            if type(each) is Defined:
                unit = self.unit(each)
                if name in unit.members or name in unit.attributes:
                    yield each
            elif type(each) is Name:
                base = each if type(owner) is Defined else operations.call(each, "", ())
                if type(base) is Name and history(base.then(name)).present:
                    yield base
            elif not (
                type(each) is Foreign and each.path.startswith(("abc.", "builtins.", "typing"))
            ):
                yield None  # a class that the scan cannot see may have anything

    def _in_class(self, owner: Any, name: str) -> Value:
        holder = next(self._holders(owner, name), None)
        if type(holder) is Name:
            return holder.then(name)
        if type(holder) is not Defined:
            return None
        unit = self.unit(holder)
        if name in unit.attributes:
            assigned: Value = self._resolve(unit.attributes[name], self._top)
            return None if assigned is None or self._is_set_elsewhere(holder, name) else assigned
        member: Value = self._resolve(unit.members[name], self._top)
        if type(member) is Defined and self.unit(member).is_property:
            return self._call(member, "", ())
        return member

    def _is_set_elsewhere(self, kind: Defined, name: str) -> bool:
        """Whether the class's file also assigns the attribute from outside, or in a subclass."""
        summary = self.modules.summary(kind.path)
        assert summary is not None
        others = [
            n for n, unit in enumerate(summary.units) if name in unit.attributes and n != kind.unit
        ]
        return name in summary.stored or any(
            kind in self.lineage(Defined(kind.path, n)) for n in others
        )

    def _receiver(self, owner: Any, name: str) -> Value:
        if type(owner) is Choice and settled(owner) is None:
            return None
        owner = settled(owner)
        if type(owner) in (Defined, Instance, Super):
            owner = next(self._holders(owner, name), None)
        elif owner is None and guesses.is_a_tensors(name):
            return None if self.defines(self._near, name) else TENSOR
        return owner if type(owner) is Name else None

    def _module_with(self, owner: Any, name: str, keywords: tuple[str, ...]) -> Value:
        if owner is not None:
            return self._receiver(owner, name)
        return None if self.defines(self._near, name, keywords) else MODULE

    def _stand_in(self, given: Value, method: str, keyword: str) -> Value:
        theirs = named(method)
        own = self._in_class(given, theirs.parts[-1]) if type(given) is Instance else None
        if type(given) is not Instance or type(own) is not Defined:
            return None
        bases = [each for each in self.lineage(given.kind) if type(each) is Name]
        if any(base.parts[-1] in theirs.parts for base in bases):
            return None  # a subclass of torch's own class is reported where it is defined
        return theirs.first(-1) if {keyword, "**"}.isdisjoint(self.unit(own).parameters) else None

    def _has_attribute(self, owner: Any, name: str) -> Value:
        return Truth(operations.exists(owner.then(name))) if type(owner) is Name else None

    def _base_of(self, instance: Value) -> Super | None:
        if type(instance) is not Instance:
            return None
        # An abstract class is mixed into others, whose own bases may come first.
        is_abstract = Foreign("abc.ABC") in self.lineage(instance.kind)
        return None if is_abstract else Super(instance.kind)

    def _method(self, owner: Any, name: str, arguments: Arguments) -> Value:
        if type(owner) in (*NEEDS_LINKING, Super):
            return self._call(self._attribute(owner, name), name, arguments)
        return operations.method(owner, name, arguments)

    def _call(self, callee: Any, name: str, arguments: Arguments) -> Value:
        callee = settled(callee)
        if type(callee) is Instance:  # calling a torch module runs its forward
            callee = self._in_class(callee, "forward")
        if type(callee) is not Defined:
            return operations.call(callee, name, arguments)
        unit = self.unit(callee)
        if unit.is_class:
            return Instance(callee)
        with self._frame(arguments) as frame:
            result: Value = self._resolve(unit.result, frame)
        return result

    @contextmanager
    def _frame(self, arguments: Arguments) -> Iterator[Frame]:
        """Follow a call. Only constants and versions can decide a test of the version."""
        given = {key: each for key, each in arguments if type(each) in (Constant, Installed)}
        if not given or self._open_frames == _MAX_FRAMES:
            yield self._top
            return
        # Equal arguments share their answers. A function that calls itself from two places would
        # otherwise be followed twice as often at each level. A constant may be unhashable.
        self._open_frames += 1
        yield self._frames.setdefault(repr(given), Frame(given))
        self._open_frames -= 1
        if not self._open_frames:
            self._frames.clear()

    def _returns(self, callee: Value, arguments: Arguments) -> Value:
        if type(callee) is Defined and self.unit(callee).is_class:
            callee = self._in_class(callee, "__init__")
        if type(callee) is not Defined:
            return Truth(ALWAYS)
        with self._frame(arguments) as frame:
            finishes = self._guard(self.unit(callee).finishes, frame)
        # A method that only raises is there to be overridden.
        return Truth(_only_where(finishes) if finishes.may_be_true else ALWAYS)

    def _loads(self, module: Value) -> Value:
        summary = (
            self.modules.summary(imports.file_of(module.base)) if type(module) is Module else None
        )
        if summary is None:
            return Truth(ALWAYS)
        return Truth(_only_where(self._guard(summary.units[MODULE_UNIT].finishes, self._top)))

    def _passes(self, decorator: Value) -> Value:
        if (
            type(decorator) is Defined
        ):  # as in `def require_new(test): return skipUnless(...)(test)`
            decorator = self._call(decorator, "", ())
        return operations.passes(decorator) if type(decorator) in (Marker, Items) else None

    def defines(self, near: str, name: str, keywords: tuple[str, ...] = ()) -> bool:
        """Whether the project gives some object this attribute, or such a method these keywords."""
        key = self.modules.home(near), name, keywords
        if key not in self._defines:
            summaries = self.modules.matching(near, name, _DEFINITION)
            self._defines[key] = any(_defines(each, name, keywords) for each in summaries)
        return self._defines[key]


def _defines(summary: ModuleSummary, name: str, keywords: tuple[str, ...]) -> bool:
    if keywords:
        methods = [each for each in summary.units if each.name == name and each.takes_self]
        return any("**" in each.parameters or {*keywords} <= {*each.parameters} for each in methods)
    classes = [each for each in summary.units if each.is_class]
    return name in summary.stored or any(name in c.members or name in c.attributes for c in classes)


def _is_version_like(constant: Constant) -> bool:
    return type(constant.value) is not bool and "." in gates.bound_text(constant.value)


def _only_where(reached: Known) -> Known:
    """True wherever some code may be reached, and false everywhere else."""
    return guards.known(true_on=reached.may_be_true, false_on=EVERYTHING - reached.may_be_true)
