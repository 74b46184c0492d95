"""Every place where the scan judges by a name, because it cannot read the code behind the name.

    from transformers.utils import is_torch_greater_or_equal
    if is_torch_greater_or_equal("2.4"):

That function is in another package, so its name is all that there is to go by. Where the linker
finds the code, the code decides, and the guess is dropped.
"""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import PurePath
from typing import Mapping

from ...._versions.names import FRAMEWORKS, dashed
from ...._versions.parsing import split_requirement
from ...releases.history import MODULE, TENSOR, Name, history
from ...releases.release_set import DEVICES
from ...releases.signatures import keyword_history
from . import gates
from .gates import SIGNS, bound_text
from .values import NEEDS_LINKING, Constant, Foreign, Form, Gate, Installed, Kind, Suffix, Value
from .versions import parse

# The packages that publish builds with a local label, as in 2.4.0+cu121.
LABELLED = """torch torchvision torchaudio torchao torchcodec torchrec torchtext torch_xla
    torch_scatter torch_sparse torch_tensorrt triton xformers flash_attn flashinfer vllm
    transformer_engine fbgemm_gpu intel_extension_for_pytorch""".split()
_PACKAGE_WORDS = {
    **{word: f"torch.{word}" for word in ("cuda", "hip", "nccl")},
    **{name: name for name in (*LABELLED, "onnxruntime", "deepspeed", "torch_npu")},
    "pytorch": "torch",
    "ort": "onnxruntime",
}
PARSERS = ("parse", "parse_version", "Version", "LooseVersion", "PkgVersion", "TorchVersion")
TUPLE_PARSERS = ("digit_version", "version_tuple", "version_to_tuple")
# How helpers' names say a comparison. The first that a name holds counts.
_PHRASES = {
    ">=": "greater or equal|greater equal|greater than or equal|equal or newer|at least|ge|geq|gte"
    "|min|minimum|after|since|newer|or later|or higher",
    "<=": "less or equal|less equal|less than or equal|at most|le|leq|lte|max|maximum",
    ">": "greater|gt",
    "<": "less|lt|lower|before|older|below",
    "==": "equal|eq",
}
_PHRASE_STARTS = tuple(
    {phrase.split()[0] for text in _PHRASES.values() for phrase in text.split("|")}
)
_OPPOSITES = dict(zip(SIGNS, (">=", ">", "<=", "<", "!=", "==")))
# A function with one of these words does something with a version, and asks nothing about it.
_NO_QUESTIONS = set("get set log print warn deprecate patch mock override parse".split())
_NO_QUESTIONS |= {"skip", "install", "update", "add"}
_WORDS_OF_A_GETTER = {"get", "version", "package", "pkg", "installed", "module", "lib", "safe"}
_CLAUSE = re.compile(r"\s*(<=|>=|==|!=|<|>)\s*([0-9][\w.]*)\s*")
_WRAPPERS = "staticmethod classmethod property setter wraps overload contextmanager".split()
_WRAPPERS += ["abstractmethod"]
_EXITS = ("builtins.exit", "builtins.quit", "sys.exit", "os._exit", "pytest.skip", "pytest.xfail")
_LAST_WORDS_OF_ALIASES = (["tensor"], ["parameter"], ["like"], ["array"])
_BESIDE_THE_PACKAGE = """example examples demo demos tutorial tutorials sample samples notebooks
    benchmark benchmarks bench doc docs script scripts""".split()
# The attributes that some release of Tensor lacks, and that objects of other classes often have:
# builtins, numpy's arrays and functions, LAPACK's wrappers, data frames and configurations.
SHARED_WITH_OTHERS = set(
    """H T absolute acosh adjoint amax amin angle arccos arccosh arcsin arcsinh arctan arctan2
    arctanh argwhere asinh atanh bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor bool broadcast_to cdouble cfloat cholesky clip
    col_indices conj copysign corrcoef count_nonzero cov cummax cummin deg2rad dequantize
    diff dim_order divide dsplit eig exp2 fft fix fliplr flipud float_power floor_divide
    fmax fmin frexp gcd gels gesv grad_dtype greater greater_equal heaviside histogram hsplit hypot
    i0 ifft imag index inner ipu irfft isfinite isinf isnan isneginf isposinf isreal istft
    itemsize kron lcm ldexp less less_equal logaddexp logaddexp2 logical_and logical_not
    logical_or logical_xor logit lstsq lu lu_solve mT maximum minimum moveaxis msort mtia
    multiply names nan_to_num nanmean nanmedian nanquantile nansum nbytes ndim negative
    nextafter not_equal outer positive potrf potri potrs pstrf put
    q_scale q_zero_point qr qscheme quantile
    rad2deg ravel real rename rfft row_indices sgn signbit sinc solve square subtract
    swapaxes tile trtrs true_divide unflatten vdot vsplit xpu""".split()
)


