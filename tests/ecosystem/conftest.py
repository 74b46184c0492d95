import pytest

import ranks


@pytest.fixture(autouse=True, scope="module")
def ranks_of_its_own():
    """These libraries keep global state, and some patch torch."""
    yield
    ranks.stop()
