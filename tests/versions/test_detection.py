"""Real folders and metadata, each looked at by a fresh process."""

import json

import pytest

import compat
from helpers import dist_info, install, refused, run_code
from releases import require

LOOK = """
import json, sys, warnings
import compat, packaging.specifiers
sys.path[:] = [p for p in sys.path if "site-packages" not in p]  # hide the real frameworks
{setup}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    found = compat.detect({name!r})
    gates = [compat.at_least({name!r}, "0"), compat.matches({name!r}, "<999", policy="base")]
print(json.dumps(dict(
    vars(found), version=found.version and str(found.version), gates=gates,
    warnings=[[str(w.message), w.filename == __file__] for w in caught],
)))
"""


def look(name, site, setup=""):
    return json.loads(run_code(LOOK.format(name=name, setup=setup), site))


def assert_usable(found, version, distribution, status="ok"):
    assert (found["status"], found["version"]) == (status, version)
    assert found["distribution"] == distribution
    assert (found["gates"], found["warnings"]) == ([True, True], [])


def assert_unusable(found, status, cause):
    assert (found["status"], found["version"], found["gates"]) == (status, None, [False, False])
    assert cause in found["cause"]
    if status == "missing":
        assert found["warnings"] == []
    else:
        [(message, points_at_caller)] = found["warnings"]
        assert cause in message
        assert points_at_caller


@pytest.mark.parametrize(
    "name", ["onnxruntime-gpu", "onnxruntime-training", "ort-nightly-directml", "acme-onnxruntime"]
)
def test_any_distribution_of_onnxruntime(tmp_path, name):
    install(tmp_path, "onnxruntime", "1.14.0")
    dist_info(tmp_path, name, "1.14.0", "onnxruntime")
    dist_info(tmp_path, "onnxruntime-extensions", "0.9", "onnxruntime_extensions")
    found = look("onnxruntime", tmp_path)
    assert_usable(found, "1.14.0", name)
    assert found["location"] == str(tmp_path / "onnxruntime")


def test_two_distributions_conflict(tmp_path):
    install(tmp_path, "onnxruntime", "1.16.0")
    dist_info(tmp_path, "onnxruntime", "1.14.0", "onnxruntime")
    dist_info(tmp_path, "onnxruntime-gpu", "1.16.0", "onnxruntime")
    found = look("onnxruntime", tmp_path)
    assert_usable(found, "1.16.0", "onnxruntime-gpu", status="conflicting")
    assert "onnxruntime and onnxruntime-gpu" in found["cause"]


def test_a_shadowed_copy_is_no_conflict(tmp_path):
    for folder, name, version in [("a", "onnxruntime-gpu", "1.16.0"), ("b", "onnxruntime", "1.2")]:
        install(tmp_path / folder, "onnxruntime", version)
        dist_info(tmp_path / folder, name, version, "onnxruntime")
    found = look("onnxruntime", tmp_path / "a", f"sys.path.append({str(tmp_path / 'b')!r})")
    assert_usable(found, "1.16.0", "onnxruntime-gpu")


@pytest.mark.parametrize("setup", ["", "import onnxruntime"])
def test_hollow_after_one_of_two_is_removed(tmp_path, setup):
    (tmp_path / "onnxruntime" / "capi").mkdir(parents=True)
    dist_info(tmp_path, "onnxruntime-gpu", "1.16.0", "onnxruntime")
    assert_unusable(look("onnxruntime", tmp_path, setup), "broken", "hollow")


def test_metadata_whose_files_are_gone(tmp_path):
    dist_info(tmp_path, "onnxruntime-gpu", "1.16.0", "onnxruntime")
    assert_unusable(look("onnxruntime", tmp_path), "broken", "files are gone")


def test_a_nightly_that_says_so_only_in_its_metadata(tmp_path):
    install(tmp_path, "onnxruntime", "1.14.0")
    dist_info(tmp_path, "ort-nightly", "1.14.0.dev20221214001", "onnxruntime")
    assert_usable(look("onnxruntime", tmp_path), "1.14.0.dev20221214001", "ort-nightly")


@pytest.mark.parametrize("name", ["torch", "torch-nightly", "pytorch-directml"])
def test_any_distribution_of_torch(tmp_path, name):
    install(tmp_path, "torch", "2.1.0+cu121", "version.py")
    dist_info(tmp_path, name, "2.1.0", "torch")
    dist_info(tmp_path, "torchvision", "0.16.0", "torchvision")
    assert_usable(look("torch", tmp_path), "2.1.0+cu121", name)


def test_no_metadata(tmp_path):
    install(tmp_path, "torch", "2.1.0a0+fb", "version.py")
    assert_usable(look("torch", tmp_path), "2.1.0a0+fb", None)


def test_only_metadata_has_the_version(tmp_path):
    install(tmp_path, "torch")
    dist_info(tmp_path, "torch", "2.6.0", "torch", record=False)
    assert_usable(look("torch", tmp_path), "2.6.0", "torch")


def test_metadata_with_top_level_and_no_record(tmp_path):
    install(tmp_path, "onnxruntime", "1.20.1")
    folder = dist_info(tmp_path, "onnxruntime-gpu", "1.20.1", "onnxruntime", record=False)
    (folder / "top_level.txt").write_text("onnxruntime\n")
    assert_usable(look("onnxruntime", tmp_path), "1.20.1", "onnxruntime-gpu")


def test_stale_metadata_beside_the_real_one(tmp_path):
    install(tmp_path, "torch", "2.4.1", "version.py")
    (tmp_path / "torch-1.13.0.dist-info").mkdir()
    dist_info(tmp_path, "torch", "2.0.0.dev20230107", "torch")
    dist_info(tmp_path, "torch", "2.4.1", "torch")
    dist_info(tmp_path, "torch-nightly", "1.0", "torch").rename(tmp_path / "~torch-1.0.dist-info")
    assert_usable(look("torch", tmp_path), "2.4.1", "torch")


