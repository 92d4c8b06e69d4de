"""How much of each document of a run matches, from the coverage of all its documents."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats
from opt_prep.base.resources import available_cores, in_groups, ordered_map
from opt_prep.corpus.document import UNREAD, Text, as_text
from opt_prep.runs.coverage import (
    KINDS,
    MATCHED,
    POSSIBLE,
    Coverage,
    Halves,
    attributed_spans,
    cover,
    ignored_spans,
    read_halves,
)
from opt_prep.runs.documents import (
    OWN_FILE,
    SHARES_FILE,
    RunDocuments,
    read_table,
    write_table,
)
from opt_prep.runs.shards import Shards

OWN_MATCHED = "own_matched"
_SOURCE = pa.struct([("id", pa.string()), ("share", pa.float64())])
SHARES = pa.schema([*((kind, pa.float64()) for kind in KINDS), ("sources", pa.list_(_SOURCE))])
_OWN_SHARES = pa.schema([(OWN_MATCHED, pa.float32())])
# The share of a document that goes to one other.
_SOURCE_SHARE = np.dtype([("document", np.int64), ("source", np.int64), ("share", np.float64)])
_DIGITS = 6
_BYTES_AT_ONCE = 1 << 20
# Fewer documents with a piece do not pay for starting worker processes.
_DOCUMENTS_FOR_WORKERS = 256
# More would only wait for the caller's thread, which lays the pieces over the texts.
_MOST_WORKERS = 3


class Tally(NamedTuple):
    """How much of each document of a run matches."""

    # By document: its share of each of `KINDS`, and its sources. They are null where its text is missing.
    shares: pa.Table
    # By row: the larger of its two documents' shares that no original explains.
    own_matched: Floats

    @classmethod
    def stored_in(cls, shards: Shards) -> "Tally":
        shares = [_with_possible(batch) for batch in read_table(shards.store, SHARES_FILE)]
        own_shares = pa.Table.from_batches(read_table(shards.store, OWN_FILE), _OWN_SHARES)
        own_matched = arrays.values_of(own_shares[OWN_MATCHED].combine_chunks(), np.float32)
        return cls(pa.Table.from_batches(shares, SHARES), own_matched)

    def store_in(self, shards: Shards) -> None:
        own_shares = pa.RecordBatch.from_arrays([arrays.numbers(self.own_matched)], schema=_OWN_SHARES)
        write_table(shards.store, OWN_FILE, _OWN_SHARES, [own_shares])
        write_table(shards.store, SHARES_FILE, SHARES, self.shares.to_batches())


class Coverer:
    """Knows every piece of a run, by the document that each of its halves lies in."""

    def __init__(self, shards: Shards, documents: RunDocuments, is_mined: bool) -> None:
        self._settings = shards.settings
        self._documents = documents
        table = documents.table
        sides = table["side"].to_pylist()
        self.is_original: Flags = np.array([is_mined and side == "target" for side in sides], np.bool_)
        self._hashes = np.array([digits or "" for digits in table["hash"].to_pylist()], "S16")
        # An order of the documents by their content, which breaks ties.
        self.ranks = np.argsort(self._hashes, kind="stable").argsort()
        self._halves = read_halves(shards, documents.of_rows, self.is_original)
        self._bounds = np.searchsorted(self._halves["document"], np.arange(len(table) + 1))

    def needs_text(self) -> Flags:
        """Returns, by document, whether any of its shares may be above zero."""
        return (np.diff(self._bounds) > 0) | bool(self._settings.ignore_text)

    def halves_of(self, document: int) -> Halves:
        return self._halves[self._bounds[document] : self._bounds[document + 1]]

    def counting_rows(self) -> Flags:
        """Returns, by row, whether any of its pieces counts."""
        counts = np.zeros(self._documents.of_rows.shape[1], np.bool_)
        counts[self._halves["row"][self._halves["counts"]]] = True
        return counts | self._rows_of_equal_documents()

    def tally(self, texts: Iterable[tuple[int, Text]], jobs: int | None = 1) -> Tally:
        """Works out the shares of all documents, on `jobs` cores.

        `texts` has each document that `needs_text`, with its number, unless it is missing.
        """
        of_rows = self._documents.of_rows
        is_unread = self._unread_documents()
        is_known = ~(self.needs_text() | is_unread)
        shares = np.zeros((len(is_known), len(KINDS)))
        source_shares = [np.empty(0, _SOURCE_SHARE)]
        # By side and row.
        unexplained = np.zeros(of_rows.shape)

        for number, coverage in self._coverages(texts, jobs):
            is_known[number] = coverage is not None or not is_unread[number]
            if coverage is None:
                continue
            shares[number] = coverage.shares()
            of_document = [(number, source, share) for source, share in coverage.source_shares()]
            source_shares.append(np.array(of_document, _SOURCE_SHARE))
            matches_only_originals = self.is_original[coverage.halves["other"]].all()
            if not (self.is_original[number] or matches_only_originals):
                for row, share in coverage.unexplained(self.is_original).items():
                    unexplained[of_rows[:, row] == number, row] = share

        own_matched = np.where(is_known[of_rows].all(axis=0), unexplained.max(axis=0), np.nan)
        # No original explains why two people hand in the very same text.
        own_matched[self._rows_of_equal_documents()] = 1
        own_matched[self.is_original[of_rows].any(axis=0)] = 0
        columns = [arrays.numbers(column.round(_DIGITS), is_known) for column in shares.T]
        columns.append(self._lists_of_sources(np.concatenate(source_shares), is_known))
        return Tally(pa.Table.from_arrays(columns, schema=SHARES), own_matched.astype(np.float32))

    def _coverages(
        self, texts: Iterable[tuple[int, Text]], jobs: int | None
    ) -> Iterator[tuple[int, Coverage | None]]:
        """A document that has neither a piece nor ignored text gets None."""
        are_many = np.count_nonzero(np.diff(self._bounds)) >= _DOCUMENTS_FOR_WORKERS
        threads = min(jobs or available_cores(), _MOST_WORKERS) if are_many else 1

        def search(documents: list[tuple[int, Text]]) -> Iterator[tuple[Any, ...]]:
            wholes = [as_text(text) for _, text in documents]
            # Without a piece, it does not matter what is quoted.
            matched = [
                whole if len(self.halves_of(number)) else b""
                for (number, _), whole in zip(documents, wholes, strict=True)
            ]
            ignored = ignored_spans(wholes, self._settings)
            return zip(documents, ignored, attributed_spans(matched, in_worker=threads > 1), strict=True)

        sized = (((number, text), len(as_text(text))) for number, text in texts)
        for searched in ordered_map(search, in_groups(sized, _BYTES_AT_ONCE), threads, ahead=1):
            for (number, text), ignored, attributed in searched:
                halves = self.halves_of(number)
                if len(halves) or len(ignored):
                    yield number, cover(text, halves, ignored, self.is_original, self.ranks, attributed)
                else:
                    yield number, None

    def _unread_documents(self) -> Flags:
        table = self._documents.table
        outcomes = zip(table["skipped"].to_pylist(), table["notes"].to_pylist(), strict=True)
        return np.array([bool(fault) or UNREAD in notes for fault, notes in outcomes], np.bool_)

    def _rows_of_equal_documents(self) -> Flags:
        sources, targets = self._hashes[self._documents.of_rows]
        return (sources == targets) & (sources != b"")

    def _lists_of_sources(self, shares: np.ndarray, is_known: Flags) -> pa.Array:
        """Turns an array of `_SOURCE_SHARE` into a list for each document, with its largest source first."""
        shares = shares[np.lexsort((-self.ranks[shares["source"]], -shares["share"], shares["document"]))]
        ids = self._documents.table["id"].take(arrays.numbers(shares["source"].copy())).combine_chunks()
        sources = arrays.structs(_SOURCE, ids, arrays.numbers(shares["share"].round(_DIGITS)))
        bounds = np.searchsorted(shares["document"], np.arange(len(is_known) + 1))
        return arrays.lists(sources, bounds, is_known)


def _with_possible(shares: pa.RecordBatch) -> pa.RecordBatch:
    """Earlier releases counted every match, so none of theirs is only possible."""
    if POSSIBLE in shares.schema.names:
        return shares
    zeros = arrays.numbers(np.zeros(len(shares)), arrays.validity(shares[MATCHED]))
    return shares.append_column(POSSIBLE, zeros).select(SHARES.names)
