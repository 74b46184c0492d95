"""What to do about a name that some releases lack. The scan and `since` give the same advice."""

from __future__ import annotations

import pkgutil
from functools import lru_cache
from typing import NamedTuple

from ..toml import parse_toml
from . import index
from .history import CALL, Name, as_a_module, history, members, named, not_loaded
from .release_set import NOTHING, ReleaseSet, every_release, union
from .signatures import signatures


class Lack(NamedTuple):
    """A name, or a way to call it, that some releases lack."""

    name: Name
    works_on: ReleaseSet
    fails_on: ReleaseSet  # allowed or not
    is_the_name: bool  # otherwise it is a keyword or a number of positions
    keyword: str = ""
    is_imported: bool = False


class Replacement(NamedTuple):
    """One row of replacements.toml, whose top says what each field means."""

    names: list[str]
    use: str
    keyword: str = ""
    needs: str = ""


class _Instead(NamedTuple):
    """Something else to write, on the releases that lack a name."""

    text: str
    works_on: ReleaseSet


@lru_cache(maxsize=None)
def replacements() -> list[Replacement]:
    rows = parse_toml(pkgutil.get_data(__name__, "replacements.toml") or b"")
    return [Replacement(**row) for row in rows["replacement"]]


@lru_cache(maxsize=None)
def mend(lack: Lack, allowed: ReleaseSet, *, has_compat: bool = False) -> str:
    """The ways out, best first, for a project that allows these releases."""
    if not lack.works_on:
        return "remove that keyword, or check its spelling"
    framework, failing = lack.name.framework, lack.fails_on & allowed
    bound = f"require {framework}{_specifier(lack, allowed)}"
    # Nobody lowers a floor to get back a name that has been removed.
    is_long_gone = not lack.works_on - allowed.before_first()
    instead = _replaced(lack, failing, allowed) or (lack.is_the_name and _moved(lack.name, failing))
    if instead:
        advice = instead.text
        if failing - instead.works_on:  # it does not help on every release that fails
            served = (instead.works_on | lack.works_on) & allowed
            rest = lack._replace(works_on=served, fails_on=failing - served, is_the_name=False)
            advice += f" and require {framework}{_specifier(rest, allowed)}"
        return advice if is_long_gone else f"{advice}, or {bound}"
    if is_long_gone:
        return "no allowed release has it, so remove it, or write what it did yourself"
    if not lack.works_on & allowed:
        return f"no allowed release has it, so {bound}"
    probe = "" if has_compat else _probe(lack, allowed)
    return f"{bound}, or {probe or f'gate it with {_gate(lack, allowed)}'}"


def _replaced(lack: Lack, failing: ReleaseSet, allowed: ReleaseSet) -> _Instead | None:
    for row in replacements():
        if _is_about(row, lack):
            works_on = _works_on(named(row.needs)) if row.needs else allowed
            text = "use " + row.use.replace("`", "")
            # What stands in for a new name is for the old releases alone.
            if not allowed - works_on and not failing & lack.works_on.before_first():
                return _Instead(text, works_on)
            if failing & works_on:
                return _Instead(f"on {failing & works_on} {text}", works_on)
    return None


def _is_about(row: Replacement, lack: Lack) -> bool:
    """Under any of the name's aliases."""
    if row.keyword != lack.keyword or not (row.keyword or lack.is_the_name):
        return False
    name = lack.name.first(-1) if lack.name.parts[-1] == "__init__" else lack.name
    ending = f".{name.parts[-1]}"
    alike = [named(other) for other in row.names if other.endswith(ending)]
    return any(str(other) == str(name) or _as_one_object(other, name) for other in alike)


def _moved(name: Name, failing: ReleaseSet) -> _Instead | None:
    """Where the releases that lack a name keep the same thing."""
    if CALL in name.parts:
        return None
    others = _aliases_of(name)
    if failing & history(name).present.after_last() and not _is_private(name):
        # What is left of a removed name in a private module is no longer meant for users.
        others = [other for other in others if not _is_private(other)]
    others += _in_a_moved_module(name, failing)
    helps_on = {other: _as_the_same_kind(other, name) & failing for other in others}
    others = [other for other in others if helps_on[other]]
    if not others:
        return None
    best = min(others, key=lambda other: (-len(helps_on[other]), len(str(other))))
    how = f"it from {best.first(-1)}" if best.parts[-1] == name.parts[-1] else f"{best} instead"
    return _Instead(f"on {helps_on[best]} import {how}", helps_on[best])


