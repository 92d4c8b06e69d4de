"""The whole documents behind the rows of `mine`. Each is checked against the hash that it had then."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Flags
from opt_prep.core.batch import PairBatch
from opt_prep.core.errors import InputError
from opt_prep.core.options import PathName
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import SIDES
from opt_prep.documents.collection import DocumentCollection
from opt_prep.documents.folder import DocumentFiles
from opt_prep.documents.store import Document
from opt_prep.documents.table import open_documents
from opt_prep.formats.table import Faults
from opt_prep.mining.candidates import CandidateFile, as_pairs, pair_ids
from opt_prep.mining.catalogue import Catalogue
from opt_prep.mining.index import KeptIndex, is_index
from opt_prep.mining.segments import text_hash
from opt_prep.shards import layout
from opt_prep.shards.description import Origin, RunDescription
from opt_prep.shards.inventory import read_run
from opt_prep.shards.originals import KEY, InputPairs, Originals, OriginalsError, TextsOf
from opt_prep.shards.reading import read_shards
from opt_prep.storage.folder import FolderStore

# Gives a document by its id or its hash, or raises `InputError` or `KeyError`.
_Finder = Callable[[str, int], Document]
_BATCH_ROWS = 128


def open_originals(folder: PathName, moved: Sequence[str] = ()) -> Originals:
    """For any folder of shards."""
    run = read_run(FolderStore(folder))
    if run.origin and run.origin.mined_in is not None:
        return MinedPairs(folder, run, run.origin, moved)
    return InputPairs(folder, run, moved)


def documents_beside_rows(
    folder: PathName, moved: Sequence[str], split: str | None, columns: list[str], wanted: Flags
) -> Iterator[tuple[int, dict[str, Any], list[Any] | str]]:
    """Each wanted row with its place, and with its two documents or else why they are missing."""
    done = 0
    try:
        for rows, texts_of in open_originals(folder, moved).lazily(split, columns):
            for row in np.flatnonzero(wanted[done : done + len(rows)]).tolist():
                yield done + row, rows.slice(row, 1).to_pylist()[0], texts_of(row)
            done += len(rows)
    except OriginalsError as error:
        places = itertools.count()
        for rows in read_shards(folder, split, columns=columns):
            for cells, place in zip(rows.to_pylist(), places, strict=False):
                if place >= done and wanted[place]:
                    yield place, cells, str(error)


def candidate_files(store: FolderStore) -> list[CandidateFile]:
    names = (name for name in store.entries(layout.MINING) if name.endswith(".candidates"))
    return [CandidateFile(store, name) for name in sorted(names, key=lambda name: (len(name), name))]


class MinedPairs(Originals):
    def __init__(self, folder: PathName, run: RunDescription, origin: Origin, moved: Sequence[str]) -> None:
        super().__init__(folder, run)
        reading = ReadOptions.from_dict(run.reading | {"on_error": "skip"})
        self._finders = [_by_hash(each, reading) for each in moved]
        for index in origin.paths["indexes"]:
            with contextlib.suppress(InputError):
                self._finders.append(_in_index(index))
        for table in origin.paths["tables"]:
            with contextlib.suppress(InputError):
                self._finders.append(_by_id(open_documents(table, reading).get))
        self._finders.append(_by_id(DocumentFiles(origin.mined_in or "", reading).get))

    def beside_rows(
        self, split: str | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[tuple[pa.RecordBatch, PairBatch]]:
        for rows, pairs in self.beside_candidates(split, columns):
            documents = [[self.document(*each) for each in named] for named in named_sides(pairs)]
            for batch in as_pairs(pairs, documents, np.arange(len(rows)), "train", Faults()).batches:
                yield rows.slice(batch.records[0], len(batch)), batch

    def lazily(self, split: str | None, columns: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, TextsOf]]:
        """A document that has changed costs only its own pairs."""

        def texts(sides: list[list[tuple[str, int]]], row: int) -> list[Any] | str:
            try:
                found = [self.document(*named[row]) for named in sides]
            except OriginalsError as error:
                return str(error)
            return [
                each.decode() if isinstance(each, bytes) else list(map(bytes.decode, each)) for each in found
            ]

        for rows, pairs in self.beside_candidates(split, columns):
            yield rows, functools.partial(texts, named_sides(pairs))

    def beside_candidates(
        self, split: str | None, columns: Sequence[str] | None
    ) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]:
        """The rows, each with the candidate that it was."""
        store = FolderStore(self._folder)
        tables = (file.pairs() for file in candidate_files(store))
        candidates = ((name, table, row) for table in tables for row, name in enumerate(pair_ids(table)))
        for rows in read_shards(
            self._folder, split, columns=columns and [*KEY, *columns], batch_size=_BATCH_ROWS
        ):
            found = []
            for wanted in rows["id"].to_pylist():
                if (match := next((each for each in candidates if each[0] == wanted), None)) is None:
                    raise OriginalsError(f"{store.locate(layout.MINING)} does not list the pair {wanted}")
                found.append(match[1].slice(match[2], 1))
            yield rows, pa.concat_batches(found)

    def document(self, name: str, key: int) -> Document:
        cause = "is no longer where it was"
        for find in self._finders:
            with contextlib.suppress(InputError, KeyError):
                if text_hash(found := find(name, key)) == key:
                    return found
                cause = "has changed since"
        raise OriginalsError(f"{name}, from which {self._folder} was mined, {cause}")


def named_sides(pairs: pa.RecordBatch) -> list[list[tuple[str, int]]]:
    """Each side's documents by id and hash."""
    return [
        list(zip(pairs[f"{side}_id"].to_pylist(), pairs[f"{side}_hash"].to_pylist(), strict=True))
        for side in SIDES
    ]


def _by_id(get: Callable[[str], Document]) -> _Finder:
    return lambda name, key: get(name)


def _in_index(location: str) -> _Finder:
    index = KeptIndex(location)
    catalogue = Catalogue(index.segments(index.additions()))
    numbers = {key: number for number, key in enumerate(catalogue.hashes.tolist())}
    return lambda name, key: catalogue.shelf.text(numbers[key])


def _by_hash(location: str, reading: ReadOptions) -> _Finder:
    """Moved files have other ids, so all are read to learn which is which."""
    if is_index(location):
        return _in_index(location)
    documents, names = DocumentCollection([location], reading), {}
    for name in documents.names():
        with contextlib.suppress(InputError):
            names[text_hash(documents.get(name))] = name
    get = functools.lru_cache(_BATCH_ROWS)(documents.get)
    return lambda name, key: get(names[key])
