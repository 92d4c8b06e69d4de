"""A finished run as an object that answers questions."""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats
from opt_prep.base.errors import UsageError
from opt_prep.base.options import PathName, Paths, listed, type_checked
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES, Row
from opt_prep.corpus.document import UNREAD, Text, as_text, as_texts
from opt_prep.corpus.extraction.kinds import kind_of
from opt_prep.corpus.pair_input import pairs_of_texts
from opt_prep.corpus.reading import DocumentFolder
from opt_prep.runs import description
from opt_prep.runs.coverage import (
    KINDS,
    MATCHED,
    POSSIBLE,
    Coverage,
    Halves,
    cover,
    ignored_spans,
    read_halves,
)
from opt_prep.runs.shards import Shards, choose_columns, holds_shards
from opt_prep.runs.texts import (
    GROUPS,
    OWN_FILE,
    SHARES_FILE,
    MissingTextsError,
    RowsWithTexts,
    RunDocuments,
    SelectedTexts,
    mined_documents,
    read_table,
    selected_documents,
    skipped_pairs,
    write_table,
)

# The answer for each document of a run, from its passages and its text.

_SOURCE = pa.struct([("id", pa.string()), ("share", pa.float64())])
SHARES = pa.schema([*((kind, pa.float64()) for kind in KINDS), ("sources", pa.list_(_SOURCE))])
_OWN = pa.schema([("own_matched", pa.float32())])
_DOCUMENTS_AT_ONCE, _DIGITS = 128, 6


class Tally(NamedTuple):
    """`SHARES` by document, which are null where its text is missing, and `own_matched` by row."""

    shares: pa.Table
    own_matched: Floats

    @classmethod
    def stored_in(cls, shards: Shards) -> "Tally":
        own = pa.Table.from_batches(read_table(shards.store, OWN_FILE), _OWN).column(0)
        batches = [_with_possible(batch) for batch in read_table(shards.store, SHARES_FILE)]
        return cls(pa.Table.from_batches(batches, SHARES), arrays.values_of(own.combine_chunks(), np.float32))

    def store_in(self, shards: Shards) -> None:
        write_table(
            shards.store,
            OWN_FILE,
            _OWN,
            [pa.RecordBatch.from_arrays([arrays.numbers(self.own_matched)], schema=_OWN)],
        )
        write_table(shards.store, SHARES_FILE, SHARES, self.shares.to_batches())


def _with_possible(shares: pa.RecordBatch) -> pa.RecordBatch:
    """Earlier releases counted every match, so none of theirs is only possible."""
    if POSSIBLE in shares.schema.names:
        return shares
    nothing = arrays.numbers(np.zeros(len(shares)), arrays.validity(shares[MATCHED]))
    return shares.append_column(POSSIBLE, nothing).select(SHARES.names)


