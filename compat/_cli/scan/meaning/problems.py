"""On which releases one use of a framework's name goes wrong, and how.

    torch.optim.SGD(parameters, lr=1, fused=True)

The index says that `SGD` has no keyword `fused` before 2.3, so this use has one `Problem`: a
TypeError on those releases. Whether the project allows them, and whether a guard keeps the line
from running there, is decided later.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache
from typing import Iterator, NamedTuple

from ...releases.changes import Change, changes_of
from ...releases.history import CALL, Name, deleted, flag, history, known_start, not_loaded
from ...releases.release_set import NOTHING, ReleaseSet, union
from ...releases.signatures import Signature, keyword_history, releases_where, signatures

ERRORS = (ModuleNotFoundError, ImportError, AttributeError, TypeError, RuntimeError)
_COMPUTED = ...  # stands for an argument that is no constant


class Action(Enum):
    IMPORT = auto()
    READ = auto()
    CALL = auto()
    STORE = auto()
    ISINSTANCE = auto()  # the name is the class in a call of isinstance
    SUBCLASS = auto()  # the name is a base in a class statement
    OVERRIDE = auto()  # a subclass defines a method of this name


class Shape(NamedTuple):
    """The arguments of a call. For an override, the keywords are the parameters that it takes."""

    positions: int  # as far as the first `*args`
    keywords: tuple[str, ...]
    has_star: bool = False  # `*args` adds positions that cannot be counted
    has_double_star: bool = False
    constants: tuple[tuple[int | str, object], ...] = ()  # only where changes.toml asks for them
    blocks: tuple[str, ...] = ()  # the `with` blocks around the call that changes.toml names
    is_decorator: bool = False  # as in `@torch.no_grad`, with no parentheses


class Access(NamedTuple):
    """What code does with `owner.attributes`, where the owner is known to exist."""

    action: Action
    attributes: tuple[str, ...] = ()
    shape: Shape | None = None


class ProblemKind(Enum):
    MISSING = auto()  # a name, a keyword or a way to call
    OVERRIDE = auto()  # torch passes an argument that the override does not take
    CHANGED = auto()  # a row of changes.toml
    MOVED = auto()  # a position means another parameter
    NOT_LOADED = auto()
    DELETED = auto()  # a package loads its submodule, and then deletes the attribute
    DEPRECATED = auto()


class Problem(NamedTuple):
    kind: ProblemKind
    name: Name
    text: str  # what is wrong, as the message and the baseline name it
    releases: ReleaseSet  # where it goes wrong
    fine_on: ReleaseSet = NOTHING  # where it is known to work
    error: type | None = None  # what it raises, if it surely raises
    change: Change | None = None
    detail: str = ""
    keyword: str = ""  # if that is what is missing


@lru_cache(maxsize=4096)  # all those of a large project would take 16 MB
def problems(owner: Name, access: Access) -> list[Problem]:
    """In the order in which running the code would meet them."""
    whole = owner.then(*access.attributes)
    name = known_start(whole)
    # On a release that lacks the owner itself, the line that made the owner has been reported.
    before = NOTHING if access.action is Action.IMPORT else history(owner).absent
    found = [*_missing(name, whole, access, before), *_not_loaded(name, len(owner.parts))]
    if name == whole:
        if access.shape is not None:
            found += _of_arguments(name, access.action, access.shape)
        elif access.action is Action.ISINSTANCE:
            found += [_changed(name, row) for row in changes_of(name, "isinstance")]
        is_named_here = access.attributes or access.action is Action.IMPORT
        if is_named_here and access.action is not Action.OVERRIDE:
            found.append(Problem(ProblemKind.DEPRECATED, name, str(name), history(name).deprecated))
    return [problem for problem in found if problem.releases]


def _missing(name: Name, whole: Name, access: Access, before: ReleaseSet) -> Iterator[Problem]:
    found = history(name)
    works = found.present - found.stub
    absent = found.absent - before
    error: type = AttributeError
    if access.action is Action.OVERRIDE:
        return
    if access.action is Action.STORE and name == whole:  # most objects take any new attribute
        owner = history(name.first(-1))
        absent &= flag(owner.targets, ":") | owner.absent
    if access.action is Action.IMPORT:
        no_module = history(name.first(name.imported)).absent
        yield Problem(ProblemKind.MISSING, name, str(name), no_module, works, ModuleNotFoundError)
        absent, error = absent - no_module, ImportError
    yield Problem(ProblemKind.MISSING, name, str(name), absent, works, error)
    if access.action is Action.CALL and name == whole and works:
        yield Problem(ProblemKind.MISSING, name, str(name), found.stub, works, RuntimeError)


def _not_loaded(name: Name, known_parts: int) -> Iterator[Problem]:
    """For each submodule that the name reaches as an attribute."""
    for count in range(max(known_parts, name.imported) + 1, len(name.parts) + 1):
        module = name.first(count)
        if CALL not in module.parts:
            yield Problem(ProblemKind.NOT_LOADED, module, str(module), not_loaded(module))
            gone = deleted(module)
            works = history(module).present - gone
            yield Problem(ProblemKind.DELETED, module, str(module), gone, works, AttributeError)


def _of_arguments(name: Name, action: Action, shape: Shape) -> Iterator[Problem]:
    if action is Action.OVERRIDE:
        for row in changes_of(name, "override"):
            if not (shape.has_double_star or row.without in shape.keywords):
                text = f"{name} without {row.without}"
                yield Problem(ProblemKind.OVERRIDE, name, text, row.releases, change=row)
        return
    callee = str(name.first(-1) if name.parts[-1] in ("__init__", CALL) else name)
    refusals = [refusal for refusal in _refusals(name, callee, shape) if _is_sure(refusal)]
    # The widest first, so that one finding stands for the others that it hides.
    yield from sorted(refusals, key=lambda refusal: -len(refusal.releases))
    yield from _moved(name, callee, shape)
    for row in changes_of(name, "call"):
        if any(_meets(row, signature, shape) for signature, _ in signatures(name)[-1:]):
            yield _changed(name, row)


def _is_sure(refusal: Problem) -> bool:
    """Whether a call really fails. If no release takes it, the index may know too little.

    A builtin has keywords that the index lacks, and an object may be of a subclass that takes more.
    Only a function or a class that is written in Python shows all that it takes.
    """
    if refusal.fine_on:
        return True
    is_in_python = not any(signature.is_of_a_builtin for signature, _ in signatures(refusal.name))
    return bool(refusal.keyword) and is_in_python and CALL not in refusal.name.parts


def _refusals(name: Name, callee: str, shape: Shape) -> Iterator[Problem]:
    """Each way in which some release's signature refuses the call."""

    def refusal(text: str, fine_on: ReleaseSet, refusing: ReleaseSet) -> Problem:
        return Problem(ProblemKind.MISSING, name, text, refusing, fine_on, TypeError)

    known = releases_where(name, bool)
    advised = {row.without for row in changes_of(name, "call")}
    for keyword in shape.keywords:
        present, refusing = keyword_history(name, keyword)
        if keyword in advised:  # a test shows that no `**kwargs` of an older release can use it
            refusing = known - present
        yield refusal(f"{callee}({keyword}=)", present, refusing)._replace(keyword=keyword)
    fits = releases_where(name, lambda signature: _has_room(signature, shape))
    plural = "s" * (shape.positions != 1)
    yield refusal(
        f"{callee} with {shape.positions} positional argument{plural}", fits, known - fits
    )
    # Methods are left out, since the index lacks some of their overloads on old releases.
    if not (shape.has_star or shape.has_double_star or CALL in name.parts):
        enough = releases_where(
            name, lambda taken: taken.has_enough(shape.positions, shape.keywords)
        )
        yield refusal(f"{callee} with too few arguments", enough, known - enough)
    # The object may be of a subclass that has a default, as every optimizer has for `step`.
    is_a_method = CALL in name.parts[:-1] and name.parts[-1] not in ("__init__", CALL)
    if not (shape.has_star or shape.has_double_star or is_a_method):
        for parameter in sorted(
            {p for signature, _ in signatures(name) for p in _omitted(signature, shape)}
        ):
            needed = union(
                r for signature, r in signatures(name) if parameter in _omitted(signature, shape)
            )
            fine_on = releases_where(name, lambda signature: not _omitted(signature, shape))
            yield refusal(f"{callee} without {parameter}", fine_on, needed)


