"""Version gates on what is installed."""

from __future__ import annotations

import warnings
from typing import Any, Callable, Dict, Optional, TypeVar

from .._core.annotations import Policy
from .._errors import CompatImportError
from .detection import detect, look_up
from .names import TORCH_BUILD, default_policy
from .version import Bound, Version

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Nested by name, question and policy: three lookups beat building and hashing a tuple.
_Answers = Dict[str, Dict[Any, Dict[Any, bool]]]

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
def at_least(name: str, bound: Bound, *, policy: Optional[Policy] = None) -> bool:
    """Whether the installed package is `bound` or later. It is not imported.

    A missing package passes no gate. A mocked or broken one passes none, and warns once.

    Args:
        name: Any name that `detect` takes.
        bound: A string, a tuple of ints or a `Version`. A float is refused, since 1.10 is 1.1.
        policy: How a dev build counts: as the "newest" version, as its "base" release, or by
            "strict" PEP 440. The default is "newest" for torch and onnxruntime, else "base".

    >>> compat.at_least("torch", "1.0"), compat.at_least("torch", (99, 0), policy="base")
    (True, False)
    """
    try:
        return _lower_bounds[name][bound][policy]
    except (KeyError, TypeError):
        pass
    return _answer(_lower_bounds, Version.at_least, name, bound, policy)


@constant_when_compiled
def matches(name: str, spec: str, *, policy: Optional[Policy] = None) -> bool:
    """Whether the installed package satisfies a PEP 440 specifier, by the rules of `at_least`.

    >>> compat.matches("onnxruntime", ">=0.5,!=0.4.*")
    True
    """
    try:
        return _specifiers[name][spec][policy]
    except (KeyError, TypeError):
        pass
    return _answer(_specifiers, Version.matches, name, spec, policy)


@constant_when_compiled
def require(
    name: str, spec: str = "", *, reason: Optional[str] = None, policy: Optional[Policy] = None
) -> Version:
    """The installed version, if it `matches` the specifier.

    Args:
        reason: What the package is needed for, to quote in the error.

    Raises:
        ImportError: It says what is needed, what for, what is there, and how to get it.

    >>> compat.require("packaging", ">=20").at_least("20")
    True
    >>> compat.require("no-such-package", ">=3", reason="fused kernels")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    compat._errors.CompatImportError: no-such-package>=3 is needed for fused kernels, but it is ...
    """
    found = detect(name)
    version = found.version
    if policy is None:
        policy = default_policy(name)
    if (version or Version("0")).matches(spec, policy=policy) and version is not None:
        return version

    spec = "".join(str(spec).split())
    remedy = f'pip install "{found.distribution or name}{spec}"'
    if found.name in TORCH_BUILD:
        remedy = "install a torch that was built with it"
    there = f"this is {version}"
    if version is None:
        there = f"it is {found.status} ({found.cause})"
    elif version.is_dev and policy == "newest":
        there += ", a dev build, which counts as the newest version"
        if version.matches(spec, policy="base"):
            remedy = f'it fails only for that, so gate with policy="base", or {remedy}'
    purpose = f" for {reason}" if reason else ""
    raise CompatImportError(f"{name}{spec} is needed{purpose}, but {there}: {remedy}")


def usable_version(name: str, stacklevel: int) -> Version | None:
    """The version that gates judge by. Warns, once, if an installation hides it."""
    found = detect(name)
    hides_version = found.version is None and found.status != "missing"
    token = object()  # only one thread's token gets stored
    if hides_version and _warned.setdefault(name, token) is token:
        message = f"{name} is {found.status}, so it passes no version gate: {found.cause}"
        warnings.warn(message, RuntimeWarning, stacklevel=stacklevel + 1)
    return found.version


def forget_answers() -> None:
    _lower_bounds.clear()
    _specifiers.clear()


def _answer(
    answers: _Answers, test: Callable[..., bool], name: str, question: object, policy: Policy | None
) -> bool:
    _, found = look_up(name)
    # Take the table before reading the version. If an override starts or ends in between,
    # `forget_answers` drops this table, and the stale answer goes with it.
    table = answers.setdefault(name, {})
    chosen = default_policy(name) if policy is None else policy
    version = usable_version(name, stacklevel=3)
    # Ask even with no version, so that a bad bound fails on machines without the package too.
    answer = test(version or Version("0"), question, policy=chosen) and version is not None
    # Version objects that are equal can differ as strict bounds, so they are not keys.
    if not (found.is_transient or found.lacks_only_a_version) and type(question) in (str, tuple):
        table.setdefault(question, {})[policy] = answer
    return answer
