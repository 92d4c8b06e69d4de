"""Labelled pairs as the arrays that a ranker is fitted on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Floats, Hashes, Ints
from opt_prep.core.batch import PairBatch
from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES
from opt_prep.core.threads import ordered_map
from opt_prep.documents.fingerprints import document_ids
from opt_prep.execution.job import Job
from opt_prep.formats.chunks import Chunk
from opt_prep.matching.comparison import Comparison
from opt_prep.matching.engine import in_parts
from opt_prep.matching.ranker.features import sentence_features, term_sums
from opt_prep.matching.ranker.file import FEATURES
from opt_prep.matching.rows import gold_sentences
from opt_prep.matching.sums import weighted_sums
from opt_prep.shards.layout import Unit


class _SidePart(NamedTuple):
    # By pair.
    ids: np.ndarray
    counts: Ints
    labels: Ints
    # By sentence. `originals` count from the sentence itself.
    features: Floats
    scores: Floats
    labelled: Flags
    originals: Ints
    lengths: Ints
    texts: np.ndarray
    # By each sentence's different words.
    words: Hashes
    shared: Flags


@dataclass(frozen=True)
class SideExamples:
    """Pair p has the sentences `bounds[p]:bounds[p + 1]`, and the input labels `labels[p]`.

    `holds` says which sentence has which of the `words`, and `shares` which of those the other side has too.
    """

    ids: list[str]
    bounds: Ints
    labels: Ints
    features: Floats
    scores: Floats
    labelled: Flags
    originals: Ints
    texts: np.ndarray
    words: Hashes
    holds: Any
    shares: Any


def read_examples(job: Job, jobs: int | None) -> tuple[SideExamples, SideExamples]:
    """Of the pairs that have labelled sentences and not the label 0."""

    def of_chunk(item: tuple[Unit, Chunk]) -> list[list[_SidePart]]:
        loaded = job.inputs[item[0].file].load_what_fits(item[1])
        batches = [batch.take(np.flatnonzero(_may_teach(batch))) for batch in loaded.batches]
        parts, rejects = in_parts(lambda batch: _describe(job, batch), loaded._replace(batches=batches))
        job.check_rejects(item[0], rejects)
        job.log_rejects(item[0], rejects)
        return parts

    parts = [part for found in ordered_map(of_chunk, job.chunks(jobs), jobs) for part in found]
    if not parts:
        raise InputError("no positive pair has labelled sentences; give them as source_gold or target_gold")
    source, target = (
        _SidePart(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*parts, strict=True)
    )
    words, columns = np.unique(np.concatenate([source.words, target.words]), return_inverse=True)
    return _examples(source, words, columns[: len(source.words)]), _examples(
        target, words, columns[len(source.words) :]
    )


def _may_teach(batch: PairBatch) -> Flags:
    labels = (
        each
        for side in (batch.source, batch.target)
        for each in (side.gold, side.gold_spans)
        if each is not None
    )
    counts = sum((np.diff(arrays.offsets_in(each)) for each in labels), np.zeros(len(batch)))
    return (counts > 0) & np.array([label not in (0, "0") for label in batch.labels.to_pylist()], np.bool_)


def _describe(job: Job, batch: PairBatch) -> list[_SidePart]:
    with job.engine.compare(batch) as comparison:
        scores = job.engine.score(comparison, job.engine.settings)
        squares = weighted_sums(comparison.similarities, comparison.similarities.values)
        return [
            _side(comparison, side, (scores.source, scores.target)[side], squares[side]) for side in (0, 1)
        ]


def _side(comparison: Comparison, side: int, scores: Floats, squares: Floats) -> _SidePart:
    scanned, own, other = comparison.sides[side], comparison.terms.side(side), comparison.terms.side(1 - side)
    documents = (comparison.batch.source, comparison.batch.target)[side]
    gold = [each or [] for each in gold_sentences(documents, scanned, SIDES[side]).to_pylist()]
    labelled = [
        first + number
        for first, own in zip(scanned.whole.given.bounds.tolist(), gold, strict=False)
        for number in own
    ]
    sums = term_sums(
        comparison, side, np.zeros(comparison.terms.bounds[-1], np.int64), np.ones(1), np.zeros(1)
    )
    terms = own.terms[: own.term_bounds[-1]]
    return _SidePart(
        np.array(document_ids(documents).to_pylist(), object),
        np.diff(scanned.sentences.bounds),
        np.array(list(map(len, gold))),
        np.stack(list(sentence_features(comparison, side, scores, squares, sums))[: len(FEATURES)], axis=1),
        scores,
        np.isin(scanned.whole.kept, labelled),
        comparison.originals[side] - np.arange(len(scores)),
        np.diff(own.term_bounds),
        np.array(scanned.texts().to_pylist(), object),
        comparison.terms.word_ids[terms],
        other.spread[terms] > 0,
    )


def _examples(part: _SidePart, words: Hashes, columns: Ints) -> SideExamples:
    holds, shares = (
        sparse.csr_array(
            (values, columns, arrays.offsets_of(part.lengths)), (len(part.scores), len(words)), copy=True
        )
        for values in (np.ones(len(columns)), part.shared * 1.0)
    )
    originals = part.originals + np.arange(len(part.scores))
    bounds = arrays.offsets_of(part.counts)
    return SideExamples(
        part.ids.tolist(),
        bounds,
        part.labels,
        part.features,
        part.scores,
        part.labelled,
        originals,
        part.texts,
        words,
        holds,
        shares,
    )
