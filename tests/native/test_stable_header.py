from pathlib import Path

import pytest

import compat
from helpers import STRICT_COMPILER, run, torch_values
from releases import needs, require

pytestmark = [pytest.mark.native, pytest.mark.slow]
torch, values = require("torch"), torch_values()


@pytest.fixture(scope="module")
def operators(tmp_path_factory):
    needs("stable ABI")
    root, library = Path(torch.__file__).parent, tmp_path_factory.mktemp("stable") / "probe.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-DTORCH_TARGET_VERSION=0x020a000000000000"]
    flags += ["-isystem", root / "include", f"-L{root / 'lib'}", "-o", library]
    run([*STRICT_COMPILER, *flags, Path(__file__).with_name("stable_probe.cpp"), "-ltorch_cpu"])
    torch.ops.load_library(str(library))
    return torch.ops.stable_probe


@pytest.mark.parametrize("name", values.KINDS)
def test_it_agrees_with_python_or_throws(operators, name):
    value, expected = values.make(name), values.KINDS[name].sizes[0]
    with torch._C.DisableTorchFunction():
        if name in values.PYTHON_ONLY or value.is_quantized:
            for size in (operators.byte_size, operators.element_size):
                with pytest.raises(
                    RuntimeError, match=r"measure a (nested|Python wrapper|quantized)"
                ):
                    size(value)
        elif expected >= 2**63:
            with pytest.raises((OverflowError, RuntimeError), match="does not fit in int64_t"):
                operators.byte_size(value)
        else:
            assert operators.byte_size(value) == expected
            assert operators.element_size(value) == compat.element_size(value)


def test_mkldnn_throws(operators):
    with pytest.raises(RuntimeError, match="layout Mkldnn"):
        operators.byte_size(torch.ones(2).to_mkldnn())
