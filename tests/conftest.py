import hypothesis
import pytest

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
