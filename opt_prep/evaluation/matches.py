"""Passages and links against their labels: each pair's tallies, and the metrics that follow from them."""

import json
import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Flags, Floats
from opt_prep.core.batch import PairBatch
from opt_prep.core.errors import PairError
from opt_prep.core.schema import SIDES
from opt_prep.evaluation.measures import AllMeasures, Measures
from opt_prep.evaluation.metrics import Groups, Statistic, ratio_of
from opt_prep.evaluation.pairs import Pairs

# A start and an end in the source, and in the target.
Rectangle = Sequence[tuple[int, int]]

PASSAGE_METRICS = ("plagdet", "passage_precision", "passage_recall", "granularity")
LINK_METRICS = ("link_precision", "link_recall", "link_f1")
_PASSAGE_TALLIES = ("cases", "cases_covered", "detections", "detections_covered", "cases_met", "meetings")
_LINK_TALLIES = ("links_labelled", "links_found", "links_right")


def measure_matches(rows: pa.RecordBatch, batch: PairBatch, passages: bool, links: bool) -> Measures:
    """A pair without such labels tallies nothing."""
    measures: Measures = {}
    if passages:
        tallies = np.zeros((len(rows), len(_PASSAGE_TALLIES)))
        for pair, (cases, found) in enumerate(zip(_cases(batch), rows["passages"].to_pylist(), strict=True)):
            if cases is not None:
                detections = [
                    [(each[f"{side}_start"], each[f"{side}_end"]) for side in SIDES] for each in found
                ]
                tallies[pair] = tally_passages(cases, detections)
        measures |= dict(zip(_PASSAGE_TALLIES, tallies.T, strict=True))
    if links:
        tallies = np.zeros((len(rows), len(_LINK_TALLIES)))
        cells = batch.annotations["gold_links"].to_pylist() if "gold_links" in batch.annotations else ()
        for pair, (cell, row) in enumerate(
            zip(cells, rows.select(["links", "source_count", "target_count"]).to_pylist(), strict=False)
        ):
            if cell not in (None, ""):
                labelled = _gold_links(cell, row["source_count"], row["target_count"])
                found = {(link["source"], link["target"]) for link in row["links"]}
                tallies[pair] = len(labelled), len(found), len(labelled & found)
        measures |= dict(zip(_LINK_TALLIES, tallies.T, strict=True))
    return measures


def kinds_of(batch: PairBatch) -> pa.Array:
    return batch.annotations.get("kind", pa.nulls(len(batch), pa.string()))


def tally_passages(cases: Sequence[Rectangle], detections: Sequence[Rectangle]) -> tuple[float, ...]:
    """One pair's part in PAN's measures (Potthast et al. 2010)."""
    meeting = [sum(_meet(case, each) for each in detections) for case in cases]
    return (
        len(cases),
        sum(_covered(case, detections) for case in cases),
        len(detections),
        sum(_covered(each, cases) for each in detections),
        sum(map(bool, meeting)),
        sum(meeting),
    )


def match_statistics(measures: AllMeasures, pairs: Pairs, groups: Groups) -> dict[str, Statistic]:
    """A metric of one kind of pair is named as in `plagdet/summary-obfuscation`."""
    found: dict[str, Statistic] = {}
    if "cases" in measures and measures["cases"].any():
        found |= _of_passages(measures, np.ones(pairs.count, np.bool_), groups, "")
        for kind, own in pairs.of_kinds():
            found |= _of_passages(measures, own, groups, f"/{kind}") if measures["cases"][own].any() else {}
    if "links_labelled" in measures and measures["links_labelled"].any():
        labelled, linked, right = (groups.sums(measures[name]) for name in _LINK_TALLIES)
        ratios = ratio_of(right, linked), ratio_of(right, labelled), ratio_of(2 * right, linked + labelled)
        found |= dict(zip(LINK_METRICS, ratios, strict=True))
    return found


def _of_passages(measures: AllMeasures, counted: Flags, groups: Groups, suffix: str) -> dict[str, Statistic]:
    precision, recall, granularity = (
        ratio_of(measures[above] * counted, measures[below] * counted, groups)
        for above, below in (
            ("detections_covered", "detections"),
            ("cases_covered", "cases"),
            ("meetings", "cases_met"),
        )
    )

    def plagdet(weights: Floats) -> float:
        if (recalled := recall(weights)) == 0:
            return 0.0
        precise = precision(weights)
        return 2 * precise * recalled / (precise + recalled) / math.log2(1 + granularity(weights))

    statistics = plagdet, precision, recall, granularity
    return {name + suffix: each for name, each in zip(PASSAGE_METRICS, statistics, strict=True)}


def _cases(batch: PairBatch) -> list[list[Rectangle] | None]:
    """Only a corpus that labels both sides has cases."""
    if batch.source.gold_spans is None or batch.target.gold_spans is None:
        return [None] * len(batch)
    return [
        ours and [[(span["start"], span["end"]) for span in case] for case in zip(ours, theirs, strict=True)]
        for ours, theirs in zip(
            batch.source.gold_spans.to_pylist(), batch.target.gold_spans.to_pylist(), strict=True
        )
    ]


def _meet(first: Rectangle, second: Rectangle) -> bool:
    return all(
        ours[0] < theirs[1] and theirs[0] < ours[1] for ours, theirs in zip(first, second, strict=True)
    )


def _covered(rectangle: Rectangle, others: Sequence[Rectangle]) -> float:
    """The share of its characters, on both sides, that lie in the others that meet it."""
    meeting, count = [other for other in others if _meet(rectangle, other)], 0
    for side, (position, limit) in enumerate(rectangle):
        for start, end in sorted(other[side] for other in meeting):
            count += max(min(end, limit) - max(start, position), 0)
            position = max(position, end)
    return count / max(sum(end - start for start, end in rectangle), 1)


def _gold_links(cell: object, height: int, width: int) -> set[tuple[int, int]]:
    try:
        listed = json.loads(cell.replace("(", "[").replace(")", "]")) if isinstance(cell, str) else cell
        pairs = [(each["source"], each["target"]) if isinstance(each, dict) else each for each in listed]  # type: ignore[union-attr]
        links = {(source, target) for source, target in pairs}
    except (ValueError, TypeError, KeyError):
        raise PairError(
            "'gold_links' must be a list of pairs of sentence numbers, such as [[0, 2], [1, 3]]"
        ) from None
    for source, target in links:
        if source not in range(height) or target not in range(width):
            raise PairError(
                f"'gold_links' names the sentences {source!r} and {target!r}, "
                f"but there are {height} and {width}, numbered from 0"
            )
    return links
