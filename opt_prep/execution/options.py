"""How a run is carried out. Light enough for `--help` to import."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from opt_prep.core.errors import UsageError
from opt_prep.core.settings import flag

DEFAULT_SHARD_SIZE = 10_000
OUTPUT_FORMATS = ("jsonl", "arrow")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Each field is the `opt-prep select` option of the same name."""

    jobs: int | None = None
    shard_size: int = DEFAULT_SHARD_SIZE
    columns: str | Sequence[str] | None = None
    overwrite: bool = False
    rank: int | None = None
    world_size: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for name, least in (("jobs", 1), ("shard_size", 1), ("rank", 0), ("world_size", 1)):
            value = getattr(self, name)
            if value is None and name != "shard_size":
                continue
            if not isinstance(value, Integral) or int(value) < least:
                raise UsageError(f"{flag(name)} is {value!r}, but must be a whole number from {least} up")
            object.__setattr__(self, name, int(value))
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
        return (self.world_size or 1) > 1
