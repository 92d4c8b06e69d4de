"""What an audit knows of each pair, gathered from pairs or from shards."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.batch import Documents, PairBatch, joined_batches
from opt_prep.core.errors import InputError
from opt_prep.core.schema import PAIR_COLUMNS, PAIR_SCORES, SIDES, SPLITS
from opt_prep.evaluation.batches import over_batches
from opt_prep.execution.job import Job
from opt_prep.pairing.splits import split_named_in
from opt_prep.results.results import Results
from opt_prep.results.texts import MissingTextsError
from opt_prep.sets.pool import DocumentPool

_COUNTS = [f"{side}_count" for side in SIDES]
_COLUMNS = [*PAIR_COLUMNS, *PAIR_SCORES, *_COUNTS]
# Rows, and the pairs that gave them.
Part = tuple[pa.RecordBatch, PairBatch]


@dataclass(frozen=True)
class SetFacts:
    """By pair. `documents[side]` are numbers in the pool, and `splits` places among `split_names`."""

    ids: list[str]
    labels: list[int | float | str | None]
    splits: Ints
    split_names: list[str]
    documents: Ints
    sentences: Ints
    scores: dict[str, Floats]
    pool: DocumentPool
    # False when the pool holds only the ids of the documents.
    has_texts: bool = True
    skipped: int = 0


def facts_of_inputs(job: Job, pool: DocumentPool, jobs: int | None) -> SetFacts:
    skipped = 0

    def selected(batch: PairBatch) -> Part:
        return job.engine.select(batch, job.schema), batch

    def parts() -> Iterator[Part]:
        nonlocal skipped
        for of_chunk, count in over_batches(job, selected, _joined, jobs):
            skipped += count
            yield from of_chunk

    for pair_input in job.inputs:
        pair_input.read_splits()
    facts = _gather(parts(), pool)
    return replace(facts, skipped=skipped)


def _joined(parts: Sequence[Part], order: Ints) -> Part:
    rows = pa.concat_batches([rows for rows, _ in parts])
    (pairs,) = joined_batches(pairs for _, pairs in parts)
    return arrays.take(rows, order), pairs.take(order)


def facts_of_shards(runs: Sequence[Results], pool: DocumentPool, notes: list[str]) -> SetFacts:
    try:
        for pair_input in (each for run in runs if not run.is_mined for each in run.selected_texts.inputs):
            pair_input.read_splits()
        return _gather((each for run in runs for each in run.with_texts(None, _COLUMNS)), pool)
    except MissingTextsError as error:
        notes.append(f"Documents are told apart by their ids alone, and near copies are not sought: {error}.")
    batches = (rows for run in runs for rows in run.shards.batches(columns=_COLUMNS))
    return _gather(((rows, _by_ids(rows)) for rows in batches), pool, False)


def _by_ids(rows: pa.RecordBatch) -> PairBatch:
    """An id stands in for its text."""
    source, target = (Documents(rows[f"{side}_id"], rows[f"{side}_id"]) for side in SIDES)
    return PairBatch(np.arange(len(rows)), rows["id"], rows["label"], source, target)


def _gather(parts: Iterable[Part], pool: DocumentPool, has_texts: bool = True) -> SetFacts:
    batches, documents, splits = [], [], list[str]()
    for rows, pairs in parts:
        batches.append(rows.select(_COLUMNS))
        documents.append([pool.add(pairs.source), pool.add(pairs.target)])
        cells = pairs.annotations.get("split", rows["split"]).to_pylist()
        splits += (split_named_in(cell or "") or (cell or "").strip() or "unnamed" for cell in cells)
    if not batches:
        raise InputError("there are no pairs to audit")
    table = pa.concat_tables((pa.table(rows) for rows in batches), promote_options="permissive")
    names = [*(name for name in SPLITS if name in splits), *sorted(set(splits) - set(SPLITS))]
    return SetFacts(
        ids=table["id"].to_pylist(),
        labels=table["label"].to_pylist(),
        splits=np.array(list(map({name: place for place, name in enumerate(names)}.get, splits))),
        split_names=names,
        documents=np.concatenate(documents, axis=1),
        sentences=np.array([np.asarray(table[name]) for name in _COUNTS], np.int64),
        scores={name: np.asarray(table[name], np.float64) for name in PAIR_SCORES},
        pool=pool,
        has_texts=has_texts,
    )
