"""The way back from a run's rows to the whole texts of its documents, and to the files that it read.

The texts are read again from the inputs: for `select` in step with the rows, and for `mine` by each
document's id and hash.

Modules with kernels are imported late, so that reading results need not load Numba.
"""

import contextlib
import functools
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.batch import Documents, PairBatch
from opt_prep.base.errors import InputError
from opt_prep.base.options import PathName
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES
from opt_prep.corpus.corpus import Corpus
from opt_prep.corpus.discovery import open_inputs
from opt_prep.corpus.document import Document, Text, as_text, as_texts
from opt_prep.corpus.listing import open_corpus
from opt_prep.corpus.pair_files import bundled
from opt_prep.corpus.pair_input import PairInput
from opt_prep.corpus.reading import DocumentFolder, outermost
from opt_prep.files import locations
from opt_prep.files.content import FileContent
from opt_prep.runs.description import RunDescription
from opt_prep.runs.documents import (
    DOCUMENTS_FILE,
    ID_COLUMNS,
    SIDE_IDS,
    MissingTextsError,
    RunDocuments,
    read_table,
    require_ids,
)
from opt_prep.runs.shards import Shards

# Batches of rows, each with the pairs that gave them.
RowsWithTexts = Iterator[tuple[pa.RecordBatch, PairBatch]]

_REMEMBERED_TEXTS = 128
_ALL_RECORDS = 2**62
_log = logging.getLogger(__name__)


def selected_documents(shards: Shards, moved: Iterable[str]) -> RunDocuments:
    """For a run of `select`, where a document is an id with a text, or only an id if the inputs are gone."""
    require_ids(shards)
    try:
        return _number_pairs(_described_pairs(shards, list(moved)))
    except MissingTextsError as error:
        return _number_pairs(_pairs_of_ids(shards, note=str(error)))


class SelectedTexts:
    """The inputs of a run of `select`, opened again. `moved` names them in place of those it recorded."""

    def __init__(self, shards: Shards, moved: Sequence[str]) -> None:
        self._shards = shards
        run = shards.run
        folder = shards.store.location
        require_ids(shards)
        if not moved and run.origin is None:
            raise MissingTextsError(f"{folder} does not record where its inputs are")
        try:
            self.inputs = _open_again(run, moved)
            fingerprints_now = [pair_input.fingerprint() for pair_input in self.inputs]
        except InputError as error:
            raise MissingTextsError(f"the inputs of {folder} cannot be read again ({error})") from None
        if fingerprints_now == [recorded.fingerprint for recorded in run.inputs]:
            return
        if not moved:
            raise MissingTextsError(f"the inputs of {folder} have changed since it was written")
        if run.origin:
            _log.warning(
                "these inputs may differ from those of %s; if a text does, its offsets are wrong", folder
            )

    def beside_rows(self, split: str | None, columns: Sequence[str] | None) -> RowsWithTexts:
        """Walks through the rows and the inputs in step, and passes over the pairs that gave no row."""
        pairs = self._input_pairs(split)
        for rows in self._shards.batches(split, columns and [*ID_COLUMNS, *columns]):
            row_ids = zip(*(rows[name].to_pylist() for name in ID_COLUMNS), strict=True)
            pairs_of_rows = (self._advance_to(ids, pairs) for ids in row_ids)
            first = 0
            for _, group in itertools.groupby(pairs_of_rows, lambda pair: id(pair.batch)):
                of_one_batch = list(group)
                positions = np.array([pair.position for pair in of_one_batch])
                yield rows.slice(first, len(positions)), of_one_batch[0].batch.take(positions)
                first += len(positions)

    def _input_pairs(self, split: str | None) -> Iterator["_InputPair"]:
        from opt_prep.corpus.fingerprints import document_ids

        for pair_input in self.inputs:
            if split not in (None, pair_input.split or "train"):
                continue
            for chunk in pair_input.chunks(_ALL_RECORDS):
                for batch in pair_input.load_what_fits(chunk).batches:
                    columns = [batch.ids, document_ids(batch.source), document_ids(batch.target)]
                    for position, ids in enumerate(zip(*(ids.to_pylist() for ids in columns), strict=True)):
                        yield _InputPair(ids, batch, position)

    def _advance_to(self, ids: tuple[str, ...], pairs: Iterator["_InputPair"]) -> "_InputPair":
        for pair in pairs:
            if pair.ids == ids:
                return pair
        folder = self._shards.store.location
        raise MissingTextsError(f"the inputs of {folder} no longer hold the pair {ids[0]}")


