"""Pickles end up in checkpoints. Commit 5ffa6f7 made those of format 1, and 362cea4 format 2."""

import pickle
import pickletools

import packaging.version
import pytest

import compat
from helpers import TESTS

TEXTS = "2.4.1+cu121 2.1.0.dev20230905 2.1.0a0+b5021ba 2.5.1.post303 2.3.0a0fb 6.0.32831".split()
BUILTINS = [Exception, TypeError, ValueError, OverflowError, RuntimeError, ImportError]


@pytest.mark.parametrize("made_with", ["20.0", "24.0", "26.4"])
def test_format_1(made_with):
    if made_with == "26.4" and not hasattr(packaging.version.Version, "__setstate__"):
        pytest.skip("this packaging lacks a reader for the state that packaging 26 pickles")
    check_stored(f"format1-packaging{made_with}.pickle")


def test_format_2():
    check_stored("format2.pickle")


def check_stored(name):
    stored = pickle.loads((TESTS / "data" / "pickles" / name).read_bytes())

    for version, text in zip(stored["versions"], TEXTS):
        assert vars(version) == vars(compat.parse_version(text))
    release, nightly, source, *_ = stored["versions"]
    assert source < release < nightly
    assert (release.release, release.local, release.code) == ((2, 4, 1), "cu121", 2004001000)
    assert stored["installations"] == [
        compat.Installation("torch", "ok", release, "torch", "site-packages/torch"),
        compat.Installation("onnxruntime", "missing", cause="it is not installed"),
    ]
    assert len(stored["errors"]) == len(BUILTINS)
    for error, builtin in zip(stored["errors"], BUILTINS):
        assert isinstance(error, builtin) and isinstance(error, compat.CompatError)
        assert str(error) == f"a {type(error).__name__}"


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_new_pickle_holds_only_the_text(protocol):
    data = pickle.dumps(compat.parse_version("2.4.1+cu121"), protocol)
    words = " ".join(arg for _, arg, _ in pickletools.genops(data) if isinstance(arg, str))
    assert words == "compat._versions.version Version 2.4.1+cu121"
    assert pickle.loads(data).local == "cu121"