@lru_cache(maxsize=16384)
def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def package_named(name: str, before: tuple[str, ...] = ("version", "major", "minor")) -> str:
    """The torch of `is_torch_version`, but not of `is_torch_xla_version`."""
    said = [word for word in words(name) if word not in ("min", "max") or word in before]
    for word, after in zip(said, said[1:]):
        if word in _PACKAGE_WORDS and after in before:
            return _PACKAGE_WORDS[word]
    return ""


@lru_cache(maxsize=None)
def version_named(name: str) -> Installed | None:
    """The version that a name such as `TORCH_VERSION` or `major` seems to hold."""
    if not re.search("version|major|minor", name, re.IGNORECASE):
        return None
    said, package = words(name), package_named(name)
    if {"min", "max", "minimum", "maximum", "required", "is", "has"} & set(said):
        return None  # a bound or an answer
    parsed = Installed(package, Form.NAMED, is_certain=False).then(parse)
    for part, form in (("major", Form.MAJOR), ("minor", Form.MINOR)):
        if said[-1] == part or said[-2:] in ([part, "version"], [part, "ver"], [part, "v"]):
            return parsed.then(getattr, part, form=form, suffix=Suffix.NOTHING)
    if package and said[-1] == "version":
        return parsed
    return None


def version_of(function: str, argument: Value) -> Installed | None:
    """For a call such as `get_version("torch")`."""
    if type(argument) is not Constant or argument.value not in [*FRAMEWORKS]:
        return None
    said = set(words(function))
    is_a_getter = "version" in said and said <= _WORDS_OF_A_GETTER
    if is_a_getter:
        return version_named(f"{argument.value}_version")
    return None


def version_in_environment(key: object) -> Installed | None:
    """For `os.environ[key]`."""
    if "version" in words(str(key)):
        return Installed("", Form.TEXT)
    return None


@lru_cache(maxsize=None)
def may_be_helper(name: str) -> bool:
    """Whether a function's name says that it tests a version."""
    said = set(words(name))
    if _NO_QUESTIONS & said or name in (*PARSERS, *TUPLE_PARSERS):
        return False
    is_about_versions = re.search("version|requirement", name, re.IGNORECASE)
    return bool(is_about_versions or package_named(name, _PHRASE_STARTS) or name in gates.OUR_GATES)


def helper_gates(name: str, arguments: Mapping[int | str, Value]) -> list[Gate]:
    """Such as `is_torch_version("<=", "2.8")`, `torch_version_ge(2, 8)` or `check("torch>=2")`."""
    if name in gates.OUR_GATES:  # from a copy of compat that the scan cannot find
        is_ours = arguments.get(0) in [Constant(framework) for framework in FRAMEWORKS]
        if is_ours:
            return gates.ours(name, arguments)
        return []
    package, sign = package_named(name, ("version", *_PHRASE_STARTS)), _sign_said(name)
    clauses: list[tuple[str, str]] = []  # a sign, if the argument has its own, and a bound
    for key, argument in arguments.items():
        value = argument.value if type(argument) is Constant else None
        requirement = split_requirement(value) if isinstance(value, str) else None
        if requirement:
            package, value = dashed(requirement[0]).replace("-", "_"), requirement[1]
        if type(argument) is Installed:
            if clauses:  # with the bound first, the name's sign may be meant either way round
                return []
            package = argument.package
        elif type(argument) is Foreign:
            sign = gates.OPERATORS.get(argument.path, sign)
        elif isinstance(value, str) and value in (*_PACKAGE_WORDS, *SIGNS):
            package, sign = _PACKAGE_WORDS.get(value, package), value if value in SIGNS else sign
        elif isinstance(value, str) and _CLAUSE.match(value):
            found = [_CLAUSE.fullmatch(clause) for clause in value.split(",")]
            if not all(found):
                return []
            clauses += [(match[1], match[2]) for match in found if match]
        elif type(value) is int and key == 0:
            constants = [other.value for other in arguments.values() if type(other) is Constant]
            clauses.append(
                ("", bound_text([number for number in constants if type(number) is int]))
            )
        elif isinstance(value, (str, float, tuple)) and bound_text(value):
            clauses.append((_sign_said(str(key)), bound_text(value)))
    if len(clauses) > 1 and not all(own for own, _ in clauses):
        return []
    subject = Installed(package, Form.PARSED, is_certain=False).then(parse)
    signed = [(own or sign or ">=", bound) for own, bound in clauses]
    return [
        Gate(
            Kind.HELPER, subject, gates.comparison(subject, how, bound, is_parsed=True), how, bound
        )
        for how, bound in signed
    ]


