"""CP103: gates that test the major and the minor version apart."""

from __future__ import annotations

import ast
from collections import defaultdict
from functools import partial
from itertools import islice
from typing import Iterator

from ..meaning.values import Form, Gate
from ..meaning.versions import numbers
from .advice import call_for, can_rewrite
from .conditions import leaves, whole_condition
from .file import File, Hit
from .grids import RANKS, Grid, grid
from .rule import FAULT, FileRule

_NEAREST = 12  # how many links of a chain are read, so that a long one takes linear time


def check(file: File) -> Iterator[Hit]:
    forms = (Form.MAJOR, Form.MINOR)
    parts = [(n, g) for n, g in file.gates() if g.subject.form in forms and g.bound.isdigit()]
    # The newest major that each scope tests for, by package.
    newest: dict[tuple[ast.AST, str], int] = defaultdict(int)
    for node, gate in parts:
        if gate.subject.form is Form.MAJOR:
            key = file.scope(node), gate.package
            newest[key] = max(newest[key], int(gate.bound) + (gate.sign in (">", "<=")))
    roots = {whole_condition(file, node): gate for node, gate in parts}
    completed = _completed_flags(file) if roots else set()
    for root, gate in roots.items():
        handled = newest[file.scope(root), gate.package]
        hit = None if root in completed else _minor_apart(file, root, handled)
        hit = hit or _asserted_major(file, root) or _no_branch(file, root, gate.package, handled)
        if hit:
            yield hit


def _gates_of(file: File, root: ast.expr) -> list[Gate | None]:
    return [gate for _, gate in leaves(file, root)]


def _minor_apart(file: File, root: ast.expr, handled: int) -> Hit | None:
    found = _gates_of(file, root)
    minor = next((gate for gate in found if gate and gate.subject.form is Form.MINOR), None)
    if minor is None:
        return None
    package = minor.package
    gates = [gate for gate in found if gate and gate.package == package]
    majors = [gate for gate in gates if gate.subject.form is not Form.MINOR]
    if not package and all(gate.bound == "0" for gate in majors):  # the axes of an ellipse?
        return None
    condition = partial(file.answer, root, package)
    tried = grid(condition, partial(file.is_reached, root, package), gates)
    rows = tried.rows
    turning = [major for major in rows if tried.turn(major)]
    repeated = [
        candidate
        for candidate in turning
        if rows[candidate] in (rows.get(candidate - 1), rows.get(candidate + 1))
    ]
    if repeated and not majors:
        # Unless the version is certain and alone, some other test may see to the major.
        return _no_major(root, minor) if minor.subject.is_certain and not handled else None

    is_branch = getattr(file.parent(root), "test", None) is root
    if repeated and repeated[-1] == max(rows):  # as in `major >= 2 and minor >= 1`
        first, wrong = repeated[0], f"{repeated[0] + 1}.0"
    elif repeated:  # as in `major <= 2 and minor <= 3`
        first, wrong = repeated[-1], f"{repeated[-1] - 1}.{tried.turn(repeated[-1])}"
    elif turning and package and is_branch and handled <= turning[-1] and _falls_back(tried):
        first, wrong = turning[-1], f"{turning[-1] + 1}.0"  # as in `major == 2 and minor >= 1`
    else:
        return None
    row = rows[first]
    if row[0] == row[-1] or _later_branch_takes(file, root, package, wrong, f"{first}.0"):
        return None
    sign, bound = ">=" if row[0] < row[-1] else "<", (first, tried.turn(first))
    text = f"{bound[0]}.{bound[1]}"

    def errs_on(version: str) -> bool:
        is_above = tuple(numbers(version)[:2]) >= bound
        return RANKS[condition(version)] != (row[-1] if is_above else row[0])

    advice = call_for(package, sign, text) if package else f"(major, minor) {sign} {bound}"
    cause = f"the minor version is tested apart from the major, so {wrong} is on the wrong side"
    fix = advice if repeated and _is_one_bound(file, root, text) else ""
    return Hit(root, f"{cause} of {text}", advice, package, fix, errs_on, (wrong, text))


def _is_one_bound(file: File, root: ast.expr, bound: str) -> bool:
    """Whether the condition is only a major and a minor, which both point the same way.

    `major >= 2 and minor < 3` is not: it may be meant as a window, and is False on every 1.x.
    """
    found = list(leaves(file, root))
    gates = [gate for node, gate in found if gate and can_rewrite(node, gate)]
    if len(found) != 2 or len(gates) != 2 or len({gate.package for gate in gates}) != 1:
        return False
    major, minor = numbers(bound)
    tried = [
        f"{major - 1}.0.0",
        f"{major}.{minor - 1}.0",
        f"{major}.{minor}.0",
        f"{major + 1}.999.0",
    ]
    far_below, below, above, far_above = (
        file.answer(root, gates[0].package, candidate) for candidate in tried
    )
    return far_below == below and above == far_above


