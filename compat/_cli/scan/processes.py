"""Sharing the first pass among the cores."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import signal
import sys
import threading
from typing import TYPE_CHECKING, Iterator, Union

from ..._errors import CompatRuntimeError
from .. import signals
from ..releases import index
from .files import Job, Scanned, first_pass
from .report.findings import Failure
from .report.formats import count

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Result = Union[Scanned, Failure, None]
_BATCH = 16  # files that a process takes at a time
_MAX_PROCESSES = 16
# Reading recurses through a tree, and so does Python's parser, which goes by this limit too.
_RECURSION_LIMIT = 4000


def first_passes(jobs: list[Job]) -> list[Result]:
    """The result of each job, in order."""
    batches = [jobs[start : start + _BATCH] for start in range(0, len(jobs), _BATCH)]
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    processes = min(cores, len(batches), _MAX_PROCESSES)
    if processes < 2:
        return _with_progress(map(_scan_batch, batches), len(jobs))
    return _in_workers(batches, processes, len(jobs))


def _in_workers(batches: list[list[Job]], processes: int, total: int) -> list[Result]:
    # These are slow to import, and a scan of a few files does without them.
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import Pipe

    index.varying_names()  # load the index now, so that forked processes share it
    lifeline = reader, writer = Pipe(duplex=False)
    try:
        with reader, writer, ProcessPoolExecutor(
            processes, None, _start_a_worker, lifeline
        ) as pool:
            futures = []
            try:
                # The workers start here. Ctrl-C would give a traceback in one that is not ready.
                with signals.held([signal.SIGINT]):
                    futures += [pool.submit(_scan_batch, batch) for batch in batches]
                return _with_progress((future.result() for future in futures), total)
            finally:  # after Ctrl-C, do not wait for the files that are left
                for future in futures:
                    future.cancel()
    except BrokenExecutor:
        raise CompatRuntimeError("a scanning process died, perhaps for want of memory") from None


def tune_for_trees() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    # Left on, the collector spends a third of the time going through trees that are still in use.
    gc.disable()
    atexit.register(gc.freeze)  # and at the exit, a second on going through all the summaries


def _start_a_worker(reader: Connection, writer: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, with no traceback
    writer.close()  # so only the parent has this end, which closes however the parent ends
    threading.Thread(target=_end_with_the_parent, args=[reader], daemon=True).start()
    tune_for_trees()


def _end_with_the_parent(reader: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):
        reader.recv_bytes()
    os._exit(1)


def _scan_batch(jobs: list[Job]) -> list[Result]:
    results = []
    for job in jobs:
        results.append(first_pass(job))
        gc.collect(0)
    return results


def _with_progress(batches: Iterator[list[Result]], total: int) -> list[Result]:
    done: list[Result] = []
    while len(done) < total:
        _show(f"{len(done)} of {count(total, 'file')} read")
        done += next(batches)
    if total:
        _show("")
    return done


def _show(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text:32}\r", end="", file=sys.stderr, flush=True)
