import itertools
import sys
import threading
import warnings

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


def test_a_package_can_be_made_missing():
    before = compat.detect("packaging")
    with override_version("Packaging", None), override_version("torch", None):
        for name in ("packaging", "torch", "torch.cuda"):
            assert (compat.detect(name).status, compat.detect(name).version) == ("missing", None)
            assert not compat.at_least(name, "0") and not compat.matches(name, "")
        assert not compat.supports("torch.bfloat16")
        with refused(ImportError, "it is missing"):
            compat.require("packaging")
        with override_version("packaging", "3"):
            assert compat.matches("packaging", "==3")
    assert compat.detect("packaging") == before and compat.at_least("packaging", "20")


@pytest.mark.parametrize("exits", list(itertools.permutations(range(3))), ids=str)
def test_overrides_may_end_in_any_order(exits):
    before, filters = state(), list(warnings.filters)
    blocks = {minor: override_version("torch", f"1.{minor}") for minor in range(3)}
    for block in blocks.values():
        block.__enter__()
    for minor in exits:
        assert compat.matches("torch", f"==1.{max(blocks)}")
        blocks.pop(minor).__exit__(None, None, None)
    assert (state(), warnings.filters) == (before, filters)


def test_a_gate_that_outlasts_an_override_does_not_keep_its_answer():
    has_read, may_finish = threading.Event(), threading.Event()

    def pause(frame, event, argument):
        if event == "call" and frame.f_code is compat.Version.at_least.__code__:
            has_read.set()
            may_finish.wait(60)

    def gate():
        sys.setprofile(pause)
        compat.at_least("packaging", "998")

    with override_version("packaging", "999"):
        thread = threading.Thread(target=gate)
        thread.start()
        assert has_read.wait(60)
    may_finish.set()
    thread.join()
    assert not compat.at_least("packaging", "998")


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
