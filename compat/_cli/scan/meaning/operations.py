"""What Python's operations give for the values that the scan knows.

    attribute(<torch>, "__version__")      # torch's installed version
    compare(<that>, ">=", <"2.4">)         # a Truth, with the gate and its guard
    attribute(<the module flags>, "NEW")   # Pending, as only the linker can look into that file

Each function serves both the reading of a file and the linker. Given one of the project's own
modules, classes or functions, it gives a query for the linker. Given a value that is itself still
pending, it gives a Pending that names the function, and the linker calls it again with the answer.
"""

from __future__ import annotations

from typing import Any, Callable, Tuple, Union

from ...._versions.names import FRAMEWORKS
from ...releases.history import MODULE, TENSOR, Name, history, result_of
from ...releases.release_set import DEVICES
from . import conditions, gates, guards, guesses, versions
from .conditions import truth
from .values import (
    NEEDS_LINKING,
    NONE,
    OF_A_CLASS,
    Choice,
    Constant,
    Defined,
    Foreign,
    ForeignObject,
    Form,
    Installed,
    Instance,
    Items,
    Marker,
    Members,
    Module,
    Pending,
    Query,
    Specifier,
    Suffix,
    Table,
    Truth,
    Value,
    choice,
    each_option,
    is_ambiguous,
    is_an_argument,
    may_be_a_frameworks,
    pending,
    settled,
)

Arguments = Tuple[Tuple[Union[int, str], Value], ...]  # by position or keyword, or "*"
_MAX_PARTS = 12  # of a name. `x = x.T` would otherwise lengthen it on each line
_METADATA = ("importlib.metadata.version", "importlib_metadata.version")
_SPECIFIERS = ("SpecifierSet", "Specifier")
_CONVERSIONS = ("int", "float", "str", "tuple", "list", "set")


def version_in(value: Value) -> Value:
    """The value, as a version if it is one, or if its name says that it is."""
    if type(value) is Choice:
        value = settled(value) or _possible_version(value)
    if type(value) is Items:
        return versions.gathered(value) or value
    if type(value) is Pending:
        return value.guess
    if type(value) is Foreign and not value.path.startswith("sys."):  # sys.version is Python's own
        return guesses.version_named(value.path.rpartition(".")[2]) or value
    return value


def _possible_version(value: Choice) -> Installed | None:
    """The version that a variable holds on one branch, for the rules about gates.

    A framework's is left out. A test of it would count as a guard, though another branch's value
    may be the one that is tested.
    """
    found = [option for _, option in value.options if type(option) is Installed]
    is_one = len(found) == 1 and found[0].package not in FRAMEWORKS
    if is_one:
        return found[0]._replace(is_certain=False)
    return None


def _is_pending(*values: Value) -> bool:
    for value in values:
        if type(value) is Pending or (type(value) is Items and _is_pending(*value.values)):
            return True
    return False


def attribute(owner: Value, name: str) -> Value:
    """`owner.name`."""
    if is_ambiguous(owner):
        found = each_option(owner, lambda option: attribute(option, name))
        return found or guesses.version_named(name)
    owner = settled(owner)
    if type(owner) is Name:
        if name in ("__version__", "cuda", "hip"):
            installed = versions.imported(str(owner.then(name)), is_of_a_module=True)
            if installed:
                return installed
        if name == "__name__" and len(owner.parts) == 1:
            return Constant(owner.framework)
        if name in ("__dict__", "__code__"):
            return Members(owner, are_parameters=name == "__code__")
        if len(owner.parts) < _MAX_PARTS:
            return owner.then(name)
        return None
    if type(owner) is Foreign and not guesses.version_named(owner.path.rpartition(".")[2]):
        path = f"{owner.path}.{name}"
        return versions.imported(path, is_of_a_module=owner.is_module) or Foreign(path[:200])
    if type(owner) is Installed and name == "version":  # of `get_distribution(...)`
        return owner
    if type(owner) is Constant and owner.is_parsed and name == "release":
        return Constant(tuple(versions.numbers(str(owner.value))))
    if type(owner) is Members:  # as in `.parameters` or `.co_varnames`
        return owner
    version = version_in(owner)
    piece = versions.attribute(version, name) if type(version) is Installed else None
    guess = piece or guesses.version_named(name)
    if type(owner) is Pending:
        return pending(attribute, owner, name, guess=guess)
    if type(owner) in NEEDS_LINKING:
        return pending(Query.MEMBER, owner, name, guess=guess)
    return guess


