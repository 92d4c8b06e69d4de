"""`select`, `select_table` and `select_frame`: selecting from pairs that are in memory.

This module imports Arrow and Numba, so the modules of commands import it late.
"""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import pyarrow as pa

from opt_prep.base.errors import InputError
from opt_prep.base.options import same_as
from opt_prep.base.read_options import ReadOptions, TableOptions
from opt_prep.base.schema import optional_fields, row_schema
from opt_prep.base.settings import SentenceCount, Settings
from opt_prep.commands.calls import Request, library_call
from opt_prep.corpus.pair_input import single_pair
from opt_prep.corpus.pair_tables import TableInput
from opt_prep.files.arrow_tables import DataFrameTable, MemoryTable
from opt_prep.files.table import Table
from opt_prep.matching.engine import Engine
from opt_prep.matching.presets import with_files_read
from opt_prep.runs.job import Job
from opt_prep.runs.options import RunOptions
from opt_prep.runs.shards import choose_columns

if TYPE_CHECKING:
    import pandas as pd

# A caller who selects pair after pair builds the engine only once.
engine_for = functools.lru_cache(maxsize=4)(Engine)


class Span(NamedTuple):
    """Where a sentence stands in its document, in code points."""

    start: int
    end: int


class Alignment(NamedTuple):
    """Two sentences that match, by their numbers, and the mass that transport moves between them."""

    source: int
    target: int
    mass: float | None
    similarity: float


class Piece(NamedTuple):
    """A run of `equal` words, or two sentences that are `reworded` or `translated`."""

    source_start: int
    source_end: int
    target_start: int
    target_end: int
    kind: str


class Passage(NamedTuple):
    """Offsets count code points, and are None for a list of sentences. The last sentence is included."""

    source_start: int | None
    source_end: int | None
    target_start: int | None
    target_end: int | None
    source_first: int
    source_last: int
    target_first: int
    target_last: int
    similarity: float
    kind: str
    evidence: float
    pieces: list[Piece]


class Link(NamedTuple):
    """Two sentences that say the same, by their numbers."""

    source: int
    target: int
    similarity: float


@dataclass(frozen=True)
class Selection:
    """One pair's result. Each field is the shard column of the same name."""

    source_text: str
    target_text: str
    source_sentences: list[str]
    target_sentences: list[str]
    source_indices: list[int]
    target_indices: list[int]
    source_scores: list[float]
    target_scores: list[float]
    source_spans: list[Span] | None
    target_spans: list[Span] | None
    source_count: int
    target_count: int
    alignments: list[Alignment]
    score: float
    source_coverage: float
    target_coverage: float
    cosine: float
    converged: bool | None
    # None unless they were asked for.
    passages: list[Passage] | None = None
    source_matched: float | None = None
    target_matched: float | None = None
    links: list[Link] | None = None


def selection_of(row: dict[str, Any]) -> Selection:
    """Turn a row of a shard into a `Selection`."""
    values: dict[str, Any] = {field.name: row.get(field.name) for field in fields(Selection)}
    makers: dict[str, Callable[..., Any]] = {
        "alignments": Alignment,
        "source_spans": Span,
        "target_spans": Span,
        "passages": _passage,
        "links": Link,
    }
    for name, make in makers.items():
        if values[name]:
            values[name] = [make(**struct) for struct in values[name]]
    return Selection(**values)


def _passage(pieces: list[dict[str, Any]], **values: Any) -> Passage:
    return Passage(**values, pieces=[Piece(**piece) for piece in pieces])


@dataclass(frozen=True)
class _TwoDocuments:
    """Listed last among a request's bases, it makes these the first arguments."""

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
    settings = with_files_read(request.part(Settings))
    pair = single_pair(request.source, request.target)
    rows = engine_for(settings).select(pair, _schema(settings))
    return selection_of(rows.to_pylist()[0])


@library_call(TableRequest)
def select_table(request: TableRequest) -> pa.Table:
    """Select for each row of an Arrow table, a pandas frame or a mapping of columns. Returns shard rows."""
    table, _ = _select_rows(request)
    return table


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
    """Return the rows, and each one's position in the input."""
    pairs = table_input(request.pairs, request.part(ReadOptions))
    job = Job([pairs], request.part(Settings), min_score=request.min_score)
    names = choose_columns(job.schema, request.columns).names
    batches = []
    positions = []
    for result in job.results(request.jobs):
        job.log_rejects(result.unit, result.rejects)
        batches += result.rows
        positions += [pairs.row_number(record) - 1 for record in result.records]
    return pa.Table.from_batches(batches, job.schema).select(names), positions


def table_input(pairs: Any, reading: ReadOptions) -> TableInput:
    return TableInput("the table", "table", reading.split, reading, _as_table(pairs, reading))


def _as_table(pairs: Any, reading: ReadOptions) -> Table:
    if _is_frame(pairs):
        return DataFrameTable(pairs, reading)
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
