"""The library's ways to select: one pair, or a table."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pyarrow as pa

from opt_prep.core.read_options import split_options
from opt_prep.core.schema import SIDES, row_schema
from opt_prep.core.settings import Settings
from opt_prep.execution.job import Job
from opt_prep.pairing.single import single_pair
from opt_prep.pairing.tables import TableInput
from opt_prep.selection.engine import Engine

if TYPE_CHECKING:
    import pandas as pd

_engine = functools.lru_cache(maxsize=4)(Engine)
_SCHEMA = row_schema()


class Span(NamedTuple):
    start: int
    end: int


class Alignment(NamedTuple):
    source: int
    target: int
    mass: float | None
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


def select(
    source: str | Sequence[str],
    target: str | Sequence[str],
    k: int | Literal["all"] = 5,
    eps: float = 0.25,
    **settings: Any,
) -> Selection:
    """Select the k sentences of each document that best match the other.

    A document is a text or a list of sentences. `eps` is the share of the shorter one's sentences that
    transport moves. Other keywords are options of `opt-prep select`, such as `preset="paper"`.

    >>> select("Bees dance. Tides follow the moon.", "The moon drives tides. Owls hunt.", k=1).source_text
    'Tides follow the moon.'
    """
    engine = _engine(Settings.from_dict({"k": k, "eps": eps, **settings}))
    (row,) = engine.select(single_pair(source, target), _SCHEMA).to_pylist()
    row["alignments"] = [Alignment(**alignment) for alignment in row["alignments"]]
    for name in (f"{side}_spans" for side in SIDES):
        row[name] = row[name] and [Span(**span) for span in row[name]]
    return Selection(**{field.name: row[field.name] for field in fields(Selection)})


def select_table(
    pairs: pa.Table | pa.RecordBatch | pd.DataFrame, *, jobs: int | None = None, **options: Any
) -> pa.Table:
    """Select for each row of an Arrow table or a pandas frame. Returns shard rows, in order.

    Columns and keywords are those of `opt-prep select`. `jobs` threads run; by default one a core.
    """
    settings, read_options = split_options(options)
    job = Job([TableInput("the table", "table", read_options.split, read_options, pa.table(pairs))], settings)
    return pa.Table.from_batches(list(job.rows(jobs)), job.schema)


def select_frame(pairs: pd.DataFrame, *, jobs: int | None = None, **options: Any) -> pd.DataFrame:
    """`select_table`, returning a pandas frame."""
    return select_table(pairs, jobs=jobs, **options).to_pandas()
