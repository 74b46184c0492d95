"""Real folders and metadata, each looked at by a fresh process."""

import importlib.util
import json
import os
import shutil

import pytest

import compat
from compat._versions.torch_build import nccl_text
from helpers import dist_info, install, refused, run_code
from releases import require

LOOK = """
import json, sys, warnings
import compat, packaging.specifiers, compat._versions.distributions
# Hide the real frameworks. Debian's folder is called dist-packages.
sys.path[:] = [p for p in sys.path if not p.endswith(("site-packages", "dist-packages"))]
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
    for name in ("troch", "PyTorch", "ort", "onnx_runtime"):
        with refused(ValueError, "use one of torch, onnxruntime"):
            compat.at_least(name, "1.0")
    for name in (["torch"], "", "triton>=3", "../torch", "a..b", "torch.cudnn"):
        with refused(ValueError, "not a package's name|no version of its own"):
            compat.at_least(name, "1.0")
    for name in ("torchx", "torchao", "botorch", "onnx"):  # onnxruntime 1.2 requires onnx
        assert compat.detect(name).status == ("ok" if importlib.util.find_spec(name) else "missing")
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


def test_a_zipped_torch(tmp_path):
    install(tmp_path / "site", "torch", "2.4.1+cpu", "version.py")
    dist_info(tmp_path / "site", "torch", "2.4.1", "torch")
    archive = shutil.make_archive(str(tmp_path / "app"), "zip", str(tmp_path / "site"))
    assert_usable(look("torch", archive), "2.4.1+cpu", "torch")


def test_a_version_file_as_another_system_saves_it(tmp_path):
    install(tmp_path, "torch")
    (tmp_path / "torch" / "version.py").write_bytes(b"\xef\xbb\xbf__version__ = '2.4.1'\r\n")
    assert_usable(look("torch", tmp_path), "2.4.1", None)


def test_a_blocked_import_is_forgotten(tmp_path):
    install(tmp_path, "torch", "2.4.1", "version.py")
    setup = """
from unittest import mock
with mock.patch.dict(sys.modules, torch=None):
    assert not compat.at_least("torch", "0") and not compat.at_least("torch.cuda", "0")
