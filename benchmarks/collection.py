"""Any number of different documents with the statistics of PAN's, and copies planted among them.

A document takes the length of one of PAN's. Each of its words follows the one before as it does somewhere in
PAN, or one time in five is drawn afresh. So documents share many phrases by chance.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.workloads import data_folder

_FRESH_SHARE, _BATCH = 0.2, 1000
# Every so many documents, one takes a paragraph from an earlier one. Every second of those is reworded.
_PLANTED_EVERY, _PLANTED_WORDS, _REWORDED_SHARE = 20, 80, 0.25


def planted(count: int) -> dict[int, int]:
    """The documents that copy, each with the one that it copies from."""
    rng = np.random.default_rng(1)
    return {
        each: int(rng.integers(each // _PLANTED_EVERY)) * _PLANTED_EVERY + 1
        for each in range(_PLANTED_EVERY, count, _PLANTED_EVERY)
    }


def documents(count: int) -> Iterator[list[str]]:
    paths = sorted((data_folder() / "pan13" / "train").glob("s*/*.txt"))
    texts = [re.findall(r"[^\s\x00-\x1f]+", path.read_text("utf-8")) for path in paths]
    lengths = np.array([len(text) for text in texts if len(text) > 2 * _PLANTED_WORDS])
    numbers: dict[str, int] = {}
    stream = np.array([numbers.setdefault(word, len(numbers)) for text in texts for word in text])
    words, order, rng = np.array(list(numbers), object), np.argsort(stream[:-1]), np.random.default_rng(0)
    firsts = np.searchsorted(stream[order], np.arange(len(words) + 1))
    copies, paragraphs = planted(count), {}
    for start in range(0, count, _BATCH):
        sizes = rng.choice(lengths, min(_BATCH, count - start))
        # Many short chains side by side, set end to end.
        chains = np.empty((250, sizes.sum() // 250 + 1), np.int64)
        current = rng.choice(stream, chains.shape[1])
        for row in chains:
            place = firsts[current] + (rng.random(len(row)) * (firsts[current + 1] - firsts[current])).astype(
                int
            )
            following = stream[order[np.minimum(place, len(order) - 1)] + 1]
            row[:] = current = np.where(
                rng.random(len(row)) < _FRESH_SHARE, rng.choice(stream, len(row)), following
            )
        batch = np.split(chains.T.ravel(), np.cumsum(sizes))[:-1]
        for number, own in enumerate(batch, start):
            middle = len(own) // 2
            if number % _PLANTED_EVERY == 1:
                paragraphs[number] = own[middle : middle + _PLANTED_WORDS].copy()
            if number in copies:
                replaced = rng.random(_PLANTED_WORDS) < _REWORDED_SHARE * (number // _PLANTED_EVERY % 2)
                own[middle : middle + _PLANTED_WORDS] = np.where(
                    replaced, rng.choice(stream, _PLANTED_WORDS), paragraphs[copies[number]]
                )
        yield [" ".join(words[own]) for own in batch]


if __name__ == "__main__":
    path, written = Path(sys.argv[2]), 0
    with pq.ParquetWriter(
        path.with_suffix(".draft"), pa.schema({"id": pa.string(), "text": pa.string()})
    ) as writer:
        for batch in documents(int(sys.argv[1])):
            writer.write_table(
                pa.table({"id": list(map(str, range(written, written + len(batch)))), "text": batch})
            )
            written += len(batch)
    path.with_suffix(".draft").rename(path)
