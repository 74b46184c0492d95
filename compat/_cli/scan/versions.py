"""Which expressions hold an installed package's version, and their value for each version."""

from __future__ import annotations

import ast
import re
from enum import Enum, auto
from functools import lru_cache
from operator import attrgetter, itemgetter, methodcaller
from typing import Any, Callable, NamedTuple

from packaging.version import Version

from .source import Source, last_name, literal

# The packages whose wheels have a local label, as in 2.4.0+cu121.
LABELLED = """torch torchvision torchaudio torchao torchcodec torchrec torchtext torch_npu torch_xla
    torch_scatter torch_sparse torch_tensorrt onnxruntime triton xformers flash_attn flashinfer vllm
    deepspeed transformer_engine fbgemm_gpu intel_extension_for_pytorch""".split()
PACKAGE_WORDS = {
    **{word: f"torch.{word}" for word in ("cuda", "hip", "nccl")},
    **{name: name for name in LABELLED},
    "pytorch": "torch",
    "ort": "onnxruntime",
}
_PARSERS = ("parse", "parse_version", "Version", "LooseVersion", "PkgVersion", "TorchVersion")
_TUPLE_PARSERS = ("digit_version", "version_tuple", "version_to_tuple")  # they drop the label
_METADATA = ("importlib.metadata.version", "importlib_metadata.version")
_ENVIRONMENT = ("os.environ", "os.environ.get", "os.getenv")
_IMPORTED = ("__version__", "cuda", "hip", "version_info")  # what `_imported` looks for
_STRING_METHODS = ("split", "partition", "strip", "lower")


class Form(Enum):
    TEXT = auto()
    TORCH = auto()  # a text that compares as if it were parsed
    PARSED = auto()
    PARTS = auto()
    MAJOR = auto()
    MINOR = auto()
    PATCH = auto()
    NAMED = auto()  # only a name, such as get_torch_version, says that it is a version


class Suffix(Enum):
    """What may still follow the numbers."""

    LABEL = auto()  # +cu121, and a pre-release
    PRERELEASE = auto()  # a0
    NOTHING = auto()


_PARTS = {0: Form.MAJOR, 1: Form.MINOR, 2: Form.PATCH, -1: Form.PATCH}
_ATTRIBUTES = {
    "major": (Form.MAJOR, Suffix.NOTHING),
    "minor": (Form.MINOR, Suffix.NOTHING),
    "micro": (Form.PATCH, Suffix.NOTHING),
    "release": (Form.PARTS, Suffix.NOTHING),
    "base_version": (Form.TEXT, Suffix.NOTHING),
    "public": (Form.TEXT, Suffix.PRERELEASE),
}
parse = lru_cache(maxsize=4096)(Version)


class Held(NamedTuple):
    """A version, or a piece of one."""

    package: str  # "" if that is unknown
    form: Form
    value: Callable[[str], Any] = str  # what the expression is, given the installed version
    suffix: Suffix = Suffix.LABEL
    is_number: bool = False
    is_certain: bool = True  # it was traced to an import, and not judged by a name

    def then(self, step: Callable[[Any], Any], **changes: Any) -> Held:
        return self._replace(value=lambda version: step(self.value(version)), **changes)


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def package_named(name: str, before: tuple[str, ...] = ("version", "major", "minor")) -> str:
    """The torch of `is_torch_version`, but not of `is_torch_xla_version`."""
    said = [word for word in words(name) if word not in ("min", "max") or word in before]
    for word, after in zip(said, said[1:]):
        if word in PACKAGE_WORDS and after in before:
            return PACKAGE_WORDS[word]
    return ""


