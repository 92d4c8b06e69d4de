"""Builds the rows of shards from a scored batch, which includes aligning the kept sentences."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays, schema
from opt_prep.base.arrays import Flags, Floats, Ints, SparseMatrices
from opt_prep.base.batch import Documents
from opt_prep.base.errors import PairError
from opt_prep.base.kernels import inlined, kernel
from opt_prep.corpus.fingerprints import document_ids
from opt_prep.matching.comparison import Choice, Comparison, Scores, coverages, top_three_means
from opt_prep.matching.terms import document_cosines
from opt_prep.text.scanned import Scanned, joined_texts, labelled_sentences

# A row lists no more alignments.
_MOST_ALIGNMENTS = 20


def build_rows(
    comparison: Comparison, scores: Scores, kept: tuple[Choice, Choice], shape: pa.Schema
) -> pa.RecordBatch:
    """Return one row a pair, with the columns of `shape`. `kept` holds sentences in document order."""
    batch = comparison.batch
    columns = {
        **batch.kept,
        **comparison.matches,
        "id": batch.ids,
        "split": arrays.repeated(batch.split, len(batch)),
        "label": batch.labels,
        "alignments": _alignments(comparison, scores, kept),
        "score": _floats(_match_scores(comparison)),
        "cosine": _floats(document_cosines(comparison.terms)),
        "converged": _converged(comparison, scores),
    }
    for index, name in enumerate(schema.SIDES):
        documents = batch.target if index else batch.source
        side = comparison.sides[index]
        side_columns = {
            **_kept_sentences(side, scores.side(index), kept[index]),
            "id": document_ids(documents, side.fingerprints),
            "count": _ints(side.counts()),
            "coverage": _floats(coverages(comparison.best[index], side.sentences.bounds, side.words.bounds)),
            "gold": gold_sentences(documents, side, name),
        }
        for key, column in side_columns.items():
            columns[f"{name}_{key}"] = column
    return pa.RecordBatch.from_arrays([columns[name] for name in shape.names], schema=shape)


def gold_sentences(documents: Documents, side: Scanned, name: str) -> pa.Array:
    """Return one side's labelled sentence numbers, with null where the input has none."""
    bounds = side.whole.given.bounds
    if documents.gold is not None:
        _check_gold(documents.gold, np.diff(bounds), name)
        return documents.gold
    if documents.gold_spans is None:
        return pa.nulls(len(bounds) - 1, pa.list_(pa.int32()))
    spans = side.all_spans()
    labelled = np.flatnonzero(labelled_sentences(documents.gold_spans, spans))
    list_bounds = np.searchsorted(labelled, bounds)
    numbers = _ints(labelled - bounds[arrays.owners(list_bounds)])
    return arrays.lists(numbers, list_bounds, arrays.validity(documents.gold_spans))


def _check_gold(gold: pa.Array, counts: Ints, name: str) -> None:
    offsets = arrays.offsets_in(gold)
    numbers = arrays.values_of(gold.values, np.int32)[offsets[0] : offsets[-1]]
    pairs = np.repeat(np.arange(len(counts)), np.diff(offsets))
    is_wrong = (numbers < 0) | (numbers >= counts[pairs])
    if is_wrong.any():
        wrong = is_wrong.argmax()
        cause = f"{name}_gold names sentence {numbers[wrong]}, but there are {counts[pairs[wrong]]}"
        raise PairError(f"{cause}, numbered from 0")


def _match_scores(comparison: Comparison) -> Floats:
    """Return the strength of each pair's best match. It takes three sentences, so a footer cannot set it."""
    source, target = comparison.sides
    source_means = top_three_means(comparison.best[0], source.sentences.bounds, comparison.originals[0])
    target_means = top_three_means(comparison.best[1], target.sentences.bounds, comparison.originals[1])
    return (source_means + target_means) / 2


def _kept_sentences(side: Scanned, scores: Floats, choice: Choice) -> dict[str, pa.Array]:
    """Return the columns that describe one side's kept sentences."""
    sentences = side.texts(choice.sentences)
    indices = side.numbers(choice.sentences, arrays.owners(choice.bounds))
    if side.from_lists:
        span_lists = pa.nulls(len(choice.bounds) - 1, pa.list_(schema.SPAN))
    else:
        spans = side.code_point_spans(choice.sentences, choice.bounds)
        span_structs = arrays.structs(schema.SPAN, _ints(spans.starts), _ints(spans.ends))
        span_lists = arrays.lists(span_structs, choice.bounds)
    return {
        "text": joined_texts(sentences, choice.bounds),
        "sentences": arrays.lists(sentences, choice.bounds),
        "indices": arrays.lists(_ints(indices), choice.bounds),
        "scores": arrays.lists(_floats(scores[choice.sentences]), choice.bounds),
        "spans": span_lists,
    }


