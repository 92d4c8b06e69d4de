"""Messages for people. They go to stderr, and users' text in them stays text."""

import contextlib
import errno
import logging
import sys
from collections.abc import Iterator

import click

from opt_prep.core.printable import printable


def is_closed_pipe(error: BaseException) -> bool:
    """Whether the reader of stdout has gone. Windows says so with EINVAL, and names no file."""
    on_windows = sys.platform == "win32" and isinstance(error, OSError) and not error.filename
    return isinstance(error, BrokenPipeError) or (on_windows and getattr(error, "errno", 0) == errno.EINVAL)


def say(text: str) -> None:
    click.echo(printable(text), err=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextlib.contextmanager
def show_messages() -> Iterator[None]:
    """Print what the library logs."""
    logger, handler = logging.getLogger("opt_prep"), _Handler()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