class Versions:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._known: dict[ast.AST, Held | None] = {}

    def held(self, node: ast.expr | None) -> Held | None:
        if node is None:
            return None
        if node not in self._known:
            self._known[node] = None  # ends a circle
            self._known[node] = self._work_out(node) or _by_name(last_name(node), Suffix.LABEL)
        return self._known[node]

    def parses(self, node: ast.expr) -> ast.expr | None:
        """The argument, if this is a call that parses a version."""
        if not (isinstance(node, ast.Call) and len(node.args) == 1):
            return None
        module, _, name = self.source.dotted(node.func).rpartition(".")
        if last_name(node) in _TUPLE_PARSERS or (name in _PARSERS and module != "compat"):
            return node.args[0]
        return None

    def _work_out(self, node: ast.expr) -> Held | None:
        if isinstance(node, ast.Name):
            found = self._imported(node) or self._named(node)
            if found and len(self.source.binders(node)) > 1 and node.id != "torch":
                return found._replace(is_certain=False)  # another assignment may have run
            return found
        if isinstance(node, ast.Attribute):
            return (node.attr in _IMPORTED and self._imported(node)) or self._attribute(node)
        if isinstance(node, ast.Call):
            return self._called(node)
        if isinstance(node, ast.Subscript):
            return self._indexed(node)
        if isinstance(node, (ast.ListComp, ast.GeneratorExp)):
            parts = self.held(node.generators[0].iter)
            if parts and parts.form is Form.PARTS and last_name(node.elt) == "int":
                return parts.then(_whole_numbers, is_number=True)
        if isinstance(node, ast.Tuple) and node.elts:
            return self._gathered(node.elts)
        if isinstance(node, ast.JoinedStr) and len(node.values) == 3:  # f"{major}.{minor}"
            parts = self._gathered([getattr(each, "value", each) for each in node.values[::2]])
            if parts and literal(node.values[1]) == ".":
                return parts.then(_joined, form=Form.TEXT, suffix=Suffix.NOTHING, is_number=False)
        return None

    def _gathered(self, items: list[Any]) -> Held | None:
        """A tuple such as (major, minor)."""
        pieces = [self.held(each) for each in items if isinstance(each, ast.expr)]
        first = pieces[0] if pieces else None
        if first is None or first.form is not Form.MAJOR:
            return None
        known = [piece for piece in pieces if piece]
        return first._replace(
            form=Form.PARTS,
            value=lambda version: tuple(piece.value(version) for piece in known),
            is_certain=len(known) == len(items) and all(piece.is_certain for piece in known),
        )

    def _imported(self, node: ast.expr) -> Held | None:
        path = self.source.dotted(node)
        if path == "torch.version.cuda":
            return Held("torch.cuda", Form.TEXT, _major_and_minor, Suffix.NOTHING)
        if path == "torch.version.hip":
            return Held("torch.hip", Form.TEXT, suffix=Suffix.PRERELEASE)
        if path == "torch.__version__":
            return Held("torch", Form.TORCH)
        if path.endswith(".__version__") and not path.startswith("."):
            module = re.sub(r"(\.(_?version|__about__))?\.__version__$", "", path)
            return Held("" if module.startswith("torch.") else module, Form.TEXT)
        if path == "sys.version_info":
            return Held("python", Form.PARTS, parse, Suffix.NOTHING, is_number=True)
        return None

    def _attribute(self, node: ast.Attribute) -> Held | None:
        if node.attr == "version" and last_name(node.value) == "get_distribution":
            return _distribution(node.value)
        if node.attr not in _ATTRIBUTES:
            return None
        owner = self.held(node.value)
        if owner is None:
            return None
        form, suffix = _ATTRIBUTES[node.attr]
        is_number = form is not Form.TEXT
        return owner.then(attrgetter(node.attr), form=form, suffix=suffix, is_number=is_number)

    def _named(self, node: ast.Name) -> Held | None:
        binder = self.source.binder(node)
        if isinstance(binder, ast.arg):
            return self._passed(binder)
        value, targets = self.source.assigned(binder), self.source.parents.get(binder or node)
        if value is None and binder and isinstance(targets, (ast.Tuple, ast.List)):
            index = next(i for i, target in enumerate(targets.elts) if target is binder)
            found = _part(self.held(self.source.assigned(targets)), index)
        else:
            found = self.held(value)
        if found is None:
            # It was computed here in a way that we can't follow, which may have cut the label.
            return _by_name(node.id, Suffix.NOTHING) if value else None
        return found

    def _passed(self, parameter: ast.arg) -> Held | None:
        """A version that some call in this file passes for the parameter."""
        function = self.source.scope(parameter)
        if not isinstance(function, ast.FunctionDef):
            return None
        for call in self.source.calls.get(function.name, []):
            if isinstance(call.func, ast.Name):
                given = dict(zip((each.arg for each in function.args.args), call.args))
                given.update((k.arg, k.value) for k in call.keywords if k.arg)
                found = self.held(given.get(parameter.arg))
                if found:
                    return found._replace(is_certain=False)
        return None

    def _called(self, call: ast.Call) -> Held | None:
        name, function = last_name(call), call.func
        if name in ("len", "type"):  # the commonest calls in a comparison
            return None
        path = self.source.dotted(function)
        if path in _METADATA:
            return _distribution(call)
        if path in _ENVIRONMENT and call.args:
            return _from_environment(call.args[0])
        if path == "platform.python_version":
            return Held("", Form.TEXT, suffix=Suffix.NOTHING)
        if name in _STRING_METHODS and isinstance(function, ast.Attribute):
            return _string_method(self.held(function.value), name, call.args)
        binder = self.source.binder(function) if isinstance(function, ast.Name) else None
        if isinstance(binder, ast.FunctionDef) and name not in _TUPLE_PARSERS:
            last = binder.body[-1]
            returned = self.held(last.value) if isinstance(last, ast.Return) else None
            if returned:
                return returned._replace(is_certain=returned.is_certain and len(binder.body) == 1)
            return _by_name(name, Suffix.NOTHING)
        given = self.held(call.args[-1]) if call.args else None
        return given and self._converted(call, given)

    def _converted(self, call: ast.Call, given: Held) -> Held | None:
        name = last_name(call)
        if name in ("tuple", "list"):
            return given.then(tuple)
        if self.parses(call):
            parsed = given.then(lambda value: parse(str(value)), form=Form.PARSED)
            if name in _TUPLE_PARSERS:
                return parsed.then(_without_label, suffix=Suffix.NOTHING, is_certain=False)
            return parsed
        if name == "int":
            return given.then(int, is_number=True)
        if name == "float":
            return given.then(float, is_number=True)
        if name == "map" and last_name(call.args[0]) == "int":
            return given.then(_whole_numbers, is_number=True)
        if name == "str":
            return given.then(str, form=Form.TEXT, is_number=False)
        if name == "join" and literal(getattr(call.func, "value", None)) == ".":
            return given.then(_joined, form=Form.TEXT, is_number=False)
        return None

    def _indexed(self, node: ast.Subscript) -> Held | None:
        value, index = node.value, literal(node.slice)
        if isinstance(index, str):
            return (
                _from_environment(node.slice) if self.source.dotted(value) in _ENVIRONMENT else None
            )
        if index == 0 and isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute):
            text, mark = self.held(value.func.value), value.args and literal(value.args[0])
            if text and value.func.attr in ("split", "partition") and mark and mark != ".":
                return _cut_at(text, str(mark))
        whole = self.held(value)
        if whole and isinstance(node.slice, ast.Slice):
            return _sliced(whole, node.slice)
        if whole and whole.form in (Form.TEXT, Form.TORCH) and index == 0:  # the first digit
            return whole.then(itemgetter(0), form=Form.MAJOR, suffix=Suffix.NOTHING)
        return _part(whole, index)


