import hypothesis
import pytest

import releases

pytest.register_assert_rewrite("helpers")
pytest_plugins = ["pytester", "compat.testing"]

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        releases.needs(*marker.args)


@pytest.fixture(params=["host", "accelerator"])
def either_path(request, monkeypatch):
    """Accelerators take branch-free code, whose arithmetic can be checked on the CPU too."""
    if request.param == "accelerator":
        monkeypatch.setattr("compat._clipping.devices.is_host", lambda tensor: False)
