"""What every rule is given, and what it gives."""

from __future__ import annotations

import ast
from typing import Callable, Iterable, NamedTuple

from ...releases.ranges import Range
from ..flow import Flow
from ..gates import OUR_GATES, Gate, may_be_helper
from ..source import Source


class File(NamedTuple):
    source: Source
    flow: Flow
    gates: list[Gate]
    ranges: dict[str, Range]


class Hit(NamedTuple):
    node: ast.expr | ast.stmt
    message: str
    fix: str = ""  # an expression to put in the node's place, if that is certain
    package: str = ""
    # For a faulty gate: whether it errs on a version. A project's range may rule those out.
    errs_on: Callable[[str], bool] | None = None
    at_import: bool = False


Rule = Callable[[File], Iterable[Hit]]


def prepared(source: Source, ranges: dict[str, Range]) -> File:
    flow = Flow(source, across_files=False)
    nodes: list[ast.expr] = [*source.all(ast.Compare)]
    for name, calls in source.calls.items():
        if name == "startswith" or name in OUR_GATES or may_be_helper(name):
            nodes += calls
    return File(source, flow, [gate for node in nodes for gate in flow.gates(node)], ranges)
