"""Work that must be whole before the next can begin, shared among threads, ranks or Dask's workers.

A task commits one file, and does nothing if that is there. So a killed run resumes, and no process waits for
another: a rank that has done its own tasks does those of the others that are still missing.
"""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.errors import InputError
from opt_prep.base.resources import ordered_map
from opt_prep.base.schema import METADATA_KEY
from opt_prep.corpus.corpus import Corpus
from opt_prep.corpus.document import UNREAD, as_text
from opt_prep.corpus.extraction.kinds import extractor_version
from opt_prep.files.values import joined
from opt_prep.runs.options import RunOptions

# Is told how many more things are done, and what share of the work is, where that is known.
Progress = Callable[[int, float | None], None]
# Begins to show the progress of the next stage, given the noun for what it counts.
Stages = Callable[[str], Progress | None]


class Stage(NamedTuple):
    """`work` can be pickled, and returns how many things its task held. Progress shows them as `noun`."""

    noun: str | None
    work: Callable[[Any], int]
    tasks: Sequence[Any]


NOTHING = Stage(None, len, [])


def run_stage(stage: Stage, how: RunOptions, shown: Stages) -> None:
    """Returns once every task of the stage is done, by this process or another."""
    if not stage.tasks:
        return
    progress = shown(stage.noun) if stage.noun else None
    if how.scheduler:
        from opt_prep.runs.cluster import map_on_dask

        counts = map_on_dask(stage.work, stage.tasks, how.scheduler)
    else:
        tasks = (stage.tasks[number] for number in _order_for_rank(len(stage.tasks), how))
        counts = ordered_map(stage.work, tasks, how.jobs)
    for done, count in enumerate(counts, 1):
        if progress:
            progress(count, done / len(stage.tasks))


def _order_for_rank(count: int, how: RunOptions) -> list[int]:
    """A rank takes its own stretch of tasks, and then the others from their ends, which are done last."""
    rank = how.rank or 0
    ranks = how.world_size or 1
    first = count * rank // ranks
    end = count * (rank + 1) // ranks
    return [*range(first, end), *reversed(range(first)), *reversed(range(end, count))]


# The texts of a collection as rows, extracted on all cores.

_log = logging.getLogger(__name__)
_BATCH_BYTES = 8 << 20


class TextTable:
    """The table of `opt-prep extract`. `batches` does the work; `rejected` then says what was skipped."""

    def __init__(self, store: Corpus, skip: bool) -> None:
        self._store, self._skip = store, skip
        metadata = {METADATA_KEY: json.dumps({"extractor": extractor_version()})}
        self.schema = pa.schema([("id", pa.string()), ("text", pa.large_string())], metadata)
        self.rejected: dict[str, str] = {}

    def batches(self, jobs: int | None, progress: Callable[[int], object]) -> Iterator[pa.RecordBatch]:
        held, size = list[tuple[str, bytes]](), 0
        for name, text in zip(
            self._store.ids(), ordered_map(self._text, range(len(self._store)), jobs), strict=True
        ):
            progress(1)
            if text is None:
                self.rejected[name] = f"{name} {UNREAD}"
                continue
            if isinstance(text, InputError):
                self._reject(name, text)
                continue
            held.append((name, text))
            if (size := size + len(text)) >= _BATCH_BYTES:
                yield self._batch(held)
                held, size = [], 0
        if held:
            yield self._batch(held)

    def _text(self, number: int) -> bytes | InputError | None:
        document = self._store.read(number)
        if document.fault:
            return InputError(document.fault)
        return None if UNREAD in document.notes else as_text(document.text)

    def _reject(self, name: str, error: InputError) -> None:
        if not self._skip:
            raise InputError(f"{error}. With --on-error skip, the other documents are written")
        self.rejected[name] = str(error)
        _log.warning("skipped: %s", error)

    def _batch(self, held: list[tuple[str, bytes]]) -> pa.RecordBatch:
        columns = [arrays.strings([name for name, _ in held]), joined([text for _, text in held])]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)