def input_paths(shards: Shards, suspect: PathName) -> Iterator[str]:
    """The run's inputs that the existing file `suspect` could be, for `refuse_to_replace`."""
    run = shards.run
    yield from run.tables or ()
    if _is_moved_input(run, os.fspath(suspect)):
        yield os.fspath(suspect)
    id_columns = [name for name in SIDE_IDS if name in shards.schema.names]
    if shards.store.exists(DOCUMENTS_FILE):
        batches = read_table(shards.store, DOCUMENTS_FILE, ["id"])
    elif run.document_folders and id_columns:
        batches = shards.batches(columns=id_columns)
    else:
        return
    for batch in batches:
        names = {name for column in batch.columns for name in column.to_pylist()}
        for folder, name in itertools.product(run.document_folders, names):
            yield outermost(os.path.join(folder, name))


class _InputPair(NamedTuple):
    """A pair of the inputs, with the ids that its row has, and its position in its batch."""

    ids: tuple[str, ...]
    batch: PairBatch
    position: int


class MinedTexts:
    """Reads the texts of a run of `mine`. A text counts as found only if it has the hash that it had then."""

    def __init__(self, shards: Shards, moved: Sequence[str]) -> None:
        """`moved` names further places in which to look."""
        assert shards.run.origin
        self._shards = shards
        self._origin = shards.run.origin
        self._moved = moved
        self._find = functools.lru_cache(_REMEMBERED_TEXTS)(self._search)

    def read(self, number: int, document: Document) -> Document:
        """Raises `MissingTextsError`."""
        return document._replace(text=self._find(document.id, tuple(document.hash)))

    def _search(self, name: str, known_hash: tuple[int, ...]) -> Text:
        """The first release recorded only the first half of a hash, and none for a skipped document."""
        folder = self._shards.store.location
        if not known_hash:
            raise MissingTextsError(f"{name} was skipped when {folder} was mined")
        cause = "is no longer where it was"
        for document in self._possible_texts(name, known_hash[0]):
            if document.fault:
                continue
            if _hash_of(document.text)[: len(known_hash)] == known_hash:
                return document.text
            cause = "has changed since"
        raise MissingTextsError(f"{name}, from which {folder} was mined, {cause}")

    def _possible_texts(self, name: str, first_half: int) -> Iterator[Document]:
        for corpus, name_by_hash in self._moved_corpora:
            with contextlib.suppress(InputError):
                yield from corpus.versions(name_by_hash.get(first_half, name))
        for corpus in self._recorded_corpora:
            with contextlib.suppress(InputError):
                yield from corpus.versions(name)
        yield self._files.read(name)

    @functools.cached_property
    def _reading(self) -> ReadOptions:
        return ReadOptions.from_dict(self._shards.run.reading | {"on_error": "skip"})

    @functools.cached_property
    def _moved_corpora(self) -> list[tuple[Corpus, dict[int, str]]]:
        """Moved files have other ids, so all are read to learn which id has which first half of a hash."""
        corpora = []
        for location in self._moved:
            corpus = open_corpus([location], self._reading)
            name_by_hash = {}
            for number in range(len(corpus)):
                with contextlib.suppress(InputError):
                    document = corpus.read(number)
                    if not document.fault:
                        name_by_hash[_hash_of(document.text)[0]] = document.id
            corpora.append((corpus, name_by_hash))
        return corpora

    @functools.cached_property
    def _recorded_corpora(self) -> list[Corpus]:
        """Those of the run's indexes and tables that are still there."""
        corpora = []
        for location in (*self._origin.paths["indexes"], *self._origin.paths["tables"]):
            with contextlib.suppress(InputError):
                corpora.append(open_corpus([location], self._reading))
        return corpora

    @functools.cached_property
    def _files(self) -> DocumentFolder:
        return DocumentFolder(self._origin.mined_in or "", self._reading)


