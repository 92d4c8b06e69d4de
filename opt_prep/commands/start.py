"""The entry point. It imports nothing slow before Ctrl-C is taken care of."""

import gc
import os
import signal


def run() -> None:
    # A shell starts its background jobs with Ctrl-C ignored.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _stop)
    # Imports make many objects and little garbage. Collecting it, or collecting at exit, slows short runs.
    gc.set_threshold(200_000)
    # Arrow's own allocator would keep freed memory to itself, which NumPy's arrays could have used.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # glibc hands large blocks back to the system, only to fault them in again for the next chunk.
    # Once it has freed one of this size, it keeps the smaller ones.
    bytes(30 << 20)

    from opt_prep.commands.main import main

    try:
        main(prog_name="opt-prep")
    finally:
        gc.freeze()


def _stop(number: int, frame: object) -> None:
    try:
        os.write(2, b"Stopped by Ctrl-C.\n")
    finally:
        os._exit(128 + number)
