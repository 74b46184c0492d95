import pytest

import compat
from compat.testing import override_version
from helpers import refused


def state():
    return compat.detect("torch"), compat.at_least("torch", "2.1"), compat.matches("torch", "<1.5")


def test_overrides_nest_and_are_undone_after_an_error():
    before = state()
    with override_version("torch", "1.4.0"):
        outer = state()
        assert (str(outer[0].version), *outer[1:]) == ("1.4.0", False, True)
        with pytest.raises(KeyError), override_version("torch", "1.0.0.dev20181015"):
            assert state()[1:] == (True, False)
            raise KeyError
        assert state() == outer
    assert state() == before


def test_a_bad_override_changes_nothing():
    before = state()
    with refused(ValueError, "not a version"), override_version("torch", "latest"):
        pass
    with refused(ValueError, "unknown framework"), override_version("troch", "1.0"):
        pass
    assert state() == before


def test_the_plugin(pytester):
    pytester.makeconftest(
        """
        import sys
        sys.modules["onnxruntime"] = None
        pytest_plugins = ["compat.testing"]

        def pytest_configure():
            global pretence
            from compat.testing import override_version
            pretence = override_version("torch", "1.4.0")
            pretence.__enter__()
        """
    )
    pytester.makepyfile(
        """
        from pytest import mark

        @mark.requires("torch", torch=">=1.1,<2")
        def test_met(): pass

        @mark.requires(torch=">=2.1")
        def test_too_old(): assert False

        @mark.requires("torch.itemsize")
        class TestFeature:
            @mark.requires(torch=">=1")
            def test_inherited(self): assert False

        @mark.requires("onnxruntime")
        def test_missing(): assert False

        @mark.requires("torch.itemsise", torch=">=2.1")
        def test_misspelt(): pass

        @mark.requires("pytest>=3.0", "Packaging >= 20, < 999")
        def test_requirements(): pass

        @mark.requires("no-such-package>=3.0")
        def test_absent(): assert False

        @mark.requires("pytest")
        def test_bare_name(): pass

        @mark.requires(pytest=">=3")
        def test_keyword(): pass

        @mark.requires()
        def test_empty(): pass
        """
    )
    result = pytester.runpytest_subprocess("-rs", "--strict-markers", "-Werror")
    result.assert_outcomes(passed=2, skipped=4, errors=4)
    for line in [
        "tensor-compat: torch 1.4.0, onnxruntime missing",
        "SKIPPED * test_the_plugin.py:*: needs torch>=2.1, found torch 1.4.0",
        "SKIPPED * test_the_plugin.py:*: needs torch.itemsize, found torch 1.4.0",
        "SKIPPED * test_the_plugin.py:*: needs onnxruntime, found onnxruntime missing",
        "SKIPPED *: needs no-such-package>=3.0, found no-such-package missing",
        "*unknown feature 'torch.itemsise'*",
    ]:
        result.stdout.fnmatch_lines([line])


def test_a_conftest_may_import_the_module_and_load_it_as_a_plugin(pytester):
    pytester.makeini("[pytest]\nfilterwarnings = error")
    pytester.makeconftest(
        """
        from compat.testing import override_version
        pytest_plugins = ["compat.testing"]
        """
    )
    pytester.makepyfile(
        """
        from pytest import mark

        @mark.requires(torch=">=0,<0")
        def test_skipped(): assert False
        """
    )
    pytester.runpytest_subprocess("--strict-markers").assert_outcomes(skipped=1)
