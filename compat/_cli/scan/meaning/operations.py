"""What Python's operations give for the values that the scan knows.

Each function is used twice: as a file is read, and again by the linker for an operand that was
in another module. Until then, the function gives a Pending that names the function itself.
"""

from __future__ import annotations

from typing import Any, Callable, Tuple, Union

from ...._versions.names import FRAMEWORKS
from ...releases.history import CALL, TENSOR, Name, history, named, result_of
from ...releases.release_set import DEVICES, ReleaseSet, machine_without
from ...releases.signatures import keyword_history
from . import gates, guards, guesses, versions
from .guards import ALWAYS, NEVER, UNKNOWN, Guard
from .values import (
    NEEDS_LINKING,
    NONE,
    Choice,
    Constant,
    Defined,
    Foreign,
    Form,
    Installed,
    Items,
    Marker,
    Members,
    Module,
    Pending,
    Suffix,
    Truth,
    Value,
    choice,
    pending,
    settled,
)

Arguments = Tuple[Tuple[Union[int, str], Value], ...]  # by position, and then by keyword
_MAX_PARTS = 12  # of a name. `x = x.T` would otherwise lengthen it on each line
_METADATA = ("importlib.metadata.version", "importlib_metadata.version")
_CONVERSIONS = ("int", "float", "str", "tuple", "list", "set")


def version_in(value: Value) -> Value:
    """The value, as a version if it is one, or if its name says that it is."""
    if type(value) is Choice:
        value = settled(value) or _possible_version(value)
    if type(value) is Items:
        return versions.gathered(value) or value
    if type(value) is Pending:
        return value.guess
    if type(value) is Foreign and not value.path.startswith("sys."):  # Python's own is no gate
        return guesses.version_named(value.path.rpartition(".")[2]) or value
    return value


def _possible_version(value: Choice) -> Installed | None:
    """A version that only one branch assigns. A framework's is left out, or it would be a guard."""
    found = [each for _, each in value.options if type(each) is Installed]
    is_one = len(found) == 1 and found[0].package not in FRAMEWORKS
    return found[0]._replace(is_certain=False) if is_one else None


def _needs_linking(*values: Value) -> bool:
    for value in values:
        if type(value) in NEEDS_LINKING:
            return True
        if type(value) is Items and _needs_linking(*value.values):
            return True
    return False


def attribute(owner: Value, name: str) -> Value:
    """`owner.name`."""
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
        return owner.then(name) if len(owner.parts) < _MAX_PARTS else None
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
    return pending(attribute, owner, name, guess=guess) if _needs_linking(owner) else guess


def item(whole: Value, index: object) -> Value:
    """`whole[index]`, for a constant or a slice of constants."""
    whole = settled(whole)
    if type(whole) is Name:  # a slice of a tensor is a tensor
        return TENSOR if history(whole).places.keys() == {"torch.Tensor()"} else None
    if whole == Foreign("os.environ"):
        return guesses.version_in_environment(index)
    if type(whole) is Items and isinstance(index, int):
        return whole.values[index] if 0 <= index < len(whole.values) else None
    if type(whole) is Constant and type(whole.value) is tuple and isinstance(index, int):
        return Constant(whole.value[index]) if 0 <= index < len(whole.value) else None
    version = version_in(whole)
    guess = versions.item(version, index) if type(version) is Installed else None
    return pending(item, whole, index, guess=guess) if _needs_linking(whole) else guess


def convert(value: Value, kind: str) -> Value:
    """What a builtin such as `int` gives, or "parse", "parse to a tuple", "each int" or "join"."""
    if type(value) is Members:
        return value
    if type(value) is Constant and kind.startswith("parse"):
        return Constant(value.value, is_parsed=True)
    if type(value) is Constant and kind == "str":
        return Constant(str(value.value))
    version = version_in(value)
    guess = versions.converted(version, kind) if type(version) is Installed else None
    return pending(convert, value, kind, guess=guess) if _needs_linking(value) else guess


