"""Each code and its rule. The codes are API: none may go, or change its meaning."""

from __future__ import annotations

from typing import Callable, Iterable

from ...._errors import CompatValueError, quote
from . import (
    cp101_text_order,
    cp102_floats,
    cp103_forgotten_major,
    cp104_last_part,
    cp105_labels,
    cp106_wrong_width,
    cp107_own_calls,
    cp108_characters,
    cp201_elements_times_size,
    cp202_tensor_for_its_size,
    cp203_width_from_info,
    cp204_right_widths,
    cp205_hand_written,
    cp206_power_then_reduce,
    cp301_too_new,
    cp302_removed,
    cp303_one_answer,
    cp304_changed_meaning,
    cp305_not_imported,
    cp306_deprecated,
    cp307_changed_default,
)
from .exposure import Exposure, Verdict
from .file import File, Hit

# These see one file's tree, before it is dropped.
FILE_RULES: dict[str, Callable[[File], Iterable[Hit]]] = {
    "CP101": cp101_text_order.check,
    "CP102": cp102_floats.check,
    "CP103": cp103_forgotten_major.check,
    "CP104": cp104_last_part.check,
    "CP105": cp105_labels.check,
    "CP106": cp106_wrong_width.check,
    "CP107": cp107_own_calls.check,
    "CP108": cp108_characters.check,
    "CP201": cp201_elements_times_size.check,
    "CP202": cp202_tensor_for_its_size.check,
    "CP203": cp203_width_from_info.check,
    "CP204": cp204_right_widths.check,
    "CP205": cp205_hand_written.check,
    "CP206": cp206_power_then_reduce.check,
    "CP303": cp303_one_answer.check,
}
# These see one use of a framework, after the files have been linked.
USE_RULES: dict[str, Callable[[Exposure], Iterable[Verdict]]] = {
    "CP301": cp301_too_new.check,
    "CP302": cp302_removed.check,
    "CP304": cp304_changed_meaning.check,
    "CP305": cp305_not_imported.check,
    "CP306": cp306_deprecated.check,
    "CP307": cp307_changed_default.check,
}
CODES = sorted([*FILE_RULES, *USE_RULES])
OUTSIDE_THE_RANGE = "CP303"  # what a fault becomes if it errs only on releases that are not allowed


def severity(code: str) -> str:
    is_suggestion = code.startswith("CP2") or code in (OUTSIDE_THE_RANGE, "CP306", "CP307")
    return "suggestion" if is_suggestion else "fault"


def named(lists: Iterable[str]) -> set[str]:
    """The codes that some comma-separated codes and prefixes stand for."""
    found = set()
    for prefix in (each.strip() for given in lists for each in given.split(",")):
        codes = {code for code in CODES if prefix and code.startswith(prefix.upper())}
        if not codes:
            raise CompatValueError(f"unknown code {quote(prefix)}: use one of {', '.join(CODES)}")
        found |= codes
    return found
