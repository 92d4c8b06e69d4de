"""A scored batch as rows of the shard schema."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays, schema
from opt_prep.base.arrays import Flags, Floats, Ints, SparseMatrices
from opt_prep.base.batch import Documents
from opt_prep.base.errors import PairError
from opt_prep.base.kernels import inlined, kernel
from opt_prep.corpus.document import document_ids
from opt_prep.matching.comparison import Choice, Comparison, Scores, coverages, top_three_means
from opt_prep.matching.terms import document_cosines
from opt_prep.text.scanned import Scanned, joined_texts, labelled_sentences

# Compiled pairing of the selected sentences.

MOST_ALIGNMENTS = 20


class Alignments(NamedTuple):
    """Pair p has the entries `bounds[p]:bounds[p + 1]`: a row of its matrix, and a link of the batch."""

    rows: Ints
    links: Ints
    bounds: Ints


def align(matrices: SparseMatrices, link_masses: Floats | None, rows: Choice, columns: Choice) -> Alignments:
    """Take links between chosen sentences by falling T * S (S without a plan), each sentence once."""
    room = len(rows.sentences)
    found = Alignments(
        np.empty(room, np.int64), np.empty(room, np.int64), np.zeros(len(rows.bounds), np.int64)
    )
    free_columns = np.zeros(matrices.column_bounds[-1], np.bool_)
    free_columns[columns.sentences] = True
    masses = matrices.values if link_masses is None else link_masses
    _align_pairs(matrices, masses, rows, np.empty(room, np.int64), free_columns, found)
    return Alignments(found.rows[: found.bounds[-1]], found.links[: found.bounds[-1]], found.bounds)


@inlined
def _best_link(matrices: SparseMatrices, masses: Floats, row: int, free_columns: Flags) -> int:
    """A row's strongest link to a free column; -1 when it has none."""
    best, strength = -1, -1.0
    for link in range(matrices.link_bounds[row], matrices.link_bounds[row + 1]):
        value = matrices.values[link]
        if free_columns[matrices.columns[link]] and value > 0.0 and masses[link] * value > strength:
            best, strength = link, masses[link] * value
    return best


@inlined
def _strongest_offer(
    matrices: SparseMatrices, masses: Floats, rows: Ints, offers: Ints, free_columns: Flags
) -> int:
    """Which row has the strongest link; -1 when none has. Renews offers for columns that have been taken."""
    best, strength = -1, -1.0
    for index in range(len(rows)):
        if offers[index] >= 0 and not free_columns[matrices.columns[offers[index]]]:
            offers[index] = _best_link(matrices, masses, rows[index], free_columns)
        link = offers[index]
        if link >= 0 and masses[link] * matrices.values[link] > strength:
            best, strength = index, masses[link] * matrices.values[link]
    return best


@kernel
def _align_pairs(
    matrices: SparseMatrices,
    masses: Floats,
    choice: Choice,
    all_offers: Ints,
    free_columns: Flags,
    found: Alignments,
) -> None:
    count = 0
    for pair in range(len(choice.bounds) - 1):
        rows = choice.sentences[choice.bounds[pair] : choice.bounds[pair + 1]]
        offers, free = all_offers[: len(rows)], free_columns[matrices.column_bounds[pair] :]
        for index in range(len(rows)):
            offers[index] = _best_link(matrices, masses, rows[index], free)
        for _ in range(MOST_ALIGNMENTS):
            index = _strongest_offer(matrices, masses, rows, offers, free)
            if index < 0:
                break
            found.rows[count], found.links[count] = rows[index] - matrices.row_bounds[pair], offers[index]
            free[matrices.columns[offers[index]]] = False
            offers[index] = -1
            count += 1
        found.bounds[pair + 1] = count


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
