"""Each code and its rule. The codes are API: none may go, or change its meaning."""

from __future__ import annotations

from typing import Iterable

from ..._errors import CompatValueError, quote
from .rules import comparisons, majors, norms, own_calls, releases, sizes, text, widths
from .rules.base import Rule

RULES: dict[str, Rule] = {
    "CP101": text.ordered_as_text,
    "CP102": text.float_version,
    "CP103": majors.forgotten_major,
    "CP104": text.int_of_the_last_part,
    "CP105": comparisons.sees_the_label,
    "CP106": widths.wrong_width,
    "CP107": own_calls.will_raise,
    "CP108": text.matched_by_characters,
    "CP201": sizes.elements_times_size,
    "CP202": sizes.tensor_made_for_its_size,
    "CP203": sizes.width_from_info,
    "CP204": widths.right_widths,
    "CP205": comparisons.hand_written,
    "CP206": norms.power_then_reduce,
    "CP303": releases.one_answer,
}
# These judge one use of a framework's name at a time.
NAME_RULES = {"CP301": releases.too_new, "CP302": releases.removed}
CODES = sorted([*RULES, *NAME_RULES])
OUTSIDE_THE_RANGE = "CP303"  # what a fault becomes if it errs only on releases that are not allowed


def severity(code: str) -> str:
    return "suggestion" if code.startswith("CP2") or code == OUTSIDE_THE_RANGE else "fault"


def named(lists: Iterable[str]) -> set[str]:
    """The codes that some comma-separated codes and prefixes stand for."""
    found = set()
    for prefix in (each.strip() for given in lists for each in given.split(",")):
        codes = {code for code in CODES if prefix and code.startswith(prefix.upper())}
        if not codes:
            raise CompatValueError(f"unknown code {quote(prefix)}: use one of {', '.join(CODES)}")
        found |= codes
    return found
