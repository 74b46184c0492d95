"""Sharing the first pass among the cores."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
import threading
from collections import deque
from typing import TYPE_CHECKING, Any, Iterator, Union

from ...._errors import CompatRuntimeError
from ... import signals
from ...releases import index
from ..report.findings import Failure
from ..report.formats import count
from .one_file import Job, Scanned, first_pass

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
    # This is slow to import, and a scan of a few files does without it.
    from multiprocessing import Pipe, Process

    index.varying_names()  # load the index now, so that forked processes share it
    with contextlib.ExitStack() as stack:
        lifeline = [stack.enter_context(end) for end in Pipe(duplex=False)]
        pipes = []
        # Ctrl-C would give a traceback in a worker that is not ready.
        with signals.held([signal.SIGINT]):
            for _ in range(processes):
                ours, theirs = Pipe()
                worker = Process(target=_work, args=[theirs, *lifeline])
                worker.start()
                theirs.close()
                pipes.append(stack.enter_context(ours))
                stack.callback(worker.join)
                stack.callback(worker.kill)  # after Ctrl-C, do not wait for its batch
        try:
            return _with_progress(_shared_out(batches, pipes), total)
        except (EOFError, ConnectionError):
            raise CompatRuntimeError(
                "a scanning process died, perhaps for want of memory"
            ) from None


def _shared_out(batches: list[list[Job]], pipes: list[Any]) -> Iterator[list[Result]]:
    """The results of each batch, in order. A worker gets its next batch when it has done one."""
    from multiprocessing.connection import wait

    unsent = deque(enumerate(batches))
    idle = pipes
    done: dict[int, list[Result]] = {}
    for number in range(len(batches)):
        while number not in done:
            for pipe in idle[: len(unsent)]:
                pipe.send(unsent.popleft())
            ready = wait(pipes)
            idle = [pipe for pipe in pipes if pipe in ready]
            done.update(pipe.recv() for pipe in idle)
        yield done.pop(number)


def tune_for_trees() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    # Left on, the collector spends a third of the time going through trees that are still in use.
    gc.disable()


def _work(pipe: Connection, reader: Connection, writer: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, with no traceback
    writer.close()  # so only the parent has this end, which closes however the parent ends
    threading.Thread(target=_end_with_the_parent, args=[reader], daemon=True).start()
    tune_for_trees()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            number, batch = pipe.recv()
            pipe.send((number, _scan_batch(batch)))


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
