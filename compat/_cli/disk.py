"""Answers about the files on disk, which are kept for one command and no longer."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any, Callable, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
_caches: list[Any] = []


def remembered(function: _Function) -> _Function:
    _caches.append(lru_cache(maxsize=None)(function))
    return cast(_Function, _caches[-1])


def forget() -> None:
    for cache in _caches:
        cache.cache_clear()


@remembered
def real_path(path: str) -> str:
    """`os.path.realpath`, which asks the disk about every folder on the way."""
    return os.path.realpath(path)
