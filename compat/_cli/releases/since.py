"""`tensor-compat since`: which releases have a name."""

from __future__ import annotations

import json
import re

from ..._errors import CompatValueError, quote
from ..._versions.names import FRAMEWORKS
from . import index
from .index import Name, Presence
from .ranges import described


def answer(text: str, style: str) -> str:
    name = _parsed(text)
    found = _in_any_way(name)
    framework = name.framework
    if not found.has:
        if found.lacks == index.everything(framework):
            raise CompatValueError(f"no release of {framework} has {name}: check its spelling")
        raise CompatValueError(
            f"no release of {framework} is known to have {name}. The index cannot see a builtin's "
            "keywords, **kwargs, an object's attributes, or names that are made on demand"
        )
    if style == "json":
        minors = [release.minor for release in index.selected(framework, found.has)]
        return json.dumps({"name": str(name), "releases": minors})

    lines = [f"{name} is in {framework} {described(framework, found.has)}"]
    removed = index.selected(framework, found.lacks & ~_up_to_last(found.has))
    if removed:
        lines[0] += f", and was removed in {removed[0].minor}"
    unknown = index.everything(framework) & ~found.has & ~found.lacks
    if unknown:
        lines.append(f"The index cannot tell for {described(framework, unknown)}")
    if found.lacks:
        lines.append(f"Gate it with {gate_for(framework, found)}")
    return "\n".join(lines)


def gate_for(framework: str, found: Presence) -> str:
    """A gate that fails on every release that lacks the name."""
    first = index.selected(framework, found.has)[0].minor
    earlier = found.lacks & before_first(found.has)
    later = index.selected(framework, found.lacks & ~_up_to_last(found.has))
    gaps = index.selected(framework, found.lacks & _up_to_last(found.has) & ~earlier)
    if not later and not gaps:
        return f'compat.at_least("{framework}", "{first}")'
    clauses = [f">={first}"] if earlier else []
    clauses += [f"!={release.minor}.*" for release in gaps]
    clauses += [f"<{release.minor}" for release in later[:1]]
    return f'compat.matches("{framework}", "{",".join(clauses)}")'


def before_first(mask: int) -> int:
    """The releases before the mask's first."""
    return (mask & -mask) - 1


def _up_to_last(mask: int) -> int:
    return (1 << mask.bit_length()) - 1


def _parsed(text: str) -> Name:
    found = re.fullmatch(r"(\w+(?:\.\w+){0,20})(?:\((?:(\w+)=?)?\))?", "".join(text.split()))
    if not found or found[1].partition(".")[0] not in FRAMEWORKS:
        raise CompatValueError(
            f"{quote(text)} is no name in {' or '.join(FRAMEWORKS)}: write it in full, like "
            "torch.amp.custom_fwd or 'torch.load(weights_only=)'"
        )
    return Name(found[1], keyword=found[2] or "")


def _in_any_way(name: Name) -> Presence:
    """By attribute or by import, which differ where a function hides a module."""
    has, lacks = 0, index.everything(name.framework)
    for imported in range(1, name.dotted.count(".") + 2):
        found = index.presence(name._replace(imported=imported))
        has |= found.has
        if imported == 1:
            lacks = found.lacks
    return Presence(has, lacks & ~has)
