"""Reading TOML on every Python."""

from __future__ import annotations

import sys
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def parse_toml(data: bytes) -> dict[str, Any]:
    """Raises a ValueError for anything but TOML in UTF-8, with or without a byte order mark."""
    return tomllib.loads(data.decode("utf-8-sig"))