"""
    assert_usable(look("torch", tmp_path, setup), "2.4.1", None)


def test_a_frozen_application(tmp_path):
    """It has no source and no metadata, so only the module can tell."""
    (tmp_path / "onnxruntime").mkdir()
    source = tmp_path / "source.py"
    source.write_text("__version__ = '1.20.1'\nOrtValue = object")
    code = f"""
        import py_compile, compat
        py_compile.compile({str(source)!r}, {str(tmp_path / "onnxruntime" / "__init__.pyc")!r})
        print(compat.detect("onnxruntime").status, compat.supports("onnxruntime.ort_value"))
        print(compat.detect("onnxruntime").version, compat.at_least("onnxruntime", "1.20"))
    """
    assert run_code(code, tmp_path) == "broken True\n1.20.1 True\n"


@pytest.mark.parametrize(
    ("module", "distribution", "names"),
    [
        ("flash_attn", "flash-attn", ["flash_attn", "Flash-Attn", "flash.attn"]),
        ("triton", "pytorch-triton-rocm", ["triton", "Triton", "pytorch_triton_rocm"]),
        ("megatron/core", "megatron-core", ["megatron.core", "megatron-core", "megatron"]),
    ],
)
@pytest.mark.slow
def test_other_packages_by_any_name(tmp_path, module, distribution, names):
    install(tmp_path, module, "0.1")
    dist_info(tmp_path, distribution, "3.1.0+cf34", module)
    (dist_info(tmp_path, "damaged", "1", "damaged") / "RECORD").write_bytes(b"\xff")
    for name in names:
        assert_usable(look(name, tmp_path), "3.1.0+cf34", distribution)


def test_a_shared_namespace(tmp_path):
    for part, version in [("core", "1.0"), ("bridge", "2.0")]:
        install(tmp_path, f"megatron/{part}")
        dist_info(tmp_path, f"megatron-{part}", version, f"megatron/{part}")
    assert_usable(look("megatron.bridge", tmp_path), "2.0", "megatron-bridge")
    assert_unusable(look("megatron", tmp_path), "broken", "name one of them")
    assert_unusable(look("megatron.energon", tmp_path), "missing", "not installed")


def test_a_folder_that_only_shares_the_name(tmp_path):
    (tmp_path / "triton").mkdir()
    assert_unusable(look("triton", tmp_path), "missing", "not installed")


def test_a_module_of_one_file(tmp_path):
    (tmp_path / "single.py").write_text("raise ImportError")
    (dist_info(tmp_path, "lone", "1.5", "single") / "RECORD").write_text("single.py,,\n")
    assert_usable(look("single", tmp_path), "1.5", "lone")


def test_an_editable_install(tmp_path):
    site, project = tmp_path / "site", tmp_path / "my project"
    install(project / "src", "apex")
    folder = dist_info(site, "vendor-apex", "0.1.dev0+abc", "nothing")
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    (folder / "direct_url.json").write_text(json.dumps(origin))
    found = look("apex", site, f"sys.path.append({str(project / 'src')!r})")
    assert_usable(found, "0.1.dev0+abc", "vendor-apex")


def test_a_checkout_that_shadows_an_install_has_its_own_version(tmp_path):
    install(tmp_path / "checkout", "triton", "3.5.0")
    install(tmp_path / "site", "triton")
    dist_info(tmp_path / "site", "triton", "2.0.0", "triton")
    found = look("triton", tmp_path / "checkout", f"sys.path.append({str(tmp_path / 'site')!r})")
    assert_usable(found, "3.5.0", None)


def test_only_a_frameworks_dev_build_is_the_newest():
    for name, asked, is_newest in [("torch", "Torch", True), ("flash_attn", "Flash-Attn", False)]:
        with compat.testing.override_version(name, "2.1.0.dev0"):
            assert compat.at_least(asked, "2.1") and compat.at_least(asked, "9", policy="newest")
            assert compat.at_least(asked, "9") is compat.matches(asked, ">=9") is is_newest


def test_cuda_and_hip_from_the_files(tmp_path):
    install(tmp_path, "torch", "2.4.1+rocm6.0", "version.py")
    with (tmp_path / "torch" / "version.py").open("a") as file:
        file.write("cuda: Optional[str] = None\nhip: Optional[str] = '6.0.32831-'\n")
    assert_usable(look("torch.hip", tmp_path), "6.0.32831-", None)
    assert_unusable(look("torch.cuda", tmp_path), "missing", "not built with CUDA")
    assert_unusable(look("torch.nccl", tmp_path), "broken", "libfoo.so")


def test_what_this_torch_was_built_with():
    torch = require("torch")
    assert str(compat.detect("torch.cuda").version) == str(torch.version.cuda)
    nccl = compat.detect("torch.nccl").version
    assert (nccl is not None) == hasattr(torch._C, "_nccl_version")
    if nccl is not None:
        major, minor, patch = nccl.release
        spellings = nccl.release, *(major * unit + minor * 100 + patch for unit in (1000, 10000))
        assert torch.cuda.nccl.version() in spellings and major == 2


def test_nccls_numbers():
    texts = map(nccl_text, [2708, 21003, (2, 21, 5), (2, 21, 5, "a")])
    assert list(texts) == ["2.7.8", "2.10.3", "2.21.5", "2.21.5"]


def test_require():
    assert str(compat.require("pytest")) == pytest.__version__
    with refused(ValueError, "not a version specifier"):
        compat.require("no-such-package", "3.0")
    for name, installed, message in [
        ("triton", "2.1.0", 'this is 2.1.0: pip install "triton>=3,<4"'),
        ("torch", "3.0.dev1", "counts as the newest"),
        ("torch.cuda", "11.8", "install a torch that was built with it"),
    ]:
        needed = f"{name}>=3,<4 is needed for kernels, but .*{message}"
        with compat.testing.override_version(name, installed), refused(ImportError, needed):
            compat.require(name, ">=3, <4", reason="kernels")


def test_require_names_the_policy_only_where_that_would_help():
    for installed, would_help in [("2.5.0.dev1", True), ("2.1.0.dev1", False), ("3.0", False)]:
        with compat.testing.override_version("torch", installed), pytest.raises(
            ImportError
        ) as caught:
            compat.require("torch", ">=2.4,<3")
        assert ('policy="base"' in str(caught.value)) == would_help


@pytest.mark.parametrize("name", ["torch", "foo"])
def test_a_plugins_metadata_is_not_the_modules_files(tmp_path, name):
    install(tmp_path, name, "1.0")
    dist_info(tmp_path, name, "1.0", name)
    plugin = dist_info(tmp_path, f"{name}.plugin", "0.3", f"{name}/plugin")
    others = [f"{plugin.name}/METADATA", f"{name}.libs/libz.so", f"{name}.plugin-0.3-nspkg.pth"]
    (plugin / "RECORD").write_text("".join(f"{file},,\n" for file in others))
    assert_usable(look(name, tmp_path), "1.0", name)


@pytest.mark.parametrize("name", ["yaml", "PyYAML"])
@pytest.mark.parametrize("has_record", [True, False])
def test_another_package_of_which_only_bytecode_caches_are_left(tmp_path, name, has_record):
    (tmp_path / "yaml" / "__pycache__").mkdir(parents=True)
    (tmp_path / "yaml" / "__pycache__" / "__init__.cpython-311.pyc").touch()
    (dist_info(tmp_path, "PyYAML", "6.0", "yaml", has_record) / "top_level.txt").write_text("yaml")
    assert_unusable(look(name, tmp_path), "broken", "files are gone")


def test_another_package_whose_files_are_gone(tmp_path):
    dist_info(tmp_path, "kern", "1.0", "kern")
    install(tmp_path, "megatron/bridge")
    dist_info(tmp_path, "megatron-core", "1.0", "megatron/core")
    for name in ("kern", "megatron.core", "megatron-core"):
        assert_unusable(look(name, tmp_path), "broken", "files are gone")


def test_a_distribution_with_no_modules_is_whole(tmp_path):
    (dist_info(tmp_path, "meta-kit", "2.0", "none") / "RECORD").write_text("../bin/tool.py,,\n")
    assert_usable(look("meta-kit", tmp_path), "2.0", "meta-kit")


@pytest.mark.parametrize("tells_its_modules", [True, False])
@pytest.mark.parametrize("deleted", ["", "src", "src/kern", "src/kern/__init__.py"])
def test_an_editable_install_whose_source_is_deleted(tmp_path, deleted, tells_its_modules):
    site, project = tmp_path / "site", tmp_path / "project"
    install(project / "src", "kern")
    (project / "setup.py").touch()
    folder = dist_info(site, "kern-kit", "1.0", "kern")
    (folder / "RECORD").write_text("_kern.pth,,\n")
    (site / "_kern.pth").write_text(f"{project / 'src'}\n")
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    (folder / "direct_url.json").write_text(json.dumps(origin))
    if tells_its_modules:
        (folder / "top_level.txt").write_text("kern\n")
    setup = f"sys.path.append({str(project / 'src')!r})"
    assert_usable(look("kern-kit", site, setup), "1.0", "kern-kit")
    (os.remove if deleted.endswith(".py") else shutil.rmtree)(project / deleted)
    assert_unusable(look("kern-kit", site, setup), "broken", "files are gone")


def test_two_metadata_folders_of_one_name(tmp_path):
    install(tmp_path, "kern")
    for version in ("1.0", "2.0", "2.0.dev1"):
        dist_info(tmp_path, "kern-kit", version, "kern")
    for name in ("kern", "kern-kit"):
        assert_unusable(look(name, tmp_path), "conflicting", "kern-kit 1.0 and kern-kit 2.0")
    install(tmp_path, "kern", "2.0")  # which settles it
    assert_usable(look("kern", tmp_path), "2.0", "kern-kit")


def test_another_packages_odd_origin_stops_no_gate(tmp_path):
    install(tmp_path, "kern", "1.0")
    editable = {"dir_info": {"editable": True}}
    origins = [[], 3, None, {"dir_info": None}, {"dir_info": []}, editable]
    origins += [{**editable, "url": url} for url in (None, 3, "file://[", "file:///%00")]
    for index, origin in enumerate(origins):
        folder = dist_info(tmp_path, f"other{index}", "1", "other")
        (folder / "direct_url.json").write_text(json.dumps(origin))
    assert_usable(look("kern", tmp_path), "1.0", None)


def test_an_installation_cannot_be_changed():
    found = compat.detect("packaging")
    for change in (lambda: setattr(found, "status", "missing"), lambda: delattr(found, "name")):
        with pytest.raises(AttributeError, match="immutable"):
            change()
