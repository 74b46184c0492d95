"""The comment `# compat: ignore`, with or without codes."""

from __future__ import annotations

import io
import re
import tokenize
from typing import NamedTuple

_IGNORE = re.compile(r"#\s*compat:\s*ignore\b(.*)", re.IGNORECASE)
# In brackets, or straight after the word. Anything else is a reason.
_CODES = re.compile(r"\s*(?:\[([^\]]*)|[:=(]?\s*(CP\d+(?:[\s,]+CP\d+)*))", re.IGNORECASE)


class Ignore(NamedTuple):
    first: int
    last: int
    codes: tuple[str, ...]  # prefixes. "" stands for every code

    def covers(self, code: str, first: int, last: int) -> bool:
        return code.startswith(self.codes) and self.first <= last and first <= self.last


def ignores_in(text: str) -> list[Ignore]:
    """A comment covers its line, or its whole statement if it ends it, as a formatter leaves it."""
    if not _IGNORE.search(text):
        return []
    found = []
    start = 0  # of the statement
    tokens = list(tokenize.generate_tokens(io.StringIO(text + "\n").readline))
    for token, following in zip(tokens, tokens[1:]):
        line, comment = token.start[0], _IGNORE.search(token.string)
        if token.type == tokenize.COMMENT and comment:
            first = start if following.type == tokenize.NEWLINE else line
            found.append(Ignore(first or line, line, _codes(comment[1])))
        elif token.type == tokenize.NEWLINE:
            start = 0
        elif not start and token.type not in (tokenize.COMMENT, tokenize.NL, tokenize.DEDENT):
            start = line
    return found


def _codes(rest: str) -> tuple[str, ...]:
    found = _CODES.match(rest)
    if found is None:
        return ("",)
    return tuple(re.findall(r"\w+", (found[1] or found[2] or "").upper()))
