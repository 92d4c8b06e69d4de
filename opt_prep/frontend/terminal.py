"""Messages for people. They go to stderr, and users' text in them stays text."""

import contextlib
import contextvars
import errno
import logging
import sys
from collections.abc import Iterator

import click

from opt_prep.core.printable import printable, without_password

# Whether the program is at work, and not a caller of the library.
in_command = contextvars.ContextVar("in_command", default=False)


def is_closed_pipe(error: BaseException) -> bool:
    """Whether the reader of stdout has gone. Windows says so with EINVAL, and names no file."""
    on_windows = sys.platform == "win32" and isinstance(error, OSError) and not error.filename
    return isinstance(error, BrokenPipeError) or (on_windows and getattr(error, "errno", 0) == errno.EINVAL)


def say(text: str) -> None:
    click.echo(printable(without_password(text)), err=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextlib.contextmanager
def as_command() -> Iterator[None]:
    """Inside this block, the library's log and progress are printed, and its errors name flags."""
    logger, handler = logging.getLogger("opt_prep"), _Handler()
    level, propagate = logger.level, logger.propagate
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
