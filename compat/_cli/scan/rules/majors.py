"""Gates that test the major and the minor version apart. Each is tried on a grid of versions."""

from __future__ import annotations

import ast
from collections import defaultdict
from typing import Callable, Iterator, NamedTuple

from ..conditions import Condition, any_of
from ..gates import Gate, numbers
from ..source import last_name
from ..versions import Form
from .advice import call_for, can_rewrite
from .base import File, Hit

_RANKS = {False: 0, None: 1, True: 2}  # None, from a test of something else, lies between
_LAST_MINOR = 999


class Grid(NamedTuple):
    """A condition's answers, by major and then by minor, for the majors that can reach it."""

    minors: list[int]
    rows: dict[int, list[int]]

    def turn(self, major: int) -> int:
        """The first minor at which a row's answer changes, or 0."""
        row = self.rows.get(major, [])
        return next((minor for minor, rank in zip(self.minors, row) if rank != row[0]), 0)


def forgotten_major(file: File) -> Iterator[Hit]:
    parts = [g for g in file.gates if g.held.form in (Form.MAJOR, Form.MINOR) and g.bound.isdigit()]
    # The newest major that each scope tests for, by package.
    newest: dict[tuple[ast.AST, str], int] = defaultdict(int)
    for gate in parts:
        if gate.held.form is Form.MAJOR:
            key = file.source.scope(gate.node), gate.package
            newest[key] = max(newest[key], int(gate.bound) + (gate.sign in (">", "<=")))
    roots = {_whole_condition(file, gate.node): gate for gate in parts}
    for root, gate in roots.items():
        handled = newest[file.source.scope(root), gate.package]
        leaves = list(_leaves(file, root))
        hit = _minor_apart(file, root, leaves, handled) or _asserted_major(file, root, leaves)
        hit = hit or _no_branch(file, root, gate.package, handled)
        if hit:
            yield hit


def _whole_condition(file: File, node: ast.expr) -> ast.expr:
    parent = file.source.parents[node]
    while isinstance(parent, (ast.BoolOp, ast.UnaryOp)):
        node, parent = parent, file.source.parents[parent]
    return node


def _leaves(file: File, node: ast.expr, depth: int = 4) -> Iterator[Gate | None]:
    """The gates that a condition is made of, through flags. None is a test of something else."""
    if isinstance(node, (ast.BoolOp, ast.UnaryOp)):
        for operand in getattr(node, "values", None) or [vars(node)["operand"]]:
            yield from _leaves(file, operand, depth)
    elif depth and file.source.follow(node) is not node:
        yield from _leaves(file, file.source.follow(node), depth - 1)
    else:
        yield from file.flow.gates(node)
        if not file.flow.gates(node):
            yield None


def _grid(condition: Condition, reached: Condition, gates: list[Gate]) -> Grid:
    majors, minors = {1, 2}, {0, _LAST_MINOR}
    for gate in gates:
        major, minor = [*numbers(gate.bound), 0, 0][:2]
        if gate.held.form is Form.MINOR:
            major, minor = 1, major
        majors.update(range(max(major - 2, 1), major + 4))
        minors.update((minor, minor + 1))
    package, rows = gates[0].package, {}
    for major in sorted(majors):
        versions = [f"{major}.{minor}.0" for minor in sorted(minors)]
        if any(reached(package, version) is not False for version in versions):
            rows[major] = [_RANKS[condition(package, version)] for version in versions]
    return Grid(sorted(minors), rows)


def _minor_apart(file: File, root: ast.expr, leaves: list[Gate | None], handled: int) -> Hit | None:
    minor = next((gate for gate in leaves if gate and gate.held.form is Form.MINOR), None)
    if minor is None or _is_completed_later(file, root):
        return None
    package = minor.package
    gates = [gate for gate in leaves if gate and gate.package == package]
    majors = [gate for gate in gates if gate.held.form is not Form.MINOR]
    if not package and all(gate.bound == "0" for gate in majors):  # the axes of an ellipse?
        return None
    condition = file.flow.condition(root)
    grid = _grid(condition, file.flow.reached(root), gates)
    turning = [major for major in grid.rows if grid.turn(major)]
    repeated = [m for m in turning if grid.rows[m] in (grid.rows.get(m - 1), grid.rows.get(m + 1))]
    if repeated and not majors:
        if handled or not minor.held.is_certain:  # some other test may see to the major
            return None
        cause = f"the minor version is tested with no major, so 1.{minor.bound} and 2.{minor.bound}"
        advice = call_for(package, ">=", f"X.{minor.bound}")
        return Hit(root, f"{cause} get one answer: use {advice}", "", package, _in_two_majors())

    is_branch = getattr(file.source.parents[root], "test", None) is root
    if repeated and repeated[-1] == max(grid.rows):  # as in `major >= 2 and minor >= 1`
        first, wrong = repeated[0], f"{repeated[0] + 1}.0"
    elif repeated:  # as in `major <= 2 and minor <= 3`
        first, wrong = repeated[-1], f"{repeated[-1] - 1}.{grid.turn(repeated[-1])}"
    elif turning and package and is_branch and handled <= turning[-1] and _falls_back(grid):
        first, wrong = turning[-1], f"{turning[-1] + 1}.0"  # as in `major == 2 and minor >= 1`
    else:
        return None
    row = grid.rows[first]
    if row[0] == row[-1] or _later_branch_takes(file, root, package, wrong, f"{first}.0"):
        return None
    sign, bound = ">=" if row[0] < row[-1] else "<", (first, grid.turn(first))
    text = f"{bound[0]}.{bound[1]}"
    advice = call_for(package, sign, text) if package else f"(major, minor) {sign} {bound}"
    is_certain = bool(repeated) and len(leaves) == len(gates) == 2 and all(map(can_rewrite, gates))

    def errs_on(version: str) -> bool:
        is_above = tuple(numbers(version)[:2]) >= bound
        return _RANKS[condition(package, version)] != (row[-1] if is_above else row[0])

    cause = f"the minor version is tested apart from the major, so {wrong} is on the wrong side"
    return Hit(root, f"{cause} of {text}: use {advice}", advice * is_certain, package, errs_on)