def _sign_said(name: str) -> str:
    said = words(name)
    text = f" {' '.join(said)} "
    for sign, phrases in _PHRASES.items():
        if any(f" {phrase} " in text for phrase in phrases.split("|")):
            if {"no", "not"} & set(said):
                return _OPPOSITES[sign]
            return sign
    return ""


def demands(name: str) -> bool:
    """Whether a gate that stands as a statement or a decorator refuses and does not answer."""
    return bool({"require", "requires", "check", "assert", "ensure"} & set(words(name)))


@lru_cache(maxsize=None)
def device_named(name: str) -> str:
    """The device that a flag or a function such as `is_mps_available` is true for, or ""."""
    said = words(name)
    devices = [word for word in said if word in DEVICES]
    is_qualified = {"no", "not", "or", "non", "skip", "disable", "cuda"} & set(said)
    if len(devices) == 1 and not is_qualified:
        return devices[0]
    return ""


@lru_cache(maxsize=None)
def device_needed(name: Name) -> str:
    """The device without which nobody would use a name such as torch.mps.synchronize, or ""."""
    parts = [part for part in name.parts[1:] if part not in ("backends", "_C")]
    first_words = words(parts[0])[:1] if parts else []
    return next((word for word in [*first_words, name.parts[-1].lower()] if word in DEVICES), "")


@lru_cache(maxsize=None)
def is_tensor_attribute(attribute: str) -> bool:
    """Whether an unknown object with this attribute is hardly anything but a tensor."""
    if attribute in SHARED_WITH_OTHERS or attribute.startswith(("is_", "_")):
        return False
    found = history(TENSOR.then(attribute))
    return bool(found.present and (found.absent or found.stub))


@lru_cache(maxsize=None)
def is_module_method_call(method: str, keywords: tuple[str, ...]) -> bool:
    """Whether a call on an unknown object has a keyword that only some releases of Module take."""
    if not history(MODULE.then(method)).present or history(TENSOR.then(method)).present:
        return False
    return any(all(keyword_history(MODULE.then(method), keyword)) for keyword in keywords)


def is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def is_test(path: PurePath) -> bool:
    """For a path from the project's root."""
    in_folder = not {"test", "tests"}.isdisjoint(part.lower() for part in path.parts[:-1])
    return in_folder or bool(re.fullmatch(r"test_.*|.*_tests?|conftest", path.stem))


def is_shipped(path: PurePath) -> bool:
    """Whether a file is in the package, for a path from the project's root."""
    is_beside = any(folder.lower() in _BESIDE_THE_PACKAGE for folder in path.parts[:-1])
    return not (is_beside or is_test(path) or path.suffix.lower() == ".ipynb")


def keeps_the_function(decorator: str, value: Value) -> bool:
    """Whether a decorator only wraps a function. Any other may register it, to be called later."""
    if type(value) is Name:
        return not re.search("register|library", str(value))
    if type(value) in NEEDS_LINKING:  # the project's own decorator is not judged by its name
        return False
    return decorator in _WRAPPERS or "cache" in decorator


def may_be_given_a_version(parameters: tuple[str, ...]) -> bool:
    return "version" in " ".join(parameters).lower()


@lru_cache(maxsize=None)
def is_another_class(kind: Foreign) -> bool:
    """Whether an imported name is a class of its own, and no alias such as `OptTensor` or `Any`."""
    package, name = kind.path.partition(".")[0], kind.path.rpartition(".")[2]
    is_a_class = name[:1].isupper() and not name.isupper()
    may_be_an_alias = (
        "typ" in kind.path.rpartition(".")[0] or words(name)[-1:] in _LAST_WORDS_OF_ALIASES
    )
    return is_a_class and not may_be_an_alias and package != "builtins"


def asks(function: str) -> bool:
    """Whether a function's name is a question, as `is_xpu_available` is."""
    return not {"is", "has", "available"}.isdisjoint(words(function))


def exits(function: str) -> bool:
    """As `sys.exit`, `os._exit` and a parser's `exit` do."""
    return function in ("exit", "_exit", "quit")


def catches(context_manager: str) -> bool:
    """Whether a `with` block recovers from the errors that it is given."""
    return context_manager in ("suppress", "raises", "assertRaises", "assertRaisesRegex")


def ends_the_run(function: str, callee: Value) -> bool:
    return function == "skipTest" or (type(callee) is Foreign and callee.path in _EXITS)


def is_misleading(annotation: Value) -> bool:
    """An ONNX symbolic says `g: torch.Graph`, and is given another class that has more methods."""
    return (
        type(annotation) is Name
        and annotation.parts[-1] == "Graph"
        and "fx" not in annotation.parts
    )


def may_be_scripted(decorator_or_base: str) -> bool:
    return bool(re.search("jit|script", decorator_or_base, re.IGNORECASE))
