"""What an audit knows of each pair, gathered from pairs or from shards."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.batch import Documents, LoadedPairs, PairBatch
from opt_prep.core.errors import InputError
from opt_prep.core.options import PathName
from opt_prep.core.schema import PAIR_COLUMNS, PAIR_SCORES, SIDES, SPLITS
from opt_prep.core.threads import ordered_map
from opt_prep.execution.job import Job
from opt_prep.execution.loading import checked_batches
from opt_prep.matching.engine import in_parts
from opt_prep.sets.mined import open_originals
from opt_prep.sets.pool import DocumentPool
from opt_prep.shards.originals import OriginalsError
from opt_prep.shards.reading import read_shards

_log = logging.getLogger(__name__)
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
    def selected(batch: PairBatch) -> list[Part]:
        parts, rejects = in_parts(
            lambda part: (job.engine.select(part, job.schema), part.source, part.target),
            LoadedPairs([batch], []),
        )
        for reject in rejects:
            name = batch.ids[int(np.searchsorted(batch.records, reject.record))].as_py()
            if job.inputs[0].options.on_error == "fail":
                raise InputError(f"the pair {name}: {reject.cause}")
            _log.warning("skipped the pair %s: %s", name, reject.cause)
        return parts

    return _gather(
        (part for parts in ordered_map(selected, checked_batches(job.inputs, jobs), jobs) for part in parts),
        pool,
    )


def facts_of_shards(folders: Sequence[PathName], pool: DocumentPool, notes: list[str]) -> Facts:
    try:
        beside = (each for folder in folders for each in open_originals(folder).beside_rows(None, _COLUMNS))
        return _gather(((rows, batch.source, batch.target) for rows, batch in beside), pool)
    except OriginalsError as error:
        notes.append(f"Documents are told apart by their ids alone, and near copies are not sought: {error}.")
    batches = (rows for folder in folders for rows in read_shards(folder, columns=_COLUMNS))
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
    columns = {
        name: [cell for rows in batches for cell in rows[name].to_pylist()]
        for name in ("id", "label", "split")
    }
    numbers = {
        name: np.concatenate([np.asarray(rows[name]) for rows in batches])
        for name in (*PAIR_SCORES, *_COUNTS)
    }
    return Facts(
        columns["id"],
        columns["label"],
        np.array(list(map(SPLITS.index, columns["split"]))),
        np.concatenate(documents, axis=1),
        np.array([numbers[name] for name in _COUNTS], np.int64),
        {name: numbers[name].astype(np.float64) for name in PAIR_SCORES},
        pool,
        has_texts,
    )
