"""Measure each pair for `evaluate`: either by selecting under many settings, or from shards that exist.

Both ways turn shard rows into one number for each pair and metric. `summary` averages these.
"""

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
from opt_prep.base.schema import OPTIONAL_FIELDS, PAIR_COLUMNS, PAIR_SCORES, SIDES, Row
from opt_prep.base.settings import Settings
from opt_prep.corpus.pair_input import PairInput
from opt_prep.matching.choice import choose, rank_sides
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.presets import resolve, with_files_read
from opt_prep.matching.ranker import check_fits
from opt_prep.matching.rows import build_rows
from opt_prep.review.metrics import (
    LinkTally,
    PassageTally,
    Ranked,
    Rectangle,
    sentence_metrics,
    tally_passages,
)
from opt_prep.review.pairs import (
    NEGATIVE,
    Candidate,
    Evaluation,
    Measures,
    Pairs,
    StoredColumns,
    classes_of,
    over_batches,
)
from opt_prep.runs.documents import MissingTextsError
from opt_prep.runs.job import Job
from opt_prep.runs.results import Results
from opt_prep.runs.shards import RowGroup, Shards
from opt_prep.text.scanned import Scanned

# Settings that agree on these see the same similarities, and so the same pair scores.
COMPARING = ("preset", "cost", "segmenter")
# The options that take several values. Later ones vary faster.
SWEPT = (*COMPARING, "selector", "reg", "eps", "k")
# The options that only some selectors use.
_SELECTORS_USING = {"eps": ("opt",), "reg": ("opt", "ot", "sot")}
# The options that are allowed only with one value of a swept option.
_GOES_WITH = {"encoder": ("cost", "embedding"), "spacy_model": ("segmenter", "spacy")}
_OPTIONS_IN_FILES = ("ignore", "ignore_text", "ranker")
_SHARD_COLUMNS = [
    *PAIR_COLUMNS,
    *PAIR_SCORES,
    *(f"{side}_{name}" for side in SIDES for name in ("indices", "scores", "count", "gold")),
]
_SHARDS_NOTE = (
    "Shards hold only the kept sentences. R@k and P@k count those, or the k with the highest stored scores "
    "for a smaller --k. MRR ranks them by stored score, and is 0 where none of them is labelled."
)


class _MeasuredBatch(NamedTuple):
    rows: pa.RecordBatch
    kinds: pa.Array
    measures: dict[Settings, Measures]


def combine(options: Mapping[str, Any], swept: Mapping[str, Sequence[Any]]) -> list[Settings]:
    """Every combination of the swept values, less those that differ only in what their selector ignores."""
    # The files are read once, since one may be a pipe.
    read = with_files_read(Settings(**{name: options[name] for name in _OPTIONS_IN_FILES}))
    fixed = {**options, **{name: getattr(read, name) for name in _OPTIONS_IN_FILES}}
    combinations = []
    for values in itertools.product(*(swept[name] for name in SWEPT)):
        chosen = fixed | dict(zip(SWEPT, values, strict=True))
        for name, (swept_name, needed_value) in _GOES_WITH.items():
            if needed_value in swept[swept_name] and chosen[swept_name] != needed_value:
                chosen[name] = None
        settings = Settings.from_dict(chosen)
        unused = {name: swept[name][0] for name in _SELECTORS_USING if not matters(name, settings.selector)}
        combinations.append(resolve(replace(settings, **unused)))
    return list(dict.fromkeys(combinations))


def matters(option: str, selector: str) -> bool:
    """Whether this selector uses this option."""
    return option not in _SELECTORS_USING or selector in _SELECTORS_USING[option]


