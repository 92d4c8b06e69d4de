"""`select_files`, which is also what `opt-prep select` runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from opt_prep.api.calls import Request, WithInputs, library_call, warn
from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName, listed, required
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.execution.options import RunOptions

if TYPE_CHECKING:
    from opt_prep.execution.counts import Summary
    from opt_prep.execution.progress import Progress


@dataclass(frozen=True, kw_only=True)
class SelectRequest(Request, RunOptions, ReadOptions, Settings, WithInputs):
    out: PathName = field(
        metadata=required("A folder or URL for the shards: new, empty, or one to resume.", "DIR|URL")
    )

    @classmethod
    def as_released(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        for name in ("jobs", "shard_size", "rank", "world_size"):
            if isinstance(value := keywords.get(name), bool):
                keywords[name] = int(value)
                warn(f"{name} is {value}, but should be a number; it counts as {int(value)}")
        return keywords


@library_call(SelectRequest)
def select_files(request: SelectRequest) -> "Summary":
    """What `opt-prep select` does: read files, or `dataset=`, and write shards to the folder or URL `out`.

    The same call again keeps the finished shards and does the rest. The result has the counts `rows`,
    `rejected`, `left_out` and `resumed_rows`, and `finished` for the folder.
    """
    if request.out == "-":
        raise UsageError("select_files writes a folder; only the command line streams to '-'")
    return run_select(request)


def run_select(
    request: SelectRequest,
    progress: "Progress | None" = None,
    stream: tuple[Callable[[bytes], object], str] | None = None,
) -> "Summary":
    """`stream` is a function that takes the rows in place of the folder, and the format to give them in."""
    settings, reading, how = request.part(Settings), request.part(ReadOptions), request.part(RunOptions)

    from opt_prep.execution.job import Job
    from opt_prep.execution.runs import stream_rows, write_shards
    from opt_prep.pairing.discovery import open_inputs
    from opt_prep.shards.originals import origin_of

    inputs = listed(request.inputs)
    job = Job(open_inputs(inputs, reading), settings, how.shard_size, min_score=how.min_score)
    if stream:
        return stream_rows(job, *stream, how, progress)
    return write_shards(job, request.out, how, progress, origin_of(inputs, reading))
