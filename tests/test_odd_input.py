"""Whatever a public call is given, it answers or raises a CompatError."""

import contextlib
import enum
import importlib.util
import inspect
import sys
from collections import UserString
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compat
import onnx_models
from compat._sizes import registry
from helpers import INF, NAN, TESTS, public_objects, python_command, quietly, run, torch_values
from releases import has, needs, require


@pytest.mark.parametrize(
    ("case", "modules"),
    [
        ("numbers", []),
        ("shapes_and_totals", []),
        ("indices", ["numpy"]),
        ("feeds", ["onnxruntime"]),
        ("tensors", ["torch"]),
        ("zero_tensor", ["torch", "onnxruntime"]),
    ],
)
@pytest.mark.slow
def test_what_could_crash_or_hang(case, modules):
    for module in modules:
        require(module)
    if case == "zero_tensor":
        needs("zero tensors", "OrtValue")
    run(python_command(TESTS / "dangerous_input.py", case))


def is_installed(module):
    return importlib.util.find_spec(module) is not None


def odd_makers():
    """A function for each odd value, since a call may change what it is given."""
    cyclic = []
    cyclic.append(cyclic)
    plain = [None, True, 0, -1, 3, 10**5000, 0.0, -2.5, 1e300, 1e-300, INF, NAN, 1j, ..., object()]
    plain += ["", " ", "a", "\0", "é", "2.1", "inf", ">=1", "torch", "float32", "x" * 1000, b"1"]
    plain += [(), [], {}, {1}, [None], ["a"], [[1], 2], (2, 1), (10**5000,), {"x": None}, {1: 2}]
    plain += [Decimal("NaN"), Decimal("-Infinity"), Decimal("1e-9999"), Fraction(1, 3), cyclic]
    plain += [float, list, Fraction, sys, len, UserString("a"), enum.IntEnum("E", "a").a]
    plain += [range(3), range(10**30), compat.parse_version("2.1"), compat.Shards(1, 2)]
    makers = [lambda value=value: value for value in plain] + [lambda: iter([1])]
    if is_installed("numpy"):
        np = require("numpy")
        arrays = [np.ones(()), np.ones((0, 2)), np.ones((2, 2)), np.arange(2), np.array(["a"])]
        arrays += [np.array([None]), np.zeros(1, "i4,f4"), np.zeros(1, "M8[s]"), np.float16(1)]
        arrays += [np.ma.array([1.0], mask=[1]), np.str_("a"), np.dtype("O"), np.ndarray]
        makers += [lambda value=value: value for value in arrays]
    if is_installed("torch"):
        torch, values = require("torch"), torch_values()
        huge = ("2**64 bytes", "over 2**63 elements")  # reading these is slow, and not wrong
        # Those wrappers fail on purpose when an operator runs.
        kinds = [k for n, k in values.KINDS.items() if n not in huge and "wrapper" not in n]
        makers += [kind.constructor for kind in kinds if has(kind.needing)]
        makers += [lambda: torch.tensor(2), lambda: torch.nn.Linear(1, 1), lambda: torch.Tensor]
        makers += [lambda: torch.float16, lambda: torch.ones(1, 2, 2, 2)]
        if has("lazy modules"):
            makers += [torch.nn.parameter.UninitializedParameter]
    if is_installed("onnxruntime") and has("OrtValue"):
        makers += [lambda: require("onnxruntime").OrtValue.ortvalue_from_numpy(np.ones(1))]
    return makers


def right_arguments(name):
    """So that an odd value in any one place is reached."""
    right = {"name": "packaging", "feature": "torch.compile", "to": "onnx", "dtype": "float16"}
    right.update(dict.fromkeys(["bound", "text", "built_against"], "2.1"), spec=">=1", over=[])
    right.update(dict.fromkeys(["value", "max_norm", "clip_value", "total_norm", "norm_type"], 2))
    right.update(kernel_size=1, kind="no.Such", parts=list, self=compat.parse_version("2.1"))
    right.update(dict.fromkeys(["x", "obj", "param"], "float32"))
    if is_installed("numpy"):
        right.update(dict.fromkeys(["x", "obj", "param"], require("numpy").ones((2, 2))))
    if is_installed("torch"):
        torch = require("torch")
        weight = torch.ones(2, requires_grad=True)
        weight.grad = torch.ones(2) * 9
        input = torch.ones(1, 2, 2, 2) if name == "lp_pool3d" else torch.ones(1, 2, 2)
        right.update(parameters=weight, tensors=weight.grad, input=input)
    if is_installed("onnxruntime") and "feeds" in name:
        session = onnx_models.identity(onnx_models.FLOAT)
        right.update(session=session, feeds={"x": [1.0]})
        right.update(binding=session.io_binding() if has("OrtValue") else None)
    return right


NO_ARGUMENTS = ("CompatError", "build.define_macros", "build.include_dir")


@pytest.mark.parametrize("name", [name for name in public_objects() if name not in NO_ARGUMENTS])
@pytest.mark.slow
def test_every_call_answers_or_refuses(name, monkeypatch):
    monkeypatch.setattr(registry, "_entries", list(registry._entries))
    call, makers = public_objects()[name], odd_makers()
    parameters = inspect.signature(call).parameters
    wrappers = [lambda odd: odd, lambda odd: [odd], lambda odd: {"x": odd}]
    odd_values = st.tuples(st.sampled_from(makers), st.sampled_from([wrappers[0], *wrappers]))

    @settings(max_examples=150)
    @given(st.dictionaries(st.sampled_from(list(parameters)), odd_values, min_size=1, max_size=2))
    def check(odd):
        right = right_arguments(name)
        arguments = {key: right.get(key) for key, p in parameters.items() if p.default is p.empty}
        with quietly():
            arguments.update({key: wrap(make()) for key, (make, wrap) in odd.items()})
            if "self" in arguments:
                arguments["self"] = right["self"]
            with contextlib.suppress(compat.CompatError):
                answer = call(**arguments)
                if name == "testing.override_version":
                    with answer:
                        pass

    check()
    registry.entry_for_type.cache_clear()