def _aliases_of(name: Name) -> list[Name]:
    """The other names that lead to the same object, in some release that has both."""
    last, keys = name.parts[-1], history(name).targets
    owners = [key.rpartition(".")[0] for key in keys if key.endswith(f".{last}")]
    owners += [owner for key in keys for owner in index.aliases().get(f"{last}={key}", [])]
    others = [named(f"{owner}.{last}", owner.count(".") + 1) for owner in owners]
    return [other for other in others if str(other) != str(name) and _as_one_object(other, name)]


def _in_a_moved_module(name: Name, failing: ReleaseSet) -> list[Name]:
    """The name in the new home of its module, or of itself if it is a module.

    No release has both, so a new home is known by its name and by having most of the old contents.
    """
    module = name if as_a_module(name) else name.first(-1)
    contents = members(module)
    if not (contents and as_a_module(module) and history(module).absent & failing):
        return []
    keys = index.modules_named(module.parts[-1].lstrip("_"))
    homes = [named(key, key.count(".") + 1) for key in keys]
    homes = [home for home in homes if len(members(home) & contents) > len(contents) / 2]
    homes = [home for home in homes if _is_private(module) or not _is_private(home)]
    return [home.then(*name.parts[len(module.parts) :]) for home in homes]


def _as_the_same_kind(other: Name, name: Name) -> ReleaseSet:
    """Where `other` can stand for the name. In torch 2.1, `_higher_order_ops.cond` is a module."""
    return as_a_module(other) if as_a_module(name) else _works_on(other) - as_a_module(other)


def _works_on(name: Name) -> ReleaseSet:
    return history(name).present - history(name).stub


def _is_private(name: Name) -> bool:
    return any(part.startswith("_") for part in name.parts)


def _as_one_object(first: Name, second: Name) -> ReleaseSet:
    """The releases in which both names lead to one module, class or function."""
    theirs = history(second).targets
    targets = history(first).targets.items()
    return union(on & theirs.get(key, NOTHING) for key, on in targets if key and CALL not in key)


def _probe(lack: Lack, allowed: ReleaseSet) -> str:
    """A test that needs no version, if one is reliable."""
    name, found = lack.name, history(lack.name)
    if lack.keyword:
        # A builtin has no signature that `inspect` can read.
        is_builtin = any(signature.is_of_a_builtin for signature, _ in signatures(name))
        is_told = not is_builtin and not found.absent & allowed
        return f'test "{lack.keyword}" in inspect.signature({name}).parameters' if is_told else ""
    # hasattr finds a stub, and so says nothing.
    if not lack.is_the_name or found.stub & allowed or (lack.fails_on & allowed) - found.absent:
        return ""
    if lack.is_imported:
        return "catch the ImportError"
    while history(name.first(-1)).absent & allowed:
        if history(name.first(-1)).absent & allowed != found.absent & allowed:
            return "catch the AttributeError"
        name = name.first(-1)
    owner = name.first(-1)
    if not_loaded(name) & allowed:  # hasattr would be false where it is only not loaded
        return f"import {name} and catch the ImportError"
    return f'test hasattr({"x" if CALL in owner.parts else owner}, "{name.parts[-1]}")'


def _specifier(lack: Lack, allowed: ReleaseSet) -> str:
    """It leaves out every allowed release that lacks the name."""
    works_on = lack.works_on
    doubtful = lack.fails_on
    if lack.is_the_name:  # where the index cannot see a name, its owner has gone or changed
        doubtful |= every_release(lack.name.framework) - works_on
    earlier = doubtful & allowed & works_on.before_first()
    later = (
        doubtful & works_on.after_last() if doubtful & allowed & works_on.after_last() else NOTHING
    )
    gaps = (lack.fails_on & allowed) - works_on.before_first() - works_on.after_last()
    clauses = [f">={works_on.minors()[0]}"] if earlier else []
    clauses += [f"!={minor}.*" for minor in gaps.minors()]
    clauses += [f"<{minor}" for minor in later.minors()[:1]]
    return ",".join(clauses)


def _gate(lack: Lack, allowed: ReleaseSet) -> str:
    framework, specifier = lack.name.framework, _specifier(lack, allowed)
    if specifier.startswith(">=") and "," not in specifier:
        return f'compat.at_least("{framework}", "{specifier[2:]}")'
    return f'compat.matches("{framework}", "{specifier}")'
