"""How well a hierarchical model's sentence scores find the labelled sentences."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import fmean

from opt_prep.core.schema import SIDES
from opt_prep.evaluation.metrics import precision_at_k, recall_at_k, reciprocal_rank
from opt_prep.training.data.pairs import Pair
from opt_prep.training.data.splits import Split
from opt_prep.training.matcher import Batch, Matcher

MODEL_RANKINGS = ("attention", "cosine")
METRICS: dict[str, Callable[[list[int], list[int]], float]] = {
    "mrr": reciprocal_rank,
    **{f"recall_at_{k}": partial(recall_at_k, k=k) for k in (1, 5, 10)},
    **{f"precision_at_{k}": partial(precision_at_k, k=k) for k in (1, 5, 10)},
}


def sentence_metrics(
    matcher: Matcher, split: Split, batch_size: int
) -> dict[str, dict[str, dict[str, float]]]:
    """By ranking and side: each metric's mean over the `pairs` that have labelled sentences on that side."""
    measured = defaultdict(list)
    labelled = (matcher.shorten(pair) for pair in split.pairs() if any(side.gold for side in pair))
    while pairs := list(itertools.islice(labelled, batch_size)):
        outputs = matcher.outputs(matcher.encode(pairs), batch_size, score_sentences=True)
        for pair, output in zip(pairs, outputs, strict=True):
            for name, side, ranking, gold in _rankings(pair, output):
                measured[name, side].append([metric(ranking, gold) for metric in METRICS.values()])
    results: dict[str, dict[str, dict[str, float]]] = {}
    for (name, side), rows in measured.items():
        means = dict(zip(METRICS, map(fmean, zip(*rows, strict=True)), strict=True))
        results.setdefault(name, {})[side] = {**means, "pairs": len(rows)}
    return results


def _rankings(pair: Pair, output: Batch) -> Iterator[tuple[str, str, list[int], list[int]]]:
    for side, document in zip(SIDES, pair, strict=True):
        if document.gold:
            scores = {
                name: output[f"{side}_{name}"][: len(document.indices)].tolist() for name in MODEL_RANKINGS
            }
            for name, values in {**scores, "selector": document.scores}.items():
                positions = replace(document, scores=values).best_first()
                yield name, side, [document.indices[position] for position in positions], document.gold
