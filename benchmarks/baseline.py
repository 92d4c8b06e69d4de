"""What a user would write instead: spaCy's sentencizer, SciPy, POT and joblib.

Usage: python -m benchmarks.baseline PAIRS.csv OUT.parquet
"""

import csv
import functools
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
import ot
import pyarrow as pa
import pyarrow.parquet as pq
import spacy
from scipy import sparse

K, EPS, REG, STOP_THRESHOLD = 5, 0.25, 0.5, 1e-4


@functools.cache
def pipeline() -> Any:
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    nlp.max_length = sys.maxsize
    # The default of 10,000 makes the tokenizer split most words again and again.
    nlp.tokenizer.max_cache_size = 1_000_000
    return nlp


def incidence(doc: Any) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """A document's sentences, and the sentence and hash of each content word."""
    lower, stop, punctuation, space, start = doc.to_array(
        ["LOWER", "IS_STOP", "IS_PUNCT", "IS_SPACE", "SENT_START"]
    ).T
    content = (stop | punctuation | space) == 0
    return list(doc.sents), (np.cumsum(start == 1) - 1)[content], lower[content]


def select(label: str, source: str, target: str) -> dict[str, Any]:
    sides = [incidence(pipeline()(text.replace("\x01", " "))) for text in (source, target)]
    vocabulary = np.unique(np.concatenate([words for _, _, words in sides]))
    a, b = (
        sparse.csr_array(
            (np.ones(len(rows)), (rows, vocabulary.searchsorted(words))), (len(found), len(vocabulary))
        ).sign()
        for found, rows, words in sides
    )
    lengths = np.add.outer(*(np.log(np.maximum(side.sum(1), 1)) for side in (a, b)))
    cost = -(a @ b.T).toarray() / np.maximum(lengths, 1)
    height, width = cost.shape
    plan = ot.partial.entropic_partial_wasserstein(
        np.ones(height), np.ones(width), cost, REG, EPS * min(height, width), stopThr=STOP_THRESHOLD
    )
    row: dict[str, Any] = {"label": int(label)}
    for name, (found, _, _), mass in zip(
        ("source", "target"), sides, (plan.sum(1), plan.sum(0)), strict=True
    ):
        row[f"{name}_sentences"] = [found[i].text for i in np.sort(np.argsort(-mass, kind="stable")[:K])]
    return row


def select_many(rows: list[list[str]]) -> list[dict[str, Any]]:
    return [select(*row) for row in rows]


def batches(path: str) -> Iterator[list[list[str]]]:
    csv.field_size_limit(2**31 - 1)
    with open(path, newline="", encoding="utf-8") as stream:
        reader = csv.reader(stream)
        while batch := list(itertools.islice(reader, 64)):
            yield batch


def main(path: str, out: str) -> None:
    # By its module's name, so that each worker imports it once and keeps its pipeline.
    from benchmarks.baseline import select_many as work

    results = joblib.Parallel(n_jobs=-1)(joblib.delayed(work)(batch) for batch in batches(path))
    pq.write_table(pa.Table.from_pylist([row for rows in results for row in rows]), out)


if __name__ == "__main__":
    main(*sys.argv[1:])