def _has_room(signature: Signature, shape: Shape) -> bool:
    """Whether each positional argument has a parameter that no keyword takes too."""
    filled = signature.positional[signature.positional_only : shape.positions]
    is_doubled = any(parameter in shape.keywords for parameter in filled)
    return signature.takes_positions(shape.positions) and not is_doubled


def _omitted(signature: Signature, shape: Shape) -> frozenset[str]:
    return signature.required - {*signature.positional[: shape.positions], *shape.keywords}


def _moved(name: Name, callee: str, shape: Shape) -> Iterator[Problem]:
    """Each position whose parameter a later release moved, so that another one gets the argument.

    A parameter that was only renamed keeps its meaning, and is not reported.
    """
    by_age = sorted(signatures(name), key=lambda signature: len(signature[1].before_first()))
    for position in range(shape.positions):
        meant = [
            (signature, r)
            for signature, r in by_age
            if signature.positional[position:][:1] not in ((), ("_",))
        ]
        for (older, _), (newer, _) in zip(meant, meant[1:]):
            was, now = older.positional[position], newer.positional[position]
            if was != now and newer.names(was):
                before, after = (
                    union(
                        r for signature, r in meant if signature.positional[position] == parameter
                    )
                    for parameter in (was, now)
                )
                detail = f"is {was} in {before}, and {now} in {after}"
                text = f"argument {position + 1} of {callee}"
                yield Problem(ProblemKind.MOVED, name, text, after, before, detail=detail)


def _meets(row: Change, signature: Signature, shape: Shape) -> bool:
    """Whether the call is one that the row of changes.toml describes."""
    if shape.has_star or shape.has_double_star or row.unless_inside in shape.blocks:
        return False
    constants = dict(shape.constants)
    positions = enumerate(signature.positional[: shape.positions])
    given = {name: constants.get(position, _COMPUTED) for position, name in positions}
    given.update((keyword, constants.get(keyword, _COMPUTED)) for keyword in shape.keywords)
    return (
        row.without not in given
        and all(given.get(name) == value for name, value in row.given.items())
        and all(given.get(name, value) == value for name, value in row.omitted_or.items())
        and not any(
            re.match(row.unless[name], str(given[name])) for name in {*row.unless} & {*given}
        )
    )


def _changed(name: Name, row: Change) -> Problem:
    found = history(name)
    text = f"{name} with no {row.without}" if row.without else str(name)
    after = found.present & row.releases
    return Problem(ProblemKind.CHANGED, name, text, after, found.present - after, change=row)


def when_left_unset(name: Name) -> Problem:
    """For a variable that should hold the name, and is None or unbound where its import failed."""
    found = history(name)
    return Problem(ProblemKind.MISSING, name, str(name), found.absent, found.present, TypeError)
