"""Select from pairs that are in memory: one pair, or a table."""

import functools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from opt_prep.commands.selection import Selection, selection_of
from opt_prep.core.errors import InputError
from opt_prep.core.options import same_as
from opt_prep.core.read_options import ReadOptions, TableOptions
from opt_prep.core.schema import optional_fields, row_schema
from opt_prep.core.settings import SentenceCount, Settings
from opt_prep.execution.job import Job
from opt_prep.execution.run_options import RunOptions
from opt_prep.formats.arrow_tables import MemoryTable
from opt_prep.formats.frames import FrameTable
from opt_prep.formats.table import Table
from opt_prep.frontend.calls import Request, library_call
from opt_prep.matching.engine import Engine
from opt_prep.matching.presets import with_files_read
from opt_prep.pairing.single import single_pair
from opt_prep.pairing.tables import TableInput
from opt_prep.shards.columns import choose_columns

if TYPE_CHECKING:
    import pandas as pd

_engine = functools.lru_cache(maxsize=4)(Engine)


@dataclass(frozen=True)
class _TwoDocuments:
    source: str | Sequence[str]
    target: str | Sequence[str]


@dataclass(frozen=True)
class PairRequest(Request, Settings, _TwoDocuments):
    # Declared again so that they may be given by position.
    k: SentenceCount = same_as(Settings, "k")
    eps: float = same_as(Settings, "eps")


@dataclass(frozen=True)
class TableRequest(Request, TableOptions, Settings):
    pairs: "pa.Table | pa.RecordBatch | pd.DataFrame | Mapping[str, Any]"
    _: KW_ONLY
    jobs: int | None = same_as(RunOptions, "jobs")
    columns: str | Sequence[str] | None = same_as(RunOptions, "columns")
    min_score: float | None = same_as(RunOptions, "min_score")


@library_call(PairRequest)
def select(request: PairRequest) -> Selection:
    """Select the k sentences of each document that best match the other.

    A document is a text or a list of sentences.

    >>> select("Bees dance. Tides follow the moon.", "The moon drives tides. Owls hunt.", k=1).source_text
    'Tides follow the moon.'
    """
    settings, pair = with_files_read(request.part(Settings)), single_pair(request.source, request.target)
    rows = _engine(settings).select(pair, _schema(settings))
    return selection_of(rows.to_pylist()[0])


@library_call(TableRequest)
def select_table(request: TableRequest) -> pa.Table:
    """Select for each row of an Arrow table, a pandas frame or a mapping of columns. Returns shard rows."""
    return _select_rows(request)[0]


@library_call(TableRequest)
def select_frame(request: TableRequest) -> "pd.DataFrame":
    """`select_table`, returning a pandas frame. Each row has the index of the row that it came from."""
    table, positions = _select_rows(request)
    frame = table.to_pandas()
    if _is_frame(request.pairs):
        index = cast("pd.DataFrame", request.pairs).index[positions]
        # pandas refuses to sort or merge by a name that is both a column and a level of the index.
        frame.index = index.set_names([None if name in frame.columns else name for name in index.names])
    return frame


@functools.lru_cache(maxsize=4)
def _schema(settings: Settings) -> pa.Schema:
    return row_schema(kept=optional_fields(settings))


def _select_rows(request: TableRequest) -> tuple[pa.Table, list[int]]:
    """The rows, and the position in the input of each."""
    pairs = table_input(request.pairs, request.part(ReadOptions))
    job = Job([pairs], request.part(Settings), min_score=request.min_score)
    names, batches, positions = choose_columns(job.schema, request.columns).names, [], []
    for result in job.results(request.jobs):
        job.log_rejects(result.unit, result.rejects)
        batches += result.rows
        positions += [pairs.row_number(record) - 1 for record in result.records]
    return pa.Table.from_batches(batches, job.schema).select(names), positions


def table_input(pairs: Any, reading: ReadOptions) -> TableInput:
    return TableInput("the table", "table", reading.split, reading, _as_table(pairs, reading))


def _as_table(pairs: Any, reading: ReadOptions) -> Table:
    if _is_frame(pairs):
        return FrameTable(pairs, reading)
    try:
        return MemoryTable(pa.table(_as_columns(pairs) if isinstance(pairs, Mapping) else pairs), reading)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"pairs must be an Arrow table or a pandas frame, or convert to one: {error}"
        ) from None


def _as_columns(pairs: Mapping[str, Any]) -> dict[str, Any]:
    """A single text stands in every row."""
    single = {name for name in pairs if isinstance(pairs[name], str | bytes)}
    rows = max((len(pairs[name]) for name in pairs if name not in single), default=1)
    return {name: [pairs[name]] * rows if name in single else pairs[name] for name in pairs}


def _is_frame(pairs: object) -> bool:
    return "pandas" in sys.modules and isinstance(pairs, sys.modules["pandas"].DataFrame)
