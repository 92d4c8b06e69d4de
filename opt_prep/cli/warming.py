"""What the second process of a first run compiles, while the first is busy with readers and cleaning."""

from opt_prep.commands.memory import select
from opt_prep.core.threads import available_cores
from opt_prep.storage import cache


def warm_if_useful() -> None:
    if available_cores() > 1 and cache.is_writable():
        compile_later_kernels()


def compile_later_kernels() -> None:
    """Empty documents need no cleaning, and pass through all that follows it."""
    select("", "", markup="none", lines="wrap")
