"""The pairs that an index suggests, as files and as an input of `select`."""

import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Floats, Ints
from opt_prep.core.batch import Documents, LoadedPairs, PairBatch
from opt_prep.core.schema import SIDES
from opt_prep.documents.store import Document, as_columns
from opt_prep.formats.chunks import Chunk, Pace, Position
from opt_prep.formats.table import Faults
from opt_prep.mining.catalogue import Catalogue, Shelf
from opt_prep.pairing.batches import sort_out
from opt_prep.pairing.input import PairInput
from opt_prep.storage.buckets import BucketFile

# What `--candidates` writes.
LISTED = pa.schema([("source_id", pa.string()), ("target_id", pa.string()), ("score", pa.float32())])
_USUAL_SENTENCE_BYTES = 128


@dataclass(frozen=True)
class CandidateFile(BucketFile):
    """Bucket 0 counts the pairs, and the sources whose list was cut short. Bucket 1 is an Arrow stream."""

    def store_pairs(
        self, catalogue: Catalogue, sources: Ints, targets: Ints, scores: Floats, cut: int
    ) -> None:
        sizes = (catalogue.sentences[sources] + catalogue.sentences[targets]) * _USUAL_SENTENCE_BYTES
        columns = {"score": arrays.numbers(scores.astype(np.float32)), "size": arrays.numbers(sizes)}
        for side, numbers in zip(SIDES, (sources, targets), strict=True):
            columns[f"{side}_id"] = arrays.strings([catalogue.ids[number] for number in numbers.tolist()])
            columns[f"{side}_hash"], columns[side] = (
                arrays.numbers(catalogue.hashes[numbers]),
                arrays.numbers(numbers),
            )
        pairs, sink = (
            pa.RecordBatch.from_arrays(list(columns.values()), list(columns)),
            pa.BufferOutputStream(),
        )
        with pa.ipc.new_stream(sink, pairs.schema) as writer:
            writer.write_batch(pairs)
        self.write([json.dumps([len(pairs), cut]).encode(), sink.getvalue()])

    def counts(self) -> tuple[int, int]:
        pairs, cut = json.loads(self.read(0))
        return pairs, cut

    def pairs(self) -> pa.RecordBatch:
        return pa.ipc.open_stream(self.read(1)).read_next_batch()


@dataclass
class CandidateInput(PairInput):
    """`shelf` is None when all the shards are there, and the index has been removed."""

    files: Sequence[CandidateFile]
    shelf: Shelf | None
    key: str
    # Where the documents came from, so that no command writes over them.
    given_tables: list[str]
    folder: str
    bounds: Ints = field(init=False)

    def __post_init__(self) -> None:
        self.bounds = arrays.offsets_of([file.counts()[0] for file in self.files])

    def skim(self, start: Position, pace: Pace) -> Iterator[Chunk]:
        for file, first, end in zip(self.files, self.bounds.tolist(), self.bounds[1:].tolist(), strict=False):
            if end > max(first, start.record):
                pairs = file.pairs().slice(max(start.record - first, 0))
                yield Chunk.numbered(end - len(pairs), arrays.values_of(pairs["size"], np.int64), pairs)

    def load(self, chunk: Chunk) -> LoadedPairs:
        assert self.shelf
        pairs, text = chunk.content.slice(chunk.skipped, chunk.count), functools.cache(self.shelf.text)
        documents = [list(map(text, pairs[side].to_pylist())) for side in SIDES]
        return as_pairs(pairs, documents, chunk.records, self.split or "train", Faults())

    def fingerprint(self) -> str:
        return self.key

    def size(self) -> int:
        return int(self.bounds[-1])

    def tables(self) -> list[str]:
        return self.given_tables

    def document_folders(self) -> list[str]:
        return [self.folder]

    def place(self, record: int) -> str:
        file = int(np.searchsorted(self.bounds, record, "right")) - 1
        pairs = self.files[file].pairs().slice(record - self.bounds[file], 1)
        return " against ".join(pairs[f"{side}_id"][0].as_py() for side in SIDES)


def pair_ids(pairs: pa.RecordBatch) -> list[str]:
    return list(map("{}:{}".format, pairs["source_id"].to_pylist(), pairs["target_id"].to_pylist()))


def as_pairs(
    pairs: pa.RecordBatch, documents: Sequence[Sequence[Document]], records: Ints, split: str, faults: Faults
) -> LoadedPairs:
    """Candidates with each side's documents."""
    texts, lists = zip(*map(as_columns, documents), strict=True)
    source, target = (Documents(own, pairs[f"{side}_id"]) for own, side in zip(texts, SIDES, strict=True))
    batch = PairBatch(
        records, arrays.strings(pair_ids(pairs)), pa.nulls(len(pairs), pa.int64()), source, target, split
    )
    return sort_out(batch, faults, lists)
