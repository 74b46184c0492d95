"""Abstract values: what is known of an expression without running it. None means that nothing is.

"2.4"                  # Constant
torch.nn.Linear        # Name, which is a path into a framework
torch.__version__      # Installed
packaging.version      # Foreign
new if gate else old   # Choice
flags.NEW              # Pending, until the linker has looked into the other file
"""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, Callable, NamedTuple, Sequence, Union

from ...releases.history import Name
from . import guards
from .guards import Guard

_MAX_OPTIONS = 16  # of a Choice
# The most nodes in a Term or a Pending. With no limit, `v = v + v` would double it on each line.
MAX_SIZE = 60


class Constant(NamedTuple):
    value: Any
    is_parsed: bool = False  # it went through a parser, as in `Version("2.4")`


class Items(NamedTuple):
    """A tuple or a list, of which not every item is a constant."""

    values: tuple[Value, ...]


class Foreign(NamedTuple):
    """Something that is imported from outside the project, and is no framework's."""

    path: str  # such as "packaging.version.parse"
    is_module: bool = False  # a plain `import` names it, so it cannot be a class


class ForeignObject(NamedTuple):
    """An instance of another library's class, such as a TensorDict. So it is no tensor."""

    kind: Foreign


class Term(NamedTuple):
    """A computation on the version that is installed. An argument may be another Term."""

    function: Callable[..., Any] | None  # None stands for the version itself, as text
    arguments: tuple[Any, ...] = ()
    size: int = 1

    def given(self, version: str) -> Any:
        if self.function is None:
            return version
        return self.function(*(a.given(version) if type(a) is Term else a for a in self.arguments))


def term(function: Callable[..., Any], *arguments: Any) -> Term:
    return Term(
        function,
        arguments,
        1 + sum(argument.size for argument in arguments if type(argument) is Term),
    )


_TOO_LONG = Term(int, ("a computation that is too long to follow",))  # int() of this text raises


class Form(Enum):
    TEXT = auto()
    TORCH = auto()  # torch.__version__: a text that compares as if it were parsed
    PARSED = auto()
    PARTS = auto()
    MAJOR = auto()
    MINOR = auto()
    PATCH = auto()
    NUMBER = auto()  # computed from the parts, as `major * 100 + minor` is
    NAMED = auto()  # only a name, such as get_torch_version, says that it is a version


class Suffix(Enum):
    """What may still follow the numbers."""

    LABEL = auto()  # +cu121, and a pre-release
    PRERELEASE = auto()  # a0
    NOTHING = auto()


class Installed(NamedTuple):
    """An installed package's version, or a piece of it."""

    package: str  # "" if that is unknown
    form: Form
    term: Term = Term(None)
    suffix: Suffix = Suffix.LABEL
    is_number: bool = False
    # Whether compat would read the very same version, so that --fix may replace a gate on this one.
    is_certain: bool = True

    def then(self, function: Callable[..., Any], *more: Any, **changes: Any) -> Installed:
        """The result of `function(this, *more)`."""
        result = term(function, self.term, *more)
        return self._replace(term=result if result.size <= MAX_SIZE else _TOO_LONG, **changes)


class Kind(Enum):
    COMPARISON = auto()
    SEARCH = auto()  # startswith, or `in`
    HELPER = auto()  # a call such as `is_torch_version(">=", "2.4")`, judged by its name
    SPECIFIER = auto()  # `in` one of packaging's specifiers
    OURS = auto()  # compat's own gate or marker


class Gate(NamedTuple):
    """One test of one package's version."""

    kind: Kind
    subject: Installed
    test: Term
    sign: str = ""  # with the version on its left
    bound: str = ""  # if the other side is a constant
    other: Value = None  # that other side

    @property
    def package(self) -> str:
        return self.subject.package

    def answer(self, version: str) -> bool | None:
        """What the test gives if that version is installed. None if it raises or cannot be read."""
        try:
            return bool(self.test.given(version))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return None


class Truth(NamedTuple):
    """True or False. If the expression is itself a test of a version, `gates` holds that test."""

    guard: Guard
    gates: tuple[Gate, ...] = ()


class Marker(NamedTuple):
    """A decorator that skips a test, unless the guard holds."""

    guard: Guard
    gates: tuple[Gate, ...] = ()


class Members(NamedTuple):
    """The attributes or the parameters of a framework's name, as `dir` or `inspect` lists them."""

    owner: Name
    are_parameters: bool


class Specifier(NamedTuple):
    """One of packaging's, such as `SpecifierSet(">=2.4")`."""

    text: str


class Table(NamedTuple):
    """A dict of comparisons, such as `{">": operator.gt}`."""

    entries: tuple[tuple[object, Foreign], ...]


class Choice(NamedTuple):
    """One of several values, each with the guard under which it may be the one."""

    options: tuple[tuple[Guard, Value], ...]


class Module(NamedTuple):
    """A module or a package of the project."""

    base: str  # its absolute path, without ".py" or "/__init__.py"


class Defined(NamedTuple):
    """A function or a class of the project."""

    path: str
    unit: int  # its place in the `units` of that file's summary


class Instance(NamedTuple):
    """An instance of one of the project's classes."""

    kind: Defined


class Super(NamedTuple):
    """`super()` in a method of one of the project's classes."""

    kind: Defined


