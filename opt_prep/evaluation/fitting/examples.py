"""Labelled pairs as the arrays that a ranker is fitted on."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Floats, Hashes, Ints
from opt_prep.core.batch import PairBatch
from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES
from opt_prep.documents.fingerprints import document_ids
from opt_prep.evaluation.batches import over_batches
from opt_prep.execution.job import Job
from opt_prep.matching.comparison import Comparison
from opt_prep.matching.ranker.features import sentence_features, term_sums
from opt_prep.matching.ranker.file import FEATURES
from opt_prep.matching.rows import gold_sentences
from opt_prep.matching.sums import weighted_sums

# One side of a batch.
_Part = dict[str, np.ndarray]
# Its arrays with a value for each pair, and for each word of a sentence. The rest go by sentence.
_BY_PAIR = ("ids", "counts", "labels")
_BY_WORD = ("words", "shared")


class SideExamples:
    """Pair p has the sentences `bounds[p]:bounds[p + 1]`, and the input labels `labels[p]`.

    `holds` says which sentence has which of the `words`, and `shares` which of those the other side has too.
    """

    def __init__(self, parts: Sequence[_Part], words: Hashes) -> None:
        own = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self.ids: list[str] = own["ids"].tolist()
        self.bounds, self.labels, self.words = arrays.offsets_of(own["counts"]), own["labels"], words
        self.features, self.scores, self.labelled = own["features"], own["scores"], own["labelled"]
        self.originals, self.texts = own["originals"] + np.arange(len(self.scores)), own["texts"]
        self.languages = own["languages"]
        places = np.searchsorted(words, own["words"]), arrays.offsets_of(own["lengths"])
        self.holds, self.shares = (
            sparse.csr_array((values, *places), (len(self.scores), len(words)), copy=True)
            for values in (np.ones(len(own["words"])), own["shared"] * 1.0)
        )


def read_examples(job: Job, jobs: int | None) -> tuple[SideExamples, SideExamples]:
    """Of the pairs that have labelled sentences and not the label 0."""
    chunks = over_batches(
        job, lambda batch: _describe(job, batch), _joined, jobs, lambda batch, _: _may_teach(batch)
    )
    if not (parts := [part for found, _ in chunks for part in found]):
        raise InputError("no positive pair has labelled sentences; give them as source_gold or target_gold")
    words = np.unique(np.concatenate([side["words"] for part in parts for side in part]))
    source, target = (SideExamples(own, words) for own in zip(*parts, strict=True))
    return source, target


def _joined(parts: Sequence[list[_Part]], order: Ints) -> list[_Part]:
    return [_joined_side(of_side, order) for of_side in zip(*parts, strict=True)]


def _joined_side(parts: Sequence[_Part], pair_order: Ints) -> _Part:
    whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    sentence_order = _order_of_members(whole["counts"], pair_order)
    word_order = _order_of_members(whole["lengths"], sentence_order)
    orders = dict.fromkeys(_BY_PAIR, pair_order) | dict.fromkeys(_BY_WORD, word_order)
    return {name: values[orders.get(name, sentence_order)] for name, values in whole.items()}


def _order_of_members(sizes: Ints, group_order: Ints) -> Ints:
    """Takes the members of groups of these sizes, which lie end to end, with the groups in this order."""
    new_places = np.argsort(group_order)
    return np.argsort(np.repeat(new_places, sizes), kind="stable")


def _may_teach(batch: PairBatch) -> Flags:
    labels = (
        each
        for side in (batch.source, batch.target)
        for each in (side.gold, side.gold_spans)
        if each is not None
    )
    counts = sum((np.diff(arrays.offsets_in(each)) for each in labels), np.zeros(len(batch)))
    return (counts > 0) & np.array([label not in (0, "0") for label in batch.labels.to_pylist()], np.bool_)


def _describe(job: Job, batch: PairBatch) -> list[_Part]:
    with job.engine.compare(batch) as comparison:
        scores = job.engine.score(comparison, job.engine.settings)
        squares = weighted_sums(comparison.similarities, comparison.similarities.values)
        return [
            _side(comparison, side, (scores.source, scores.target)[side], squares[side]) for side in (0, 1)
        ]


def _side(comparison: Comparison, side: int, scores: Floats, squares: Floats) -> _Part:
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
    features = list(sentence_features(comparison, side, scores, squares, sums))[: len(FEATURES)]
    return {
        # By pair.
        "ids": np.array(document_ids(documents).to_pylist(), object),
        "counts": np.diff(scanned.sentences.bounds),
        "labels": np.array(list(map(len, gold))),
        # By sentence. `originals` count from the sentence itself.
        "features": np.stack(features, axis=1),
        "scores": scores,
        "labelled": np.isin(scanned.whole.kept, labelled),
        "originals": comparison.originals[side] - np.arange(len(scores)),
        "lengths": np.diff(own.term_bounds),
        "texts": np.array(scanned.texts().to_pylist(), object),
        "languages": np.full(len(scores), scanned.lang, object),
        # By each sentence's different words.
        "words": comparison.terms.word_ids[terms],
        "shared": other.spread[terms] > 0,
    }
