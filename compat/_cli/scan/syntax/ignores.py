"""The comment `# compat: ignore`, with or without codes."""

from __future__ import annotations

import ast
import io
import re
import tokenize

_IGNORE = re.compile(r"#\s*compat:\s*ignore\b(.*)", re.IGNORECASE)
# Codes stand in brackets, or straight after the word. Anything else is a reason.
_CODES = re.compile(r"\s*(?:\[([^\]]*)|[:=(]?\s*(CP\d+(?:[\s,]+CP\d+)*))", re.IGNORECASE)
_EVERY_CODE = ("",)  # as a prefix


class Ignores:
    """The prefixes of the codes that a file's comments silence, line by line."""

    def __init__(self, text: str) -> None:
        self._by_line: dict[int, tuple[str, ...]] = {}
        if _IGNORE.search(text):
            self._read(text)

    def _read(self, text: str) -> None:
        start = 0  # the first line of the current statement
        tokens = list(tokenize.generate_tokens(io.StringIO(text + "\n").readline))
        for token, following in zip(tokens, tokens[1:]):
            line = token.start[0]
            comment = token.type == tokenize.COMMENT and _IGNORE.search(token.string)
            if comment:
                # A formatter moves a comment to the end of its statement, so there it covers all.
                first = start if start and following.type == tokenize.NEWLINE else line
                for number in range(first, line + 1):
                    self._by_line[number] = self._by_line.get(number, ()) + _codes(comment[1])
            elif token.type == tokenize.NEWLINE:
                start = 0
            elif not start and token.type not in (tokenize.COMMENT, tokenize.NL, tokenize.DEDENT):
                start = line

    def at(self, node: ast.expr | ast.stmt) -> tuple[str, ...]:
        """The prefixes that are silenced for a finding about this node."""
        if not self._by_line:
            return ()
        last = node.lineno
        if not hasattr(node, "body"):  # an `if` is not silenced from inside its branches
            last = getattr(node, "end_lineno", last)
        lines = range(node.lineno, last + 1)
        return tuple({code for line in lines for code in self._by_line.get(line, ())})


def _codes(rest: str) -> tuple[str, ...]:
    found = _CODES.match(rest)
    if found is None:
        return _EVERY_CODE
    return tuple(re.findall(r"\w+", (found[1] or found[2] or "").upper()))
