"""CP107: calls of compat whose literal arguments will raise. The library's own checks say which."""

from __future__ import annotations

import ast
import inspect
from importlib import import_module
from typing import Any, Callable, Iterator

from ...._errors import CompatError, CompatValueError, check_choice, quote
from ...._features.changes import FEATURES
from ...._scalars.reading import read_norm_type, to_double
from ...._sizes.dtypes import sized_dtype
from ...._versions.names import canonical, refuse_a_misspelt_framework
from ...._versions.version import Version, as_bound, parse_version
from ...trees import last_name, literal
from ..meaning import guesses
from .file import File, Hit
from .rule import FAULT, FileRule

_PACKAGE = __name__.partition("._cli.")[0]  # a vendored copy has another name
_ANY_VERSION = Version("0")


def _one_of(what: str, *choices: str) -> Callable[[Any], None]:
    return lambda value: check_choice(what, value, choices)


def _check_name(name: Any) -> None:
    canonical(name)
    refuse_a_misspelt_framework(name)


def _at_least_zero(what: str) -> Callable[[Any], None]:
    def check(value: Any) -> None:
        if not to_double(value, what) >= 0:
            raise CompatValueError(f"{what} must be zero or more, not {quote(value)}")

    return check


def _check_dtype(value: Any) -> None:
    """A name that starts with "torch." may be a dtype that is newer than our table."""
    if not str(value).lower().startswith("torch."):
        sized_dtype(value)


# By parameter. None is left to the call itself, which often takes it.
_CHECKS: dict[str, Callable[[Any], object]] = {
    "name": _check_name,
    "bound": as_bound,
    "built_against": as_bound,
    "text": parse_version,
    "spec": _ANY_VERSION.matches,
    "policy": lambda policy: _ANY_VERSION.at_least("0", policy=policy),
    "feature": _one_of("feature", *FEATURES),
    "x": _check_dtype,
    "dtype": _check_dtype,
    "to": _one_of("target", "torch", "numpy", "onnx", "onnxruntime"),
    "unknown": _one_of("mode for unknown objects", "raise", "ignore", "walk"),
    "overflow": _one_of("overflow mode", "raise", "saturate"),
    "underflow": _one_of("underflow mode", "zero", "raise", "saturate"),
    "norm_type": read_norm_type,
    "max_norm": _at_least_zero("max_norm"),
    "clip_value": _at_least_zero("clip_value"),
}
_TAKE_A_DTYPE_FOR_X = ("element_size", "element_bits", "convert_dtype", "dense_bytes")


def check(file: File) -> Iterator[Hit]:
    for name in file.notes.calls if "compat" in file.document.text else ():
        for call in file.calls(name):
            function = _function(file.dotted(call.func))
            if function is None or _is_expected_to_raise(file, call):
                continue
            try:
                _check(call, function)
            except (CompatError, TypeError) as error:
                yield Hit(call, f"this call raises: {error}", name=function.__name__)


def _function(path: str) -> Any:
    """The public function that a path such as "compat.at_least" names, or None."""
    package, _, name = path.rpartition(".")
    if package not in ("compat", "compat.build", "compat.testing") or name == "CompatError":
        return None
    module = import_module(_PACKAGE + package[len("compat") :])
    return getattr(module, name) if name in module.__all__ else None


def _check(call: ast.Call, function: Any) -> None:
    keywords = {keyword.arg or "": keyword.value for keyword in call.keywords}
    if "" in keywords or any(isinstance(argument, ast.Starred) for argument in call.args):
        return
    for parameter, node in (
        inspect.signature(function).bind(*call.args, **keywords).arguments.items()
    ):
        value = literal(node)
        is_checked = parameter != "x" or function.__name__ in _TAKE_A_DTYPE_FOR_X
        if value is not None and parameter in _CHECKS and is_checked:
            _CHECKS[parameter](value)


def _is_expected_to_raise(file: File, call: ast.Call) -> bool:
    contexts = [item for node in file.ancestors(call) for item in getattr(node, "items", [])]
    return any(guesses.catches(last_name(context.context_expr)) for context in contexts)


RULE = FileRule("CP107", FAULT, check)
