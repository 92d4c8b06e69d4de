"""A finished run as tables: its pairs, its documents with the shares of them that match, and its groups."""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags
from opt_prep.base.errors import UsageError
from opt_prep.base.options import PathName, Paths, listed, type_checked
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES, Row
from opt_prep.corpus.document import UNREAD, Text, as_texts
from opt_prep.corpus.extraction.kinds import kind_of
from opt_prep.corpus.pair_input import pairs_of_texts
from opt_prep.corpus.reading import DocumentFolder
from opt_prep.runs import description
from opt_prep.runs.coverage import (
    MATCHED,
)
from opt_prep.runs.documents import (
    GROUPS,
    SHARES_FILE,
    MissingTextsError,
    RunDocuments,
    mined_documents,
    skipped_pairs,
)
from opt_prep.runs.shards import Shards, choose_columns, holds_shards
from opt_prep.runs.tally import OWN_MATCHED, SHARES, Coverer, Tally
from opt_prep.runs.texts import MinedTexts, RowsWithTexts, SelectedTexts, selected_documents

_BATCH_ROWS = 128
_DESCRIBING_COLUMNS = ["id", "lang", "length"]
_NO_TEXT = "has moved or changed since the run"
_NO_PASSAGES = "was compared without --passages"


class Results:
    """What a run found. `pairs`, `documents` and `groups` are the public interface."""

    def __init__(self, shards: Shards, moved: Sequence[str] = ()) -> None:
        self.shards = shards
        self._moved = moved
        self.is_mined = bool(shards.run.origin and shards.run.origin.mined_in is not None)

    def pairs(self, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows of the shards. `source_document` and `target_document` are rows of `documents()`.

        Those of `mine` also have `own_matched`.
        """
        stored = self.shards.schema
        added = {f"{side}_document": pa.int64() for side in SIDES}
        if self.is_mined and self._has_passages:
            added[OWN_MATCHED] = pa.float32()
        wanted = choose_columns(pa.unify_schemas([stored, pa.schema(added)]), columns).names
        to_read = choose_columns(stored, [name for name in wanted if name in stored.names] or None)
        table = pa.Table.from_batches(self.shards.batches(columns=to_read.names), to_read)
        for name in wanted:
            if name not in stored.names:
                table = table.append_column(name, self._added_column(name))
        return table.select(wanted)

    def documents(self) -> pa.Table:
        """One row for each document that was read, matched or not: how much of it matches, and what."""
        table = self.run_documents.table
        shares = self.tally.shares
        notes = table["notes"].to_pylist()
        why_unknown = _NO_TEXT if self._has_passages else _NO_PASSAGES
        outcomes = zip(notes, table["skipped"].to_pylist(), shares[MATCHED].to_pylist(), strict=True)
        for notes_of_document, fault, matched in outcomes:
            if fault:
                notes_of_document.append(fault)
            elif matched is None and UNREAD not in notes_of_document:
                notes_of_document.append(why_unknown)
        if self.is_mined:
            for source, target, reason in skipped_pairs(self.shards):
                notes[source].append(f"was not compared with {table['id'][target]}: {reason}")
                notes[target].append(f"was not compared with {table['id'][source]}: {reason}")
        columns = [*table.select(_DESCRIBING_COLUMNS).columns, *shares.columns]
        columns.append(pa.array(notes, table["notes"].type))
        return pa.table(columns, [*_DESCRIBING_COLUMNS, *shares.column_names, "notes"])

    def groups(self) -> pa.Table:
        """The documents of `mine` that are equal or that hold one text, by `kind`, `text` and `documents`."""
        lines = (self.shards.store.read(description.GROUPS) or b"").splitlines()
        return pa.Table.from_pylist(list(map(json.loads, lines)), GROUPS)

    @functools.cached_property
    def run_documents(self) -> RunDocuments:
        if self.is_mined:
            return mined_documents(self.shards, MinedTexts(self.shards, self._moved).read)
        return selected_documents(self.shards, self._moved)

    def has_originals(self) -> bool:
        """Whether documents were compared both with each other and with some that are known to be first."""
        if not (self.is_mined and self.shards.store.exists(SHARES_FILE)):
            return False
        return {"both", "target"} <= set(self.run_documents.table["side"].to_pylist())

    @functools.cached_property
    def coverer(self) -> Coverer:
        return Coverer(self.shards, self.run_documents, self.is_mined)

    @functools.cached_property
    def tally(self) -> Tally:
        """The shares that `mine` has stored, or else those worked out from the texts now."""
        if self.shards.store.exists(SHARES_FILE):
            return Tally.stored_in(self.shards)
        if self._has_passages:
            return self.coverer.tally(self.texts(self.coverer.needs_text()))
        unknown = [pa.nulls(len(self.run_documents.table), column.type) for column in SHARES]
        rows = self.run_documents.of_rows.shape[1]
        return Tally(pa.table(unknown, schema=SHARES), np.full(rows, np.nan))

    def texts(self, wanted: Flags) -> Iterator[tuple[int, Text]]:
        """Yields those of the wanted documents that can be found, each with its number."""
        if self.is_mined:
            for number in np.flatnonzero(wanted).tolist():
                with contextlib.suppress(MissingTextsError):
                    yield number, self.text_of(number)
        else:
            with contextlib.suppress(MissingTextsError):
                yield from self._texts_in_inputs(wanted)

    def text_of(self, document: int) -> Text:
        """Returns the text of a mined document, by its number. Raises `MissingTextsError`."""
        return self.run_documents.corpus.text(document)

    def page_starts(self, row: int, side: int, name: str | None) -> Sequence[int]:
        """Returns where the pages of a row's document start, if it is a PDF. `name` is its id."""
        if self.is_mined:
            document = int(self.run_documents.of_rows[side, row])
            return self.run_documents.table["page_starts"][document].as_py() or ()
        if name and kind_of(name) == "pdf":
            for folder in self._folders:
                pdf = folder.read(name)
                if not pdf.fault:
                    return pdf.page_starts
        return ()

    def with_texts(self, split: str | None = None, columns: Sequence[str] | None = None) -> RowsWithTexts:
        """Returns all rows in batches, each with its pairs. Raises `MissingTextsError`, now or later."""
        if self.is_mined:
            return self._mined_with_texts(split, columns)
        return self.selected_texts.beside_rows(split, columns)

    def chosen_with_texts(
        self, split: str | None, columns: Sequence[str], chosen: Flags
    ) -> Iterator[tuple[int, Row, list[Any] | str]]:
        """Yields each chosen row with its place, and with its two documents or else why they are missing."""
        places = iter(np.flatnonzero(chosen).tolist())
        pairs = self._mined_pairs(chosen) if self.is_mined else self._selected_pairs(split, chosen)
        first = 0
        for rows in self.shards.batches(split, columns):
            is_chosen = chosen[first : first + len(rows)]
            for row in rows.filter(arrays.numbers(is_chosen)).to_pylist():
                yield next(places), row, next(pairs, "")
            first += len(rows)

    @functools.cached_property
    def selected_texts(self) -> SelectedTexts:
        return SelectedTexts(self.shards, self._moved)

    @property
    def _has_passages(self) -> bool:
        return "passages" in self.shards.schema.names

    @functools.cached_property
    def _folders(self) -> list[DocumentFolder]:
        paths = self.shards.run.document_folders
        return [DocumentFolder(path, ReadOptions(), confined=True) for path in paths]

    def _added_column(self, name: str) -> pa.Array:
        if name == OWN_MATCHED:
            return arrays.numbers(self.tally.own_matched, ~np.isnan(self.tally.own_matched))
        side = SIDES.index(name.removesuffix("_document"))
        return arrays.numbers(self.run_documents.of_rows[side])

    def _texts_in_inputs(self, wanted: Flags) -> Iterator[tuple[int, Text]]:
        """Reads the inputs of `select` again, and yields each wanted document where it first occurs."""
        is_awaited = wanted.copy()
        first = 0
        for rows, batch in self.with_texts(None, ["id"]):
            numbers_by_side = self.run_documents.of_rows[:, first : first + len(rows)].tolist()
            for numbers, side in zip(numbers_by_side, (batch.source, batch.target), strict=True):
                for number, text in zip(numbers, as_texts(side.text), strict=False):
                    if is_awaited[number]:
                        is_awaited[number] = False
                        yield number, text
            first += len(rows)

    def _selected_pairs(self, split: str | None, chosen: Flags) -> Iterator[list[Any] | str]:
        """The inputs of `select` are read in order, so a fault in them costs all later pairs."""
        first = 0
        try:
            for rows, batch in self.with_texts(split, ["id"]):
                for row in np.flatnonzero(chosen[first : first + len(rows)]).tolist():
                    yield [batch.source.text[row].as_py(), batch.target.text[row].as_py()]
                first += len(rows)
        except MissingTextsError as error:
            yield from itertools.repeat(str(error))

    def _mined_pairs(self, chosen: Flags) -> Iterator[list[Any] | str]:
        """A mined document that has changed costs only its own pairs."""
        for row in np.flatnonzero(chosen).tolist():
            try:
                documents = self.run_documents.of_rows[:, row].tolist()
                yield [_decoded(self.text_of(document)) for document in documents]
            except MissingTextsError as error:
                yield str(error)

    def _mined_with_texts(self, split: str | None, columns: Sequence[str] | None) -> RowsWithTexts:
        all_ids = self.run_documents.table["id"]
        first = 0
        for rows in self.shards.batches(split, columns, _BATCH_ROWS):
            numbers_by_side = self.run_documents.of_rows[:, first : first + len(rows)]
            ids = [all_ids.take(numbers).combine_chunks() for numbers in numbers_by_side]
            texts = [list(map(self.text_of, numbers)) for numbers in numbers_by_side.tolist()]
            for batch in pairs_of_texts(ids, texts, np.arange(len(rows))).batches:
                yield rows.slice(batch.records[0], len(batch)), batch
            first += len(rows)


@type_checked()
def open_results(folder: PathName, *, inputs: Paths = ()) -> Results:
    """Open the folder of a finished run of `mine` or `select`. `inputs` says where its inputs are now."""
    return Results(Shards(folder), listed(inputs))


def results_among(inputs: Sequence[str]) -> list[Results]:
    """Opens the inputs of a command that takes pairs or shards. Returns nothing if they are not shards."""
    folders = list(filter(holds_shards, inputs))
    if 0 < len(folders) < len(inputs):
        raise UsageError(f"{folders[0]} holds shards, which cannot be read together with other inputs")
    return list(map(open_results, folders))


def _decoded(text: Text) -> str | list[str]:
    return text.decode() if isinstance(text, bytes) else [sentence.decode() for sentence in text]
