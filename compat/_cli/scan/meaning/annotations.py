"""What an annotation says that a variable holds.

    def step(x: Optional[torch.Tensor], model: "Net"):

Here `x` counts as a tensor and `model` as an instance of the project's class `Net`, so the scan can
check the attributes that are read from them.
"""

from __future__ import annotations

import ast
import functools
from typing import Any

from ...releases.history import Name
from ...trees import last_name
from . import guesses, operations
from .expressions import evaluate
from .reading import Reading
from .values import NONE, Constant, Defined, Foreign, ForeignObject, Pending, Value


def instance_of(reading: Reading, annotation: ast.expr, *, is_evaluated: bool) -> Value:
    """The value of a variable that has this annotation."""
    before = reading.at.is_evaluated
    reading.at.is_evaluated = before and is_evaluated
    evaluate(reading, annotation)
    reading.at.is_evaluated = False
    value = _annotated(reading, annotation)
    reading.at.is_evaluated = before
    return value


def _annotated(reading: Reading, node: Any) -> Value:
    kind = reading.notes.values.get(node)
    if type(kind) is Constant and isinstance(kind.value, str):
        first, *attributes = kind.value.split(".")  # a forward reference
        binding = reading.at.scope.look_up(first)
        kind = functools.reduce(operations.attribute, attributes, binding and binding.value)
    elif type(node) is ast.Subscript and last_name(node.value) == "Optional":
        return _annotated(reading, node.slice)
    elif type(node).__name__ == "Index":
        return _annotated(reading, node.value)
    elif type(node) is ast.BinOp and reading.notes.values.get(node.right) == NONE:
        return _annotated(reading, node.left)
    if type(kind) in (Name, Defined, Pending) and not guesses.is_misleading(kind):
        return operations.call(kind, "", ())
    if type(kind) is Foreign and guesses.is_another_class(kind):
        return ForeignObject(kind)
    return None
