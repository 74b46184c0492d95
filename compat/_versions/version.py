"""A version, and how the three policies compare it with a bound."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Optional, Tuple, Union

from .._core.annotations import Policy
from .._errors import CompatTypeError, CompatValueError, check_choice, quote, type_name
from .parsing import split_specifiers, split_version

if TYPE_CHECKING:
    from packaging.version import Version as Pep440
else:
    Pep440 = Any  # `packaging` loads on first use

_POLICIES = ("newest", "base", "strict")
_DEV_CODE = 9999999999
# The results of `Version._compare` that satisfy each operator.
_ACCEPTED = {"<": (-1,), "<=": (-1, 0), "==": (0,), "!=": (-1, 1), ">=": (0, 1), ">": (1,)}


class Version:
    """A package's version. Make one with `parse_version`.

    Versions sort as the default policy sees them: a dev build above every release, and a
    release candidate or a source build level with its own release.

    >>> version = compat.parse_version("2.1.0a0+b5021ba")
    >>> version.release, version.is_dev, version.is_prerelease, version.local, version.code
    ((2, 1, 0), False, True, 'b5021ba', 2001000000)
    >>> compat.parse_version("1.0.0.dev20181015") > version
    True
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise CompatTypeError(
                f"a version is a string such as '2.1', not {type_name(text)} {quote(text)}"
            )
        self._text = text
        self._whole, self._local = split_version(text)
        pep_440 = type(self._whole)
        # A post-release, and so a dev build of one, counts as the release that it follows.
        self._exact = pep_440(self._whole.public.partition(".post")[0])
        self._base = pep_440(self._exact.base_version)

    @property
    def release(self) -> Tuple[int, int, int]:
        major, minor, patch, *_ = (*self._exact.release, 0, 0)
        return major, minor, patch

    @property
    def is_dev(self) -> bool:
        return self._whole.is_devrelease

    @property
    def is_prerelease(self) -> bool:
        return self._whole.is_prerelease

    @property
    def local(self) -> Optional[str]:
        return self._local

    @property
    def code(self) -> int:
        if self.is_dev:
            return _DEV_CODE
        major, minor, patch = self.release
        return major * 10**9 + min(minor, 999) * 10**6 + min(patch, 999) * 1000

    def at_least(self, bound: Bound, *, policy: Policy = "newest") -> bool:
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
        names_a_build = bound._whole.pre is not None or bound._whole.post is not None
        if names_a_build and self._base == bound._base and not self.is_dev:
            mine, other = self._whole, bound._whole
        elif policy == "strict" or bound.is_dev:
            mine, other = self._exact, bound._exact
        elif policy == "newest" and self.is_dev:
            return 1
        else:
            mine, other = self._base, bound._exact
        return (mine > other) - (mine < other)

    def _satisfies(self, operator: str, text: str, policy: Policy) -> bool:
        if operator == "===":
            return self._text.strip().lower() == text.lower()
        is_series = text.endswith(".*")
        bound = Version(text.replace(".*", ""))
        if not is_series and operator != "~=":
            return self._compare(bound, policy) in _ACCEPTED[operator]
        prefix = bound._exact.release if is_series else bound._exact.release[:-1]
        padded = self._exact.release + (0,) * len(prefix)
        inside = padded[: len(prefix)] == prefix and self._exact.epoch == bound._exact.epoch
        if policy == "newest" and self.is_dev and not bound.is_dev:
            inside = False  # it is past the end of every series
        if is_series:
            return inside == (operator == "==")
        return inside and self._compare(bound, policy) >= 0

    def _key(self) -> tuple[bool, Pep440]:
        if self.is_dev:
            return True, self._exact
        return False, self._base

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Version):
            return NotImplemented
        return self._key() == other._key()

    # Python answers > and >= by reflecting these two.
    def __lt__(self, other: Version) -> bool:
        if not isinstance(other, Version):
            return NotImplemented
        return self._key() < other._key()

    def __le__(self, other: Version) -> bool:
        if not isinstance(other, Version):
            return NotImplemented
        return self._key() <= other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[type[Version], tuple[str]]:
        # The text alone, since `packaging` changes its private state between releases.
        return type(self), (self._text,)

    def __setstate__(self, state: dict[str, str]) -> None:
        """Pickles from 0.1.0 hold every attribute. Only the text is needed."""
        vars(self).update(vars(Version(state["_text"])))

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Version({self._text!r})"


Bound = Union[str, Tuple[int, ...], Version]


def parse_version(text: Union[Bound, Pep440]) -> Version:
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
    if isinstance(text, (str, Version, packaging.version.Version)):
        text = str(text)
    return Version(text)


def as_bound(bound: Bound) -> Version:
    if isinstance(bound, float):
        raise CompatTypeError(f"the bound {bound} is a float, where 1.10 is 1.1: pass a string")
    return parse_version(bound)
