"""Keeping a signal from arriving in the middle of a step."""

from __future__ import annotations

import contextlib
import signal
from typing import Iterable, Iterator

STANDARD = range(1, 32)


@contextlib.contextmanager
def held(signals: Iterable[int]) -> Iterator[None]:
    """Let these take effect only afterwards. A process that starts meanwhile never gets them."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows, where Ctrl-C unwinds through `finally`
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