def _falls_back(grid: Grid) -> bool:
    """Whether the last major that turns goes up at its end, and the next one goes down again."""
    last = max(major for major in grid.rows if grid.turn(major))
    row, following = grid.rows[last], grid.rows.get(last + 1)
    return following is not None and row[-1] > row[0] == following[0]


def _in_two_majors() -> Callable[[str], bool]:
    """A test of the minor alone is right as long as the versions that are tried share a major."""
    seen: set[int] = set()

    def errs_on(version: str) -> bool:
        seen.add(numbers(version)[0])
        return len(seen) > 1

    return errs_on


def _is_completed_later(file: File, root: ast.expr) -> bool:
    """Whether this is a flag that is only used beside another gate, as in `flag or major > 2`."""
    assignment = file.source.parents[root]
    if not isinstance(assignment, ast.Assign):
        return False
    uses = file.source.loads(last_name(assignment.targets[0]))
    own = len(list(filter(None, _leaves(file, root))))
    wholes = (_whole_condition(file, use) for use in uses)
    return bool(uses) and all(len(list(filter(None, _leaves(file, each)))) > own for each in wholes)


def _chain_from(branch: ast.AST) -> list[ast.If]:
    chain = []
    while isinstance(branch, ast.If):
        chain.append(branch)
        branch = branch.orelse[0] if len(branch.orelse) == 1 else branch.test
    return chain


def _later_branch_takes(file: File, root: ast.expr, package: str, wrong: str, other: str) -> bool:
    tests = [file.flow.condition(each.test) for each in _chain_from(file.source.parents[root])[1:]]
    return any(test(package, f"{wrong}.0") and not test(package, f"{other}.0") for test in tests)


def _asserted_major(file: File, root: ast.expr, leaves: list[Gate | None]) -> Hit | None:
    gate, statement = leaves[0], file.source.parents[root]
    if len(leaves) > 1 or gate is None or gate.held.form is not Form.MAJOR or not gate.package:
        return None
    if not isinstance(statement, ast.Assert) or gate.sign != "==" or root is not gate.node:
        return None
    following = int(gate.bound) + 1
    if file.flow.reached(root)(gate.package, f"{following}.0.0") is False:
        return None
    advice = f'compat.require("{gate.package}", ">={gate.bound}")'
    message = (
        f"the assertion fails on {following}.0: use {advice}, with an upper bound if it is meant"
    )
    return Hit(root, message, "", gate.package, lambda version: numbers(version)[0] >= following)


def _no_branch(file: File, root: ast.expr, package: str, handled: int) -> Hit | None:
    """A chain with no `else` that ends with all of one major, and has nothing for the next."""
    last = file.source.parents[root]
    if not package or not isinstance(last, ast.If) or last.test is not root or last.orelse:
        return None
    first = last
    while getattr(file.source.parents[first], "orelse", None) == [first]:
        above = file.source.parents[first]
        if not isinstance(above, ast.If):
            break
        first = above
    chain = _chain_from(first)
    leaves = [leaf for each in chain for leaf in _leaves(file, each.test)]
    gates = [leaf for leaf in leaves if leaf and leaf.package == package]
    has_default = isinstance(last.body[-1], (ast.Return, ast.Raise))  # the code that follows
    if len(chain) < 2 or has_default or len(gates) < len(leaves):
        return None
    taken = any_of(file.flow.condition(each.test) for each in chain)
    grid = _grid(taken, file.flow.reached(first), gates)
    newest = max((major for major, row in grid.rows.items() if row[-1]), default=0)
    if not newest or handled > newest or any(grid.rows.get(newest + 1, [True])):
        return None
    oldest = min(major for major, row in grid.rows.items() if any(row))
    holes = [f"{m}.{grid.turn(m)}" for m in range(oldest, newest) if not grid.rows.get(m, [1])[-1]]
    missed = " and ".join([*holes[:1], f"{newest + 1}.0"])
    verb = "take" if holes else "takes"
    message = f"{missed} {verb} no branch: use {call_for(package, '>=', str(newest))}"
    return Hit(
        root, message, "", package, lambda v: numbers(v)[0] >= oldest and not taken(package, v)
    )
