"""Answering the queries that one file alone could not, and so finishing its values and guards.

    from .utils import at_least    # def at_least(bound): return torch.__version__ >= bound
    if at_least("2.4"):

The condition was left as two queries: what is `at_least` in utils.py, and what does it return for
"2.4"? The linker looks the function up in that file's summary, and works out its result with that
argument. `Query` in `meaning/values.py` lists every kind of query.
"""

from __future__ import annotations

from typing import Any, Callable

from ...releases.history import Name, named
from ...releases.release_set import EVERYTHING, NOTHING, ReleaseSet, union
from ..meaning import gates, guards, imports, operations
from ..meaning.conditions import truth
from ..meaning.guards import ALWAYS, UNKNOWN, Combined, Guard, Known
from ..meaning.operations import Arguments
from ..meaning.summary import MODULE_UNIT, Caught
from ..meaning.values import (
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
    Pending,
    Query,
    Super,
    Truth,
    Value,
    choice,
    settled,
)
from .classes import Classes
from .project import ProjectSummaries
from .stars import Stars

_MAX_DEPTH = 120  # of operations that are followed one inside another
_MAX_FRAMES = 5  # of the calls among those whose arguments are kept
_PASSED_ON = (Constant, Installed, Foreign, Name)  # no other argument can decide a gate or a probe


class Frame:
    """The call that is being followed, and the answers that depend on its arguments."""

    def __init__(self, function: int | None, arguments: dict[int | str, Value]) -> None:
        self.function = function  # its unit, or None outside any call
        self.arguments = arguments
        # The key is the id() of a value or a guard. The entry also holds that object, since Python
        # may reuse the id of one that has been freed.
        self.answers: dict[int, tuple[object, Any]] = {}


