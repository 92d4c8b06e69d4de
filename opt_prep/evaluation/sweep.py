"""Select under many settings in one pass over the inputs."""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Ints
from opt_prep.core.batch import PairBatch
from opt_prep.core.digests import digest
from opt_prep.core.errors import InputError
from opt_prep.core.schema import PAIR_COLUMNS, SIDES
from opt_prep.core.settings import Settings
from opt_prep.evaluation.batches import over_batches
from opt_prep.evaluation.columns import StoredColumns
from opt_prep.evaluation.matches import kinds_of, measure_matches
from opt_prep.evaluation.measures import Candidate, Evaluation, Measures, Ranked, cutoff, measure
from opt_prep.evaluation.pairs import Pairs
from opt_prep.execution.job import Job
from opt_prep.matching.choice import choose, rank_sides
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.presets import resolve, with_files_read
from opt_prep.matching.ranker.file import check_fits
from opt_prep.matching.rows import build_rows
from opt_prep.pairing.input import PairInput
from opt_prep.text.scanned import Scanned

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