def arithmetic(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Value:
    if left is None or right is None:
        return None
    guess = versions.arithmetic(function, version_in(left), version_in(right))
    if _needs_linking(left, right):
        return pending(arithmetic, function, left, right, guess=guess)
    return guess


def compare(left: Value, sign: str, right: Value) -> Value:
    """One comparison, such as `left >= right` or `left not in right`."""
    if sign in ("is", "is not"):
        if right != NONE:
            return None
        return Truth(is_none(left) if sign == "is" else guards.negated(is_none(left)))
    probe = _probe(left, sign, right)
    if probe is not None:
        return Truth(guards.negated(probe) if sign in ("!=", "not in") else probe)
    guess = gates.truth_of([gates.compared(version_in(left), sign, version_in(right))])
    if left is not None and right is not None and _needs_linking(left, right):
        constants = [side.value for side in (left, right) if type(side) is Constant]
        if all(map(gates.bound_text, constants)):  # or the other side is surely no version
            return pending(compare, left, sign, right, guess=guess)
    return guess


def _probe(left: Value, sign: str, right: Value) -> Guard | None:
    """For `device == "mps"`, `"mps" in device` and `"fused" in signature(SGD).parameters`."""
    if sign not in ("==", "!=", "in", "not in"):
        return None
    if type(left) is Constant and isinstance(left.value, str) and type(right) is Members:
        if right.are_parameters:
            return _known_if_ever(*keyword_history(right.owner, left.value))
        return exists(right.owner.then(left.value))
    for side in (left, right):
        if type(side) is Constant:
            texts = side.value if isinstance(side.value, (tuple, list)) else [side.value]
            if texts and all(each in DEVICES for each in texts):
                return guards.any_of(map(has_device, texts))
    return None


def has_device(device: str) -> Guard:
    return guards.known(false_on=machine_without(device))


def exists(name: Name) -> Guard:
    found = history(name)
    return _known_if_ever(found.present, found.absent)


def _known_if_ever(present: ReleaseSet, absent: ReleaseSet) -> Guard:
    """A vendor's build may have a name that no release has, so nothing is known of such a name."""
    return guards.known(present, absent) if present else UNKNOWN


def truth(value: Value) -> Guard:
    """Whether `if value:` takes its branch."""
    if value is None:
        return UNKNOWN
    if type(value) is Truth:
        return value.guard
    if type(value) is Constant and not isinstance(value.value, list):  # a list may be filled later
        return ALWAYS if value.value else NEVER
    if type(value) is Choice:
        return guards.one_of((when, truth(each)) for when, each in value.options)
    if type(value) is Pending:
        return guards.Question(value, value.size)
    if type(value) is Foreign and value.path.endswith(".TYPE_CHECKING"):
        return NEVER
    return ALWAYS if _is_a_definition(value) else UNKNOWN


def is_none(value: Value) -> Guard:
    if type(value) is Constant:
        return ALWAYS if value.value is None else NEVER
    if type(value) is Choice:
        return guards.one_of((when, is_none(each)) for when, each in value.options)
    if type(value) is Pending:
        return truth(pending(compare, value, "is", NONE))
    return NEVER if _is_a_definition(value) else UNKNOWN


def _is_a_definition(value: Value) -> bool:
    """Whether this is a module, a class or a function, and so is true and is not None."""
    if type(value) is Name:
        is_imported = len(value.parts) <= value.imported + 1
        return is_imported or any(key and CALL not in key for key in history(value).places)
    return type(value) in (Module, Defined)


def has_attribute(owner: Value, name: str) -> Value:
    """`hasattr(owner, name)`."""
    owner = receiver(owner, name)
    if type(owner) is Name:
        return Truth(exists(owner.then(name)))
    return pending(has_attribute, owner, name) if _needs_linking(owner) else None


def receiver(owner: Value, name: str) -> Value:
    """The framework's object that `owner.name` reads from, which may be a base class's instance.

    Only the linker knows the project's classes, and so whether an unknown object may be torch's.
    """
    is_ambiguous = type(owner) is Choice and any(type(each) is Name for _, each in owner.options)
    owner = settled(owner)
    if type(owner) is Name:
        return owner
    if _needs_linking(owner) or (owner is None and not is_ambiguous and guesses.is_a_tensors(name)):
        return pending(receiver, owner, name)
    return None


def module_with(owner: Value, name: str, keywords: tuple[str, ...]) -> Value:
    """`receiver`, for a call with keywords that hardly anything but torch's Module takes."""
    if owner is None or _needs_linking(owner):
        return pending(module_with, owner, name, keywords)
    return receiver(owner, name)


def stand_in(given: Value, method: str, keyword: str) -> Value:
    """The owner of torch's `method`, if the object stands in for one and lacks the keyword."""
    return pending(stand_in, given, method, keyword) if _needs_linking(given) else None


def passes(decorator: Value) -> Value:
    """Whether a test that has this decorator, or this `pytestmark`, is run."""
    if type(decorator) is Marker:
        return Truth(decorator.guard)
    if type(decorator) is Items:
        return Truth(guards.all_of(truth(passes(each)) for each in decorator.values))
    return pending(passes, decorator) if _needs_linking(decorator) else None


def returns(callee: Value, arguments: Arguments) -> Value:
    """Whether a call of one of the project's functions comes back, and does not raise."""
    return pending(returns, callee, arguments) if _needs_linking(callee) else None


def loads(module: Value) -> Value:
    """Whether importing one of the project's modules succeeds."""
    return pending(loads, module) if _needs_linking(module) else None


def base_of(instance: Value) -> Value:
    """`super()` in a method of the instance's class."""
    return pending(base_of, instance) if _needs_linking(instance) else None


def method(owner: Value, name: str, arguments: Arguments) -> Value:
    """`owner.name(*arguments)`."""
    if name in ("split", "partition", "strip", "rstrip", "lower", "startswith", "join"):
        found = _string_method(version_in(owner), name, arguments)
        if _needs_linking(owner) and not (found and type(found) is Truth and not found.gates):
            return pending(method, owner, name, arguments, guess=found)
        if found:
            return found
    return call(attribute(owner, name), name, arguments)


def _string_method(text: Value, name: str, arguments: Arguments) -> Value:
    if name == "join":
        return convert(arguments[0][1], "join") if arguments and text == Constant(".") else None
    given = [each.value for _, each in arguments if type(each) is Constant]
    if len(given) < len(arguments):
        return None
    if name == "startswith" and given and given[0] in DEVICES:
        return Truth(has_device(given[0]))
    if type(text) is not Installed:
        return None
    if name == "startswith":
        return gates.truth_of([gates.started(text, given[0])]) if given else None
    return versions.method(text, name, given)


def call(callee: Value, name: str, arguments: Arguments) -> Value:
    """`callee(*arguments)`. `name` is what the call is spelt with, which the guesses go by."""
    callee = settled(callee)
    if type(callee) is Foreign:
        name = callee.path.rpartition(".")[2]
        found = _call_foreign(callee.path, name, dict(arguments))
        if found is not None or callee.path.startswith(("builtins.", "compat.")):
            return found
    elif type(callee) is Name and name not in guesses.PARSERS:
        device = guesses.device_needed(callee) if name in ("is_available", "is_built") else ""
        return Truth(has_device(device)) if device else result_of(callee)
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
        guess = helper(name, arguments) or guess
        if type(guess) in (Truth, Pending):
            return guess
    return pending(call, callee, name, arguments, guess=guess) if _needs_linking(callee) else guess


def helper(name: str, arguments: Arguments) -> Value:
    """The answer of a function whose name says that it tests a version."""
    guess = gates.truth_of(guesses.helper_gates(name, {k: version_in(v) for k, v in arguments}))
    if guess is None and _needs_linking(*(value for _, value in arguments)):
        return pending(helper, name, arguments)
    return guess


def _call_foreign(path: str, name: str, given: dict[int | str, Value]) -> Value:
    first = given.get(0)
    if path.startswith("builtins."):
        return _call_builtin(name, given)
    if name in gates.OUR_GATES and (path.startswith("compat.") or path.endswith("mark.requires")):
        answer = gates.truth_of(gates.ours(name, given))
        return Marker(*answer) if answer and name == "requires" else answer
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
    if text and path in ("os.environ.get", "os.getenv"):
        return guesses.version_in_environment(text)
    if name == "find_spec" and "." in text and text.partition(".")[0] in FRAMEWORKS:
        there = exists(named(text, text.count(".") + 1))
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
    if name in ("dir", "vars") and type(first) is Name:
        return Members(first, are_parameters=False)
    if type(second) is not Constant or not isinstance(second.value, str):
        return None
    if name == "hasattr":
        return has_attribute(first, second.value)
    if name == "getattr" and 2 in given:
        there = truth(has_attribute(first, second.value))
        return choice([(there, attribute(first, second.value)), (guards.negated(there), given[2])])
    return attribute(first, second.value) if name == "getattr" else None