class Linker:
    def __init__(self, project: ProjectSummaries, allowed: ReleaseSet) -> None:
        self.project = project
        self._top = self._frame = Frame(None, {})
        # Answers about whether an import succeeds. In this frame the imported module's own
        # imports are not followed, or one question could read the whole project.
        self._importing = Frame(None, {})
        # Answers about the uses of one file, which are dropped when the next file starts.
        self._of_uses = Frame(None, {})
        self._frames: dict[str, Frame] = {}  # by arguments, while the outermost call is followed
        self._open_frames = self._depth = 0
        self._near = ""  # the file whose use is being linked
        self.classes = Classes(project, self._at_the_top)
        self._stars = Stars(project)
        self._answer_to: dict[Query, Callable[..., Value]] = {
            Query.ALLOWED: lambda: Truth(Known(allowed, EVERYTHING)),
            Query.ARGUMENT: self._argument,
            Query.MEMBER: self._member,
            Query.STAR_SOURCE: self._stars.source,
            Query.PASSED_ON: self._passed_on,
            Query.BASE_WITH: self._base_with,
            Query.UNLESS_DEFINED: self._unless_defined,
            Query.STAND_IN: self._stand_in,
            Query.RESULT: self._result,
            Query.RETURNS: self._returns,
            Query.LOADS: self._loads,
        }

    def may_hold(self, guard: Guard, near: str) -> ReleaseSet:
        """The releases on which a guard of the file `near` may be true."""
        if isinstance(guard, Known):
            return guard.may_be_true
        self._start(near)
        return self._guard(guard).may_be_true

    def value(self, value: Value, near: str) -> Value:
        """What a value of the file `near` is. The result holds nothing that is still pending."""
        if near != self._near:
            self._of_uses = Frame(None, {})
        self._start(near)
        found: Value = self._in_frame(self._of_uses, self._resolve, value)
        return found

    def _start(self, near: str) -> None:
        """Reset the state, since an error may have ended the last question midway."""
        self._near, self._frame, self._depth, self._open_frames = near, self._top, 0, 0

    def _in_frame(self, frame: Frame, work: Callable[[Any], Any], given: object) -> Any:
        outer, self._frame = self._frame, frame
        found = work(given)
        self._frame = outer
        return found

    def _at_the_top(self, value: Value) -> Value:
        found: Value = self._in_frame(self._top, self._resolve, value)
        return found

    def _guard(self, guard: Guard) -> Known:
        if isinstance(guard, Known):
            return guard
        answers = self._frame.answers
        if id(guard) not in answers:
            answers[id(guard)] = guard, UNKNOWN  # this ends a circle
            if isinstance(guard, Combined):
                answer: Guard = guard.operator(*map(self._guard, guard.parts))
            else:
                answer = truth(self._resolve(guard.value))
            answers[id(guard)] = guard, answer if isinstance(answer, Known) else UNKNOWN
        known: Known = answers[id(guard)][1]
        return known

    def _resolve(self, value: Any) -> Any:
        kind = type(value)
        if kind is Pending:
            answers = self._frame.answers
            if id(value) not in answers:
                answers[id(value)] = value, None  # this ends a circle
                answers[id(value)] = value, self._carry_out(value)
            return answers[id(value)][1]
        if kind is Choice:
            return choice(
                [(self._guard(when), self._resolve(option)) for when, option in value.options]
            )
        if kind is Truth or kind is Marker:
            return kind(self._guard(value.guard))
        if kind is Items:
            return Items(self._resolve(value.values))
        if kind is tuple:
            return tuple(map(self._resolve, value))
        return value

    def _carry_out(self, pending: Pending) -> Value:
        if self._depth > _MAX_DEPTH:
            return None
        self._depth += 1
        arguments = self._resolve(pending.arguments)
        if isinstance(pending.operation, Query):
            found = self._answer_to[pending.operation](*arguments)
        else:
            found = pending.operation(*arguments)
            # With its operands known, the operation may give a query. That object was only just
            # made, so nobody will ask for it again, and its answer is not stored.
            found = self._carry_out(found) if type(found) is Pending else self._resolve(found)
        self._depth -= 1
        if found is None and not _guesses_at_readable_code(pending, arguments):
            return pending.guess
        return found

    def _argument(self, function: int, position: int, name: str, default: Value) -> Value:
        """What the call that is being followed passes for a parameter. Unknown outside one."""
        given = self._frame.arguments
        if function != self._frame.function:
            return None
        return given.get(position, given.get(name, None if "*" in given else default))

    def _member(self, owner: Any, name: str) -> Value:
        """An attribute of one of the project's modules, classes or instances."""
        found = (
            self._in_module(owner, name) if type(owner) is Module else self._in_class(owner, name)
        )
        # A constant such as `config.DEBUG` is a setting that users may change, so it counts as
        # unknown. One that looks like a version, such as `MIN_TORCH = "2.4"`, is believed.
        if type(found) is Constant and not _is_version_like(found):
            return None
        return found

    def _in_module(self, module: Module, name: str) -> Value:
        """A name that the module binds, or else a submodule, or else one from a star import."""
        summary = self.project.summary(imports.file_of(module.base))
        members = summary.units[MODULE_UNIT].members if summary else {}
        found = self._at_the_top(members.get(name)) or imports.submodule(module, name)
        if found is None and name not in members:
            return self._at_the_top(operations.attribute(self._stars.source(module, name), name))
        return found

    def _passed_on(self, module: Module, name: str) -> Value:
        """The framework's module from which a star import gives the project's module this name."""
        summary = self.project.summary(imports.file_of(module.base))
        if summary is None or name in summary.units[MODULE_UNIT].members:
            return None
        source = self._stars.source(module, name)
        return source if type(source) is Name else None

    def _in_class(self, owner: Any, name: str) -> Value:
        """Every value that the attribute may have, in the class or in a class related to it."""
        holder = self.classes.holder(owner, name)
        if type(holder) is Name or type(holder) is Choice:
            return operations.attribute(holder, name)
        if type(holder) is not Defined:
            return None
        options = self._given_by(holder, name)
        if all(option is None for option in options):
            return None
        if type(owner) is not Super:
            # The object may be of a subclass, or an ancestor's method may have set the attribute.
            kind = owner if type(owner) is Defined else owner.kind
            ancestors = [base for base in self.classes.lineage(kind) if type(base) is Defined]
            setting = [base for base in ancestors if name in self.classes.unit(base).attributes]
            for other in {*setting, *self.classes.overriding(kind, name)} - {holder}:
                options += self._given_by(other, name)
        found = choice([(UNKNOWN, option) for option in options])
        if self._is_set_from_outside(holder, name, found):
            return None
        return found

    def _given_by(self, kind: Defined, name: str) -> list[Value]:
        """What one class's own body and methods make of an attribute."""
        unit = self.classes.unit(kind)
        found = [
            self._at_the_top(table[name])
            for table in (unit.members, unit.attributes)
            if name in table
        ]
        if len(found) == 2 and found[0] is None:  # a bare annotation only declares it
            del found[0]
        return [self._through_a_property(value) for value in found]

    def _through_a_property(self, value: Value) -> Value:
        is_property = type(value) is Defined and self.classes.unit(value).is_property
        if is_property:
            return self._result(value, ())
        return value

    def _is_set_from_outside(self, kind: Defined, name: str, value: Value) -> bool:
        """Whether code outside the class may overwrite the attribute, so that its value is unknown.

        Any file may overwrite an attribute that holds a gate, so for those the whole project is
        searched. For any other attribute only the class's own file is. Forgetting a gate reports
        more, which is safe, but forgetting an object's class would hide the faults in its uses.
        """
        if type(value) in (Truth, Choice) and type(settled(value)) is not Name:
            return self.classes.is_stored_anywhere(kind.path, name)
        summary = self.project.summary(kind.path)
        return type(value) is not Defined and summary is not None and name in summary.stored

    def _base_with(self, owner: Value, name: str) -> Value:
        """The framework's class from which one of the project's inherits the attribute."""
        holder = self.classes.holder(owner, name)
        if type(holder) in (Name, Choice):
            return holder
        return None

    def _unless_defined(self, guess: Name, name: str, keywords: tuple[str, ...]) -> Value:
        """An unknown object's guessed class, unless the project has such an attribute itself."""
        if self.classes.defines(self._near, name, keywords):
            return None
        return guess

    def _stand_in(self, given: Value, method: str, keyword: str) -> Value:
        """For a layer of the project's own that torch will call in place of one of its layers.

        The answer is torch's class if the layer cannot take the keyword that torch passes.
        """
        theirs = named(method)
        own = self._in_class(given, theirs.parts[-1]) if type(given) is Instance else None
        if type(given) is not Instance or type(own) is not Defined:
            return None
        bases = [base for base in self.classes.lineage(given.kind) if type(base) is Name]
        if any(base.parts[-1] in theirs.parts for base in bases):
            return None  # a subclass of torch's own class is reported where it is defined
        takes = self.classes.unit(own).parameters
        if {keyword, "**"}.isdisjoint(takes):
            return theirs.first(-1)
        return None

    def _result(self, callee: Any, arguments: Arguments) -> Value:
        """What calling one of the project's functions, classes or instances gives."""
        if type(callee) is Instance:  # calling a torch module runs its forward
            forward = self._in_class(callee, "forward")
            return self._at_the_top(operations.call(forward, "", arguments))
        unit = self.classes.unit(callee)
        if unit.is_class:
            return Instance(callee)
        result: Value = self._in_call(callee, arguments, self._resolve, unit.result)
        return result

    def _in_call(
        self, callee: Defined, arguments: Arguments, work: Callable[[Any], Any], given: object
    ) -> Any:
        """Do `work(given)` as if inside a call of the function with these arguments."""
        if not self.classes.unit(callee).tests_arguments or self._open_frames == _MAX_FRAMES:
            return self._in_frame(self._top, work, given)
        passed = {key: value if type(value) in _PASSED_ON else None for key, value in arguments}
        # Equal arguments share their answers. A function that calls itself from two places would
        # otherwise be followed twice as often at each level. A constant may be unhashable.
        frame = self._frames.setdefault(repr((callee, passed)), Frame(callee.unit, passed))
        self._open_frames += 1
        found = self._in_frame(frame, work, given)
        self._open_frames -= 1
        if not self._open_frames:
            self._frames.clear()
        return found

    def _returns(self, callee: Value, arguments: Arguments) -> Value:
        """Whether a call returns. It is false on the releases where a gate makes it raise."""
        callee = settled(callee)
        if callee is None or type(callee) is Foreign:
            return None  # its code cannot be read, so any guess from its name will be used
        if type(callee) is Defined and self.classes.unit(callee).is_class:
            callee = self._constructor(callee)
        if type(callee) is not Defined:
            return Truth(ALWAYS)
        finishes = self._in_call(callee, arguments, self._guard, self.classes.unit(callee).finishes)
        return Truth(guards.false_only_on(_refused(finishes)))

    def _constructor(self, kind: Defined) -> Value:
        holder = self.classes.holder(Instance(kind), "__init__")
        if type(holder) is Defined:
            return self.classes.unit(holder).members.get("__init__")
        return None

    def _loads(self, module: Value, name: str, caught: Caught) -> Value:
        """Whether importing one of the project's modules succeeds.

        It is false where a gate makes the module raise. It is also false where one of the module's
        own imports fails with an error that the importer catches, since that is a probe.
        """
        if self._frame is self._importing or type(module) is not Module:
            return Truth(ALWAYS)
        inner = imports.submodule(module, name) if name else None
        summary = self.project.summary(
            imports.file_of((inner if type(inner) is Module else module).base)
        )
        if summary is None:
            return Truth(ALWAYS)
        finishes = self._in_frame(self._importing, self._guard, summary.units[MODULE_UNIT].finishes)
        failing = union(on for error, on in summary.failing_imports.items() if error in caught)
        return Truth(guards.false_only_on(_refused(finishes) | failing))


def _guesses_at_readable_code(pending: Pending, arguments: tuple[Any, ...]) -> bool:
    """Whether the guess is a guard by the name of a helper or a flag that the project defines."""
    if type(pending.guess) is not Truth:
        return False
    if pending.operation in (operations.call, Query.RESULT):
        return type(settled(arguments[0])) is Defined
    is_a_member = pending.operation in (operations.attribute, Query.MEMBER)
    return is_a_member and type(settled(arguments[0])) in NEEDS_LINKING


def _refused(finishes: Known) -> ReleaseSet:
    """The releases on which a gate makes some code raise.

    A function that raises on every release is an abstract one, and is not counted as refusing any.
    """
    if finishes.may_be_true:
        return EVERYTHING - finishes.may_be_true
    return NOTHING


def _is_version_like(constant: Constant) -> bool:
    return type(constant.value) is not bool and "." in gates.bound_text(constant.value)
