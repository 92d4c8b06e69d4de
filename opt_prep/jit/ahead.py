"""A second process that fills the cache during a first run. Numba compiles on one thread in a process."""

import atexit
import contextlib

from opt_prep.core.child import python_command
from opt_prep.storage import cache

_allowed: list[tuple[str, str]] = []


def allow(module: str, function: str) -> None:
    """Name what that process is to run, should a kernel be missing from the cache."""
    _allowed[:] = [(module, function)]


def expect(module: str) -> None:
    """Start now, if this run will need a module whose kernels have never been compiled."""
    if not cache.has_any(module):
        start_if_allowed()


def start_if_allowed() -> None:
    import subprocess

    nowhere = subprocess.DEVNULL
    with contextlib.suppress(IndexError, OSError):
        command = python_command(*_allowed.pop())
        process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
        atexit.register(process.wait)
        atexit.register(process.kill)
