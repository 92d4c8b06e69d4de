"""What an audit knows of each pair, gathered from pairs or from shards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.batch import Documents
from opt_prep.core.errors import InputError
from opt_prep.core.schema import PAIR_COLUMNS, PAIR_SCORES, SIDES, SPLITS
from opt_prep.evaluation.batches import over_batches
from opt_prep.execution.job import Job
from opt_prep.results.results import Results
from opt_prep.results.texts import MissingTextsError
from opt_prep.sets.pool import DocumentPool

_COUNTS = [f"{side}_count" for side in SIDES]
_COLUMNS = [*PAIR_COLUMNS, *PAIR_SCORES, *_COUNTS]
# Rows, and the documents of their two sides.
Part = tuple[pa.RecordBatch, Documents, Documents]


@dataclass(frozen=True)
class Facts:
    """By pair. `documents[side]` are numbers in the pool, and `splits` places among the three names."""

    ids: list[str]
    labels: list[int | float | str | None]
    splits: Ints
    documents: Ints
    sentences: Ints
    scores: dict[str, Floats]
    pool: DocumentPool
    # False when the pool holds only the ids of the documents.
    has_texts: bool = True


def facts_of_inputs(job: Job, pool: DocumentPool, jobs: int | None) -> Facts:
    chunks = over_batches(
        job, lambda each: (job.engine.select(each, job.schema), each.source, each.target), jobs
    )
    return _gather((part for parts, _ in chunks for part in parts), pool)


def facts_of_shards(runs: Sequence[Results], pool: DocumentPool, notes: list[str]) -> Facts:
    try:
        beside = (each for run in runs for each in run.with_texts(None, _COLUMNS))
        return _gather(((rows, batch.source, batch.target) for rows, batch in beside), pool)
    except MissingTextsError as error:
        notes.append(f"Documents are told apart by their ids alone, and near copies are not sought: {error}.")
    batches = (rows for run in runs for rows in run.shards.batches(columns=_COLUMNS))
    return _gather(
        ((rows, _named(rows["source_id"]), _named(rows["target_id"])) for rows in batches), pool, False
    )


def _named(ids: pa.Array) -> Documents:
    """An id stands in for its text."""
    return Documents(ids, ids)


def _gather(parts: Iterable[Part], pool: DocumentPool, has_texts: bool = True) -> Facts:
    batches, documents = [], []
    for rows, source, target in parts:
        batches.append(rows.select(_COLUMNS))
        documents.append([pool.add(source), pool.add(target)])
    if not batches:
        raise InputError("there are no pairs to audit")
    table = pa.concat_tables((pa.table(rows) for rows in batches), promote_options="permissive")
    return Facts(
        ids=table["id"].to_pylist(),
        labels=table["label"].to_pylist(),
        splits=np.array(list(map(SPLITS.index, table["split"].to_pylist()))),
        documents=np.concatenate(documents, axis=1),
        sentences=np.array([np.asarray(table[name]) for name in _COUNTS], np.int64),
        scores={name: np.asarray(table[name], np.float64) for name in PAIR_SCORES},
        pool=pool,
        has_texts=has_texts,
    )
