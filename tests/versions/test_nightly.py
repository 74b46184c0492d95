"""A real dev build. One row of the matrix has a nightly wheel of onnxruntime."""

import pytest

import compat
import onnx_models
from compat._features.selection import select
from releases import minor, require


@pytest.fixture
def release():
    """The release that the installed nightly leads up to."""
    version = require("onnxruntime").__version__
    if ".dev" not in version:
        pytest.skip(f"onnxruntime {version} is no dev build")
    return minor(version)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, [True, True, True]),
        ({"policy": "newest"}, [True, True, True]),
        ({"policy": "base"}, [True, True, False]),
        ({"policy": "strict"}, [True, False, False]),
    ],
)
def test_the_policies(release, policy, expected):
    major, own = release
    bounds = [f"{major}.{number}" for number in (own - 1, own, own + 1)]
    assert [compat.at_least("onnxruntime", bound, **policy) for bound in bounds] == expected
    assert [compat.matches("onnxruntime", f">={bound}", **policy) for bound in bounds] == expected


def test_it_fails_an_upper_bound_and_the_error_says_why(release):
    with pytest.raises(compat.CompatError, match="newest"):
        compat.require("onnxruntime", "<99")
    assert compat.matches("onnxruntime", "<99", policy="base")


def test_it_gets_the_newest_adapters_and_they_work(release):
    import numpy
    import onnxruntime

    adapters = {change.adapter for change, _ in select("onnxruntime")}
    assert adapters == {"tensor_size_in_bytes", "onnx_element_types", "overridable_initializers"}
    value = onnxruntime.OrtValue.ortvalue_from_numpy(numpy.zeros((3, 5), numpy.float16))
    assert (compat.element_size(value), compat.byte_size(value)) == (2, 30)


def test_doubles_reach_a_float_model(release):
    import numpy

    session = onnx_models.identity(onnx_models.FLOAT, [2])
    doubles = {"x": numpy.array([0.5, 0.25])}
    with pytest.raises(Exception, match="Unexpected input data type"):
        session.run(None, doubles)
    [result] = session.run(None, compat.coerce_feeds(session, doubles))
    assert (result.dtype, result.tolist()) == (numpy.float32, [0.5, 0.25])
