"""Ctrl-C and SIGTERM."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

from opt_prep.core.printable import printable
from opt_prep.storage.drafts import remove_open_drafts


@contextlib.contextmanager
def exit_on_signals(consequence: str = "") -> Iterator[None]:
    """End the process at once with a message, and with 128 plus the signal's number.

    A shard folder is sound at every moment, so nothing needs unwinding. Raising instead would wait for
    threads, and an exception raised inside one of the compiler's callbacks is swallowed.
    """

    def stop(number: int, frame: object) -> None:
        try:
            remove_open_drafts()
        finally:
            erase_bar = "\r\x1b[K" if os.isatty(2) else ""
            name = "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
            with contextlib.suppress(OSError):
                os.write(
                    2, f"{erase_bar}Stopped by {name}. {printable(consequence)}".rstrip().encode() + b"\n"
                )
            os._exit(128 + number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    # A shell starts its background jobs with Ctrl-C ignored.
    previous = {n: signal.signal(n, stop) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
