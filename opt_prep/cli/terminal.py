"""Messages for people. They go to stderr, and users' text in them stays text."""

import contextlib
import logging
import re
from collections.abc import Iterator

import click

# Control characters, direction overrides, and the surrogates that stand for undecodable bytes in paths.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match.group())[1:-1], text)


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
