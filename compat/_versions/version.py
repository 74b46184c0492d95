"""A version, and how the three policies compare it with a bound."""

from __future__ import annotations

from .._errors import CompatTypeError, CompatValueError, check_choice, quote, type_name
from .frozen import Frozen
from .parsing import split_specifiers, split_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, Union

    from packaging.version import Version as Pep440

    # Editors offer the names, and a caller's plain `str` variable still type-checks.
    Policy = Union[Literal["newest", "base", "strict"], str]

_POLICIES = ("newest", "base", "strict")
_DEV_CODE = 9999999999
# The results of `Version._compare` that satisfy each operator.
_ACCEPTED = {"<": (-1,), "<=": (-1, 0), "==": (0,), "!=": (-1, 1), ">=": (0, 1), ">": (1,)}


class Version(Frozen):
    """A package's version. Make one with `parse_version`.

    Versions sort as the default policy sees them: a dev build above every release, and a
    release candidate or a source build level with its own release.

    >>> version = compat.parse_version("2.1.0a0+b5021ba")
    >>> version.release, version.is_dev, version.is_prerelease, version.local, version.code
    ((2, 1, 0), False, True, 'b5021ba', 2001000000)
    >>> compat.parse_version("1.0.0.dev20181015") > version
    True
    """

    release: tuple[int, int, int]
    is_dev: bool
    is_prerelease: bool
    local: str | None
    code: int
    _text: str
    _exact: Pep440
    _base: Pep440

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise CompatTypeError(
                f"a version is a string such as '2.1', not {type_name(text)} {quote(text)}"
            )
        whole, local = split_version(text)
        # A post-release, and so a dev build of one, counts as the release that it follows.
        exact = type(whole)(whole.public.partition(".post")[0])
        major, minor, patch = (*exact.release, 0, 0)[:3]
        code = major * 10**9 + min(minor, 999) * 10**6 + min(patch, 999) * 1000
        vars(self).update(
            release=(major, minor, patch),
            is_dev=whole.is_devrelease,
            is_prerelease=whole.is_prerelease,
            local=local,
            code=_DEV_CODE if whole.is_devrelease else code,
            _text=text,
            _exact=exact,
            _base=type(exact)(exact.base_version),
        )

    def at_least(
        self, bound: str | tuple[int, ...] | Version, *, policy: Policy = "newest"
    ) -> bool:
        """Whether this version is `bound` or later.

        >>> nightly = compat.parse_version("2.1.0.dev20230905")
        >>> nightly.at_least("2.5"), nightly.at_least("2.5", policy="base")
        (True, False)
        """
        check_choice("policy", policy, _POLICIES)
        return self._compare(as_bound(bound), policy) >= 0

    def matches(self, spec: str, *, policy: Policy = "newest") -> bool:
        """Whether this version satisfies every clause of a PEP 440 specifier.

        >>> compat.parse_version("2.4.0+cu121").matches(">=2.1,!=2.3.*,<=2.4.0")
        True
        """
        check_choice("policy", policy, _POLICIES)
        # A list, so that a bad clause is reported whatever the clauses before it answer.
        answers = [self._satisfies(*clause, policy) for clause in split_specifiers(spec)]
        return all(answers)

    def _compare(self, bound: Version, policy: Policy) -> int:
        """-1, 0 or 1 as this version is below, at or above the bound."""
        if policy == "strict" or bound.is_dev or (self._exact == bound._exact and not self.is_dev):
            mine = self._exact
        elif policy == "newest" and self.is_dev:
            return 1
        else:
            mine = self._base
        return (mine > bound._exact) - (mine < bound._exact)

    def _satisfies(self, operator: str, text: str, policy: Policy) -> bool:
        if operator == "===":
            return self._text.strip().lower() == text.lower()
        is_series = text.endswith(".*")
        bound = Version(text[:-2] if is_series else text)
        if not is_series and operator != "~=":
            return self._compare(bound, policy) in _ACCEPTED[operator]
        prefix = bound._exact.release if is_series else bound._exact.release[:-1]
        inside = (self._exact.release + (0,) * len(prefix))[: len(prefix)] == prefix
        inside = inside and self._exact.epoch == bound._exact.epoch
        if policy == "newest" and self.is_dev and not bound.is_dev:
            inside = False  # it is past the end of every series
        if is_series:
            return inside == (operator == "==")
        return inside and self._compare(bound, policy) >= 0

    def _key(self) -> tuple[bool, Pep440]:
        return self.is_dev, self._exact if self.is_dev else self._base

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Version) else NotImplemented

    # Python answers > and >= by reflecting these two.
    def __lt__(self, other: Version) -> bool:
        return self._key() < other._key() if isinstance(other, Version) else NotImplemented

    def __le__(self, other: Version) -> bool:
        return self._key() <= other._key() if isinstance(other, Version) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[type[Version], tuple[str]]:
        # The text alone, since `packaging` changes its private state between releases.
        return type(self), (self._text,)

    def __setstate__(self, state: dict[str, str]) -> None:
        """Pickles from 0.1.0 hold every attribute. All but the text are worked out afresh."""
        vars(self).update(vars(Version(state["_text"])))

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Version({self._text!r})"


def parse_version(text: object) -> Version:
    """Parse a version as frameworks and vendors write it, whether or not it is PEP 440.

    Takes a string, `torch.__version__`, a tuple of ints, a `packaging` version or a `Version`.

    >>> compat.parse_version("2.0.0.nv23.05").release
    (2, 0, 0)
    """
    import packaging.version

    if isinstance(text, tuple):
        if not text or not all(type(part) is int and 0 <= part < 10**20 for part in text):
            raise CompatValueError(
                f"{quote(text)} is not a version: use whole numbers, as in (2, 1)"
            )
        text = ".".join(map(str, text))
    is_version = isinstance(text, (str, Version, packaging.version.Version))
    return Version(str(text) if is_version else text)  # type: ignore[arg-type]


def as_bound(bound: object) -> Version:
    if isinstance(bound, float):
        raise CompatTypeError(f"the bound {bound} is a float, where 1.10 is 1.1: pass a string")
    return parse_version(bound)
