"""Extraction in other processes, so that a file that hangs or crashes a library costs only its own row.

That also lets PDFium, which serves one thread in a process, use all cores. Each worker serves one thread at
a time, and ends when its standard input closes.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import time

from opt_prep.core.child import python_command
from opt_prep.core.errors import OptPrepError
from opt_prep.documents.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits

_idle: list["subprocess.Popen[bytes]"] = []


def extract_text(kind: str, data: bytes, limits: ExtractionLimits) -> DocumentText:
    """HTML and Markdown are given in UTF-8."""
    worker, started = _take_worker(), time.monotonic()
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


def _take_worker() -> "subprocess.Popen[bytes]":
    with contextlib.suppress(IndexError):
        while (worker := _idle.pop()).poll() is not None:
            _end(worker)
        return worker
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    worker = subprocess.Popen(python_command("opt_prep.documents.extraction.serving", "serve"), **pipes)  # type: ignore[call-overload]
    assert worker.stdout
    if not worker.stdout.read(1):
        _end(worker)
        raise OptPrepError(f"cannot start {sys.executable} to extract documents")
    return worker


def _end(worker: "subprocess.Popen[bytes]") -> None:
    worker.kill()
    with contextlib.suppress(OSError, ValueError), worker:
        pass


@atexit.register
def _end_idle_workers() -> None:
    while _idle:
        _end(_idle.pop())


if hasattr(os, "register_at_fork"):
    # A child must not talk to its parent's workers.
    os.register_at_fork(after_in_child=_idle.clear)
