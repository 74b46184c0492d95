"""`tensor-compat since`: which releases have a name."""

from __future__ import annotations

import json
import re
from typing import Iterator

from ..._errors import CompatValueError, quote
from ..._versions.names import FRAMEWORKS
from .changes import changes_of
from .history import CALL, History, Name, deleted, history, named, not_loaded, result_of
from .mends import Lack, mend
from .release_set import ReleaseSet, every_release, union
from .signatures import keyword_history, releases_where

_NAME = r"\w+(?:(?:\(\))?\.\w+){0,20}"
# A name, perhaps with a keyword or with underscores that stand for positional arguments.
_QUESTION = re.compile(
    rf"(?P<name>{_NAME})(?:\((?:(?P<positions>_(?:,_)*)|(?P<keyword>\w+)=?)?\))?"
)


def answer(text: str, style: str) -> str:
    question = _QUESTION.fullmatch("".join(text.split()))
    if not question or question["name"].partition(".")[0] not in FRAMEWORKS:
        raise CompatValueError(
            f"{quote(text)} is no name in {' or '.join(FRAMEWORKS)}: write it in full, like "
            "torch.amp.custom_fwd or 'torch.load(weights_only=)'"
        )
    name, found = _in_any_way(named(question["name"]))
    shown, framework = question["name"], name.framework
    present, absent = found.present - found.stub, found.absent | found.stub
    if question["keyword"]:
        shown += f"({question['keyword']}=)"
        present, refusing = keyword_history(name, question["keyword"])
        absent |= refusing
    elif question["positions"]:
        count = question["positions"].count("_")
        shown += f"({', '.join('_' * count)})"
        present = releases_where(name, lambda signature: signature.takes_positions(count))
        absent |= releases_where(name, lambda signature: not signature.takes_positions(count))
    if not present:
        raise _never(shown, framework, absent)
    if style == "json":
        return json.dumps({"name": shown, "releases": present.minors()})

    lines = [f"{shown} is in {framework} {present}"]
    removed = absent & present.after_last()
    if removed:
        lines[0] += f", and was removed in {removed.minors()[0]}"
    unknown = every_release(framework) - present - absent
    if unknown:
        lines.append(f"The index cannot tell for {unknown}")
    if absent:
        is_the_name = not (question["keyword"] or question["positions"])
        lack = Lack(name, present, absent, is_the_name, question["keyword"] or "")
        advice = mend(lack, every_release(framework))
        lines.append(advice[0].upper() + advice[1:])
    return "\n".join([*lines, *_remarks(name, found)])


def _remarks(name: Name, found: History) -> Iterator[str]:
    if found.stub:
        yield f"In {found.stub} it is a stub that raises a RuntimeError, so hasattr finds it"
    if found.deprecated:
        yield f"It is deprecated in {found.deprecated}"
    if len(name.parts) > 1 and not_loaded(name):
        bare_import = f"`import {name.framework}`"
        yield f"In {not_loaded(name)}, {bare_import} does not load it: import it by name"
    if len(name.parts) > 1 and deleted(name):
        yield f"In {deleted(name)} its package deletes the attribute: import from it by name"
    for use in ("call", "isinstance", "override"):
        for change in changes_of(name, use):
            until = f" until {change.until}" if change.until else ""
            advice = change.advice_for(found.present)
            yield f"From {change.release}{until}, {change.effect}: {advice} ({change.link})"


def _never(shown: str, framework: str, absent: ReleaseSet) -> CompatValueError:
    if absent == every_release(framework):
        return CompatValueError(f"no release of {framework} has {shown}: check its spelling")
    return CompatValueError(
        f"no release of {framework} is known to have {shown}. The index cannot see what **kwargs "
        "takes, operators outside torch.ops.aten, or names that are made on demand"
    )


def _in_any_way(written: Name) -> tuple[Name, History]:
    """On an instance, by attribute or by import. A function may hide a module from one of them."""
    name = written.first(1)
    for part in written.parts[1:]:
        instance = result_of(name) if name.parts[-1][0].isupper() or part == CALL else None
        if part == CALL:
            name = instance or name.then(CALL)
        elif instance and history(instance.then(part)).present:
            name = instance.then(part)
        else:
            name = name.then(part)
    ways = [history(Name(name.parts, count + 1)) for count in range(len(name.parts))]
    present = union(way.present for way in ways)
    return name, ways[0]._replace(present=present, absent=ways[0].absent - present)
