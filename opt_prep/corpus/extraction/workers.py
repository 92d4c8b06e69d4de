"""Extraction in other processes, so that a file that hangs or crashes a library costs only its own row.

That also lets PDFium, which serves one thread in a process, use all cores. Each worker serves one thread at
a time, and ends when its standard input closes.
"""

import atexit
import contextlib
import faulthandler
import importlib
import os
import pickle
import signal
import subprocess
import sys
import time

from opt_prep.base.errors import OptPrepError
from opt_prep.base.resources import python_command
from opt_prep.corpus.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits

# How much memory a worker may take.
_MEMORY_BYTES = 4 << 30

_idle: list["subprocess.Popen[bytes]"] = []

if hasattr(os, "register_at_fork"):
    # A child must not talk to its parent's workers.
    os.register_at_fork(after_in_child=_idle.clear)


def extract_text(kind: str, data: bytes, limits: ExtractionLimits) -> DocumentText:
    """Have a worker extract one file. HTML and Markdown must be given in UTF-8."""
    worker = _take_worker()
    started = time.monotonic()
    assert worker.stdin and worker.stdout
    try:
        pickle.dump((kind, data, limits), worker.stdin)
        worker.stdin.flush()
        answer = pickle.load(worker.stdout)
    except BaseException as error:
        _end(worker)
        if not isinstance(error, OSError | EOFError | pickle.UnpicklingError):
            raise
        if time.monotonic() - started >= limits.seconds:
            raise ExtractionError(
                f"took over {limits.seconds:,} s to extract; --max-extract-seconds raises that limit"
            ) from None
        raise ExtractionError("is damaged or too large: it crashed the extractor") from None
    _idle.append(worker)
    if isinstance(answer, Exception):
        raise answer
    return answer


def serve() -> None:
    """Be a worker: answer each pickled request on standard input with its text, or with an exception."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    # Whatever a library prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # This byte tells the parent that the worker has started.
    answers.write(b"!")
    answers.flush()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        kind, data, limits = pickle.load(sys.stdin.buffer)
        # This watchdog needs no GIL, so it also ends a loop inside a library, even when the parent is gone.
        faulthandler.dump_traceback_later(limits.seconds, exit=True)
        answer = _answer(kind, data, limits)
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(answer, answers)
        answers.flush()


def _answer(kind: str, data: bytes, limits: ExtractionLimits) -> DocumentText | Exception:
    try:
        return importlib.import_module(f"{__package__}.{kind}").extract(data, limits)
    except ExtractionError as error:
        return error
    except ImportError as error:
        return OptPrepError(f"cannot extract {kind} files: {error}. Install opt-prep again")
    except MemoryError:
        return ExtractionError(f"needs more than {_MEMORY_BYTES >> 30} GB to extract")
    except Exception as error:  # zipfile, zlib, lxml and PDFium share no narrower base
        return ExtractionError(f"is damaged ({str(error)[:200] or type(error).__name__})")


def _take_worker() -> "subprocess.Popen[bytes]":
    """Take an idle worker that is still alive, or start a new one."""
    # The list is not tested first, since another thread may empty it in between.
    with contextlib.suppress(IndexError):
        while True:
            worker = _idle.pop()
            if worker.poll() is None:
                return worker
            _end(worker)
    command = python_command("opt_prep.corpus.extraction.workers", "serve")
    worker = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    assert worker.stdout
    if not worker.stdout.read(1):
        _end(worker)
        raise OptPrepError(f"cannot start {sys.executable} to extract documents")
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
