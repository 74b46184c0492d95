"""Which arguments a function of a framework takes, in each release."""

from __future__ import annotations

from functools import lru_cache
from typing import Callable, NamedTuple

from .history import Name, called, classes_among, facts_after, history, inherited
from .release_set import ReleaseSet, union


class Signature(NamedTuple):
    positional: tuple[str, ...]  # "_" stands for a position whose name the index does not know
    keyword_only: tuple[str, ...]
    required: frozenset[str]
    takes_more_positions: bool
    takes_any_keyword: bool
    positional_only: int  # how many of the first positions take no keyword
    # The only keywords that its `**kwargs` can use, if the index knows them.
    understood: frozenset[str] | None
    # For a builtin: how many arguments it needs, and the keywords that cannot be one of those.
    fewest: int
    extra_keywords: frozenset[str]

    @property
    def is_of_a_builtin(self) -> bool:
        """The index has no names for a builtin's positions, and may lack some of its keywords."""
        return "_" in self.positional or not self.positional

    def names(self, keyword: str) -> bool:
        return keyword in self.positional[self.positional_only :] or keyword in self.keyword_only

    def takes_positions(self, count: int) -> bool:
        return self.takes_more_positions or count <= len(self.positional)

    def has_enough(self, positions: int, keywords: tuple[str, ...]) -> bool:
        return positions + len(set(keywords) - self.extra_keywords) >= self.fewest


@lru_cache(maxsize=None)
def signatures(callee: Name) -> list[tuple[Signature, ReleaseSet]]:
    """The signatures that the index knows, without `self` or `cls` where the call supplies it."""
    callee = called(callee)
    targets = history(callee).targets
    classes = classes_among(targets)
    is_class = union(classes.values())
    # A function that is read from its class, as in `Optimizer.step(self)`, is not bound.
    is_unbound = union(classes_among(history(callee.first(-1)).targets).values())
    found = []
    for text, releases in facts_after(targets, "("):
        first = text.partition(",")[0]
        bound = releases & is_class
        if first in ("self", "cls"):
            bound = releases - is_unbound if first == "self" else releases
        found += [(_parsed(text, 1), bound), (_parsed(text, 0), releases - bound)]
    # A class with no `__new__` of its own takes what its `__init__` takes.
    has_own = union(releases for _, releases in found)
    for text, releases in facts_after(inherited(classes, "__init__"), "("):
        found.append((_parsed(text, 1), releases - has_own))
    return [(signature, releases) for signature, releases in found if releases]


def releases_where(callee: Name, holds: Callable[[Signature], object]) -> ReleaseSet:
    """The releases whose signature is known, and passes the test."""
    return union(releases for signature, releases in signatures(callee) if holds(signature))


def keyword_history(callee: Name, keyword: str) -> tuple[ReleaseSet, ReleaseSet]:
    """The releases that name the keyword, and those that would refuse it."""
    present = releases_where(callee, lambda signature: signature.names(keyword))
    refusing = releases_where(callee, lambda signature: not signature.takes_any_keyword)
    # torch 1.12's `load` hands weights_only= on to pickle, which raises. A keyword that no release
    # names may well be meant for such foreign code, so it is not counted as refused.
    if present:
        refusing |= releases_where(callee, lambda signature: _cannot_use(signature, keyword))
    return present, refusing - present


def _cannot_use(signature: Signature, keyword: str) -> bool:
    return signature.understood is not None and keyword not in signature.understood


@lru_cache(maxsize=None)
def _parsed(text: str, skipped: int) -> Signature:
    """From the index's notation, without the first `skipped` positions."""
    words = [word for word in text.split(",") if word]
    positional_only = words.index("/") if "/" in words else 0
    words = [word for word in words if word != "/"]
    stars = [place for place, word in enumerate(words) if word.startswith("*")]
    end = stars[0] if stars else len(words)
    positional = words[:end][skipped:]
    keyword_only = [word for word in words[end:] if not word.startswith("*")]
    kwargs = next((word for word in words if word.startswith("**")), "")
    return Signature(
        positional=tuple(word.partition("=")[0] for word in positional),
        keyword_only=tuple(word.partition("=")[0] for word in keyword_only),
        required=frozenset(word for word in positional + keyword_only if "=" not in word) - {"_"},
        takes_more_positions="*_" in words,
        takes_any_keyword=bool(kwargs),
        positional_only=max(positional_only - skipped, 0),
        understood=frozenset(kwargs.split(":")[1:]) if ":" in kwargs else None,
        fewest=positional.count("_"),
        extra_keywords=frozenset(word[:-1] for word in keyword_only if word.endswith("=")),
    )
