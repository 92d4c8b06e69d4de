"""What the second process of a first run compiles, while the first is busy with readers and cleaning."""

from opt_prep.commands.memory import select
from opt_prep.core.threads import available_cores
from opt_prep.storage import cache
from opt_prep.transport.matrix import partial_transport

_COPIED = "The moon drives the tides of every sea, and the sun adds a smaller pull twice in each month."


def warm_if_useful() -> None:
    if available_cores() > 1 and cache.is_writable():
        compile_later_kernels()
        # `mine` needs these last. A run that does not need them ends this process.
        select(_COPIED, f"Owls hunt. {_COPIED}", passages=True)


def compile_later_kernels() -> None:
    """Empty documents need no cleaning, and pass through all that follows it."""
    # This needs no tables of a language, which the first process is building meanwhile.
    partial_transport([[0.0]])
    select("", "", markup="none", lines="wrap")