def subscript(whole: Value, index: Value) -> Value:
    """`whole[index]`."""
    if type(index) is Constant or type(whole) is Name:
        return item(whole, index.value if type(index) is Constant else None)
    may_be_a_table = type(whole) is Table or type(whole) is Pending
    if may_be_a_table and is_an_argument(index):
        return pending(subscript, whole, index)
    return None


def still_a_tensor(operand: Value) -> Value:
    """What slicing or arithmetic makes of a tensor: another tensor. Anything else gives None."""
    if type(operand) is Name and history(operand).targets.keys() == {"torch.Tensor()"}:
        return TENSOR
    return None


def item(whole: Value, index: object) -> Value:
    """`whole[index]`, for a constant or a slice of constants."""
    whole = settled(whole)
    if type(whole) is Name:
        return still_a_tensor(whole)
    if type(whole) is Table:
        return next((function for key, function in whole.entries if key == index), None)
    if whole == Foreign("os.environ"):
        return guesses.version_in_environment(index)
    if type(whole) is Items and isinstance(index, int):
        if 0 <= index < len(whole.values):
            return whole.values[index]
        return None
    if type(whole) is Constant and type(whole.value) is tuple and isinstance(index, int):
        if 0 <= index < len(whole.value):
            return Constant(whole.value[index])
        return None
    version = version_in(whole)
    guess = versions.item(version, index) if type(version) is Installed else None
    if _is_pending(whole):
        return pending(item, whole, index, guess=guess)
    return guess


def convert(value: Value, kind: str) -> Value:
    """What a builtin such as `int` gives, or "parse", "parse to a tuple", "each int" or "join"."""
    if type(value) is Members:
        return value
    if type(value) is Constant and kind.startswith("parse"):
        return Constant(value.value, is_parsed=True)
    if type(value) is Constant and kind == "str" and not isinstance(value.value, (tuple, list)):
        return Constant(str(value.value))
    version = version_in(value)
    guess = versions.converted(version, kind) if type(version) is Installed else None
    if _is_pending(value):
        return pending(convert, value, kind, guess=guess)
    return guess


