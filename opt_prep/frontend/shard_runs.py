"""What `select` and `mine` have in common as commands: both write shards, and can be resumed."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from opt_prep.core.settings import Settings
from opt_prep.core.wording import counted
from opt_prep.execution.run_options import RunOptions

if TYPE_CHECKING:
    from opt_prep.execution.counts import Summary
    from opt_prep.mining.runs import MiningSummary


def spare_blas_threads(settings: Settings) -> None:
    """Word overlap uses no BLAS, whose threads would start with NumPy and spin."""
    if settings.cost == "overlap":
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def how_to_resume(overwrite: bool) -> str:
    return f"run the same command again{', without --overwrite,' if overwrite else ''} to resume."


def rows_written(
    how: RunOptions, summary: "Summary | MiningSummary", place: object, seconds: float
) -> Iterator[str]:
    who = f"Rank {how.rank} of {how.world_size} wrote" if how.ranked else "Wrote"
    yield f"{who} {counted(summary.rows - summary.resumed_rows, 'pair')} to {place} in {seconds:.1f} s"
    if summary.resumed_rows:
        yield f"  resumed: {summary.resumed_rows:,} of {counted(summary.rows, 'pair')} were there already"


def state_of_folder(out: object, finished: bool) -> str:
    return f"{out} is finished." if finished else f"{out} is unfinished until the other ranks end."
