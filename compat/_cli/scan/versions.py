"""Which expressions hold an installed package's version, and in what form."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from .source import Source, last_name, literal

# The packages whose wheels have a local label, as in 2.4.0+cu121.
LABELLED = ("torch", "torchvision", "torchaudio", "onnxruntime", "triton")
_PACKAGE_WORDS = {
    **{word: f"torch.{word}" for word in ("cuda", "hip", "nccl")},
    **{name: name for name in LABELLED},
    "pytorch": "torch",
    "ort": "onnxruntime",
}
_PARSERS = ("parse", "parse_version", "Version", "LooseVersion")
_METADATA = ("importlib.metadata.version", "importlib_metadata.version")
_PARTS = ("major", "minor", "last")


class Held(NamedTuple):
    """A version, or a piece of one.

    `form` is "text", "torch" (a text that compares as parsed), "parsed", "parts", one of _PARTS,
    or "named", where only a name such as get_torch_version says what it is.
    """

    package: str
    form: str
    suffix: str = "+"  # "+" may still have a local label, "a" only a pre-release, "" neither
    is_number: bool = False


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def package_named(name: str) -> str:
    """The torch of `is_torch_version`, but not of `is_torch_xla_version`."""
    said = [word for word in words(name) if word not in ("min", "max")]
    for word, after in zip(said, said[1:]):
        if word in _PACKAGE_WORDS and after in ("version", "major", "minor"):
            return _PACKAGE_WORDS[word]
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
            self._known[node] = self._work_out(node) or _by_name(last_name(node))
        return self._known[node]

    def parses(self, node: ast.expr) -> ast.expr | None:
        """The argument, if this is a call that parses a version."""
        if not (isinstance(node, ast.Call) and len(node.args) == 1):
            return None
        module, _, name = self.source.dotted(node.func).rpartition(".")
        return node.args[0] if name in _PARSERS and module != "compat" else None

    def _work_out(self, node: ast.expr) -> Held | None:
        if isinstance(node, (ast.Name, ast.Attribute)):
            return self._imported(node) or self._named(node)
        if isinstance(node, ast.Call):
            return self._called(node)
        if isinstance(node, ast.Subscript):
            return self._indexed(node)
        if isinstance(node, (ast.ListComp, ast.GeneratorExp)):
            parts = self.held(node.generators[0].iter)
            if parts and parts.form == "parts" and last_name(node.elt) == "int":
                return parts._replace(is_number=True)
        if isinstance(node, ast.Tuple) and node.elts:
            major = self.held(node.elts[0])
            return major._replace(form="parts") if major and major.form == "major" else None
        if isinstance(node, ast.JoinedStr) and len(node.values) == 3:  # f"{major}.{minor}"
            major = self.held(getattr(node.values[0], "value", None))
            if major and major.form == "major" and literal(node.values[1]) == ".":
                return Held(major.package, "text", "")
        return None

    def _imported(self, node: ast.expr) -> Held | None:
        path = self.source.dotted(node)
        if path in ("torch.version.cuda", "torch.version.hip"):
            return Held(path.replace(".version", ""), "text", "a" * path.endswith("hip"))
        if path.endswith(".__version__") and not path.startswith("."):
            return Held(path.partition(".")[0], "torch" if path == "torch.__version__" else "text")
        return Held("python", "parts", "", True) if path == "sys.version_info" else None

    def _named(self, node: ast.Name | ast.Attribute) -> Held | None:
        if isinstance(node, ast.Attribute):
            if node.attr == "version" and last_name(node.value) == "get_distribution":
                return self._distribution(node.value)
            owner = self.held(node.value)
            forms = {"release": "parts", "base_version": "text", "public": "text"}
            form = node.attr if node.attr in _PARTS else forms.get(node.attr)
            suffix = "a" * (node.attr == "public")
            return Held(owner.package, form, suffix, form != "text") if owner and form else None
        binder = self.source.binder(node)
        if isinstance(binder, ast.arg):
            return self._passed(binder)
        value, targets = self.source.assigned(binder), self.source.parents.get(binder or node)
        if value is None and binder and isinstance(targets, (ast.Tuple, ast.List)):
            index = next(i for i, target in enumerate(targets.elts) if target is binder)
            return _part(self.held(self.source.assigned(targets)), index)
        # What was computed here in a way that we can't follow is not judged by its name.
        return self.held(value) or (_by_name(node.id, "") if value else None)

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
                    return found
        return None

    def _distribution(self, call: ast.expr) -> Held | None:
        name = literal(call.args[0]) if isinstance(call, ast.Call) and call.args else None
        return Held(name, "text") if isinstance(name, str) else None

    def _called(self, call: ast.Call) -> Held | None:
        name, function = last_name(call), call.func
        if self.source.dotted(function) in _METADATA:
            return self._distribution(call)
        if name == "split" and isinstance(function, ast.Attribute) and call.args:
            text = self.held(function.value)
            return text._replace(form="parts") if text and literal(call.args[0]) == "." else None
        binder = self.source.binder(function) if isinstance(function, ast.Name) else None
        if isinstance(binder, ast.FunctionDef):
            last = binder.body[-1]
            returned = self.held(last.value) if isinstance(last, ast.Return) else None
            return returned or _by_name(name, "")
        given = self.held(call.args[-1]) if call.args else None
        if given is None or name in ("tuple", "list"):
            return given
        if self.parses(call):
            return given._replace(form="parsed")
        if name == "int" or (name == "map" and last_name(call.args[0]) == "int"):
            return given._replace(is_number=True)
        if name == "str" or (name == "join" and literal(getattr(function, "value", None)) == "."):
            return given._replace(form="text", is_number=False)
        return None

    def _indexed(self, node: ast.Subscript) -> Held | None:
        value, index = node.value, literal(node.slice)
        if index == 0 and isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute):
            text, cut = self.held(value.func.value), value.args and literal(value.args[0])
            if text and value.func.attr in ("split", "partition") and cut and cut != ".":
                return Held(text.package, "text", text.suffix and "a" * (cut == "+"))
        whole = self.held(value)
        if whole and isinstance(node.slice, ast.Slice):
            end = literal(node.slice.upper)
            if whole.form in ("text", "torch"):
                return Held(whole.package, "text", "")
            if literal(node.slice.lower) in (None, 0):
                return whole if end == 3 or node.slice.upper is None else whole._replace(suffix="")
            return None
        return _part(whole, index)


def _part(whole: Held | None, index: object) -> Held | None:
    if whole and whole.form in ("parts", "named") and isinstance(index, int) and -1 <= index <= 2:
        is_named = whole.form == "named"
        return Held(whole.package, _PARTS[index], "" if is_named else whole.suffix, whole.is_number)
    return None


def _by_name(name: str, suffix: str = "+") -> Held | None:
    lowered = name.lower()
    if "version" not in lowered and "major" not in lowered and "minor" not in lowered:
        return None
    said, package = words(name), package_named(name)
    if {"min", "max", "minimum", "maximum", "required", "is", "has"} & set(said):
        return None  # a bound or an answer
    for part in ("major", "minor"):
        if said[-1] == part or said[-2:] in ([part, "version"], [part, "ver"], [part, "v"]):
            return Held(package, part, "")
    return Held(package, "named", suffix) if package and said[-1] == "version" else None
