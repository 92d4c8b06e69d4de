"""What a command shows while it works: messages, progress, and its last words on Ctrl-C.

All of it goes to stderr, and users' text in it stays text. The library shows none of it.
"""

import contextlib
import contextvars
import errno
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from opt_prep.base.messages import counted, printable, without_password
from opt_prep.files.backends import remove_open_drafts

if TYPE_CHECKING:
    from opt_prep.runs.stages import Stages

# Whether the program is at work, and not a caller of the library.
in_command = contextvars.ContextVar("in_command", default=False)

# A shorter run shows no bar, and does not pay for importing tqdm.
_SECONDS_TO_BAR = 0.2
_SECONDS_A_LOG_LINE = 60.0


def is_closed_pipe(error: BaseException) -> bool:
    """Whether the reader of stdout has gone. Windows says so with EINVAL, and names no file."""
    on_windows = sys.platform == "win32" and isinstance(error, OSError) and not error.filename
    return isinstance(error, BrokenPipeError) or (on_windows and getattr(error, "errno", 0) == errno.EINVAL)


def say(text: str) -> None:
    click.echo(printable(without_password(text)), err=True)


@contextlib.contextmanager
def as_command() -> Iterator[None]:
    """Inside this block, the library's log and progress are printed, and its errors name flags."""
    logger = logging.getLogger("opt_prep")
    handler = _Handler()
    level = logger.level
    propagate = logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    token = in_command.set(True)
    try:
        yield
    finally:
        in_command.reset(token)
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


@contextlib.contextmanager
def show_progress(noun: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Show a bar when stderr is a terminal, and a line a minute when it is a job's log.

    Call what it yields with each count of finished things, and with the share done if no `total` gives it.
    """
    if sys.stderr is None or not in_command.get():
        yield lambda *done: None
        return
    with contextlib.closing(_Display(sys.stderr.isatty(), noun, total)) as display:
        yield display.advance


@contextlib.contextmanager
def show_stages() -> Iterator["Stages"]:
    """Yield a function that begins a stage. It ends the last stage's bar, and calls `show_progress`."""
    with contextlib.ExitStack() as shown:

        def begin(noun: str) -> Callable[..., None]:
            shown.close()
            return shown.enter_context(show_progress(noun))

        yield begin


@contextlib.contextmanager
def exit_on_signals(consequence: str = "") -> Iterator[None]:
    """On Ctrl-C or SIGTERM, end the process at once with a message, and with 128 plus the signal's number.

    A shard folder is sound at every moment, so nothing needs unwinding. Raising instead would wait for
    threads, and an exception raised inside one of the compiler's callbacks is swallowed.
    """

    def stop(number: int, frame: object) -> None:
        try:
            remove_open_drafts()
        finally:
            erase_bar = "\r\x1b[K" if os.isatty(2) else ""
            name = "Ctrl-C" if number == signal.SIGINT else signal.Signals(number).name
            message = f"{erase_bar}Stopped by {name}. {printable(consequence)}".rstrip()
            with contextlib.suppress(OSError):
                os.write(2, message.encode() + b"\n")
            os._exit(128 + number)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            # A shell starts its background jobs with Ctrl-C ignored.
            if signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def how_to_resume(overwrite: bool) -> str:
    return f"run the same command again{', without --overwrite,' if overwrite else ''} to resume."


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


class _Display:
    def __init__(self, terminal: bool, noun: str, total: int | None) -> None:
        self._terminal = terminal
        self._noun = noun
        self._total = total
        self._count = 0
        self._bar: Any = None
        self._due = time.monotonic() + (_SECONDS_TO_BAR if terminal else _SECONDS_A_LOG_LINE)

    def advance(self, records: int, fraction: float | None = None) -> None:
        self._count += records
        fraction = self._count / self._total if self._total else fraction
        if time.monotonic() < self._due:
            return
        if self._terminal:
            self._draw(fraction)
        else:
            self._due = time.monotonic() + _SECONDS_A_LOG_LINE
            share = "" if fraction is None else f", {fraction:.0%}"
            say(f"{counted(self._count, self._noun)} so far{share}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _draw(self, fraction: float | None) -> None:
        from tqdm import tqdm

        text = counted(self._count, self._noun)
        layout = "{desc} [{elapsed}]"
        if fraction is not None:
            layout = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"
        if self._bar is None:
            self._bar = tqdm(
                desc=text, total=1.0, initial=fraction or 0, bar_format=layout, leave=False, miniters=0
            )
        self._bar.bar_format = layout
        self._bar.set_description_str(text, refresh=False)
        self._bar.update((fraction or 0) - self._bar.n)
