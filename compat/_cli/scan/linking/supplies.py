"""Whether the project itself makes up for what a release lacks."""

from __future__ import annotations

from ...releases.history import CALL, Name, history
from ..meaning.problems import Problem
from ..meaning.reading import is_patched
from ..meaning.summary import PATCHES, Use
from ..meaning.values import Pending, Super
from .linker import Linker


def is_mended(linker: Linker, near: str, use: Use, problem: Problem) -> bool:
    if problem.change and problem.change.switch:  # an environment variable that undoes the change
        return linker.classes.is_stored_anywhere(near, problem.change.switch)
    is_of_super = type(use.owner) is Pending and type(use.owner.arguments[0]) is Super
    is_a_name = problem.error in (AttributeError, ImportError)
    return is_a_name and not is_of_super and _is_supplied(linker, near, problem.name)


def _is_supplied(linker: Linker, near: str, name: Name) -> bool:
    """Whether the project sets the name itself, as a back-port or in a subclass."""
    if CALL in name.parts:
        is_a_tensors = history(name.first(-1)).places.keys() == {"torch.Tensor()"}
        if not is_a_tensors:  # the object may be of a subclass that the project defines
            return linker.classes.defines(near, name.parts[-1])
        name = Name(("torch", "Tensor", name.parts[-1]))
    patching = linker.project.summaries_with(near, PATCHES, name.parts[-1])
    return any(is_patched(name, summary.patched) for summary in patching)