@pytest.mark.parametrize(("version", "cause"), [("parrots", "'parrots'"), (None, "no version")])
def test_an_unreadable_version(tmp_path, version, cause):
    install(tmp_path, "torch", version, "version.py")
    assert_unusable(look("torch", tmp_path), "broken", cause)


def test_a_script_named_like_the_framework(tmp_path):
    (tmp_path / "torch.py").write_text("")
    assert_unusable(look("torch", tmp_path), "broken", "shadows")


SPHINX = """
import importlib.machinery, types
class Finder:
    def find_spec(self, name, path, target=None):
        return importlib.machinery.ModuleSpec(name, self) if name == "torch" else None
    def create_module(self, spec):
        module = types.ModuleType(spec.name)
        module.__version__, module.__file__, module.__path__ = "2.1.0", "/dev/null", []
        return module
    def exec_module(self, module): pass
sys.meta_path.insert(0, Finder())
"""


@pytest.mark.parametrize(
    "setup",
    [
        "from unittest import mock; sys.modules['torch'] = mock.MagicMock()",
        "from unittest import mock; sys.modules['torch'] = mock.Mock(__version__='2.1.0')",
        "m = sys.modules['torch'] = type(sys)('torch'); m.__version__ = '2.1.0'",
        SPHINX,
        SPHINX + "import torch",
    ],
    ids=["MagicMock", "with a version", "stub", "Sphinx", "Sphinx, imported"],
)
def test_mocks_over_a_real_install(tmp_path, setup):
    install(tmp_path, "torch", "2.4.1", "version.py")
    assert_unusable(look("torch", tmp_path, setup), "mocked", "stand-in")


def test_a_mock_is_forgotten_when_it_goes(tmp_path):
    install(tmp_path, "torch", "2.4.1", "version.py")
    setup = """
from unittest import mock
with mock.patch.dict(sys.modules, torch=mock.MagicMock()), warnings.catch_warnings():
    warnings.simplefilter("ignore")
    assert not compat.at_least("torch", "0") and not compat.supports("torch.itemsize")
    assert compat.element_size("fp16") == compat.element_size(10) == 2
"""
    assert_usable(look("torch", tmp_path, setup), "2.4.1", None)


BLOCKER = """
class Blocker:
    def find_spec(self, name, path, target=None):
        if name == "torch": raise ImportError("no torch here")
sys.meta_path.insert(0, Blocker())
"""


@pytest.mark.parametrize(
    ("setup", "cause"),
    [("", "not installed"), ("sys.modules['torch'] = None", "is None"), (BLOCKER, "no torch here")],
    ids=["absent", "blocked", "refused by a hook"],
)
def test_missing(tmp_path, setup, cause):
    assert_unusable(look("torch", tmp_path, setup), "missing", cause)


def test_first_use_from_many_threads(tmp_path):
    install(tmp_path, "torch", "parrots", "version.py")
    install(tmp_path, "onnxruntime", "1.16.3")
    code = """
        import sys, threading, warnings
        import compat
        sys.setswitchinterval(1e-6)
        barrier, results = threading.Barrier(16), []
        def first_use():
            barrier.wait()
            gates = compat.at_least("onnxruntime", "1.16"), compat.at_least("torch", "1")
            results.append((gates, id(compat.detect("onnxruntime"))))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            threads = [threading.Thread(target=first_use) for _ in range(16)]
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        print(len(results), len(set(results)), results[0][0], len(caught))
    """
    assert run_code(code, tmp_path) == "16 1 (True, False) 1\n"


@pytest.mark.parametrize("name", ["torch", "onnxruntime"])
@pytest.mark.slow
def test_the_same_answer_before_and_after_import(name):
    release = str(require(name).__version__).split("+")[0]
    ask = f"""
import sys, compat
print(compat.detect({name!r}), compat.matches({name!r}, "=={release}"), {name!r} in sys.modules)
"""
    before, after = run_code(ask), run_code(f"import {name}" + ask)
    assert before.endswith("True False\n")
    assert after == before.replace("True False\n", "True True\n")


def test_an_installation_is_a_value():
    first, second = compat.Installation("torch", "missing"), compat.Installation("torch", "missing")
    assert len({first, second, compat.Installation("torch", "mocked")}) == 2


def test_bad_questions_are_refused_whatever_is_installed():
    for name in ("tensorflow", ["torch"]):
        with refused(ValueError, "use one of torch, onnxruntime"):
            compat.at_least(name, "1.0")
    with refused(TypeError, "float"):
        compat.at_least("torch", 2.1)
    with refused(TypeError, "list"):
        compat.at_least("torch", [2, 1])
    with refused(ValueError, "newest, base, strict"):
        compat.at_least("torch", "2.1", policy="loose")
    with refused(ValueError, "not a version specifier"):
        compat.matches("torch", "2.1")


def test_remembered_answers_do_not_mix():
    with compat.testing.override_version("torch", "2.1.0rc1"):
        for _ in range(2):
            answers = [compat.at_least("torch", "2.1", policy=p) for p in ("newest", "strict")]
            assert answers == [True, False]
            bounds = map(compat.parse_version, ("2.1.0rc1", "2.1.0"))
            assert [compat.at_least("torch", b, policy="strict") for b in bounds] == [True, False]
            assert compat.matches("torch", "<2.1", policy="strict")
            with refused(ValueError, "not a version"):
                compat.at_least("torch", "<2.1", policy="strict")
