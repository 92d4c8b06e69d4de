"""A finished run as an object that answers questions."""

import contextlib
import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.annotations import type_checked
from opt_prep.core.arrays import Flags
from opt_prep.core.errors import InputError, UsageError
from opt_prep.core.options import PathName, Paths, listed
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import SIDES, Row
from opt_prep.documents.document import Text, as_texts
from opt_prep.documents.extraction.kinds import kind_of
from opt_prep.documents.store import UNREAD, DocumentStore
from opt_prep.pairing.batches import pairs_of_texts
from opt_prep.results.record import GROUPS, SHARES_FILE
from opt_prep.results.run_documents import RunDocuments, mined_documents, selected_documents, skipped_pairs
from opt_prep.results.tally import SHARES, Coverer, Tally
from opt_prep.results.texts import MinedTexts, MissingTextsError, RowsWithTexts, SelectedTexts
from opt_prep.shards import layout
from opt_prep.shards.columns import choose_columns
from opt_prep.shards.reading import Shards, holds_shards

OWN_MATCHED = "own_matched"
_BATCH_ROWS = 128
_DESCRIBING = ["id", "lang", "length"]
_NO_TEXT, _NO_PASSAGES = "has moved or changed since the run", "was compared without --passages"


class Results:
    """What a run found. `pairs`, `documents` and `groups` are the public interface."""

    def __init__(self, shards: Shards, moved: Sequence[str] = ()) -> None:
        self.shards, self._moved = shards, moved
        self.is_mined = bool(shards.run.origin and shards.run.origin.mined_in is not None)

    def pairs(self, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows of the shards. `source_document` and `target_document` are rows of `documents()`.

        Those of `mine` also have `own_matched`.
        """
        added = {f"{side}_document": pa.int64() for side in SIDES}
        if self.is_mined and "passages" in self.shards.schema.names:
            added[OWN_MATCHED] = pa.float32()
        stored = self.shards.schema.names
        wanted = choose_columns(pa.unify_schemas([self.shards.schema, pa.schema(added)]), columns).names
        own = choose_columns(self.shards.schema, [name for name in wanted if name in stored] or None)
        table = pa.Table.from_batches(self.shards.batches(columns=own.names), own)
        for name in (name for name in wanted if name not in stored):
            values = (
                self.tally.own_matched
                if name == OWN_MATCHED
                else self.run_documents.of_rows[[*added].index(name)]
            )
            table = table.append_column(name, arrays.numbers(values, ~np.isnan(values)))
        return table.select(wanted)

    def documents(self) -> pa.Table:
        """One row for each document that was read, matched or not: how much of it matches, and what."""
        table = self.run_documents.table
        shares = self.tally.shares
        notes = table["notes"].to_pylist()
        why_unknown = _NO_TEXT if "passages" in self.shards.schema.names else _NO_PASSAGES
        outcomes = zip(notes, table["skipped"].to_pylist(), shares["matched"].to_pylist(), strict=True)
        for of_document, fault, matched in outcomes:
            if fault:
                of_document.append(fault)
            elif matched is None and UNREAD not in of_document:
                of_document.append(why_unknown)
        for source, target, reason in skipped_pairs(self.shards) if self.is_mined else ():
            for document, other in ((source, target), (target, source)):
                notes[document].append(f"was not compared with {table['id'][other]}: {reason}")
        columns = [*table.select(_DESCRIBING).columns, *shares.columns, pa.array(notes, table["notes"].type)]
        return pa.table(columns, [*_DESCRIBING, *shares.column_names, "notes"])

    def groups(self) -> pa.Table:
        """The documents of `mine` that are equal or that hold one text, by `kind`, `text` and `documents`."""
        lines = (self.shards.store.read(layout.GROUPS) or b"").splitlines()
        return pa.Table.from_pylist(list(map(json.loads, lines)), GROUPS)

    @functools.cached_property
    def run_documents(self) -> RunDocuments:
        return mined_documents(self.shards) if self.is_mined else selected_documents(self.shards, self._moved)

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
        if self.shards.store.exists(SHARES_FILE):
            return Tally.stored_in(self.shards)
        if "passages" in self.shards.schema.names:
            return self.coverer.tally(self.texts(self.coverer.needs_text()))
        nothing = [pa.nulls(len(self.run_documents.table), field.type) for field in SHARES]
        return Tally(pa.table(nothing, schema=SHARES), np.full(self.run_documents.of_rows.shape[1], np.nan))

    def texts(self, wanted: Flags) -> Iterator[tuple[int, Text]]:
        """Those of these documents that can be found, each with its number."""
        if self.is_mined:
            for number in np.flatnonzero(wanted).tolist():
                with contextlib.suppress(MissingTextsError):
                    yield number, self.text_of(number)
            return
        wanted, first = wanted.copy(), 0
        with contextlib.suppress(MissingTextsError):
            for rows, batch in self.with_texts(None, ["id"]):
                sides = zip(self.run_documents.of_rows[:, first:], (batch.source, batch.target), strict=True)
                for number, text in (
                    each for own, side in sides for each in zip(own, as_texts(side.text), strict=False)
                ):
                    if wanted[number]:
                        wanted[number] = False
                        yield int(number), text
                first += len(rows)

    def text_of(self, document: int) -> Text:
        """Of a mined document, by its number. Raises `MissingTextsError`."""
        table = self.run_documents.table
        return self._mined_texts.text(table["id"][document].as_py(), table["hash"][document].as_py())

    def page_starts(self, row: int, side: int, name: str | None) -> Sequence[int]:
        """Of a row's document with this id, if that is a PDF."""
        if self.is_mined:
            return (
                self.run_documents.table["page_starts"][int(self.run_documents.of_rows[side, row])].as_py()
                or ()
            )
        for store in self._folders if name and kind_of(name) == "pdf" else ():
            with contextlib.suppress(InputError):
                return store.read(str(name)).page_starts
        return ()

    @functools.cached_property
    def _folders(self) -> list[DocumentStore]:
        return [
            DocumentStore((), ReadOptions(), each, confined=True) for each in self.shards.run.document_folders
        ]

    def with_texts(self, split: str | None = None, columns: Sequence[str] | None = None) -> RowsWithTexts:
        """All rows in batches, each with the pairs that gave it. Raises `MissingTextsError`, now or later."""
        if self.is_mined:
            return self._mined_with_texts(split, columns)
        return self.selected_texts.beside_rows(split, columns)

    def chosen_with_texts(
        self, split: str | None, columns: Sequence[str], chosen: Flags
    ) -> Iterator[tuple[int, Row, list[Any] | str]]:
        """Each chosen row with its place, and with its two documents or else why they are missing."""
        places, cause = iter(np.flatnonzero(chosen).tolist()), ""
        pairs = iter(()) if self.is_mined else self._selected_pairs(split, chosen)
        first = 0
        for rows in self.shards.batches(split, columns):
            for row in rows.filter(arrays.numbers(chosen[first : first + len(rows)])).to_pylist():
                place = next(places)
                try:
                    # A mined document that has changed costs only its own pairs.
                    texts = self._mined_pair(place) if self.is_mined else next(pairs, cause)
                except MissingTextsError as error:
                    texts = cause = str(error)
                yield place, row, texts
            first += len(rows)

    def _selected_pairs(self, split: str | None, chosen: Flags) -> Iterator[list[Any]]:
        first = 0
        for rows, batch in self.with_texts(split, ["id"]):
            for row in np.flatnonzero(chosen[first : first + len(rows)]).tolist():
                yield [side.text[row].as_py() for side in (batch.source, batch.target)]
            first += len(rows)

    @functools.cached_property
    def selected_texts(self) -> SelectedTexts:
        return SelectedTexts(self.shards, self._moved)

    @functools.cached_property
    def _mined_texts(self) -> MinedTexts:
        return MinedTexts(self.shards, self._moved)

    def _mined_pair(self, place: int) -> list[Any]:
        texts = map(self.text_of, self.run_documents.of_rows[:, place].tolist())
        return [each.decode() if isinstance(each, bytes) else list(map(bytes.decode, each)) for each in texts]

    def _mined_with_texts(self, split: str | None, columns: Sequence[str] | None) -> RowsWithTexts:
        table, first = self.run_documents.table, 0
        for rows in self.shards.batches(split, columns, _BATCH_ROWS):
            numbers = self.run_documents.of_rows[:, first : first + len(rows)]
            ids = [table["id"].take(own).combine_chunks() for own in numbers]
            texts = [list(map(self.text_of, own)) for own in numbers.tolist()]
            for batch in pairs_of_texts(ids, texts, np.arange(len(rows))).batches:
                yield rows.slice(batch.records[0], len(batch)), batch
            first += len(rows)


@type_checked()
def open_results(folder: PathName, *, inputs: Paths = ()) -> Results:
    """Open the folder of a finished run of `mine` or `select`. `inputs` says where its inputs are now."""
    return Results(Shards(folder), listed(inputs))


def results_among(inputs: Sequence[str]) -> list[Results]:
    """The inputs of a command that takes pairs or shards, if they are shards."""
    if 0 < len(folders := list(filter(holds_shards, inputs))) < len(inputs):
        raise UsageError(f"{folders[0]} holds shards, which cannot be read together with other inputs")
    return list(map(open_results, folders))
