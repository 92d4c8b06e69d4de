"""A scored batch as rows of the shard schema."""

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays, schema
from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.batch import Documents
from opt_prep.core.errors import PairError
from opt_prep.documents.fingerprints import document_ids
from opt_prep.matching.alignment import align
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.ranking import Choice
from opt_prep.matching.sums import coverages, top_three_means
from opt_prep.similarity.weights import document_cosines
from opt_prep.text.excerpts import joined_texts
from opt_prep.text.labelled import labelled_sentences
from opt_prep.text.scanned import Scanned


def build_rows(
    comparison: Comparison, scores: Scores, kept: tuple[Choice, Choice], shape: pa.Schema
) -> pa.RecordBatch:
    """`kept` holds each side's sentences in document order."""
    batch = comparison.batch
    columns = {
        **batch.kept,
        **comparison.matches,
        "id": batch.ids,
        "split": arrays.repeated(batch.split, len(batch)),
        "label": batch.labels,
        "alignments": _alignments(comparison, scores, kept),
        "score": _floats(match_scores(comparison)),
        "cosine": _floats(document_cosines(comparison.terms)),
        "converged": _converged(comparison, scores),
    }
    for index, name in enumerate(schema.SIDES):
        documents, side = (batch.source, batch.target)[index], comparison.sides[index]
        own = {
            **_selection(side, (scores.source, scores.target)[index], kept[index]),
            "id": document_ids(documents, side.fingerprints),
            "count": _ints(side.counts()),
            "coverage": _floats(coverages(comparison.best[index], side.sentences.bounds, side.words.bounds)),
            "gold": gold_sentences(documents, side, name),
        }
        columns.update({f"{name}_{key}": column for key, column in own.items()})
    return pa.RecordBatch.from_arrays([columns[name] for name in shape.names], schema=shape)


def match_scores(comparison: Comparison) -> Floats:
    """The strength of each pair's best local match. It takes three sentences, so a footer cannot set it."""
    source, target = (
        top_three_means(best, side.sentences.bounds, originals)
        for best, side, originals in zip(comparison.best, comparison.sides, comparison.originals, strict=True)
    )
    return (source + target) / 2


def gold_sentences(documents: Documents, side: Scanned, name: str) -> pa.Array:
    """One side's labelled sentence numbers; null where the input has none."""
    bounds = side.whole.given.bounds
    if documents.gold is not None:
        _check_gold(documents.gold, np.diff(bounds), name)
        return documents.gold
    if documents.gold_spans is None:
        return pa.nulls(len(bounds) - 1, pa.list_(pa.int32()))
    spans = side.all_spans()
    labelled = np.flatnonzero(labelled_sentences(documents.gold_spans, spans))
    lists = np.searchsorted(labelled, bounds)
    numbers = _ints(labelled - bounds[arrays.owners(lists)])
    return arrays.lists(numbers, lists, arrays.validity(documents.gold_spans))


def _check_gold(gold: pa.Array, counts: Ints, name: str) -> None:
    offsets = arrays.offsets_in(gold)
    numbers = arrays.values_of(gold.values, np.int32)[offsets[0] : offsets[-1]]
    pairs = np.repeat(np.arange(len(counts)), np.diff(offsets))
    for wrong in np.flatnonzero((numbers < 0) | (numbers >= counts[pairs]))[:1]:
        cause = f"{name}_gold names sentence {numbers[wrong]}, but there are {counts[pairs[wrong]]}"
        raise PairError(f"{cause}, numbered from 0")


def _selection(side: Scanned, scores: Floats, choice: Choice) -> dict[str, pa.Array]:
    sentences = side.texts(choice.sentences)
    if side.from_lists:
        spans = pa.nulls(len(choice.bounds) - 1, pa.list_(schema.SPAN))
    else:
        found = side.code_point_spans(choice.sentences, choice.bounds)
        spans = arrays.lists(
            arrays.structs(schema.SPAN, _ints(found.starts), _ints(found.ends)), choice.bounds
        )
    return {
        "text": joined_texts(sentences, choice.bounds),
        "sentences": arrays.lists(sentences, choice.bounds),
        "indices": arrays.lists(
            _ints(side.numbers(choice.sentences, arrays.owners(choice.bounds))), choice.bounds
        ),
        "scores": arrays.lists(_floats(scores[choice.sentences]), choice.bounds),
        "spans": spans,
    }


def _alignments(comparison: Comparison, scores: Scores, kept: tuple[Choice, Choice]) -> pa.Array:
    matrices = comparison.similarities
    masses = scores.plans.link_masses if scores.plans else None
    rows, links, bounds = align(matrices, masses, *kept)
    mass = pa.nulls(len(links), pa.float32()) if masses is None else _floats(masses[links])
    pairs = arrays.owners(bounds)
    source, target = (
        _ints(side.numbers(within + side.sentences.bounds[pairs], pairs))
        for side, within in zip(
            comparison.sides, (rows, matrices.columns[links].astype(np.int64)), strict=True
        )
    )
    fields = source, target, mass, _floats(matrices.values[links])
    return arrays.lists(arrays.structs(schema.ALIGNMENT, *fields), bounds)


def _converged(comparison: Comparison, scores: Scores) -> pa.Array:
    if scores.plans is None:
        return pa.nulls(len(comparison.batch), pa.bool_())
    return arrays.numbers(scores.plans.converged, scores.plans.rounds > 0)


def _ints(values: np.ndarray) -> pa.Array:
    return arrays.numbers(values.astype(np.int32))


def _floats(values: Floats) -> pa.Array:
    return arrays.numbers(values.astype(np.float32))
