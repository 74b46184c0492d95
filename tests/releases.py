"""The release in which each thing that a test needs starts.

This is the only reason for which a test may skip on an installed framework: from the release named
here, any error is a failure. It is kept apart from the package's own table, which it checks.
"""

import importlib
import importlib.util
import re
import warnings

import pytest

TORCH = {
    "1.0": ["float16", "float32", "float64", "jit.trace", "counts that wrap"],
    "1.1": ["bool", "mkldnn", "sparse float16"],
    "1.2": ["bfloat16", "DDP on the CPU"],
    "1.3": ["qint8", "qint32", "per-channel qint8"],
    "1.6": ["complex64", "complex128", "lazy negation", "packed weights"],
    "1.8": ["quint4x2", "lazy modules", "jit.freeze"],
    "1.9": ["meta", "meta modules", "inference mode"],
    "1.10": ["error_if_nonfinite", "CSR", "negative views"],
    "1.11": ["quint2x4", "wrapper", "zero tensors"],
    "1.12": [
        "channels-last padding",
        "lazy devices",
        "CSC",
        "nested",
        "ShardedTensor",
        "the FSDP wrapper",
    ],
    "1.13": ["BSR", "BSC", "fake", "masked", "dispatch modes"],
    "2.0": [
        "untyped storages",
        "DTensor",
        "torch.func",
        "default devices",
        "torch.compile",
        "meta kernels",
        "backend configs",
    ],
    "2.1": [
        "meshes over some ranks",
        "empty shards",
        "traced sizes",
        "float8_e4m3fn",
        "float8_e5m2",
        "pending collectives",
        "optimizers in the backward pass",
        "hooks after accumulation",
        "delayed reductions",
    ],
    "2.2": ["jagged", "jagged views", "mesh slices", "float8_e4m3fnuz", "float8_e5m2fnuz"],
    "2.3": ["copy-on-write", "GradScaler on the CPU", "FSDP on the CPU"],
    "2.4": [
        "fake groups",
        "traced pooling",
        "mkldnn sizes",
        "partial products",
        "fused norms",
        "replicate with a switch",
    ],
    # On the CPU it crashes in 2.6, and in 2.7 and 2.8 it sums gradients that it should average.
    "2.9": ["fully_shard on the CPU"],
    "2.13": ["traced clipping", "a right lp_pool"],
    "2.16": ["stable ABI", "float8_e5m3fnu", "fake CUDA"],
}


def ort_values(types):
    return [f"OrtValues of {name}" for name in types.split()]


FLOAT8S = "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz"
ONNXRUNTIME = {
    "1.0": ["overridable initializers", "sequences"],
    "1.6": ["OrtValue", "opset 13"],
    "1.9": ["SparseTensor"],
    "1.10": ["optionals"],
    "1.15": ["opset 19"],
    "1.20": ["ONNX element types", *ort_values("bfloat16 uint4 int4"), *ort_values(FLOAT8S)],
    "1.24": ort_values("float4e2m1 uint2 int2"),
    "1.27": ort_values("float8e8m0"),
}
# What later went away, and the first release without it.
REMOVED = {
    "jit.freeze": ("torch", "2.16"),
    "jit.trace": ("torch", "2.16"),
    "counts that wrap": ("torch", "1.12"),
}
# Releases in which the framework itself fails on a case, with no call of ours involved.
FAULTS = {
    "bfloat16 results": ("torch", ["1.2"], "cuts to bfloat16, where later releases round"),
    "complex32 storages": ("torch", ["1.6"], "makes a complex32 tensor, but no storage for it"),
    "compiled lists with an empty shard": (
        "torch",
        ["2.9"],
        "fails to compile any function that is given a list with FSDP2's empty shard in it",
    ),
    "compiled gradients of another shape": (
        "torch",
        ["2.13"],
        "fails to compile any function of a parameter whose gradient has other dimensions",
    ),
    "empty optionals": (
        "onnxruntime",
        ["1.10", "1.11"],
        "crashes on a model that makes an empty optional",
    ),
}

_STARTS = {
    what: (framework, release)
    for framework, table in (("torch", TORCH), ("onnxruntime", ONNXRUNTIME))
    for release, names in table.items()
    for what in names
}
_OPTIONAL_MODULES = ("torch", "onnxruntime", "numpy", "ml_dtypes", "mypy")


def require(name):
    """Import a module that only some environments have. test_environment.py checks which do."""
    assert name in _OPTIONAL_MODULES, f"{name} is not an optional module"
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"{name} is not in this environment", allow_module_level=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return importlib.import_module(name)


def minor(text):
    return tuple(map(int, re.match(r"(\d+)\.(\d+)", text).groups()))


def is_from(framework, release):
    return minor(require(framework).__version__) >= minor(release)


def has(what):
    return is_from(*_STARTS[what]) and not (what in REMOVED and is_from(*REMOVED[what]))


def needs(*names):
    """Skip on a release that lacks one of these. A name that is not declared above is an error."""
    for what in names:
        framework, _ = _STARTS[what]
        if not has(what):
            pytest.skip(f"{framework} {require(framework).__version__} lacks {what}")


def has_fault(case):
    framework, releases, _ = FAULTS[case]
    return minor(require(framework).__version__) in map(minor, releases)


def avoids(case):
    """Skip on a release that has this fault of its own."""
    framework, _, reason = FAULTS[case]
    if has_fault(case):
        pytest.skip(f"{framework} {require(framework).__version__} {reason}")