class Query(Enum):
    """What only the linker can answer. Each comment has the arguments, and then the answer."""

    ALLOWED = auto()  # none: a Truth that may be true on the releases that the project allows
    ARGUMENT = auto()  # a function's unit, a position, a name, a default: what the caller passed
    MEMBER = auto()  # a module, a class or an instance, and a name: that attribute
    STAR_SOURCE = auto()  # a module and a name: which of its star imports provides the name
    PASSED_ON = auto()  # the same, unless the module binds the name itself
    BASE_WITH = auto()  # a class or an instance, and a name: the framework's base that has it
    UNLESS_DEFINED = auto()  # a guess, a name, keywords: the guess, if no class here has the name
    STAND_IN = auto()  # an instance, torch's method, a keyword: its owner, if the keyword is lacked
    RESULT = auto()  # a function or a class, and arguments: what the call gives
    RETURNS = auto()  # the same: a Truth that is false where a gate makes the call raise
    LOADS = auto()  # a module, a name in it, the errors caught: a Truth, false where that fails


class Pending(NamedTuple):
    """A query, or an operation that must wait for the answers to the queries in its arguments."""

    operation: Callable[..., Value] | Query
    arguments: tuple[Any, ...]
    size: int
    guess: Value = None  # what the names suggest, for when the linker finds nothing


Value = Union[
    Constant,
    Items,
    Name,
    Foreign,
    ForeignObject,
    Installed,
    Truth,
    Marker,
    Members,
    Choice,
    Module,
    Defined,
    Instance,
    Super,
    Specifier,
    Table,
    Pending,
    None,
]
OF_A_CLASS = (Defined, Instance, Super)
NEEDS_LINKING = (Module, *OF_A_CLASS, Pending)
NONE = Constant(None)
ASSIGNED = Constant("assigned")  # what patches.py binds an attribute to, once code has set it
NOT_YET_SET = Choice(())  # a variable that is about to be assigned, and has no value of its own


def pending(operation: Callable[..., Value] | Query, *arguments: Any, guess: Value = None) -> Value:
    size = 1 + sum(map(_size, arguments))
    if size <= MAX_SIZE:
        return Pending(operation, arguments, size, guess)
    return guess


def _size(argument: object) -> int:
    if type(argument) is Pending:
        return argument.size
    if type(argument) is Choice:
        return sum(guard.depth + _size(value) for guard, value in argument.options)
    if type(argument) is Truth or type(argument) is Marker:
        return argument.guard.depth
    if type(argument) is tuple or type(argument) is Items:
        return sum(map(_size, argument))
    return 0


def is_an_argument(value: Value) -> bool:
    """Whether this is what a caller passed to the function that is being read."""
    return type(value) is Pending and value.operation is Query.ARGUMENT


def is_same(first: Value, second: Value) -> bool:
    """Values are named tuples, so `==` alone could find values of two different classes equal."""
    return first is second or (type(first) is type(second) and first == second)


def choice(options: Sequence[tuple[Guard, Value]]) -> Value:
    """The value after branches that each gave one. Those that never run are left out."""
    flat: list[tuple[Guard, Value]] = []
    for guard, value in options:
        if type(value) is Choice:
            flat += [(guards.both(guard, inner), option) for inner, option in value.options]
        else:
            flat.append((guard, value))
    flat = [(guard, value) for guard, value in flat if not guards.is_never(guard)]
    if all(is_same(value, flat[0][1]) for _, value in flat):
        return flat[0][1] if flat else None
    if len(flat) > _MAX_OPTIONS:  # a long `elif` chain: keep only where it is True and False
        flags = [Constant(True), Constant(False)]
        if not all(value in flags for _, value in flat):
            return None
        flat = [(guards.any_of(g for g, value in flat if value == flag), flag) for flag in flags]
    return Choice(tuple(flat))


def _are_alike(first: Value, second: Value) -> bool:
    """Two ways to parse one package's version, as with and without its label."""
    if type(first) is not Installed or type(second) is not Installed:
        return False
    return first.package == second.package and first.form is second.form is Form.PARSED


def settled(value: Value) -> Value:
    """The one value that a Choice has when it is used, or None if it may have several.

    An option of None is left out. It stands in for an import that failed, and code that goes on to
    use the variable means the real thing.
    """
    if type(value) is not Choice:
        return value
    real = [option for _, option in value.options if not is_same(option, NONE)]
    if not real or not all(
        is_same(option, real[0]) or _are_alike(option, real[0]) for option in real
    ):
        return None
    if type(real[0]) is Installed:
        return real[0]._replace(is_certain=False)
    return real[0]


def each_option(value: Value, operation: Callable[[Value], Value]) -> Value:
    """The operation on each value that a variable may hold, if one of them may be a framework's.

    After `try: from apex import Adam`, with torch's Adam in the handler, `Adam.step` is either.
    """
    if type(value) is not Choice or not may_be_a_frameworks(value):
        return None
    real = [(when, option) for when, option in value.options if not is_same(option, NONE)]
    return choice([(when, operation(option)) for when, option in real])


def may_be_a_frameworks(value: Value) -> bool:
    """Whether this is a framework's name, or has an option that is or may turn out to be one."""
    if type(value) is Choice:
        return any(may_be_a_frameworks(option) for _, option in value.options)
    return type(value) is Name or (type(value) is Pending and not is_an_argument(value))


def is_ambiguous(value: Value) -> bool:
    """Whether a variable holds different things on different branches."""
    return type(value) is Choice and settled(value) is None