def arithmetic(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Value:
    if left is None or right is None:
        return None
    guess = versions.arithmetic(function, version_in(left), version_in(right))
    if _is_pending(left, right):
        return pending(arithmetic, function, left, right, guess=guess)
    return guess


def compare(left: Value, sign: str, right: Value) -> Value:
    """One comparison, such as `left >= right` or `left not in right`."""
    if sign in ("is", "is not"):
        same = conditions.is_identical(left, right)
        if same is guards.UNKNOWN:
            return None
        return Truth(same if sign == "is" else guards.negated(same))
    probe = conditions.probe(left, sign, right)
    if probe is not None:
        return Truth(guards.negated(probe) if sign in ("!=", "not in") else probe)
    guess = gates.truth_of([gates.compared(version_in(left), sign, version_in(right))])
    if left is not None and right is not None and _is_pending(left, right):
        constants = [side.value for side in (left, right) if type(side) is Constant]
        # With any other constant, the other side is surely no version.
        if all(map(gates.bound_text, constants)) or is_an_argument(left):
            return pending(compare, left, sign, right, guess=guess)
    return guess


def has_attribute(owner: Value, name: str) -> Value:
    """`hasattr(owner, name)`."""
    return _has(receiver(owner, name), name)


def _has(owner: Value, name: str) -> Value:
    if type(owner) is Name:
        return Truth(conditions.exists(owner.then(name)))
    if type(owner) is Pending:
        return pending(_has, owner, name)
    return None


def receiver(owner: Value, name: str, keywords: tuple[str, ...] = ()) -> Value:
    """The framework's object that `owner.name` reads from, which may be a base class's instance.

    `keywords` are those of a call. An unknown object is judged by them and by the name.
    """
    if is_ambiguous(owner) and may_be_a_frameworks(owner):
        return each_option(owner, lambda option: option and receiver(option, name, keywords))
    owner = settled(owner)
    if type(owner) is Name:
        return owner
    if type(owner) is Pending:
        return pending(receiver, owner, name, keywords)
    if type(owner) in OF_A_CLASS:
        return pending(Query.BASE_WITH, owner, name)
    if type(owner) is Module:  # it may have done `from torch.distributed import *`
        return pending(Query.PASSED_ON, owner, name)
    if owner is not None and type(owner) is not ForeignObject:
        return None
    if keywords and guesses.is_module_method_call(name, keywords):
        return pending(Query.UNLESS_DEFINED, MODULE, name, keywords)
    if owner is None and guesses.is_tensor_attribute(name):
        return pending(Query.UNLESS_DEFINED, TENSOR, name, ())
    return None


def passes(decorator: Value) -> Value:
    """Whether a test that has this decorator, or this `pytestmark`, is run."""
    if type(decorator) is Marker:
        return Truth(decorator.guard)
    if type(decorator) is Items:
        return Truth(guards.all_of(truth(passes(marker)) for marker in decorator.values))
    if type(decorator) is Defined:  # as in `def require_new(test): return skipUnless(...)(test)`
        return pending(_skips_unless, call(decorator, "", ()))
    if type(decorator) is Pending:
        return pending(passes, decorator)
    return None


def _skips_unless(result: Value) -> Value:
    if type(result) is Marker:
        return Truth(result.guard)
    return None


def method(owner: Value, name: str, arguments: Arguments) -> Value:
    """`owner.name(*arguments)`."""
    if name in ("split", "partition", "strip", "rstrip", "lower", "startswith", "join"):
        found = _string_method(version_in(owner), name, arguments)
        is_waiting = _is_pending(owner) or (
            type(owner) is Installed and _is_pending(*dict(arguments).values())
        )
        if is_waiting and not (found and type(found) is Truth and not found.gates):
            return pending(method, owner, name, arguments, guess=found)
        if found:
            return found
    if name == "contains" and arguments and type(owner) in (Specifier, Pending):
        return compare(arguments[0][1], "in", owner)
    if name == "overloads" and type(owner) is Name and owner.parts[1:2] == ("ops",):
        return Members(owner, are_parameters=False)
    return call(attribute(owner, name), name, arguments)


def _string_method(text: Value, name: str, arguments: Arguments) -> Value:
    if name == "join":
        if arguments and text == Constant("."):
            return convert(arguments[0][1], "join")
        return None
    given = [argument.value for _, argument in arguments if type(argument) is Constant]
    if len(given) < len(arguments):
        return None
    if name == "startswith" and given and given[0] in DEVICES:
        return Truth(conditions.has_device(given[0]))
    if type(text) is not Installed:
        return None
    if name == "startswith":
        if given:
            return gates.truth_of([gates.started(text, given[0])])
        return None
    return versions.method(text, name, given)


def call(callee: Value, name: str, arguments: Arguments) -> Value:
    """`callee(*arguments)`. `name` is what the call is spelt with, which the guesses go by."""
    if is_ambiguous(callee) and may_be_a_frameworks(callee):
        return each_option(callee, lambda option: call(option, name, arguments))
    callee = settled(callee)
    if type(callee) is Foreign:
        name = callee.path.rpartition(".")[2]
        if _needs_its_arguments(callee.path, name, dict(arguments)):
            return pending(call, callee, name, arguments)
        found = _call_foreign(callee.path, name, dict(arguments))
        if found is not None or callee.path.startswith(("builtins.", "compat.")):
            return found
    elif type(callee) is Name and name not in guesses.PARSERS:
        device = guesses.device_needed(callee) if name in ("is_available", "is_built") else ""
        if device:
            return Truth(conditions.has_device(device))
        return result_of(callee)
    elif type(callee) in (Marker, Members):
        return callee
    is_imported = callee is not None and type(callee) is not Defined
    if len(arguments) == 1 and name in guesses.TUPLE_PARSERS:
        return convert(arguments[0][1], "parse to a tuple")
    if len(arguments) == 1 and name in guesses.PARSERS and is_imported:
        return convert(arguments[0][1], "parse")
    guess: Value = guesses.version_named(name)
    if len(arguments) == 1 and guesses.version_of(name, arguments[0][1]):
        return guesses.version_of(name, arguments[0][1])
    if arguments and guesses.may_be_helper(name):
        answer = helper(name, arguments)
        if type(callee) not in NEEDS_LINKING:  # it is from outside the project
            return answer or guess
        guess = answer if type(answer) is Truth else guess
    if type(callee) is Pending:
        return pending(call, callee, name, arguments, guess=guess)
    if type(callee) in (Defined, Instance):
        return pending(Query.RESULT, callee, arguments, guess=guess)
    if guess is None and type(callee) is Foreign:
        return _made_by(callee, name)
    return guess


def _made_by(callee: Foreign, name: str) -> Value:
    """What another library's function or class gives, as far as its name tells."""
    if guesses.is_another_class(callee):
        return ForeignObject(callee)
    device = guesses.device_named(name)
    if device and guesses.asks(name):
        return Truth(conditions.has_device(device))
    return None


def _needs_its_arguments(path: str, name: str, given: dict[int | str, Value]) -> bool:
    """Whether a gate or a probe must wait for the arguments of the helper that it stands in.

    In `def has(module, name): return hasattr(module, name)`, only each call tells the name.
    """
    if path in ("builtins.hasattr", "builtins.getattr"):
        return is_an_argument(given.get(1))
    is_ours = name in gates.OUR_GATES and path.startswith("compat.")
    return (is_ours or path in _METADATA or name in _SPECIFIERS) and _is_pending(*given.values())


def helper(name: str, arguments: Arguments) -> Value:
    """The answer of a function whose name says that it tests a version."""
    guess = gates.truth_of(guesses.helper_gates(name, {k: version_in(v) for k, v in arguments}))
    if guess is None and _is_pending(*(value for _, value in arguments)):
        return pending(helper, name, arguments)
    return guess


def _call_foreign(path: str, name: str, given: dict[int | str, Value]) -> Value:
    first = given.get(0)
    if path.startswith("builtins."):
        return _call_builtin(name, given)
    if path in gates.OPERATORS:
        return compare(first, gates.OPERATORS[path], given.get(1))
    if name in gates.OUR_GATES and (path.startswith("compat.") or path.endswith("mark.requires")):
        answer = gates.truth_of(gates.ours(name, given))
        if answer and name == "requires":
            return Marker(*answer)
        return answer
    if name in ("skipif", "skipIf", "skipUnless"):
        test = truth(given.get(0, given.get("condition")))
        return Marker(test if name == "skipUnless" else guards.negated(test))
    if name in ("signature", "getfullargspec") and type(first) is Name:
        return Members(first, are_parameters=True)
    if path == "platform.python_version":
        return Installed("", Form.TEXT, suffix=Suffix.NOTHING)
    text = first.value if type(first) is Constant and isinstance(first.value, str) else ""
    if text and (path in _METADATA or name == "get_distribution"):
        # These raise for a missing package, where a gate of compat's is False.
        return Installed(text, Form.TEXT, is_certain=False)
    if text and name in _SPECIFIERS:
        return Specifier(text)
    if text and path in ("os.environ.get", "os.getenv"):
        return guesses.version_in_environment(text)
    if name == "find_spec" and conditions.can_be_imported(text) is not guards.UNKNOWN:
        there = conditions.can_be_imported(text)
        return choice([(there, Constant(True)), (guards.negated(there), NONE)])
    return None


def _call_builtin(name: str, given: dict[int | str, Value]) -> Value:
    first, second = given.get(0), given.get(1)
    if name in _CONVERSIONS:
        return convert(first, name)
    if name == "map" and first == Foreign("builtins.int"):
        return convert(second, "each int")
    if name == "bool":
        return Truth(truth(first))
    if name == "isinstance":
        return conditions.is_of_class(first, second)
    if name == "callable":
        return conditions.is_something(first)
    if name in ("dir", "vars") and type(first) is Name:
        return Members(first, are_parameters=False)
    if type(second) is not Constant or not isinstance(second.value, str):
        return None
    if name == "hasattr":
        return has_attribute(first, second.value)
    if name == "getattr" and 2 in given:
        there = truth(has_attribute(first, second.value))
        return choice([(there, attribute(first, second.value)), (guards.negated(there), given[2])])
    if name == "getattr":
        return attribute(first, second.value)
    return None
