"""The answer for each document of a run, from its passages and its text."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Floats, Ints
from opt_prep.core.schema import SIDES
from opt_prep.documents.document import Text, as_text
from opt_prep.documents.store import UNREAD
from opt_prep.results.coverage import EDGES, HALF, KINDS, Coverage, cover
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
        return cls(
            pa.Table.from_batches(read_table(shards.store, SHARES_FILE), SHARES),
            arrays.values_of(own.combine_chunks(), np.float32),
        )

    def store_in(self, shards: Shards) -> None:
        write_table(
            shards.store,
            OWN_FILE,
            _OWN,
            [pa.RecordBatch.from_arrays([arrays.numbers(self.own_matched)], schema=_OWN)],
        )
        write_table(shards.store, SHARES_FILE, SHARES, self.shares.to_batches())


class Coverer:
    """Knows every passage of a run, by the document that each of its halves lies in."""

    def __init__(self, shards: Shards, documents: RunDocuments, is_mined: bool) -> None:
        self._settings, self._documents, table = shards.settings, documents, documents.table
        self.is_original: Flags = np.array(
            [is_mined and side == "target" for side in table["side"].to_pylist()], np.bool_
        )
        self._ranks = np.argsort(np.array([each or "" for each in table["hash"].to_pylist()], "S8")).argsort()
        halves = np.concatenate([np.empty(0, HALF), *_halves(shards, documents.of_rows)])
        self._halves = halves[np.argsort(halves["document"], kind="stable")]
        self._bounds = np.searchsorted(self._halves["document"], np.arange(len(table) + 1))

    def needs_text(self) -> Flags:
        return (np.diff(self._bounds) > 0) | bool(self._settings.ignore_text)

    def cover(self, documents: list[tuple[int, Text]]) -> Iterator[tuple[int, Coverage]]:
        """Passes over those that have neither a passage nor ignored text."""
        ignored = ignored_spans([as_text(text) for _, text in documents], self._settings)
        for (number, text), spans in zip(documents, ignored, strict=True):
            halves = self._halves[self._bounds[number] : self._bounds[number + 1]]
            if len(halves) or len(spans):
                yield number, cover(text, halves, spans, self.is_original, self._ranks)

    def tally(self, texts: Iterable[tuple[int, Text]]) -> Tally:
        """`texts` has each document that `needs_text`, unless it is missing."""
        faults = (self._documents.table[name].to_pylist() for name in ("skipped", "notes"))
        is_unread = np.array(
            [bool(fault) or UNREAD in notes for fault, notes in zip(*faults, strict=True)], np.bool_
        )
        shares = (
            np.where(self.needs_text() | is_unread, np.nan, 0.0).repeat(len(KINDS)).reshape(-1, len(KINDS))
        )
        own, sources = np.full(self._documents.of_rows.shape, np.nan), [np.empty((0, 3))]
        take = functools.partial(itertools.islice, iter(texts), _DOCUMENTS_AT_ONCE)

        def count(documents: list[tuple[int, Text]]) -> Floats:
            found: list[tuple[float, ...]] = []
            shares[[number for number, _ in documents if not is_unread[number]]] = 0
            for number, coverage in self.cover(documents):
                shares[number] = coverage.shares()
                found += ((number, *each) for each in coverage.source_shares())
                if self.is_original[number] or self.is_original[coverage.halves["other"]].all():
                    continue
                for row, share in coverage.unexplained(self.is_original).items():
                    own[self._documents.of_rows[:, row] == number, row] = share
            return np.reshape(found, (-1, 3))

        # It is nearly all Python, which two threads do more slowly than one.
        sources += map(count, iter(lambda: list(take()), []))
        own = np.where(self.is_original[self._documents.of_rows].any(axis=0), 0.0, own.max(axis=0))
        known = ~np.isnan(shares[:, 0])
        columns = [arrays.numbers(each.round(_DIGITS), known) for each in shares.T]
        listed = self._listed(np.concatenate(sources), known)
        return Tally(pa.Table.from_arrays([*columns, listed], schema=SHARES), own.astype(np.float32))

    def _listed(self, sources: Floats, known: Flags) -> pa.Array:
        """From rows of a document, a source and its share."""
        documents, others = sources[:, :2].astype(np.int64).T
        order = np.lexsort((-self._ranks[others], -sources[:, 2], documents))
        ids = self._documents.table["id"].take(arrays.numbers(others[order])).combine_chunks()
        items = arrays.structs(_SOURCE, ids, arrays.numbers(sources[order, 2].round(_DIGITS)))
        return arrays.lists(items, np.searchsorted(documents[order], np.arange(len(known) + 1)), known)


def _halves(shards: Shards, of_rows: Ints) -> Iterator[np.ndarray]:
    first = 0
    for rows in shards.batches(columns=["passages"]):
        owners, passages = (
            first + arrays.owners(arrays.offsets_in(rows["passages"])),
            rows["passages"].flatten(),
        )
        for index, side in enumerate(SIDES):
            halves = np.empty(len(owners), HALF)
            halves["document"], halves["other"], halves["row"] = (
                of_rows[index, owners],
                of_rows[1 - index, owners],
                owners,
            )
            for (prefix, own), edge in itertools.product((("", side), ("other_", SIDES[1 - index])), EDGES):
                column = passages.field(f"{own}_{edge}")
                halves[prefix + edge] = np.where(
                    arrays.validity(column), arrays.values_of(column, np.int32), -1
                )
            # Earlier releases stored no kind.
            kinds = (
                passages.field("kind").to_pylist() if "kind" in passages.type.names else [None] * len(owners)
            )
            halves["is_translated"] = [kind == "translated" for kind in kinds]
            yield halves
        first += len(rows)
