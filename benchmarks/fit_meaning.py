"""Fits the weights of `matching/passages/rewrites.py`, by logistic regression on labelled pairs."""

import csv
import itertools
from collections.abc import Iterator

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.rewrites import KINDS, planted_questions, rows_of
from benchmarks.workloads import data_folder
from opt_prep.base import arrays
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.corpus.discovery import open_inputs
from opt_prep.corpus.pair_input import pairs_of_texts
from opt_prep.corpus.reading import read_document
from opt_prep.matching.passages import rewrites
from opt_prep.matching.passages.finder import PassageFinder
from opt_prep.runs.job import checked_batches
from opt_prep.text.pair_languages import by_languages, scan_pairs
from opt_prep.text.scanner import scanner_for


def _pair(source: str, target: str, cases: list) -> dict:
    return {"source": source, "target": target, "cases": cases}


def _with_nearest(rows: list[dict], sources: list[tuple[str, int, int]], others: int) -> Iterator[dict]:
    """Each rewrite against its original, and against the other originals that are most like that."""
    originals = list(dict.fromkeys(row["original"] for row in rows))
    vectors = TfidfVectorizer(stop_words="english").fit_transform(originals)
    for row, (source, start, end) in zip(rows, sources, strict=True):
        yield _pair(source, row["original"], [[start, end, 0, 10**9]])
        likeness = (vectors @ vectors[originals.index(row["original"])].T).toarray()[:, 0]
        yield from (_pair(source, originals[each], []) for each in np.argsort(-likeness)[1 : others + 1])


def labelled_sets() -> Iterator[tuple[str, float, float, list[dict]]]:
    """Each with the weights of its true and its false runs. Words find the true ones of those with 0."""
    for kind, weight in (("gpt4", 3), ("essays", 2), ("translated", 3)):
        yield f"planted-{kind}", weight, 2 * weight + 6 * (kind == "essays"), rows_of(f"planted-{kind}")
    for kind in KINDS:
        rows, weight = rows_of(f"rewrites-{kind}"), {"gpt4": 3, "maths": 0.5}.get(kind, 1)
        yield kind, weight, 1, list(_with_nearest(rows, [(row["rewritten"], 0, 10**9) for row in rows], 5))
    yield (
        "questions",
        0.5,
        1,
        list(_with_nearest(rows_of("rewrites-maths")[::2], planted_questions()[::2], 3)),
    )
    later = {row["text"]["en"][0]: " ".join(row["text"]["en"][8:18]) for row in rows_of("news-parallel")}
    halves = (
        (row["rewritten"], own)
        for row in rows_of("rewrites-translated")
        for first, own in later.items()
        if row["original"].startswith(first)
    )
    yield "other half", 0, 3, [_pair(*each, []) for each in halves if each[1]]
    folder = data_folder() / "short-answers"
    rows = [
        row for row in csv.DictReader((folder / "pairs.csv").read_text().splitlines()) if row["label"] == "0"
    ]
    honest = [
        [read_document(str(folder / row[f"{side}_path"])) for side in ("source", "target")] for row in rows
    ]
    yield "honest", 0, 12, [_pair(*each, []) for each in honest]
    yield (
        "classmates",
        0,
        1.5,
        [_pair(a[0], b[0], []) for a, b in itertools.combinations(honest, 2) if a[1] == b[1]],
    )
    pan = []
    for batch in checked_batches(open_inputs([data_folder() / "pan13" / "train"], ReadOptions()), None):
        columns = (
            each.to_pylist() for side in (batch.source, batch.target) for each in (side.text, side.gold_spans)
        )
        for source, own, target, other in list(zip(*columns, strict=True))[::8]:
            pan.append(
                _pair(source, target, [[*a.values(), *b.values()] for a, b in zip(own, other, strict=True)])
            )
    yield "pan", 0, 4, pan


def examples(pairs: list[dict], tier: str) -> Iterator[tuple[bool, np.ndarray, bool]]:
    """For each run: whether its pair is in two languages, its evidence, and whether it is true."""
    settings, ids = Settings(meaning=tier), [arrays.repeated("", len(pairs))] * 2
    texts = [[pair[side].encode() for pair in pairs] for side in ("source", "target")]
    for batch in by_languages(pairs_of_texts(ids, texts, np.arange(len(pairs))).batches[0], for_meaning=True):
        sides = scan_pairs(batch, "auto", lambda language: scanner_for(settings, language))
        meaning, met = PassageFinder(settings).meaning(batch, sides), set()
        runs = rewrites.cheap_runs(meaning, np.arange(len(batch)))
        runs = rewrites.encoded_runs(meaning, runs) if tier == "full" else runs
        source, target = (side.all_spans() for side in sides)
        for pair, (top, bottom, left, right), evidence, *_ in zip(
            *runs.chosen(np.argsort(-runs.features[:, 0])), strict=True
        ):
            edges = source.starts[top], source.ends[bottom - 1], target.starts[left], target.ends[right - 1]
            cases = [
                (pair, *case)
                for case in pairs[batch.records[pair]]["cases"]
                if edges[0] < case[1] and case[0] < edges[1]
            ]
            true = {case for case in cases if edges[2] < case[4] and case[3] < edges[3]}
            # Only a case's best run teaches. The others are its crumbs.
            if not cases or true - met:
                yield meaning.is_translated, evidence, bool(true)
            met |= true


def fit(tier: str, sets: list[tuple[str, float, float, list[dict]]]) -> tuple[tuple[float, ...], ...]:
    rows = [
        (*each, true if each[2] else false)
        for _, true, false, pairs in sets
        for each in examples(pairs, tier)
    ]
    found = []
    for is_translated in (False, True):
        evidence, labels, weights = map(
            np.array, zip(*(row[1:] for row in rows if row[0] == is_translated), strict=True)
        )
        scales, constant = evidence.std(axis=0), rewrites.RunWeights._fields.index("constant")
        scales[scales == 0] = np.inf
        model = LogisticRegression(C=0.1, max_iter=1000).fit(evidence / scales, labels, weights)
        own = model.coef_[0] / scales
        own[constant] = model.intercept_[0]
        found.append(rewrites.RunWeights(*own.round(2).tolist()))
    return tuple(found)


if __name__ == "__main__":
    labelled = list(labelled_sets())
    rewrites.CHEAP_WEIGHTS = fit("fast", labelled)
    print("CHEAP_WEIGHTS =", rewrites.CHEAP_WEIGHTS)
    print("FULL_WEIGHTS =", fit("full", labelled))