class Coverer:
    """Knows every piece of a run, by the document that each of its halves lies in."""

    def __init__(self, shards: Shards, documents: RunDocuments, is_mined: bool) -> None:
        self._settings = shards.settings
        self._documents = documents
        table = documents.table
        self.is_original: Flags = np.array(
            [is_mined and side == "target" for side in table["side"].to_pylist()], np.bool_
        )
        self._hashes = np.array([digits or "" for digits in table["hash"].to_pylist()], "S16")
        self.ranks = np.argsort(self._hashes, kind="stable").argsort()
        self._halves = read_halves(shards, documents.of_rows, self.is_original)
        self._bounds = np.searchsorted(self._halves["document"], np.arange(len(table) + 1))

    def needs_text(self) -> Flags:
        return (np.diff(self._bounds) > 0) | bool(self._settings.ignore_text)

    def halves_of(self, document: int) -> Halves:
        return self._halves[self._bounds[document] : self._bounds[document + 1]]

    def counting_rows(self) -> Flags:
        """By row: whether any of its pieces counts."""
        counts = np.zeros(self._documents.of_rows.shape[1], np.bool_)
        counts[self._halves["row"][self._halves["counts"]]] = True
        return counts | self._are_twins()

    def cover(self, documents: list[tuple[int, Text]]) -> Iterator[tuple[int, Coverage]]:
        """Passes over those that have neither a piece nor ignored text."""
        ignored = ignored_spans([as_text(text) for _, text in documents], self._settings)
        for (number, text), spans in zip(documents, ignored, strict=True):
            halves = self.halves_of(number)
            if len(halves) or len(spans):
                yield number, cover(text, halves, spans, self.is_original, self.ranks)

    def tally(self, texts: Iterable[tuple[int, Text]]) -> Tally:
        """`texts` has each document that `needs_text`, unless it is missing."""
        table = self._documents.table
        of_rows = self._documents.of_rows
        faults = zip(table["skipped"].to_pylist(), table["notes"].to_pylist(), strict=True)
        is_unread = np.array([bool(fault) or UNREAD in notes for fault, notes in faults], np.bool_)
        shares = np.zeros((len(table), len(KINDS)))
        shares[self.needs_text() | is_unread] = np.nan
        unexplained = np.zeros(of_rows.shape)
        sources = [np.empty((0, 3))]

        # It is nearly all Python, which two threads do more slowly than one.
        remaining = iter(texts)
        for documents in iter(lambda: list(itertools.islice(remaining, _DOCUMENTS_AT_ONCE)), []):
            shares[[number for number, _ in documents if not is_unread[number]]] = 0
            for number, coverage in self.cover(documents):
                shares[number] = coverage.shares()
                sources.append(
                    np.reshape([(number, *source) for source in coverage.source_shares()], (-1, 3))
                )
                if not (self.is_original[number] or self.is_original[coverage.halves["other"]].all()):
                    for row, share in coverage.unexplained(self.is_original).items():
                        unexplained[of_rows[:, row] == number, row] = share

        known = ~np.isnan(shares[:, 0])
        own_matched = np.where(known[of_rows].all(axis=0), unexplained.max(axis=0), np.nan)
        # No original explains why two people hand in the very same text.
        own_matched[self._are_twins()] = 1
        own_matched[self.is_original[of_rows].any(axis=0)] = 0
        columns = [arrays.numbers(column.round(_DIGITS), known) for column in shares.T]
        listed = self._listed(np.concatenate(sources), known)
        return Tally(pa.Table.from_arrays([*columns, listed], schema=SHARES), own_matched.astype(np.float32))

    def _are_twins(self) -> Flags:
        sources, targets = self._hashes[self._documents.of_rows]
        return (sources == targets) & (sources != b"")

    def _listed(self, sources: Floats, known: Flags) -> pa.Array:
        """From rows of a document, a source and its share."""
        documents, others = sources[:, :2].astype(np.int64).T
        order = np.lexsort((-self.ranks[others], -sources[:, 2], documents))
        ids = self._documents.table["id"].take(arrays.numbers(others[order])).combine_chunks()
        items = arrays.structs(_SOURCE, ids, arrays.numbers(sources[order, 2].round(_DIGITS)))
        return arrays.lists(items, np.searchsorted(documents[order], np.arange(len(known) + 1)), known)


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
        lines = (self.shards.store.read(description.GROUPS) or b"").splitlines()
        return pa.Table.from_pylist(list(map(json.loads, lines)), GROUPS)

    @functools.cached_property
    def run_documents(self) -> RunDocuments:
        return (
            mined_documents(self.shards, self._moved)
            if self.is_mined
            else selected_documents(self.shards, self._moved)
        )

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
        return self.run_documents.corpus.text(document)

    def page_starts(self, row: int, side: int, name: str | None) -> Sequence[int]:
        """Of a row's document with this id, if that is a PDF."""
        if self.is_mined:
            return (
                self.run_documents.table["page_starts"][int(self.run_documents.of_rows[side, row])].as_py()
                or ()
            )
        for store in self._folders if name and kind_of(name) == "pdf" else ():
            document = store.read(str(name))
            if not document.fault:
                return document.page_starts
        return ()

    @functools.cached_property
    def _folders(self) -> list[DocumentFolder]:
        return [
            DocumentFolder(each, ReadOptions(), confined=True) for each in self.shards.run.document_folders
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