def _distribution(call: ast.expr) -> Held | None:
    name = literal(call.args[0]) if isinstance(call, ast.Call) and call.args else None
    return Held(name, Form.TEXT) if isinstance(name, str) else None


def _from_environment(key: ast.AST) -> Held | None:
    if "version" in words(str(literal(key))):
        return Held("", Form.TEXT)
    return None


def _string_method(text: Held | None, name: str, arguments: list[ast.expr]) -> Held | None:
    given = [literal(each) for each in arguments]
    if text and name == "split" and given[:1] == ["."] and None not in given:
        return text.then(lambda value: str(value).split(*given), form=Form.PARTS)
    if text and name in ("strip", "lower") and not given:
        return text.then(methodcaller(name), form=Form.TEXT)
    return None


def _cut_at(text: Held, mark: str) -> Held:
    keeps_prerelease = mark == "+" and text.suffix is not Suffix.NOTHING
    suffix = Suffix.PRERELEASE if keeps_prerelease else Suffix.NOTHING
    return text.then(lambda value: str(value).split(mark)[0], form=Form.TEXT, suffix=suffix)


def _sliced(whole: Held, bounds: ast.Slice) -> Held | None:
    start, end = literal(bounds.lower), literal(bounds.upper)
    if whole.form is Form.NAMED:
        whole = whole.then(attrgetter("release"), form=Form.PARTS, is_number=True)
    is_read = all(
        each is None or literal(each) is not None for each in (bounds.lower, bounds.upper)
    )
    cut = whole.then(itemgetter(slice(start, end)), is_certain=whole.is_certain and is_read)
    if whole.form in (Form.TEXT, Form.TORCH):
        return cut._replace(form=Form.TEXT, suffix=Suffix.NOTHING)
    if start not in (None, 0):
        return None
    if end == 3 or bounds.upper is None:
        return cut
    return cut._replace(suffix=Suffix.NOTHING)


def _part(whole: Held | None, index: object) -> Held | None:
    if whole is None or not isinstance(index, int) or index not in _PARTS:
        return None
    if whole.form is Form.NAMED:
        whole = whole.then(attrgetter("release"), form=Form.PARTS, suffix=Suffix.NOTHING)
    if whole.form is not Form.PARTS:
        return None
    return whole.then(itemgetter(index), form=_PARTS[index])


@lru_cache(maxsize=4096)
def _by_name(name: str, suffix: Suffix) -> Held | None:
    lowered = name.lower()
    if "version" not in lowered and "major" not in lowered and "minor" not in lowered:
        return None
    said, package = words(name), package_named(name)
    if {"min", "max", "minimum", "maximum", "required", "is", "has"} & set(said):
        return None  # a bound or an answer
    parsed = Held(package, Form.NAMED, parse, suffix, is_certain=False)
    for part, form in (("major", Form.MAJOR), ("minor", Form.MINOR)):
        if said[-1] == part or said[-2:] in ([part, "version"], [part, "ver"], [part, "v"]):
            return parsed.then(attrgetter(part), form=form, suffix=Suffix.NOTHING)
    return parsed if package and said[-1] == "version" else None


def _whole_numbers(parts: Any) -> tuple[int, ...]:
    """As far as they go. Whether int() may fail here is CP104's business."""
    return tuple(int(part) for part in parts if str(part).isdigit())


def _joined(parts: Any) -> str:
    return ".".join(map(str, parts))


def _major_and_minor(version: str) -> str:
    return _joined(version.split(".")[:2])


def _without_label(version: Version) -> Version:
    return parse(version.public)
