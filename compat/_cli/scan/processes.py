"""Sharing the first pass among the cores."""

from __future__ import annotations

import gc
import os
import signal
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Iterator, Union

from ..._errors import CompatRuntimeError
from .. import signals
from ..releases import index
from .files import Job, Scanned, first_pass
from .report.findings import Failure
from .report.formats import count

Result = Union[Scanned, Failure, None]
_BATCH = 16  # files that a process takes at a time
_MAX_PROCESSES = 16
# Reading recurses through a tree, and so does Python's parser, which goes by this limit too.
_RECURSION_LIMIT = 4000


def first_passes(jobs: list[Job]) -> list[Result]:
    """The result of each job, in order."""
    _prepare()
    batches = [jobs[start : start + _BATCH] for start in range(0, len(jobs), _BATCH)]
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    processes = min(cores, len(batches), _MAX_PROCESSES)
    if processes < 2:
        return _with_progress(map(_scan_batch, batches))
    index.varying_names()  # load the index now, so that forked processes share it
    try:
        with ProcessPoolExecutor(processes, initializer=_prepare_a_worker) as pool:
            futures = []
            try:
                # The workers start here. Ctrl-C would give a traceback in one that is not ready.
                with signals.held([signal.SIGINT]):
                    futures += [pool.submit(_scan_batch, batch) for batch in batches]
                return _with_progress(future.result() for future in futures)
            finally:  # after Ctrl-C, do not wait for the files that are left
                for future in futures:
                    future.cancel()
    except BrokenExecutor:
        raise CompatRuntimeError("a scanning process died, perhaps for want of memory") from None


def _prepare() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    # Left on, the collector spends a third of the time going through trees that are still in use.
    gc.disable()


def _prepare_a_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, with no traceback
    _prepare()


def _scan_batch(jobs: list[Job]) -> list[Result]:
    results = []
    for job in jobs:
        results.append(first_pass(job))
        gc.collect(0)
    return results


def _with_progress(batches: Iterator[list[Result]]) -> list[Result]:
    done: list[Result] = []
    _show("0 files scanned")
    for batch in batches:
        done += batch
        _show(f"{count(len(done), 'file')} scanned")
    _show("")
    return done


def _show(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text:24}\r", end="", file=sys.stderr, flush=True)
