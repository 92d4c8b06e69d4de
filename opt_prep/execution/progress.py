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
) -> Callable[[ChunkResult], ChunkResult]:
    """Passes each result on, and reports it by how far it lies through the files, from their starts."""
    if progress is None:
        return lambda result: result
    before, total = {}, 0
    for file, start in starts.items():
        before[file] = total - start.offset
        total += (sizes[file] or 0) - start.offset
    known = total > 0 and all(sizes[file] is not None for file in starts)

    def report(result: ChunkResult) -> ChunkResult:
        done = before[result.unit.file] + result.position.offset
        progress(result.counts.records, min(done / total, 1.0) if known else None)
        return result

    return report
