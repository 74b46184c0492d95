"""Each code and its rule. The codes are API: none may go, or change its meaning."""

from __future__ import annotations

from typing import Iterable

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
from .rule import FAULT, FileRule, UseRule

RULES: list[FileRule | UseRule] = [
    cp101_text_order.RULE,
    cp102_floats.RULE,
    cp103_forgotten_major.RULE,
    cp104_last_part.RULE,
    cp105_labels.RULE,
    cp106_wrong_width.RULE,
    cp107_own_calls.RULE,
    cp108_characters.RULE,
    cp201_elements_times_size.RULE,
    cp202_tensor_for_its_size.RULE,
    cp203_width_from_info.RULE,
    cp204_right_widths.RULE,
    cp205_hand_written.RULE,
    cp206_power_then_reduce.RULE,
    cp301_too_new.RULE,
    cp302_removed.RULE,
    cp303_one_answer.RULE,
    cp304_changed_meaning.RULE,
    cp305_not_imported.RULE,
    cp306_deprecated.RULE,
    cp307_changed_default.RULE,
]
FILE_RULES = [rule for rule in RULES if isinstance(rule, FileRule)]
USE_RULES = [rule for rule in RULES if isinstance(rule, UseRule)]
CODES = [rule.code for rule in RULES]
OF_FAULTS = frozenset(rule.code for rule in RULES if rule.severity == FAULT)
# What a fault becomes if it errs only on releases that are not allowed.
OUTSIDE_THE_RANGE = cp303_one_answer.RULE


def named(lists: Iterable[str]) -> set[str]:
    """The codes that some comma-separated codes and prefixes stand for."""
    found = set()
    for prefix in (piece.strip() for given in lists for piece in given.split(",")):
        codes = {code for code in CODES if prefix and code.startswith(prefix.upper())}
        if not codes:
            raise CompatValueError(f"unknown code {quote(prefix)}: use one of {', '.join(CODES)}")
        found |= codes
    return found
