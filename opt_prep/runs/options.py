"""How a run is carried out. Light enough for `--help` to import."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opt_prep.base.errors import UsageError
from opt_prep.base.options import RUNNING, WRITING, Options, option, refusal

DEFAULT_SHARD_SIZE = 10_000
# Is told how many more things are done, and what share of the work is, where that is known.
Progress = Callable[[int, float | None], None]


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """Where the work is done, and which rows are stored how. None of it changes what is in a row."""

    jobs: int | None = option(
        None, RUNNING, "How many threads work.", least=1, usually="one for each core that the job has"
    )
    shard_size: int = option(
        DEFAULT_SHARD_SIZE,
        WRITING,
        "Pairs in a shard, which is the unit that is resumed, and shared among ranks or workers.",
        metavar="PAIRS",
        least=1,
    )
    columns: str | Sequence[str] | None = option(
        None, WRITING, "Give only these columns.", metavar="A,B", usually="all"
    )
    min_score: float | None = option(
        None, WRITING, "Leave out the pairs whose score is below this, and count them.", least=-math.inf
    )
    overwrite: bool = option(False, WRITING, "Start again, replacing only what opt-prep wrote in --out.")
    rank: int | None = option(None, RUNNING, "This process's number in a job array, from 0.", metavar="R")
    world_size: int | None = option(None, RUNNING, "How many ranks the job array has.", metavar="W", least=1)
    scheduler: str | None = option(
        None, RUNNING, "Run on the workers of this Dask scheduler.", metavar="ADDRESS"
    )

    def check(self) -> None:
        if self.min_score is not None:
            if math.isinf(self.min_score):
                raise refusal("min_score", self.min_score, "a finite number")
            self._set("min_score", float(self.min_score))
        if (self.rank is None) != (self.world_size is None):
            raise UsageError("--rank and --world-size go together; give both")
        if self.rank is not None and self.world_size is not None and self.rank >= self.world_size:
            raise UsageError(
                f"--rank is {self.rank}, but ranks count from 0, so the last of {self.world_size} is "
                f"{self.world_size - 1}"
            )
        if self.overwrite and self.ranked:
            raise UsageError(
                "--overwrite cannot go with --rank, as each rank would erase the others' shards; "
                "remove the old folder first, or choose another --out"
            )

    @property
    def ranked(self) -> bool:
        """Whether this process is one of several in a job array."""
        return (self.world_size or 1) > 1
