"""How far a run has come."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from opt_prep.formats.chunks import Position

if TYPE_CHECKING:
    from opt_prep.execution.job import ChunkResult

# Told how many more records are done, and what share of this process's work is, where that is known.
Progress = Callable[[int, float | None], None]
# Begins the next stage of a longer run, given the noun for what it counts.
Stages = Callable[[str], Progress | None]


def by_position(
    progress: Progress | None, sizes: Sequence[int | None], starts: Mapping[int, Position]
) -> Callable[[ChunkResult], None]:
    """Report results by how far they lie through the files, each of which is read from its start."""
    if progress is None:
        return lambda result: None
    before, total = {}, 0
    for file, start in starts.items():
        before[file] = total - start.offset
        total += (sizes[file] or 0) - start.offset
    known = total > 0 and all(sizes[file] is not None for file in starts)

    def report(result: ChunkResult) -> None:
        done = before[result.unit.file] + result.position.offset
        progress(result.counts.records, min(done / total, 1.0) if known else None)

    return report