def _no_major(root: ast.expr, minor: Gate) -> Hit:
    seen: set[int] = set()

    def errs_on(version: str) -> bool:
        """The test is right as long as the versions that are tried share a major."""
        seen.add(numbers(version)[0])
        return len(seen) > 1

    both = f"1.{minor.bound} and 2.{minor.bound}"
    cause = f"the minor version is tested with no major, so {both} get one answer"
    advice = call_for(minor.package, ">=", f"X.{minor.bound}")
    return Hit(root, cause, advice, minor.package, errs_on=errs_on)


def _falls_back(tried: Grid) -> bool:
    """Whether the last major that turns goes up at its end, and the next one goes down again."""
    last = max(major for major in tried.rows if tried.turn(major))
    row, following = tried.rows[last], tried.rows.get(last + 1)
    return following is not None and row[-1] > row[0] == following[0]


def _completed_flags(file: File) -> set[ast.expr]:
    """The values of flags that are only used beside another gate, as in `flag or major > 2`."""
    beside_a_gate: set[ast.expr] = set()
    alone: set[ast.expr] = set()
    counts: dict[ast.expr, int] = {}

    def count(node: ast.expr) -> int:
        if node not in counts:
            counts[node] = len(list(filter(None, _gates_of(file, node))))
        return counts[node]

    for use, binding in file.notes.bindings.items():
        flag = binding.expression
        if isinstance(use, ast.Name) and isinstance(flag, (ast.BoolOp, ast.Compare, ast.UnaryOp)):
            is_completed = count(whole_condition(file, use)) > count(flag)
            (beside_a_gate if is_completed else alone).add(flag)
    return beside_a_gate - alone


def _chain_from(branch: ast.AST) -> Iterator[ast.If]:
    while isinstance(branch, ast.If):
        yield branch
        branch = branch.orelse[0] if len(branch.orelse) == 1 else branch.test


def _later_branch_takes(file: File, root: ast.expr, package: str, wrong: str, other: str) -> bool:
    later = islice(_chain_from(file.parent(root)), 1, _NEAREST)
    tests = [partial(file.answer, candidate.test, package) for candidate in later]
    return any(test(f"{wrong}.0") and not test(f"{other}.0") for test in tests)


def _asserted_major(file: File, root: ast.expr) -> Hit | None:
    if not isinstance(file.parent(root), ast.Assert) or len(file.notes.gates.get(root, ())) != 1:
        return None
    [gate] = file.notes.gates[root]
    if gate.subject.form is not Form.MAJOR or not gate.package or gate.sign != "==":
        return None
    following = int(gate.bound) + 1
    if not file.is_reached(root, gate.package, f"{following}.0.0"):
        return None
    return Hit(
        root,
        f"the assertion fails on {following}.0",
        f'compat.require("{gate.package}", ">={gate.bound}"), with an upper bound if it is meant',
        gate.package,
        errs_on=lambda version: numbers(version)[0] >= following,
        bounds=(f"{following}.0",),
    )


def _no_branch(file: File, root: ast.expr, package: str, handled: int) -> Hit | None:
    """A chain with no `else` that ends with all of one major, and has nothing for the next."""
    last = first = file.parent(root)
    if not package or not isinstance(last, ast.If) or last.test is not root or last.orelse:
        return None
    while isinstance(file.parent(first), ast.If) and vars(file.parent(first))["orelse"] == [first]:
        first = file.parent(first)
    tests = [link.test for link in _chain_from(first)]
    found = [gate for test in tests for gate in _gates_of(file, test)]
    gates = [gate for gate in found if gate and gate.package == package]
    has_default = isinstance(last.body[-1], (ast.Return, ast.Raise))  # the code that follows
    if not 2 <= len(tests) <= _NEAREST or has_default or len(gates) < len(found):
        return None

    def is_taken(version: str) -> bool:
        return any(file.answer(test, package, version) is not False for test in tests)

    tried = grid(is_taken, partial(file.is_reached, tests[0], package), gates)
    rows = tried.rows
    newest = max((major for major, row in rows.items() if row[-1]), default=0)
    if not newest or handled > newest or any(rows.get(newest + 1, [True])):
        return None
    oldest = min(major for major, row in rows.items() if any(row))
    holes = [f"{n}.{tried.turn(n)}" for n in range(oldest, newest) if not rows.get(n, [1])[-1]]
    missed = [*holes[:1], f"{newest + 1}.0"]
    return Hit(
        root,
        f"{' and '.join(missed)} {'take' if holes else 'takes'} no branch",
        call_for(package, ">=", str(newest)),
        package,
        errs_on=lambda version: numbers(version)[0] >= oldest and not is_taken(version),
        bounds=tuple(missed),
    )


RULE = FileRule("CP103", FAULT, check)
