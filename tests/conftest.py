import importlib
import os
from pathlib import Path

import hypothesis
import pytest

import releases

pytest.register_assert_rewrite("helpers", "ranks", "scanning", "trainer_states")
pytest_plugins = ["pytester", "compat.testing", "ranks", "scanning"]

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        default="cpu",
        help="the type of device for the value tests, such as cuda. With enough CUDA devices, "
        "clipping's ranks talk over NCCL",
    )


def pytest_configure(config):
    device = os.environ["COMPAT_TEST_DEVICE"] = config.getoption("device")
    if device == "cpu":
        return
    try:
        torch = importlib.import_module("torch")
        if device == "lazy":  # it runs on the CPU, so any machine can check this wiring with it
            importlib.import_module("torch._lazy.ts_backend").init()
        with torch.device(device):  # from torch 2.0
            assert torch.ones(2).sum().item() == 2
    except Exception as error:
        raise pytest.UsageError(f"--device {device} is not usable here: {error}") from None


@pytest.fixture(autouse=True, scope="session")
def cache_of_the_scan(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def default_device(request):
    """A test that is marked `on_device` makes its tensors there, unless it is also `on_host`."""
    device = request.config.getoption("device")
    marks = {marker.name for marker in request.node.iter_markers()}
    if device == "cpu" or "on_device" not in marks or "on_host" in marks:
        yield
    else:
        with importlib.import_module("torch").device(device):
            yield


@pytest.hookimpl(tryfirst=True)  # before `-m` looks at the markers
def pytest_collection_modifyitems(items):
    for item in items:
        folder = item.path.relative_to(Path(__file__).parent).parts[0]
        is_of_the_tools = folder in ("project", "scan") or item.path.name.startswith("test_matrix")
        if is_of_the_tools and item.path.name != "test_real_releases.py":
            item.add_marker(pytest.mark.no_framework)


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        releases.needs(*marker.args)
    for marker in item.iter_markers("lazy_lacks"):
        if item.config.getoption("device") == "lazy":
            pytest.skip(f"the lazy device lacks {marker.args[0]}")


@pytest.fixture(params=["host", "accelerator"])
def either_path(request, monkeypatch):
    """Accelerators take branch-free code, whose arithmetic can be checked on the CPU too."""
    if request.param == "accelerator":
        monkeypatch.setattr("compat._clipping.devices.is_host", lambda tensor: False)
