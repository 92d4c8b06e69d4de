"""The entry point. It imports nothing slow before Ctrl-C is taken care of."""

import gc
import os
import signal
import sys

# The numbers of glibc's settings, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def run() -> None:
    # A shell starts its background jobs with Ctrl-C ignored.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _stop)
    # Imports make many objects and little garbage. Collecting it, or collecting at exit, slows short runs.
    gc.set_threshold(200_000)
    _tune_allocator()

    from opt_prep.commands.main import main

    try:
        main(prog_name="opt-prep")
    finally:
        gc.freeze()


def _tune_allocator() -> None:
    """Lets each chunk use the memory that the last one freed, whichever thread or library that was."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if sys.platform != "linux":
        return
    import ctypes

    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):
        # By default, large blocks go back to the system, and each thread hoards the small ones.
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        libc.mallopt(_M_ARENA_MAX, max((os.cpu_count() or 1) // 2, 1))


def _stop(number: int, frame: object) -> None:
    try:
        os.write(2, b"Stopped by Ctrl-C.\n")
    finally:
        os._exit(128 + number)
