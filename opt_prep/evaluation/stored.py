"""Measure shards that are already written."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from opt_prep.core.errors import InputError, PairError, UsageError
from opt_prep.core.schema import OPTIONAL_FIELDS, SIDES
from opt_prep.core.settings import Settings
from opt_prep.evaluation.matches import kinds_of, measure_matches
from opt_prep.evaluation.measures import (
    PAIR_COLUMNS,
    PAIR_SCORES,
    Candidate,
    Evaluation,
    Measures,
    concatenate,
    cutoff,
    measure,
)
from opt_prep.shards.inventory import read_run
from opt_prep.shards.layout import RUN
from opt_prep.shards.reading import open_shards, read_shards
from opt_prep.storage.folder import FolderStore

_COLUMNS = [
    *PAIR_COLUMNS,
    *PAIR_SCORES,
    *(f"{side}_{name}" for side in SIDES for name in ("indices", "scores", "count", "gold")),
]
_NOTE = (
    "Shards hold only the kept sentences. R@k and P@k count those, or the k with the highest stored scores "
    "for a smaller --k. MRR ranks them by stored score, and is 0 where none of them is labelled."
)


def holds_shards(path: str) -> bool:
    """Whether `select` wrote this folder, or began to."""
    return ("://" in path or os.path.isdir(path)) and FolderStore(path).read(RUN) is not None


def evaluate_shards(
    folders: Sequence[str], counts: Sequence[Any] = (), split: str | None = None
) -> Evaluation:
    """One candidate for each folder and each k in `counts`; without any, at the folder's own k."""
    tables, candidates, notes = [], [], [_NOTE]
    for folder in folders:
        written = open_shards(folder).settings
        if (least := read_run(FolderStore(folder)).min_score) is not None:
            notes.append(
                f"{folder} lacks the pairs that score below {least}, so what they miss is not counted."
            )
        cuts = [_cut(written, k, folder) for k in dict.fromkeys(counts or [written.k])]
        pairs, parts = [], []
        for rows in read_shards(folder, split, columns=_COLUMNS):
            pairs.append(rows.select(PAIR_COLUMNS))
            parts.append(_measure_cuts(rows, cuts))
        if not pairs:
            raise InputError(f"{folder} has no pairs to evaluate")
        tables.append(pa.Table.from_batches(pairs))
        if not tables[-1]["id"].equals(tables[0]["id"]):
            raise InputError(f"{folder} and {folders[0]} hold different pairs; evaluate them one at a time")
        matches, kinds = _measure_matches(folder, written, split, notes)
        tables[-1] = tables[-1].append_column("kind", kinds) if kinds else tables[-1]
        by_cut = zip(cuts, zip(*parts, strict=True), strict=True)
        candidates += [Candidate(settings, concatenate(own) | matches, folder) for settings, own in by_cut]
    return Evaluation(tables[0], candidates, notes)


def _measure_matches(
    folder: str, settings: Settings, split: str | None, notes: list[str]
) -> tuple[Measures, pa.ChunkedArray | None]:
    """The labels of passages and links are not in the shards, so the inputs are read again."""
    written = read_run(FolderStore(folder)).columns
    asked = [name for name in OPTIONAL_FIELDS if getattr(settings, name) and name in (written or [name])]
    if not asked:
        return {}, None
    from opt_prep.corpus.originals import open_originals
    from opt_prep.shards.originals import OriginalsError

    parts, kinds = [], []
    try:
        for rows, batch in open_originals(folder).beside_rows(
            split, [*asked, "source_count", "target_count"]
        ):
            parts.append(measure_matches(rows, batch, "passages" in asked, "links" in asked))
            kinds.append(kinds_of(batch))
    except (OriginalsError, PairError) as error:
        notes.append(
            f"The {' and '.join(asked)} are not scored, since their labels are in the inputs: {error}."
        )
        return {}, None
    return concatenate(parts), pa.chunked_array(kinds)


def _cut(written: Settings, k: Any, folder: str) -> Settings:
    settings = replace(written, k=k)
    if k != written.k and written.invert:
        raise UsageError(f"{folder} was written with --invert, so --k cannot cut it further")
    if written.k != "all" and (k == "all" or k > written.k):
        raise UsageError(f"--k is {k}, but {folder} was written with --k {written.k}; evaluate its input")
    return settings


def _measure_cuts(rows: pa.RecordBatch, cuts: list[Settings]) -> list[Measures]:
    rankings = [
        list(map(_by_score, rows[f"{side}_indices"].to_pylist(), rows[f"{side}_scores"].to_pylist()))
        for side in SIDES
    ]
    return [
        measure(
            rows,
            [[ranking[:k] for ranking in side] for side, k in zip(rankings, ks, strict=True)],
            rankings,
            ks,
        )
        for ks in map(cutoff, cuts)
    ]


def _by_score(indices: list[int], scores: list[float]) -> list[int]:
    return [index for _, index in sorted(zip((-score for score in scores), indices, strict=True))]
