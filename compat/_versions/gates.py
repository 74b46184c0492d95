"""Version gates on the installed frameworks."""

from __future__ import annotations

from .detection import detect
from .version import Version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, TypeVar

    from .version import Policy

    _Function = TypeVar("_Function", bound=Callable[..., Any])
    # Nested by framework, question and policy: three lookups beat building and hashing a tuple.
    _Answers = Dict[str, Dict[Any, Dict[str, bool]]]

_lower_bounds: _Answers = {}
_specifiers: _Answers = {}
_warned: dict[str, object] = {}


def constant_when_compiled(function: _Function) -> _Function:
    """Have torch.compile call the function and keep its result, and not trace into it.

    This is the mark that `torch.compiler.assume_constant_result` sets, without importing torch.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


@constant_when_compiled
def at_least(
    name: str, bound: str | tuple[int, ...] | Version, *, policy: Policy = "newest"
) -> bool:
    """Whether the installed "torch" or "onnxruntime" is `bound` or later. Imports neither.

    A dev build passes every lower bound, unless `policy` is "base" or "strict". A missing
    framework passes no gate. A mocked or broken one passes none, and warns once.

    >>> compat.at_least("torch", "1.0"), compat.at_least("torch", (99, 0), policy="base")
    (True, False)
    """
    try:
        return _lower_bounds[name][bound][policy]
    except (KeyError, TypeError):
        pass
    return _answer(_lower_bounds, Version.at_least, name, bound, policy)


@constant_when_compiled
def matches(name: str, spec: str, *, policy: Policy = "newest") -> bool:
    """Whether the installed framework satisfies a PEP 440 specifier, by the rules of `at_least`.

    >>> compat.matches("onnxruntime", ">=0.5,!=0.4.*")
    True
    """
    try:
        return _specifiers[name][spec][policy]
    except (KeyError, TypeError):
        pass
    return _answer(_specifiers, Version.matches, name, spec, policy)


def usable_version(name: str, stacklevel: int) -> Version | None:
    """The version that gates judge by. Warns, once, if an installation hides it."""
    found = detect(name)
    token = object()  # only one thread's token gets stored
    if found.status in ("mocked", "broken") and _warned.setdefault(name, token) is token:
        import warnings

        message = f"{name} is {found.status}, so it passes no version gate: {found.cause}"
        warnings.warn(message, RuntimeWarning, stacklevel=stacklevel + 1)
    return found.version


def forget_answers() -> None:
    _lower_bounds.clear()
    _specifiers.clear()


def _answer(
    answers: _Answers, test: Callable[..., bool], name: str, question: object, policy: Policy
) -> bool:
    found = detect(name)
    # Ask even with no version, so that a bad bound fails on machines without the framework too.
    answer = test(found.version or Version("0"), question, policy=policy)
    answer = usable_version(name, stacklevel=3) is not None and answer
    # Version objects that are equal can differ as strict bounds, so they are not keys.
    if found.status != "mocked" and type(question) in (str, tuple):
        answers.setdefault(name, {}).setdefault(question, {})[policy] = answer
    return answer