def _converged(comparison: Comparison, scores: Scores) -> pa.Array:
    if scores.plans is None:
        return pa.nulls(len(comparison.batch), pa.bool_())
    return arrays.numbers(scores.plans.converged, scores.plans.rounds > 0)


def _ints(values: np.ndarray) -> pa.Array:
    return arrays.numbers(values.astype(np.int32))


def _floats(values: Floats) -> pa.Array:
    return arrays.numbers(values.astype(np.float32))


class _Alignments(NamedTuple):
    """Pair p has the alignments `bounds[p]:bounds[p + 1]`.

    Each is given by its row within the pair's matrix, and by its entry within the batch.
    """

    rows: Ints
    entries: Ints
    bounds: Ints


def _alignments(comparison: Comparison, scores: Scores, kept: tuple[Choice, Choice]) -> pa.Array:
    """Return the column `alignments`."""
    matrices = comparison.similarities
    source, target = comparison.sides
    masses = scores.plans.entry_masses if scores.plans else None
    rows, entries, bounds = _align(matrices, masses, *kept)
    columns = matrices.columns[entries].astype(np.int64)
    pairs = arrays.owners(bounds)
    structs = arrays.structs(
        schema.ALIGNMENT,
        _ints(source.numbers(rows + source.sentences.bounds[pairs], pairs)),
        _ints(target.numbers(columns + target.sentences.bounds[pairs], pairs)),
        pa.nulls(len(entries), pa.float32()) if masses is None else _floats(masses[entries]),
        _floats(matrices.values[entries]),
    )
    return arrays.lists(structs, bounds)


def _align(matrices: SparseMatrices, masses: Floats | None, rows: Choice, columns: Choice) -> _Alignments:
    """Pair off the kept sentences by falling T * S, or by falling S without a plan. Each is used once."""
    room = len(rows.sentences)
    alignments = _Alignments(
        rows=np.empty(room, np.int64),
        entries=np.empty(room, np.int64),
        bounds=np.zeros(len(rows.bounds), np.int64),
    )
    free_columns = np.zeros(matrices.column_bounds[-1], np.bool_)
    free_columns[columns.sentences] = True
    if masses is None:
        masses = matrices.values
    _align_pairs(matrices, masses, rows, np.empty(room, np.int64), free_columns, alignments)
    count = alignments.bounds[-1]
    return _Alignments(alignments.rows[:count], alignments.entries[:count], alignments.bounds)


@inlined
def _best_entry(matrices: SparseMatrices, masses: Floats, row: int, free_columns: Flags) -> int:
    """Return a row's strongest entry in a free column, or -1 if it has none."""
    best = -1
    strength = -1.0
    for entry in range(matrices.entry_bounds[row], matrices.entry_bounds[row + 1]):
        value = matrices.values[entry]
        if free_columns[matrices.columns[entry]] and value > 0.0 and masses[entry] * value > strength:
            best = entry
            strength = masses[entry] * value
    return best


@inlined
def _strongest_row(
    matrices: SparseMatrices, masses: Floats, rows: Ints, candidates: Ints, free_columns: Flags
) -> int:
    """Return the place in `rows` of the row with the strongest candidate, or -1 if none has one.

    A row's candidate is its best entry in a free column. It is renewed here if that column has been taken.
    """
    best = -1
    strength = -1.0
    for index in range(len(rows)):
        if candidates[index] >= 0 and not free_columns[matrices.columns[candidates[index]]]:
            candidates[index] = _best_entry(matrices, masses, rows[index], free_columns)
        entry = candidates[index]
        if entry >= 0 and masses[entry] * matrices.values[entry] > strength:
            best = index
            strength = masses[entry] * matrices.values[entry]
    return best


@kernel
def _align_pairs(
    matrices: SparseMatrices,
    masses: Floats,
    choice: Choice,
    all_candidates: Ints,
    free_columns: Flags,
    alignments: _Alignments,
) -> None:
    count = 0
    for pair in range(len(choice.bounds) - 1):
        rows = choice.sentences[choice.bounds[pair] : choice.bounds[pair + 1]]
        candidates = all_candidates[: len(rows)]
        free = free_columns[matrices.column_bounds[pair] :]
        for index in range(len(rows)):
            candidates[index] = _best_entry(matrices, masses, rows[index], free)
        for _ in range(_MOST_ALIGNMENTS):
            index = _strongest_row(matrices, masses, rows, candidates, free)
            if index < 0:
                break
            alignments.rows[count] = rows[index] - matrices.row_bounds[pair]
            alignments.entries[count] = candidates[index]
            free[matrices.columns[candidates[index]]] = False
            candidates[index] = -1
            count += 1
        alignments.bounds[pair + 1] = count
