"""Where a version comes from, and what the usual ways of taking one apart give.

    int(torch.__version__.split(".")[1])

Each step gives an `Installed` that records the step, so the whole computation can be repeated for
any version. It also tracks which piece it holds, here the minor number, for the rules about gates.
"""

from __future__ import annotations

import operator
import re
from functools import lru_cache
from typing import Any, Callable

from packaging.version import Version

from .values import MAX_SIZE, Constant, Form, Installed, Items, Suffix, Value, term

TEXTS = (Form.TEXT, Form.TORCH)
_PARTS = {0: Form.MAJOR, 1: Form.MINOR, 2: Form.PATCH, -1: Form.PATCH}
_ATTRIBUTES = {
    "major": (Form.MAJOR, Suffix.NOTHING),
    "minor": (Form.MINOR, Suffix.NOTHING),
    "micro": (Form.PATCH, Suffix.NOTHING),
    "release": (Form.PARTS, Suffix.NOTHING),
    "base_version": (Form.TEXT, Suffix.NOTHING),
    "public": (Form.TEXT, Suffix.PRERELEASE),
}


@lru_cache(maxsize=8192)
def parse(text: str) -> Version:
    return Version(text)


def numbers(text: str) -> list[int]:
    """The [2, 4, 0] of "2.4.0a0"."""
    return [int(part) for part in re.findall(r"(?:^|\.)([0-9]{1,9})", text)]


def imported(path: str, *, is_of_a_module: bool) -> Installed | None:
    """The version that a dotted name such as "torch.version.cuda" holds, if it holds one."""
    if path == "torch.version.cuda":
        return Installed("torch.cuda", Form.TEXT, suffix=Suffix.NOTHING).then(_major_and_minor)
    if path == "torch.version.hip":
        return Installed("torch.hip", Form.TEXT, suffix=Suffix.PRERELEASE)
    if path == "torch.__version__":
        return Installed("torch", Form.TORCH)
    if not path.endswith(".__version__"):
        return None
    package = re.sub(r"(\.(_?version|__about__))?\.__version__$", "", path)
    # A class may have a `__version__` too, and a subpackage's need not be its distribution's.
    is_certain = is_of_a_module and "." not in package
    return Installed(
        "" if package.startswith("torch.") else package, Form.TEXT, is_certain=is_certain
    )


def attribute(whole: Installed, name: str) -> Installed | None:
    """Such as `.major` of a parsed version."""
    if name not in _ATTRIBUTES:
        return None
    form, suffix = _ATTRIBUTES[name]
    return whole.then(getattr, name, form=form, suffix=suffix, is_number=form is not Form.TEXT)


def method(text: Installed, name: str, given: list[Any]) -> Value:
    """What a string method gives, for constant arguments."""
    if name == "split" and given[:1] == ["."]:
        return text.then(_call_on_text, name, *given, form=Form.PARTS)
    if name in ("split", "partition") and given and isinstance(given[0], str) and given[0]:
        return Items((_cut_at(text, given[0]),))  # only the first piece is a version
    if name in ("strip", "lower") and not given:
        return text.then(_call_on_text, name, form=Form.TEXT)
    if name == "rstrip" and all(isinstance(argument, str) for argument in given):
        changes = {"form": Form.TEXT, "suffix": Suffix.NOTHING, "is_certain": False}
        return text.then(_call_on_text, name, *given, **changes)  # as in `.rstrip("+cpu")`
    return None


def _cut_at(text: Installed, mark: str) -> Installed | None:
    if mark == ".":
        return item(text.then(_call_on_text, "split", mark, form=Form.PARTS), 0)
    keeps_prerelease = mark == "+" and text.suffix is not Suffix.NOTHING
    suffix = Suffix.PRERELEASE if keeps_prerelease else Suffix.NOTHING
    pieces = text.then(_call_on_text, "split", mark)
    return pieces.then(operator.getitem, 0, form=Form.TEXT, suffix=suffix)


