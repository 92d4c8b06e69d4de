"""Measure shards that are already written."""

import itertools
import json
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Ints
from opt_prep.base.batch import PairBatch
from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError, PairError, UsageError
from opt_prep.base.resources import ordered_map
from opt_prep.base.schema import OPTIONAL_FIELDS, PAIR_COLUMNS, PAIR_SCORES, SIDES
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import PairInput
from opt_prep.matching.choice import choose, rank_sides
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.presets import check_fits, resolve, with_files_read
from opt_prep.matching.rows import build_rows
from opt_prep.review.metrics import (
    AllMeasures,
    Candidate,
    Evaluation,
    Measures,
    Ranked,
    cutoff,
    kinds_of,
    measure,
    measure_matches,
)
from opt_prep.review.pairs import Pairs, StoredColumns, over_batches
from opt_prep.runs.job import Job
from opt_prep.runs.results import Results
from opt_prep.runs.shards import RowGroup, Shards
from opt_prep.runs.texts import MissingTextsError
from opt_prep.text.scanned import Scanned

# Select under many settings in one pass over the inputs.

# Settings that agree on these see the same similarities, and so the same pair scores.
COMPARING = ("preset", "cost", "segmenter")
# The options that take several values. Later ones vary faster.
SWEPT = (*COMPARING, "selector", "reg", "eps", "k")
_READERS = {"eps": ("opt",), "reg": ("opt", "ot", "sot")}
_PARTNERS = {"encoder": ("cost", "embedding"), "spacy_model": ("segmenter", "spacy")}


def combine(options: Mapping[str, Any], swept: Mapping[str, Sequence[Any]]) -> list[Settings]:
    """Every combination of the swept values, less those that differ only in what their selector ignores."""
    # Read once, since a file may be a pipe.
    in_files = ("ignore", "ignore_text", "ranker")
    read = with_files_read(Settings(**{name: options[name] for name in in_files}))
    options, found = {**options, **{name: getattr(read, name) for name in in_files}}, []
    for values in itertools.product(*(swept[name] for name in SWEPT)):
        chosen = {**options, **dict(zip(SWEPT, values, strict=True))}
        for name, (partner, value) in _PARTNERS.items():
            if value in swept[partner] and chosen[partner] != value:
                chosen[name] = None
        settings = Settings.from_dict(chosen)
        ignored = {name: swept[name][0] for name in _READERS if not matters(name, settings.selector)}
        found.append(resolve(replace(settings, **ignored)))
    return list(dict.fromkeys(found))


def matters(name: str, selector: str) -> bool:
    return selector in _READERS.get(name, (selector,))


class _MeasuredPart(NamedTuple):
    rows: pa.RecordBatch
    kinds: pa.Array
    measures: dict[Settings, Measures]


def evaluate_inputs(
    inputs: Sequence[PairInput],
    candidates: Sequence[Settings],
    share: float = 1.0,
    jobs: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> Evaluation:
    """Measure resolved settings on a `share` of the pairs. The inputs are read once, so a pipe will do."""
    members: dict[tuple[str, ...], list[Settings]] = {}
    for settings in candidates:
        members.setdefault(tuple(getattr(settings, name) for name in COMPARING), []).append(settings)
        if settings.ranker:
            check_fits(json.loads(str(settings.ranker)), settings)
    groups = [(Job(inputs, alike[0]), alike) for alike in members.values()]

    def measured(batch: PairBatch) -> _MeasuredPart:
        """A pair that any group rejects is left out of all, so that they can be compared pair by pair."""
        parts = [_measure_alike(job, alike, batch) for job, alike in groups]
        found = {each: own[each] for _, own in parts for each in own}
        return _MeasuredPart(parts[0][0], kinds_of(batch), found)

    def drawn(batch: PairBatch, file: int) -> Flags:
        """A smaller share keeps a part of what a larger one does."""
        keys = (f"{candidates[0].seed} {file} {record}".encode() for record in batch.records)
        return np.array([int(digest([key])[:16], 16) < share * 2**64 for key in keys])

    pairs, measures, skipped = Pairs(), {each: StoredColumns() for each in candidates}, 0
    for parts, rejected in over_batches(groups[0][0], measured, _joined, jobs, drawn if share < 1 else None):
        skipped += rejected
        for rows, kinds, found in parts:
            pairs.add(rows)
            pairs.add_kinds(kinds)
            for settings, stored in measures.items():
                stored.append(found[settings])
            if progress:
                progress(len(rows))
    if not pairs.count:
        raise InputError("there are no pairs to evaluate" + ("; raise --sample" if share < 1 else ""))
    notes = [f"Bad rows skipped: {skipped:,}."] if skipped else []
    return Evaluation(pairs, [Candidate(each, measures[each]) for each in candidates], notes)


def _joined(parts: Sequence[_MeasuredPart], order: Ints) -> _MeasuredPart:
    rows, kinds, measures = zip(*parts, strict=True)
    return _MeasuredPart(
        arrays.take(pa.concat_batches(rows), order),
        arrays.take(pa.concat_arrays(kinds), order),
        {
            settings: {
                name: np.concatenate([each[settings][name] for each in measures])[order] for name in names
            }
            for settings, names in measures[0].items()
        },
    )


def _measure_alike(
    job: Job, members: list[Settings], batch: PairBatch
) -> tuple[pa.RecordBatch, dict[Settings, Measures]]:
    """These settings share one comparison. Scores and rankings are computed once for all k."""
    measures: dict[Settings, Measures] = {}
    with job.engine.compare(batch) as comparison:
        text_read = sum(_sentence_bytes(side) for side in comparison.sides)
        for _, run in itertools.groupby(members, lambda each: (each.selector, each.reg, each.eps)):
            alike = list(run)
            scores = job.engine.score(comparison, alike[0])
            rankings = _rankings(comparison, scores, alike[0])
            for settings in alike:
                rows = build_rows(comparison, scores, choose(comparison, scores, settings), job.schema)
                kept = [Ranked.from_lists(rows[f"{side}_indices"]) for side in SIDES]
                text_kept = sum(_bytes_by_list(rows[f"{side}_sentences"]) for side in SIDES)
                measures[settings] = measure(rows, kept, rankings, cutoff(settings))
                measures[settings] |= {"text_kept": np.asarray(text_kept), "text_read": np.asarray(text_read)}
    matches = measure_matches(rows, batch, settings.passages, settings.links)
    return rows.select(PAIR_COLUMNS), {each: own | matches for each, own in measures.items()}


def _rankings(comparison: Comparison, scores: Scores, settings: Settings) -> list[Ranked]:
    """Every document's sentence numbers, best first."""
    rankings = zip(comparison.sides, rank_sides(comparison, scores, settings), strict=True)
    return [
        Ranked(side.numbers(ranked.sentences, arrays.owners(ranked.bounds)), ranked.bounds)
        for side, ranked in rankings
    ]


def _sentence_bytes(side: Scanned) -> np.ndarray:
    return _bytes_by_list(arrays.lists(side.all_texts(), side.whole.given.bounds))


def _bytes_by_list(sentences: pa.Array) -> np.ndarray:
    return np.diff(arrays.offsets_in(sentences.values)[arrays.offsets_in(sentences)])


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
