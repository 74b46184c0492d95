"""A test cannot skip by accident."""

import pytest

from helpers import build
from releases import needs, require


def test_an_undeclared_name_is_an_error():
    with pytest.raises(KeyError):
        needs("CRS")
    with pytest.raises(AssertionError, match="not an optional module"):
        require("troch")


def test_a_misspelt_fixture_fails_on_a_release_that_has_the_feature():
    torch = require("torch")
    with pytest.raises(AttributeError):
        build("CSR", lambda: torch.sparse_crs_tensor)
