"""CP307: a changed default that most callers never notice."""

from __future__ import annotations

from typing import Iterator

from .cp304_changed_meaning import by_row
from .exposure import Exposure, Verdict
from .rule import SUGGESTION, UseRule


def check(exposure: Exposure) -> Iterator[Verdict]:
    return by_row(exposure, "CP307")


RULE = UseRule("CP307", SUGGESTION, check)