def item(whole: Installed, index: object) -> Installed | None:
    """`whole[index]`, for a number or a slice."""
    if whole.form is Form.NAMED:
        suffix = whole.suffix if isinstance(index, slice) else Suffix.NOTHING
        is_number = isinstance(index, slice)
        whole = whole.then(getattr, "release", form=Form.PARTS, suffix=suffix, is_number=is_number)
    if isinstance(index, slice):
        return _sliced(whole, index)
    if whole.form in TEXTS and index == 0:  # the first digit
        return whole.then(operator.getitem, 0, form=Form.MAJOR, suffix=Suffix.NOTHING)
    if whole.form is Form.PARTS and isinstance(index, int) and index in _PARTS:
        return whole.then(operator.getitem, index, form=_PARTS[index])
    return None


def _sliced(whole: Installed, bounds: slice) -> Installed | None:
    cut = whole.then(_between, bounds.start, bounds.stop)
    if whole.form in TEXTS:
        is_certain = whole.is_certain and not bounds.start
        return cut._replace(form=Form.TEXT, suffix=Suffix.NOTHING, is_certain=is_certain)
    if bounds.start:
        return None
    if bounds.stop in (3, None):
        return cut
    return cut._replace(suffix=Suffix.NOTHING)


def converted(given: Installed, kind: str) -> Installed | None:
    """What a builtin or a parser makes of a version. `operations.convert` lists the kinds."""
    if kind == "parse":
        return given.then(parse_any, form=Form.PARSED)
    if kind == "parse to a tuple":  # such a helper drops the label
        return given.then(_without_label, form=Form.PARSED, suffix=Suffix.NOTHING, is_certain=False)
    if kind in ("tuple", "list"):
        return given.then(tuple)
    if kind in ("int", "float"):
        return given.then(int if kind == "int" else float, is_number=True)
    if kind == "each int":
        if given.form is Form.PARTS:
            return given.then(_whole_numbers, is_number=True)
        return None
    if kind == "str":  # on a build for the CPU, that of torch.version.cuda is "None"
        is_certain = given.is_certain and "." not in given.package
        return given.then(str, form=Form.TEXT, is_number=False, is_certain=is_certain)
    if kind == "join":
        return given.then(_joined, form=Form.TEXT, is_number=False)
    return None


def gathered(items: Items) -> Installed | None:
    """A tuple such as (major, minor)."""
    pieces = [piece for piece in items.values if type(piece) is Installed]
    if not pieces or pieces[0] is not items.values[0] or pieces[0].form is not Form.MAJOR:
        return None
    is_certain = len(pieces) == len(items.values) and all(piece.is_certain for piece in pieces)
    whole = term(_as_tuple, *(piece.term for piece in pieces))
    if whole.size > MAX_SIZE:
        return None
    return pieces[0]._replace(form=Form.PARTS, term=whole, is_certain=is_certain)


def arithmetic(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Installed | None:
    """Such as `major * 100`, where each side is a number or a numeric piece of one version."""
    versions = [side for side in (left, right) if type(side) is Installed and side.is_number]
    sides = [side.term for side in versions]
    for place, side in enumerate((left, right)):
        if type(side) is Constant and type(side.value) in (int, float) and abs(side.value) < 1e12:
            sides.insert(place, side.value)
    if len(sides) != 2 or len({version.package for version in versions}) != 1:
        return None
    # A tuple can be multiplied too, but that gives no number.
    is_whole = any(version.form is Form.PARTS for version in versions)
    result = term(function, *sides)
    if is_whole or result.size > MAX_SIZE:
        return None
    return versions[0]._replace(form=Form.NUMBER, term=result, is_certain=False)


def parse_any(value: object) -> Version:
    """From a text, a parsed version or a tuple of numbers."""
    return parse(_joined(value) if isinstance(value, (tuple, list)) else str(value))


def _call_on_text(value: object, name: str, *arguments: object) -> object:
    return getattr(str(value), name)(*arguments)


def _between(whole: Any, start: int | None, stop: int | None) -> object:
    return whole[start:stop]


def _as_tuple(*items: object) -> tuple[object, ...]:
    return items


def _whole_numbers(parts: Any) -> tuple[int, ...]:
    """As far as they go. Whether int() may fail here is CP104's business."""
    return tuple(int(part) for part in parts if str(part).isdigit())


def _joined(parts: Any) -> str:
    return ".".join(map(str, parts))


def _major_and_minor(version: str) -> str:
    return _joined(version.split(".")[:2])


def _without_label(value: object) -> Version:
    return parse(parse_any(value).public)