def evaluate_inputs(
    inputs: Sequence[PairInput],
    candidates: Sequence[Settings],
    share: float = 1.0,
    jobs: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> Evaluation:
    """Measure resolved settings on a `share` of the pairs. The inputs are read once, so a pipe will do."""
    groups = [(Job(inputs, members[0]), members) for members in _by_comparison(candidates)]
    first_job, _ = groups[0]

    def measure_batch(batch: PairBatch) -> _MeasuredBatch:
        # A pair that any group rejects is left out of all, so that they can be compared pair by pair.
        measured = [_select_and_measure(job, members, batch) for job, members in groups]
        for other in measured[1:]:
            measured[0].measures.update(other.measures)
        return measured[0]

    def is_sampled(batch: PairBatch, file: int) -> Flags:
        # Pairs are drawn by a hash, so a smaller share keeps a part of what a larger one does.
        keys = (f"{candidates[0].seed} {file} {record}".encode() for record in batch.records)
        return np.array([int(digest([key])[:16], 16) < share * 2**64 for key in keys])

    pairs = Pairs()
    measures = {settings: StoredColumns() for settings in candidates}
    skipped = 0
    keep = is_sampled if share < 1 else None
    for batches, rejected in over_batches(first_job, measure_batch, _joined, jobs, keep):
        skipped += rejected
        for batch in batches:
            pairs.add(batch.rows)
            pairs.add_kinds(batch.kinds)
            for settings, stored in measures.items():
                stored.append(batch.measures[settings])
            if progress:
                progress(len(batch.rows))
    if not pairs.count:
        raise InputError("there are no pairs to evaluate" + ("; raise --sample" if share < 1 else ""))
    notes = [f"Bad rows skipped: {skipped:,}."] if skipped else []
    return Evaluation(pairs, [Candidate(settings, measures[settings]) for settings in candidates], notes)


def evaluate_shards(runs: Sequence[Results], counts: Sequence[Any], split: str | None) -> Evaluation:
    """Make a candidate of each folder and each k in `counts`. Without counts, a folder's own k is used."""
    first_pairs = None
    candidates: list[Candidate] = []
    notes = [_SHARDS_NOTE]
    for run in runs:
        folder = run.shards.store.location
        written = run.shards.settings
        min_score = run.shards.run.min_score
        if min_score is not None:
            notes.append(
                f"{folder} lacks the pairs that score below {min_score}, so what they miss is not counted."
            )
        variants = [_with_smaller_k(written, k, folder) for k in dict.fromkeys(counts or [written.k])]
        pairs, measures = _measure_shards(run.shards, split, variants)
        if first_pairs is None:
            first_pairs = pairs
        elif not np.array_equal(pairs.columns["id"], first_pairs.columns["id"]):
            raise InputError(
                f"{folder} and {candidates[0].shards} hold different pairs; evaluate them one at a time"
            )
        tallies = _tally_stored_matches(run, split, pairs, notes)
        for settings, of_sentences in zip(variants, measures, strict=True):
            candidates.append(Candidate(settings, ChainMap(of_sentences, tallies), folder))  # type: ignore[arg-type]
    assert first_pairs
    return Evaluation(first_pairs, candidates, notes)


def _by_comparison(candidates: Sequence[Settings]) -> list[list[Settings]]:
    """Group the settings that can share one comparison of the sentences."""
    groups: dict[tuple[str, ...], list[Settings]] = {}
    for settings in candidates:
        if settings.ranker:
            check_fits(json.loads(str(settings.ranker)), settings)
        key = tuple(getattr(settings, name) for name in COMPARING)
        groups.setdefault(key, []).append(settings)
    return list(groups.values())


def _select_and_measure(job: Job, members: list[Settings], batch: PairBatch) -> _MeasuredBatch:
    """Measure settings that share one comparison. Scores and rankings are computed once for all k."""

    def scoring_of(settings: Settings) -> tuple[object, ...]:
        return settings.selector, settings.reg, settings.eps

    measures: dict[Settings, Measures] = {}
    with job.engine.compare(batch) as comparison:
        text_read = np.asarray(sum(_sentence_bytes(side) for side in comparison.sides))
        for _, group in itertools.groupby(members, scoring_of):
            same_scoring = list(group)
            scores = job.engine.score(comparison, same_scoring[0])
            rankings = _rankings(comparison, scores, same_scoring[0])
            for settings in same_scoring:
                rows = build_rows(comparison, scores, choose(comparison, scores, settings), job.schema)
                kept = [Ranked.from_lists(rows[f"{side}_indices"]) for side in SIDES]
                text_kept = np.asarray(sum(_bytes_by_list(rows[f"{side}_sentences"]) for side in SIDES))
                measures[settings] = {
                    **_measure_rows(rows, kept, rankings, _cutoffs(settings)),
                    "text_kept": text_kept,
                    "text_read": text_read,
                }
    # Passages and links are the same for all these settings, so the last rows stand for all.
    tallies = _tally_matches(rows, batch, settings.passages, settings.links)
    measures = {member: {**measures[member], **tallies} for member in measures}
    return _MeasuredBatch(rows.select(PAIR_COLUMNS), _kinds_of(batch), measures)


def _joined(parts: Sequence[_MeasuredBatch], order: Ints) -> _MeasuredBatch:
    """Put the parts of a batch end to end, and take their pairs in this order."""
    rows = pa.concat_batches([part.rows for part in parts])
    kinds = pa.concat_arrays([part.kinds for part in parts])
    measures: dict[Settings, Measures] = {}
    for settings, names in parts[0].measures.items():
        of_parts = [part.measures[settings] for part in parts]
        measures[settings] = {
            name: np.concatenate([part[name] for part in of_parts])[order] for name in names
        }
    return _MeasuredBatch(arrays.take(rows, order), arrays.take(kinds, order), measures)


def _rankings(comparison: Comparison, scores: Scores, settings: Settings) -> list[Ranked]:
    """For each side, every document's sentence numbers, best first."""
    rankings = []
    for side, ranked in zip(comparison.sides, rank_sides(comparison, scores, settings), strict=True):
        numbers = side.numbers(ranked.sentences, arrays.owners(ranked.bounds))
        rankings.append(Ranked(numbers, ranked.bounds))
    return rankings


def _sentence_bytes(side: Scanned) -> Ints:
    return _bytes_by_list(arrays.lists(side.all_texts(), side.whole.given.bounds))


def _bytes_by_list(sentences: pa.Array) -> Ints:
    """For each list of sentences, their size in bytes."""
    return np.diff(arrays.offsets_in(sentences.values)[arrays.offsets_in(sentences)])


def _with_smaller_k(written: Settings, k: Any, folder: str) -> Settings:
    settings = replace(written, k=k)
    if k != written.k and written.invert:
        raise UsageError(f"{folder} was written with --invert, so --k cannot cut it further")
    if written.k != "all" and (k == "all" or k > written.k):
        raise UsageError(f"--k is {k}, but {folder} was written with --k {written.k}; evaluate its input")
    return settings


def _measure_shards(
    shards: Shards, split: str | None, variants: list[Settings]
) -> tuple[Pairs, list[StoredColumns]]:
    """The pairs of a folder, and their measures under each of these settings, which differ only in k."""
    shards.require(_SHARD_COLUMNS)

    def measure_group(group: RowGroup) -> tuple[pa.RecordBatch, list[Measures]]:
        rows = group.read(_SHARD_COLUMNS)
        rankings = [_by_stored_score(rows[f"{side}_indices"], rows[f"{side}_scores"]) for side in SIDES]
        by_variant = []
        for settings in variants:
            cutoffs = _cutoffs(settings)
            kept = [ranking.first(k) for ranking, k in zip(rankings, cutoffs, strict=True)]
            by_variant.append(_measure_rows(rows, kept, rankings, cutoffs))
        return rows.select(PAIR_COLUMNS), by_variant

    pairs = Pairs()
    measures = [StoredColumns() for _ in variants]
    for rows, by_variant in ordered_map(measure_group, shards.row_groups(split), None):
        pairs.add(rows)
        for stored, part in zip(measures, by_variant, strict=True):
            stored.append(part)
    if not pairs.count:
        raise InputError(f"{shards.store.location} has no pairs to evaluate")
    return pairs, measures


def _by_stored_score(indices: pa.Array, scores: pa.Array) -> Ranked:
    """Rank the kept sentences. Ties go to the earlier sentence, which is stored first."""
    kept = Ranked.from_lists(indices)
    order = np.lexsort((-arrays.values_of(scores.flatten(), np.float32), arrays.owners(kept.bounds)))
    return Ranked(kept.sentences[order], kept.bounds)


def _tally_stored_matches(run: Results, split: str | None, pairs: Pairs, notes: list[str]) -> Measures:
    """Tally a folder's passages and links. Their labels are in the inputs, which are read again."""
    shards = run.shards
    stored = [
        name for name in OPTIONAL_FIELDS if getattr(shards.settings, name) and name in shards.schema.names
    ]
    if not stored:
        return {}
    tallies = StoredColumns()
    try:
        for rows, batch in run.with_texts(split, [*stored, "source_count", "target_count"]):
            tallies.append(_tally_matches(rows, batch, "passages" in stored, "links" in stored))
            pairs.add_kinds(_kinds_of(batch))
    except (MissingTextsError, PairError) as error:
        notes.append(
            f"The {' and '.join(stored)} are not scored, since their labels are in the inputs: {error}."
        )
        return {}
    return tallies


def _cutoffs(settings: Settings) -> tuple[int | None, int | None]:
    """Each side's k of R@k. There is none when k does not limit what is kept."""
    return (None, None) if settings.invert else settings.counts()


def _measure_rows(
    rows: pa.RecordBatch, kept: Sequence[Ranked], rankings: Sequence[Ranked], cutoffs: Sequence[int | None]
) -> Measures:
    """The scores and sentence metrics of shard rows. `kept`, `rankings` and `cutoffs` are by side."""
    measures = {name: arrays.values_of(rows[name], np.float32) for name in PAIR_SCORES}
    is_not_negative = classes_of(rows["label"]) != NEGATIVE
    for side, kept_of_side, ranking, k in zip(SIDES, kept, rankings, cutoffs, strict=True):
        gold = rows[f"{side}_gold"]
        labelled = Ranked.from_lists(gold).of_pairs(is_not_negative & arrays.validity(gold))
        for name, values in sentence_metrics(labelled, kept_of_side.first(k), ranking, k)._asdict().items():
            measures[f"{side}_{name}"] = values
    source_counts = arrays.values_of(rows["source_count"], np.int32)
    target_counts = arrays.values_of(rows["target_count"], np.int32)
    measures["sentences_kept"] = (kept[0].counts() + kept[1].counts()).astype(np.int32)
    measures["sentences_read"] = source_counts + target_counts
    return measures


def _kinds_of(batch: PairBatch) -> pa.Array:
    return batch.annotations.get("kind", pa.nulls(len(batch), pa.string()))


def _tally_matches(rows: pa.RecordBatch, batch: PairBatch, passages: bool, links: bool) -> Measures:
    """Compare passages and links with their labels. A pair without such labels tallies zeros."""
    tallies: dict[str, np.ndarray] = {}
    if passages:
        tallies |= _tally_passages(rows, batch)
    if links:
        tallies |= _tally_links(rows, batch)
    return tallies


def _tally_passages(rows: pa.RecordBatch, batch: PairBatch) -> Measures:
    tallies = np.zeros((len(rows), len(PassageTally._fields)))
    for pair, (cases, passages) in enumerate(zip(_cases(batch), rows["passages"].to_pylist(), strict=True)):
        if cases is not None:
            tallies[pair] = tally_passages(cases, [_rectangle_of(passage) for passage in passages])
    return dict(zip(PassageTally._fields, tallies.T, strict=True))


def _rectangle_of(passage: Row) -> Rectangle:
    return [(passage[f"{side}_start"], passage[f"{side}_end"]) for side in SIDES]


def _cases(batch: PairBatch) -> list[list[Rectangle] | None]:
    """Each pair's labelled passages. Only a corpus that labels both sides has them."""
    if batch.source.gold_spans is None or batch.target.gold_spans is None:
        return [None] * len(batch)
    cases: list[list[Rectangle] | None] = []
    source_spans = batch.source.gold_spans.to_pylist()
    target_spans = batch.target.gold_spans.to_pylist()
    for in_source, in_target in zip(source_spans, target_spans, strict=True):
        if not in_source:
            # An empty list says that nothing was copied, and None that the pair has no labels.
            cases.append(in_source)
            continue
        spans = zip(in_source, in_target, strict=True)
        cases.append([[(span["start"], span["end"]) for span in both_sides] for both_sides in spans])
    return cases


def _tally_links(rows: pa.RecordBatch, batch: PairBatch) -> Measures:
    tallies = np.zeros((len(rows), len(LinkTally._fields)))
    cells = batch.annotations["gold_links"].to_pylist() if "gold_links" in batch.annotations else ()
    records = rows.select(["links", "source_count", "target_count"]).to_pylist()
    for pair, (cell, row) in enumerate(zip(cells, records, strict=False)):
        if cell in (None, ""):
            continue
        labelled = _gold_links(cell, row["source_count"], row["target_count"])
        linked = {(link["source"], link["target"]) for link in row["links"]}
        tallies[pair] = LinkTally(len(labelled), len(linked), len(labelled & linked))
    return dict(zip(LinkTally._fields, tallies.T, strict=True))


def _gold_links(cell: Any, source_count: int, target_count: int) -> set[tuple[int, int]]:
    """Read a cell of `gold_links`: a list of pairs or of objects, perhaps as JSON or Python text."""
    links = set()
    try:
        listed = json.loads(cell.replace("(", "[").replace(")", "]")) if isinstance(cell, str) else cell
        for link in listed:
            source, target = (link["source"], link["target"]) if isinstance(link, dict) else link
            links.add((source, target))
    except (ValueError, TypeError, KeyError):
        raise PairError(
            "'gold_links' must be a list of pairs of sentence numbers, such as [[0, 2], [1, 3]]"
        ) from None
    for source, target in links:
        if source not in range(source_count) or target not in range(target_count):
            raise PairError(
                f"'gold_links' names the sentences {source!r} and {target!r}, "
                f"but there are {source_count} and {target_count}, numbered from 0"
            )
    return links
