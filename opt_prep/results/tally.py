"""The answer for each document of a run, from its passages and its text."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Floats
from opt_prep.documents.document import Text, as_text
from opt_prep.documents.store import UNREAD
from opt_prep.results.coverage import KINDS, MATCHED, POSSIBLE, Coverage, cover
from opt_prep.results.halves import Halves, read_halves
from opt_prep.results.marks import ignored_spans
from opt_prep.results.record import OWN_FILE, SHARES_FILE, read_table, write_table
from opt_prep.results.run_documents import RunDocuments
from opt_prep.shards.reading import Shards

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
