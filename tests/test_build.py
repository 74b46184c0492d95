import pytest

import compat
from compat.build import check_runtime, define_macros
from compat.testing import override_version
from helpers import refused, run_code


def test_macros():
    with override_version("torch", "2.1.0a0+b5021ba"), override_version("onnxruntime", "1.2.dev3"):
        assert define_macros() == [
            ("COMPAT_TORCH_VERSION", "2001000000"),
            ("COMPAT_ONNXRUNTIME_VERSION", "9999999999"),
        ]


def test_a_missing_framework_has_no_macro_and_fails_the_runtime_check():
    code = """
        import sys
        sys.modules["torch"] = sys.modules["onnxruntime"] = None
        import compat.build
        try:
            compat.build.check_runtime("torch", "2.1.0")
        except ImportError as error:
            print(compat.build.define_macros(), error)
    """
    assert run_code(code).startswith(
        "[] this extension was built for torch 2.1.0, but torch is missing"
    )


@pytest.mark.parametrize(
    ("built", "running", "is_fine"),
    [
        ("2.1.0+cu121", "2.1.2", True),
        ((2, 1), "2.1.0.dev20230905", True),
        (compat.parse_version("2.1.0a0"), "2.1.0", True),
        ("2.1.2", "2.10.0", False),
        ("2.4.1", "2.1.0.dev20230905", False),
        ("2.1.0.dev20230905", "2.2.0.dev20231001", False),
    ],
)
def test_check_runtime_compares_real_releases(built, running, is_fine):
    with override_version("torch", running):
        if is_fine:
            assert check_runtime("torch", built) is None
        else:
            with refused(ImportError, f"built for torch {built}, but torch {running} .* rebuild"):
                check_runtime("torch", built)


def test_allow_newer():
    with override_version("torch", "2.16.0"):
        for built in ("2.10", "2.16.1"):
            assert check_runtime("torch", built, allow_newer=True) is None
        with refused(ImportError, "rebuild"):
            check_runtime("torch", "2.17", allow_newer=True)
