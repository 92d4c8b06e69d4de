"""Calls of a function in other processes.

That is for work which may hang or crash, and for plain Python, which uses only one core in a process. Each
worker serves one thread at a time, and ends when its standard input closes.
"""

import atexit
import contextlib
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from opt_prep.base.errors import OptPrepError
from opt_prep.base.resources import python_command

_Result = TypeVar("_Result")

# How much memory a worker may take.
MEMORY_BYTES = 4 << 30

_idle: list["subprocess.Popen[bytes]"] = []

if hasattr(os, "register_at_fork"):
    # A child must not talk to its parent's workers.
    os.register_at_fork(after_in_child=_idle.clear)


class WorkerEndedError(OptPrepError):
    """A worker crashed, or ran out of time."""


def call_in_worker(
    function: Callable[..., _Result], *arguments: Any, seconds: float | None = None
) -> _Result:
    """Return or raise what the function does. It, its arguments and its outcome must be fit to pickle."""
    worker = _take_worker()
    assert worker.stdin and worker.stdout
    try:
        pickle.dump((function, arguments, seconds), worker.stdin)
        worker.stdin.flush()
        answer: _Result | Exception = pickle.load(worker.stdout)
    except BaseException as error:
        _end(worker)
        if not isinstance(error, OSError | EOFError | pickle.UnpicklingError):
            raise
        raise WorkerEndedError(f"a helper process ended with status {worker.returncode}") from None
    _idle.append(worker)
    if isinstance(answer, Exception):
        raise answer
    return answer


def serve() -> None:
    """Be a worker: answer each pickled request on standard input with its result, or with an exception."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    # Whatever a library prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # This byte tells the parent that the worker has started.
    answers.write(b"!")
    answers.flush()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, arguments, seconds = pickle.load(sys.stdin.buffer)
        # This watchdog needs no GIL, so it also ends a loop inside a library, even when the parent is gone.
        if seconds:
            faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            answer = function(*arguments)
        except Exception as error:
            answer = error
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(answer, answers)
        answers.flush()


def _take_worker() -> "subprocess.Popen[bytes]":
    """Take an idle worker that is still alive, or start a new one."""
    # The list is not tested first, since another thread may empty it in between.
    with contextlib.suppress(IndexError):
        while True:
            worker = _idle.pop()
            if worker.poll() is None:
                return worker
            _end(worker)
    command = python_command(__name__, "serve")
    worker = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    assert worker.stdout
    if not worker.stdout.read(1):
        _end(worker)
        raise OptPrepError(f"cannot start {sys.executable} as a helper process")
    return worker


def _end(worker: "subprocess.Popen[bytes]") -> None:
    worker.kill()
    # Leaving this block closes its pipes and waits for it.
    with contextlib.suppress(OSError, ValueError), worker:
        pass


@atexit.register
def _end_idle_workers() -> None:
    while _idle:
        _end(_idle.pop())
