"""Measure shards that are already written."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.errors import InputError, PairError, UsageError
from opt_prep.core.schema import OPTIONAL_FIELDS, PAIR_COLUMNS, PAIR_SCORES, SIDES
from opt_prep.core.settings import Settings
from opt_prep.core.threads import ordered_map
from opt_prep.evaluation.columns import StoredColumns
from opt_prep.evaluation.matches import kinds_of, measure_matches
from opt_prep.evaluation.measures import (
    AllMeasures,
    Candidate,
    Evaluation,
    Measures,
    Ranked,
    cutoff,
    measure,
)
from opt_prep.evaluation.pairs import Pairs
from opt_prep.results.results import Results
from opt_prep.results.texts import MissingTextsError
from opt_prep.shards.reading import RowGroup, Shards

_COLUMNS = [
    *PAIR_COLUMNS,
    *PAIR_SCORES,
    *(f"{side}_{name}" for side in SIDES for name in ("indices", "scores", "count", "gold")),
]
_NOTE = (
    "Shards hold only the kept sentences. R@k and P@k count those, or the k with the highest stored scores "
    "for a smaller --k. MRR ranks them by stored score, and is 0 where none of them is labelled."
)


def evaluate_shards(runs: Sequence[Results], counts: Sequence[Any], split: str | None) -> Evaluation:
    """One candidate for each folder and each k in `counts`; without any, at the folder's own k."""
    first, candidates, notes = None, list[Candidate](), [_NOTE]
    for run in runs:
        folder, written = run.shards.store.location, run.shards.settings
        if (least := run.shards.run.min_score) is not None:
            notes.append(
                f"{folder} lacks the pairs that score below {least}, so what they miss is not counted."
            )
        cuts = [_cut(written, k, folder) for k in dict.fromkeys(counts or [written.k])]
        pairs, measures = _measure_folder(run.shards, split, cuts)
        first = first or pairs
        if pairs is not first and not np.array_equal(pairs.columns["id"], first.columns["id"]):
            raise InputError(
                f"{folder} and {candidates[0].shards} hold different pairs; evaluate them one at a time"
            )
        matches = _measure_matches(run, split, pairs, notes)
        for settings, own in zip(cuts, measures, strict=True):
            candidates.append(Candidate(settings, ChainMap(own, matches), folder))  # type: ignore[arg-type]
    assert first
    return Evaluation(first, candidates, notes)


def _measure_folder(
    shards: Shards, split: str | None, cuts: list[Settings]
) -> tuple[Pairs, list[StoredColumns]]:
    shards.require(_COLUMNS)

    def measured(group: RowGroup) -> tuple[pa.RecordBatch, list[Measures]]:
        rows = group.read(_COLUMNS)
        return rows.select(PAIR_COLUMNS), _measure_cuts(rows, cuts)

    pairs, measures = Pairs(), [StoredColumns() for _ in cuts]
    for rows, parts in ordered_map(measured, shards.row_groups(split), None):
        pairs.add(rows)
        for stored, part in zip(measures, parts, strict=True):
            stored.append(part)
    if not pairs.count:
        raise InputError(f"{shards.store.location} has no pairs to evaluate")
    return pairs, measures


def _measure_matches(run: Results, split: str | None, pairs: Pairs, notes: list[str]) -> AllMeasures:
    """The labels of passages and links are not in the shards, so the inputs are read again."""
    shards, measures = run.shards, StoredColumns()
    asked = [
        name for name in OPTIONAL_FIELDS if getattr(shards.settings, name) and name in shards.schema.names
    ]
    try:
        for rows, batch in run.with_texts(split, [*asked, "source_count", "target_count"]) if asked else ():
            measures.append(measure_matches(rows, batch, "passages" in asked, "links" in asked))
            pairs.add_kinds(kinds_of(batch))
    except (MissingTextsError, PairError) as error:
        notes.append(
            f"The {' and '.join(asked)} are not scored, since their labels are in the inputs: {error}."
        )
        return {}
    return measures


def _cut(written: Settings, k: Any, folder: str) -> Settings:
    settings = replace(written, k=k)
    if k != written.k and written.invert:
        raise UsageError(f"{folder} was written with --invert, so --k cannot cut it further")
    if written.k != "all" and (k == "all" or k > written.k):
        raise UsageError(f"--k is {k}, but {folder} was written with --k {written.k}; evaluate its input")
    return settings


def _measure_cuts(rows: pa.RecordBatch, cuts: list[Settings]) -> list[Measures]:
    rankings = [_by_score(rows[f"{side}_indices"], rows[f"{side}_scores"]) for side in SIDES]
    return [
        measure(rows, [ranking.first(k) for ranking, k in zip(rankings, ks, strict=True)], rankings, ks)
        for ks in map(cutoff, cuts)
    ]


def _by_score(indices: pa.Array, scores: pa.Array) -> Ranked:
    """Ties go to the earlier sentence, which is stored first."""
    kept = Ranked.from_lists(indices)
    order = np.lexsort((-arrays.values_of(scores.flatten(), np.float32), arrays.owners(kept.bounds)))
    return Ranked(kept.sentences[order], kept.bounds)
