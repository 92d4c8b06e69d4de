"""Select under many settings in one pass over the inputs."""

import functools
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.batch import PairBatch
from opt_prep.core.errors import InputError
from opt_prep.core.schema import PAIR_COLUMNS, SIDES
from opt_prep.core.settings import Settings
from opt_prep.core.threads import ordered_map
from opt_prep.evaluation.columns import StoredColumns
from opt_prep.evaluation.matches import kinds_of, measure_matches
from opt_prep.evaluation.measures import Candidate, Evaluation, Measures, Ranked, concatenate, cutoff, measure
from opt_prep.evaluation.pairs import Pairs
from opt_prep.evaluation.sampling import sample
from opt_prep.execution.job import Job, Unit
from opt_prep.formats.chunks import Chunk
from opt_prep.matching.choice import choose, rank_sides
from opt_prep.matching.comparison import Comparison, Scores
from opt_prep.matching.engine import in_parts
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


class _Part(NamedTuple):
    """What some pairs gave under the settings that share one comparison."""

    records: np.ndarray
    pairs: pa.RecordBatch
    measures: dict[Settings, Measures]


@dataclass(frozen=True)
class _Alike:
    job: Job
    members: list[Settings]

    def measure(self, batch: PairBatch) -> _Part:
        with self.job.engine.compare(batch) as comparison:
            return self._measure(comparison)

    def _measure(self, comparison: Comparison) -> _Part:
        """Scores and rankings are computed once for all k."""
        measures: dict[Settings, Measures] = {}
        batch = comparison.batch
        text_read = sum(_sentence_bytes(side) for side in comparison.sides)
        for _, run in itertools.groupby(self.members, lambda each: (each.selector, each.reg, each.eps)):
            alike = list(run)
            scores = self.job.engine.score(comparison, alike[0])
            rankings = _rankings(comparison, scores, alike[0])
            for settings in alike:
                rows = build_rows(comparison, scores, choose(comparison, scores, settings), self.job.schema)
                kept = [Ranked.from_lists(rows[f"{side}_indices"]) for side in SIDES]
                text_kept = sum(_bytes_by_list(rows[f"{side}_sentences"]) for side in SIDES)
                measures[settings] = measure(rows, kept, rankings, cutoff(settings))
                measures[settings] |= {"text_kept": np.asarray(text_kept), "text_read": np.asarray(text_read)}
        matches = measure_matches(rows, batch, settings.passages, settings.links)
        pairs = rows.select(PAIR_COLUMNS).append_column("kind", kinds_of(batch))
        return _Part(batch.records, pairs, {each: own | matches for each, own in measures.items()})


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
    for settings in candidates:
        if settings.ranker:
            check_fits(json.loads(str(settings.ranker)), settings)
    groups = [_Alike(Job(inputs, each[0]), each) for each in members.values()]
    work = functools.partial(_measure_chunk, groups, share, candidates[0].seed)
    pairs, measures, skipped = Pairs(), {each: StoredColumns() for each in candidates}, 0
    for part, rejected in ordered_map(work, groups[0].job.chunks(jobs), jobs):
        skipped += rejected
        if part:
            pairs.add(part.pairs)
            pairs.add_kinds(part.pairs["kind"])
            for settings, stored in measures.items():
                stored.append(part.measures[settings])
            if progress:
                progress(len(part.records))
    if not pairs.count:
        raise InputError("there are no pairs to evaluate" + ("; raise --sample" if share < 1 else ""))
    return Evaluation(
        pairs,
        [Candidate(each, measures[each]) for each in candidates],
        [f"Bad rows skipped: {skipped:,}."] if skipped else [],
    )


def _measure_chunk(
    groups: list[_Alike], share: float, seed: int, item: tuple[Unit, Chunk]
) -> tuple[_Part | None, int]:
    """A pair that any group rejects is left out of all, so that candidates can be compared pair by pair."""
    unit, chunk = item
    loaded = sample(groups[0].job.inputs[unit.file].load_what_fits(chunk), unit.file, share, seed)
    outcomes = [in_parts(group.measure, loaded) for group in groups]
    for _, rejects in outcomes:
        groups[0].job.check_rejects(unit, rejects)
    rejected = {reject.record: reject for _, rejects in outcomes for reject in rejects}
    groups[0].job.log_rejects(unit, rejected.values())
    if not all(parts for parts, _ in outcomes):
        return None, len(rejected)
    measures: dict[Settings, Measures] = {}
    for group, (parts, _) in zip(groups, outcomes, strict=True):
        records = np.concatenate([part.records for part in parts])
        valid = ~np.isin(records, list(rejected))
        for settings in group.members:
            whole = concatenate([part.measures[settings] for part in parts])
            measures[settings] = {name: values[valid] for name, values in whole.items()}
    pairs = pa.concat_batches([part.pairs for part in parts]).filter(arrays.numbers(valid))
    return _Part(records[valid], pairs, measures) if valid.any() else None, len(rejected)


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
