"""Tests that run on several real ranks, which talk over loopback.

A module marks its tests with `@on_ranks(4)`. Each is an ordinary pytest case, whose body runs on
every rank. Ranks are slow to start, so all modules share them. They start again only after a case
has failed, since they may then be out of step.
"""

import datetime
import functools
import gc
import importlib
import importlib.util
import inspect
import os
import pickle
import subprocess
import sys
import time
import traceback
import warnings
from multiprocessing.connection import Connection, Pipe, wait

import pytest

from helpers import DEVICE, environment, python_command
from releases import require

CASE_SECONDS = 400
GRACE_SECONDS = 5  # for the other ranks to report, once one has failed
_SKIPPED = "skipped: "  # starts the report of a case that every rank skipped
_running = {}  # by number of ranks and device


def on_ranks(count, *, on_device=False):
    """Run the test on each of `count` ranks. `on_device` uses NCCL under `--device cuda`."""

    def mark(test):
        @functools.wraps(test)
        def run_everywhere(_ranks_folder, **arguments):
            key = count, device_for_ranks(count) if on_device else "cpu"
            if key not in _running:
                _running[key] = Ranks(*key, _ranks_folder)
            failures = _running[key].run(inspect.getfile(test), test.__name__, arguments)
            if failures.startswith(_SKIPPED):
                pytest.skip(failures[len(_SKIPPED) :])
            if failures:
                stop()
                pytest.fail(failures, pytrace=False)

        signature = inspect.signature(test)
        folder = inspect.Parameter("_ranks_folder", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        parameters = [folder, *signature.parameters.values()]
        run_everywhere.__signature__ = signature.replace(parameters=parameters)
        return pytest.mark.slow(run_everywhere)

    return mark


@pytest.fixture(scope="session")
def _ranks_folder(tmp_path_factory):
    yield tmp_path_factory.mktemp("ranks")
    stop()


def device_for_ranks(count):
    """NCCL needs a device for each rank."""
    if DEVICE == "cuda" and require("torch").cuda.device_count() >= count:
        return "cuda"
    return "cpu"


def stop():
    while _running:
        _running.popitem()[1].stop()


class Ranks:
    def __init__(self, count, device, folder):
        env = environment(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
        env.update(COMPAT_TEST_DEVICE=device, WORLD_SIZE=str(count))
        meeting = folder / f"meeting-{time.monotonic_ns()}"
        self.logs = [folder / f"{device}-rank{rank}-of-{count}.log" for rank in range(count)]
        self.pipes, self.processes = [], []
        for rank, log in enumerate(self.logs):
            ours, theirs = Pipe()
            command = python_command(__file__, meeting, theirs.fileno())
            env.update(RANK=str(rank), LOCAL_RANK=str(rank))
            with log.open("w") as output, theirs:
                streams = {"stdout": output, "stderr": output, "pass_fds": [theirs.fileno()]}
                self.processes.append(subprocess.Popen(command, env=env, **streams))
            self.pipes.append(ours)

    def run(self, path, name, arguments):
        """What went wrong, as text, or "" if every rank passed."""
        for pipe in self.pipes:
            pipe.send_bytes(pickle.dumps((path, name, pickle.dumps(arguments))))
        failures = []
        waiting = list(self.pipes)
        while waiting:
            ready = wait(waiting, GRACE_SECONDS if failures else CASE_SECONDS)
            if not ready:
                failures.append(f"ranks {list(map(self.pipes.index, waiting))} did not finish")
                break
            for pipe in ready:
                waiting.remove(pipe)
                failures += self._report_of(self.pipes.index(pipe))
        reasons = {failure.partition(": ")[2] for failure in failures}
        is_skipped = len(failures) == len(self.pipes) and len(reasons) == 1
        return reasons.pop() if is_skipped and _SKIPPED in failures[0] else "\n".join(failures)

    def _report_of(self, rank):
        try:
            failure = self.pipes[rank].recv()
        except (EOFError, ConnectionError):
            failure = f"it died:\n{self.logs[rank].read_text()[-5000:]}"
        return [f"rank {rank}: {failure}"] if failure else []

    def stop(self):
        for pipe in self.pipes:
            pipe.close()  # each rank then leaves by itself
        deadline = time.monotonic() + 4 * GRACE_SECONDS
        for process in self.processes:
            try:
                process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def rank():
    return int(os.environ["RANK"])


@functools.lru_cache(maxsize=None)
def grid():
    """This rank's row and column, as groups, in a 2x2 grid of ranks."""
    new_group = require("torch").distributed.new_group
    rows = [new_group(ranks) for ranks in ([0, 1], [2, 3])]
    columns = [new_group(ranks) for ranks in ([0, 2], [1, 3])]
    return rows[rank() // 2], columns[rank() % 2]


def strictly(call, *arguments, **options):
    """Make a call in which any warning is an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return call(*arguments, **options)


def _join(meeting):
    import torch

    backend = "gloo"
    if DEVICE == "cuda":
        backend = "nccl"
        torch.cuda.set_device(rank())
        torch.set_default_device(f"cuda:{rank()}")
    torch.distributed.init_process_group(
        backend,
        init_method=f"file://{meeting}",
        rank=rank(),
        world_size=int(os.environ["WORLD_SIZE"]),
        timeout=datetime.timedelta(seconds=180),
    )


@functools.lru_cache(maxsize=None)
def _module_at(path):
    sys.path.insert(0, os.path.dirname(path))
    module = importlib.import_module(inspect.getmodulename(path))
    gc.freeze()  # DeepSpeed collects garbage many times for each engine, and modules make that slow
    return module


def _serve(meeting, pipe):
    """One rank: run each case that pytest names, until pytest closes the pipe."""
    _join(meeting)
    while True:
        try:
            path, name, arguments = pickle.loads(pipe.recv_bytes())
        except EOFError:
            break
        try:
            # The module comes first, since the arguments may name what it defines.
            getattr(_module_at(path), name).__wrapped__(**pickle.loads(arguments))
            pipe.send("")
        except pytest.skip.Exception as skip:
            pipe.send(_SKIPPED + skip.msg)
        except BaseException:  # pytest's own failures do not derive from Exception
            pipe.send(traceback.format_exc())
    # Leave without destroying the gloo groups, which can deadlock on the GIL.
    if "COVERAGE_RUN" in os.environ:
        importlib.import_module("coverage").Coverage.current().save()
    os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1], Connection(int(sys.argv[2])))