def _hash_of(text: Text) -> tuple[int, ...]:
    from opt_prep.corpus.fingerprints import fingerprints

    data = as_text(text)
    return tuple(fingerprints(arrays.read_only(data), np.array([0, len(data)]))[0].tolist())


def _open_again(run: RunDescription, moved: Sequence[str]) -> list[PairInput]:
    paths = run.origin.paths if run.origin else {}
    reading = ReadOptions.from_dict(run.reading | paths | {"dataset": None, "keep": (), "on_error": "skip"})
    # Only the documents that the rows name are passed on, and the run was allowed to read those.
    reading = replace(reading, allow_paths=locations.ANYWHERE)
    opened = open_inputs(moved or (run.origin.inputs if run.origin else ()), reading)
    # Earlier releases gave each file its own units.
    opened = opened if len(opened) == len(run.inputs) else bundled(opened)
    if len(opened) != len(run.inputs):
        raise InputError(f"they are {len(opened):,} and were {len(run.inputs):,}")
    for pair_input, recorded in zip(opened, run.inputs, strict=True):
        # The pairs' ids are made from these.
        pair_input.name = recorded.name
        pair_input.split = recorded.split
    return opened


def _is_moved_input(run: RunDescription, suspect: str) -> bool:
    """Where the recorded paths are gone or were never recorded, the content or the name must tell."""
    if run.tables is None:
        lost = [recorded.name for recorded in run.inputs] + [str(run.reading.get("docs"))]
    else:
        lost = [path for path in run.tables if not os.path.exists(path)]
    if os.path.basename(suspect) in map(os.path.basename, lost):
        return True
    known = [recorded.fingerprint for recorded in run.inputs]
    return os.path.isfile(suspect) and FileContent(suspect).fingerprint() in known


def _described_pairs(shards: Shards, moved: Sequence[str]) -> Iterator[Sequence[Document]]:
    lang = shards.settings.lang
    for rows, batch in SelectedTexts(shards, moved).beside_rows(None, ["id"]):
        sources = _describe(rows["source_id"], batch.source, lang)
        targets = _describe(rows["target_id"], batch.target, lang)
        yield from zip(sources, targets, strict=True)


def _describe(ids: pa.Array, documents: Documents, lang: str) -> Iterator[Document]:
    from opt_prep.corpus.fingerprints import fingerprints
    from opt_prep.text.detection import AUTO, UNDETERMINED, detect_languages

    hashes = fingerprints(*documents.content()).tolist()
    languages = detect_languages(documents.text) if lang == AUTO else [lang] * len(ids)
    for position, (name, text) in enumerate(zip(ids.to_pylist(), as_texts(documents.text), strict=True)):
        yield Document(
            name,
            hash=tuple(hashes[position]),
            lang=languages[position] or UNDETERMINED,
            length=len(as_text(text).decode()),
        )


def _pairs_of_ids(shards: Shards, note: str) -> Iterator[Sequence[Document]]:
    for batch in shards.batches(columns=SIDE_IDS):
        for row in batch.to_pylist():
            yield [Document(row[column], hash=(), notes=[note]) for column in SIDE_IDS]


def _number_pairs(pairs: Iterable[Sequence[Document]]) -> RunDocuments:
    """Documents with one id and one hash are one document."""
    number_of: dict[tuple[str, Sequence[int]], int] = {}
    documents: list[Document] = []
    numbers = []
    for pair in pairs:
        for side, document in zip(SIDES, pair, strict=True):
            number = number_of.setdefault((document.id, document.hash), len(documents))
            if number == len(documents):
                documents.append(document._replace(side=side))
            elif documents[number].side not in (side, "both"):
                documents[number] = documents[number]._replace(side="both")
            numbers.append(number)
    corpus = Corpus()
    for document in documents:
        corpus.add(document, _refuse_single_text)
    return RunDocuments(corpus, np.array(numbers, np.int64).reshape(-1, 2).T, len(corpus))


def _refuse_single_text(number: int, document: Document) -> Document:
    raise MissingTextsError(f"the text of {document.id} can be read only together with its pair")
