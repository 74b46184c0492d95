"""Spreading sets of releases along the edges of a graph that may have circles.

    def _a(): _b()
    def _b(): _a()
    if torch.__version__ >= "2.4": _a()

Each function runs wherever one of its callers does. The circle adds nothing, so both run from 2.4.
"""

from __future__ import annotations

from typing import Callable, Dict, Generic, Hashable, List, Tuple, TypeVar

from ...releases.release_set import NOTHING, ReleaseSet

_Node = TypeVar("_Node", bound=Hashable)
# The releases that a node has by itself, and each other node with the releases that it passes on.
Sources = Tuple[ReleaseSet, List[Tuple[_Node, ReleaseSet]]]


class Fixpoint(Generic[_Node]):
    """The least set for each node that holds all that its sources give it.

    Each node is worked out once, and only if it leads to a node that is asked for.
    """

    def __init__(self, sources_of: Callable[[_Node], Sources[_Node]]) -> None:
        self._sources_of = sources_of
        self._solved: Dict[_Node, ReleaseSet] = {}

    def __getitem__(self, node: _Node) -> ReleaseSet:
        if node not in self._solved:
            self._solved.update(self._solve(node))
        return self._solved[node]

    def _solve(self, start: _Node) -> dict[_Node, ReleaseSet]:
        found: dict[_Node, ReleaseSet] = {start: NOTHING}
        onward: dict[_Node, list[tuple[_Node, ReleaseSet]]] = {}
        unsolved = [start]
        for node in unsolved:  # backwards, as far as the nodes that are solved
            found[node], edges = self._sources_of(node)
            for source, passed_on in edges:
                if source in self._solved:
                    found[node] |= self._solved[source] & passed_on
                    continue
                onward.setdefault(source, []).append((node, passed_on))
                if source not in found:
                    found[source] = NOTHING
                    unsolved.append(source)
        changed = list(unsolved)
        while changed:  # and forwards, until nothing grows
            source = changed.pop()
            for node, passed_on in onward.get(source, ()):
                more = (found[source] & passed_on) - found[node]
                if more:
                    found[node] |= more
                    changed.append(node)
        return found
