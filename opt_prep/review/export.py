"""`export`: shards as one flat, sorted table for people who screen documents.

A row is a pair, a document, or a part of a pair: an alignment, a passage or a link.

The table need not fit in memory. Each row group becomes a sorted block of lines, the blocks wait in a
temporary file, and only the lines' keys and lengths are held for the merge.
"""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Floats, Ints
from opt_prep.base.batch import PairBatch
from opt_prep.base.errors import InputError
from opt_prep.base.resources import ordered_map
from opt_prep.base.schema import (
    LEAST_EVIDENCE,
    MATCHED,
    PAIR_COLUMNS,
    PAIR_SCORES,
    SIDES,
    optional_fields,
    row_schema,
)
from opt_prep.base.settings import Settings
from opt_prep.files.backends import SpillFile
from opt_prep.files.content import fill
from opt_prep.files.row_writer import csv_line, row_lines
from opt_prep.review.export_options import ExportOptions
from opt_prep.runs.documents import MissingTextsError
from opt_prep.runs.results import Results
from opt_prep.runs.shards import RowGroup, in_batches
from opt_prep.runs.tally import OWN_MATCHED

_BYTES_AT_ONCE = 16 << 20
_ROWS_AT_ONCE = 1024
_TEXT_COLUMNS = [f"{side}_text" for side in SIDES]
# These can be sorted by, but belong to a pair's parts and are no columns of the shards.
_KEYS_OF_PARTS = ("similarity", "evidence")
# A column that is added to mined pairs, and never written.
_COUNTS = "counts for a document"
# Scores lie between 0 and 1, so with this bonus a match that counts comes before all that do not.
_BONUS_FOR_COUNTING = 2.0

_SENTENCE_COLUMNS = [
    "source_sentence",
    "target_sentence",
    *(f"{side}_{name}" for side in SIDES for name in ("index", "start", "end")),
]
# For each value of `--rows`: the columns that it gives, and those of the shards that it needs.
_PART_COLUMNS = {
    "alignments": ["similarity", "mass", *_SENTENCE_COLUMNS],
    "passages": [
        "similarity",
        *_TEXT_COLUMNS,
        *(f"{side}_{name}" for side in SIDES for name in ("start", "end")),
        *(f"{side}_{name}" for side in SIDES for name in ("first", "last")),
        "kind",
        "evidence",
    ],
    "links": ["similarity", *_SENTENCE_COLUMNS],
}
_NEEDED_COLUMNS = {
    "alignments": ["alignments", "source_indices", "source_sentences", "target_indices", "target_sentences"],
    "passages": ["passages"],
    "links": ["links", "source_count", "target_count"],
}
# The significant digits of a float32 in the table.
_DIGITS = 6
_POWERS_OF_TEN = np.array([float(f"1e{exponent}") for exponent in range(-4, _DIGITS + 1)])


class _Parts(NamedTuple):
    """Columns with a row for each part of some pairs, and the pair that each part belongs to."""

    pairs: Ints
    columns: dict[str, pa.Array]

    @classmethod
    def whole_pairs(cls, rows: pa.RecordBatch) -> "_Parts":
        """Each pair as its only part."""
        return cls(np.arange(len(rows)), {})


class _SortedLines(NamedTuple):
    """Lines of the table that are in order among themselves, with the keys that they are sorted by."""

    keys: Floats
    lines: pa.Array


class Export:
    """A folder's table. `lines` reads the shards, and `count` then says how many rows it gave."""

    def __init__(self, results: Results, options: ExportOptions) -> None:
        self._results = results
        self._options = options
        self.count = 0
        self._key = "score" if options.sort in (None, "input") else options.sort
        has_passages = "passages" in results.shards.schema.names
        self._counting_first = options.sort is None and results.is_mined and has_passages
        self._prepare_shards()
        self._choose_columns()

    def lines(self) -> Iterator[pa.Array]:
        """The table's lines, many at a time. Each has its line ending."""
        options = self._options
        blocks = self._sorted_blocks()
        if options.output_format != "jsonl":
            byte_order_mark = "\ufeff" if options.bom else ""
            yield arrays.strings([byte_order_mark + csv_line(self._columns)])
        combine = _concatenated if options.sort == "input" else _merged
        for lines in combine(blocks, options.top):
            self.count += len(lines)
            yield lines

    def blocks(self) -> Iterator[memoryview]:
        """The table's bytes."""
        return map(arrays.content_of, self.lines())

    def _prepare_shards(self) -> None:
        """Add the columns that are computed from the whole run, and check that none is missing."""
        results = self._results
        options = self._options
        shards = results.shards
        if self._counting_first:
            shards.add_column(_COUNTS, arrays.numbers(results.coverer.counting_rows()))
        if results.has_originals() or (results.is_mined and options.sort == OWN_MATCHED):
            shards.add_column(OWN_MATCHED, results.pairs([OWN_MATCHED]).column(0).combine_chunks())
        shards.require(_NEEDED_COLUMNS.get(options.rows, ()))
        uses_key = options.sort != "input" or options.min_score is not None
        if uses_key and self._key not in _KEYS_OF_PARTS:
            shards.require([self._key])

    def _choose_columns(self) -> None:
        """Decide which columns the table has, and which of the shards' columns must be read for them."""
        kind = self._options.rows
        shards = self._results.shards
        stored = shards.schema.names
        standard = row_schema(kept=optional_fields(shards.settings)).names
        if self._results.is_mined:
            standard += [OWN_MATCHED, _COUNTS]

        leading = [name for name in PAIR_COLUMNS if name in stored]
        scores = (*PAIR_SCORES, *MATCHED, OWN_MATCHED)
        self._scores = [name for name in scores if name in stored and name in standard]
        of_kind = _PART_COLUMNS.get(kind) or [name for name in _TEXT_COLUMNS if name in stored]
        # The columns of `--keep`, each with its heading, which must not clash with another.
        self._kept = {
            name: f"kept_{name}" if name in of_kind else name for name in stored if name not in standard
        }
        self._columns = [*leading, *self._scores, *of_kind, *self._kept.values()]

        needed = {_COUNTS, *leading, *self._scores, *self._kept, *_NEEDED_COLUMNS.get(kind, of_kind)}
        if kind == "alignments":
            needed |= {f"{side}_spans" for side in SIDES}
        self._read_columns = [name for name in stored if name in needed] or None

    def _sorted_blocks(self) -> Iterator[_SortedLines]:
        options = self._options
        shards = self._results.shards
        if options.rows == "passages":
            return self._blocks_with_texts(_passage_rows)
        if options.rows == "links":
            return self._blocks_with_texts(lambda rows, texts: _link_rows(rows, texts, shards.settings))
        groups = shards.row_groups(options.split)
        if options.top and options.rows == "pairs" and options.sort != "input":
            return self._blocks_of_top_pairs(list(groups))
        return ordered_map(self._block_of_group, groups, None)

    def _blocks_with_texts(
        self, parts_of: Callable[[pa.RecordBatch, PairBatch], _Parts]
    ) -> Iterator[_SortedLines]:
        def block_of(rows_and_texts: tuple[pa.RecordBatch, PairBatch]) -> _SortedLines:
            rows, texts = rows_and_texts
            return self._block(rows, parts_of(rows, texts))

        try:
            yield from ordered_map(block_of, self._results.with_texts(self._options.split), None)
        except MissingTextsError as error:
            raise InputError(
                f"{error}. Shards hold only where {self._options.rows} lie, not their texts; "
                "name the run's inputs with --inputs"
            ) from None

    def _block_of_group(self, group: RowGroup) -> _SortedLines:
        rows = group.read(self._read_columns)
        parts = _alignment_rows(rows) if self._options.rows == "alignments" else _Parts.whole_pairs(rows)
        return self._block(rows, parts)

    def _blocks_of_top_pairs(self, groups: list[RowGroup]) -> Iterator[_SortedLines]:
        """Read the keys first, and then only the groups that hold one of the highest."""

        def keys_of(group: RowGroup) -> Floats:
            rows = group.read([self._key, _COUNTS] if self._counting_first else [self._key])
            return self._sort_keys(_as_floats(as_printed(rows[self._key])), rows, _Parts.whole_pairs(rows))

        def read_wanted(group_and_rows: tuple[RowGroup, Ints]) -> pa.RecordBatch:
            group, rows = group_and_rows
            return group.take(self._read_columns, rows)

        keys = np.concatenate([np.empty(0), *ordered_map(keys_of, groups, None)])
        best = np.sort(_highest_first(keys, self._options.top))
        bounds = arrays.offsets_of([group.rows for group in groups])
        best_by_group = np.split(best, np.searchsorted(best, bounds[1:]))
        wanted = []
        for group, rows, first_row in zip(groups, best_by_group, bounds, strict=False):
            if len(rows):
                wanted.append((group, rows - first_row))
        batches = in_batches(ordered_map(read_wanted, wanted, None), _ROWS_AT_ONCE)
        return (self._block(rows, _Parts.whole_pairs(rows)) for rows in batches)

    def _sort_keys(self, values: Floats, rows: pa.RecordBatch, parts: _Parts) -> Floats:
        """The parts' keys, from their values in the `--sort` column. Those below `--min-score` get NaN."""
        if self._options.min_score is not None:
            values = np.where(values >= self._options.min_score, values, np.nan)
        if not self._counting_first:
            return values
        counts = arrays.true_in(rows[_COUNTS])[parts.pairs]
        if "evidence" in parts.columns:
            is_weak = _as_floats(parts.columns["evidence"]) < LEAST_EVIDENCE
            counts &= ~is_weak
        return values + _BONUS_FOR_COUNTING * counts

    def _block(self, rows: pa.RecordBatch, parts: _Parts) -> _SortedLines:
        """Write a line for each of these parts, which also has the columns of its pair."""
        of_pairs = dict(zip(rows.schema.names, rows.columns, strict=True))
        of_pairs |= {name: as_printed(rows[name]) for name in self._scores}
        of_pairs |= {heading: rows[name] for name, heading in self._kept.items()}
        if self._key in parts.columns:
            values = _as_floats(parts.columns[self._key])
        elif self._key in self._scores:
            values = _as_floats(of_pairs[self._key])[parts.pairs]
        else:
            values = np.zeros(len(parts.pairs))
        keys = self._sort_keys(values, rows, parts)
        order = self._order(keys)
        if self._options.min_score is not None:
            order = order[~np.isnan(keys[order])]

        part_order = arrays.numbers(order)
        pair_order = arrays.numbers(parts.pairs[order])
        part_columns = _PART_COLUMNS.get(self._options.rows, ())
        columns = [
            parts.columns[name].take(part_order) if name in part_columns else of_pairs[name].take(pair_order)
            for name in self._columns
        ]
        return _SortedLines(keys[order], self._as_lines(pa.RecordBatch.from_arrays(columns, self._columns)))

    def _order(self, keys: Floats) -> Ints:
        if self._options.sort == "input":
            return np.arange(len(keys))
        return _highest_first(keys, self._options.top)

    def _as_lines(self, table: pa.RecordBatch) -> pa.Array:
        return row_lines(self._options.output_format or "csv", table, ascii_json=False)


class DocumentExport(Export):
    """The table of `--rows documents`, sorted by the share that is `matched`."""

    def __init__(self, results: Results, options: ExportOptions) -> None:
        results.shards.require(["passages"])
        self._options = options
        self.count = 0
        self._table = results.documents()
        self._columns = self._table.column_names

    def _sorted_blocks(self) -> Iterator[_SortedLines]:
        for rows in self._table.to_batches(_ROWS_AT_ONCE):
            matched = _as_floats(rows["matched"])
            # Documents without a match that counts follow by their possible share.
            keys = np.where(matched == 0, _as_floats(rows["possible"]) - 1, matched)
            order = self._order(keys)
            if self._options.min_score is not None:
                order = order[matched[order] >= self._options.min_score]
            yield _SortedLines(keys[order], self._as_lines(rows.take(arrays.numbers(order))))


def as_printed(column: pa.Array) -> pa.Array:
    """Round float32s to the digits that the table shows, so that `--min-score` compares just those."""
    valid = arrays.validity(column)
    values = np.where(valid, arrays.values_of(column, np.float32), 0).astype(np.float64)
    magnitudes = np.searchsorted(_POWERS_OF_TEN, abs(values), "right")
    largest = len(_POWERS_OF_TEN) - 1
    # Within these powers the product is exact, so this rounds as printing does.
    scales = 10 ** (largest - np.minimum(magnitudes, largest))
    rounded = np.rint(values * scales) / scales
    is_outside = (magnitudes == 0) | (magnitudes > largest)
    for row in np.flatnonzero(is_outside & (values != 0)).tolist():
        rounded[row] = float(f"{values[row]:.{_DIGITS}g}")
    return arrays.numbers(rounded, valid)


def _as_floats(column: pa.Array) -> Floats:
    """A null becomes NaN."""
    return np.where(arrays.validity(column), arrays.values_of(column, np.float64), np.nan)


def _highest_first(keys: Floats, top: int | None) -> Ints:
    """The places of the `top` highest keys. Ties keep their order, and NaN comes last."""
    order = np.argsort(-keys, kind="stable")
    return order if top is None else order[: min(top, len(keys))]


def _concatenated(blocks: Iterable[_SortedLines], top: int | None) -> Iterator[pa.Array]:
    """The first `top` lines, in the order in which they come."""
    room = min(top or sys.maxsize, sys.maxsize)
    for block in blocks:
        yield block.lines[:room]
        room -= len(block.lines)
        if room <= 0:
            return


def _merged(blocks: Iterable[_SortedLines], top: int | None) -> Iterator[pa.Array]:
    """The `top` lines with the highest keys, a few megabytes at a time."""
    with SpillFile() as spill:
        keys = [np.empty(0)]
        sizes = [np.empty(0, np.int64)]
        for block in blocks:
            keys.append(block.keys)
            sizes.append(np.diff(arrays.offsets_in(block.lines)))
            spill.write(arrays.content_of(block.lines))
        order = _highest_first(np.concatenate(keys), top)
        offsets = arrays.offsets_of(np.concatenate(sizes))
        portion_of_line = np.cumsum(offsets[order + 1] - offsets[order]) // _BYTES_AT_ONCE
        for portion in np.split(order, np.flatnonzero(np.diff(portion_of_line)) + 1):
            if len(portion):
                yield _read_lines(spill, offsets, portion)


def _read_lines(spill: SpillFile, offsets: Ints, wanted: Ints) -> pa.Array:
    """Read the wanted lines. Those of one block lie together in the file, and so take one read."""
    ascending, places = np.unique(wanted, return_inverse=True)
    bounds = arrays.offsets_of(offsets[ascending + 1] - offsets[ascending])
    data = np.empty(bounds[-1], np.uint8)
    gaps = np.flatnonzero(np.diff(ascending) != 1) + 1
    for first, end in itertools.pairwise([0, *gaps.tolist(), len(ascending)]):
        spill.seek(int(offsets[ascending[first]]))
        fill(spill, data[bounds[first] : bounds[end]].data)
    return arrays.text(data, bounds, large=True).take(arrays.numbers(places))


def _alignment_rows(rows: pa.RecordBatch) -> _Parts:
    """The pairs' alignments, with the kept sentences that they join."""
    pairs, columns = _unnested(rows["alignments"])
    columns["mass"] = as_printed(columns["mass"])
    for side in SIDES:
        kept = rows[f"{side}_indices"]
        # Where each aligned sentence stands among the kept ones of all pairs, and among those of its pair.
        kept_keys = _sentence_keys(_owners(kept), kept.flatten())
        places = np.searchsorted(kept_keys, _sentence_keys(pairs, columns[side]))
        offsets = arrays.offsets_in(kept)
        places_in_pair = places - (offsets[pairs] - offsets[0])
        starts, ends = _kept_spans(rows, side, pairs, places_in_pair)
        columns[f"{side}_index"] = columns[side]
        columns[f"{side}_sentence"] = rows[f"{side}_sentences"].flatten().take(arrays.numbers(places))
        columns[f"{side}_start"] = starts
        columns[f"{side}_end"] = ends
    return _Parts(pairs, columns)


def _passage_rows(rows: pa.RecordBatch, originals: PairBatch) -> _Parts:
    """The pairs' passages, with their texts from the original documents."""
    pairs, columns = _unnested(rows["passages"])
    for side in SIDES:
        documents = getattr(originals, side).text.to_pylist()
        edges = [columns[f"{side}_{edge}"].to_pylist() for edge in ("start", "end", "first", "last")]
        texts = []
        for pair, start, end, first, last in zip(pairs, *edges, strict=True):
            document = documents[pair]
            is_text = isinstance(document, str)
            texts.append(document[start:end] if is_text else " ".join(document[first : last + 1]))
        columns[f"{side}_text"] = arrays.strings(texts, large=True)
    # Earlier releases stored no evidence, and the first ones no kind.
    columns.setdefault("kind", pa.nulls(len(pairs), pa.string()))
    columns["evidence"] = as_printed(columns.get("evidence", pa.nulls(len(pairs), pa.float32())))
    return _Parts(pairs, columns)


def _link_rows(rows: pa.RecordBatch, originals: PairBatch, settings: Settings) -> _Parts:
    """The pairs' links. For their sentences, the documents are split again as the run split them."""
    from opt_prep.text.pair_languages import by_languages

    all_pairs = []
    all_columns = []
    for batch in by_languages(replace(originals, records=np.arange(len(rows)))):
        parts = _links_of_one_language(rows.take(arrays.numbers(batch.records)), batch, settings)
        all_pairs.append(batch.records[parts.pairs])
        all_columns.append(parts.columns)
    pairs = np.concatenate(all_pairs)
    order = np.argsort(pairs, kind="stable")
    columns = {}
    for name in all_columns[0]:
        column = pa.concat_arrays([of_language[name] for of_language in all_columns])
        columns[name] = column.take(arrays.numbers(order))
    return _Parts(pairs[order], columns)


def _links_of_one_language(rows: pa.RecordBatch, originals: PairBatch, settings: Settings) -> _Parts:
    from opt_prep.text.pair_languages import scan_pairs
    from opt_prep.text.scanner import scanner_for

    pairs, columns = _unnested(rows["links"])
    sides = scan_pairs(originals, settings.lang, functools.partial(scanner_for, settings))
    for side, scanned in zip(SIDES, sides, strict=True):
        changed = np.flatnonzero(scanned.counts() != arrays.values_of(rows[f"{side}_count"], np.int32))
        if len(changed):
            pair_id = rows["id"][int(changed[0])]
            raise InputError(f"the {side} of {pair_id} now splits into other sentences; select it again")
        linked = scanned.whole.given.bounds[pairs] + arrays.values_of(columns[side], np.int32)
        spans = scanned.all_spans()
        has_offsets = np.full(len(pairs), not scanned.from_lists)
        columns[f"{side}_index"] = columns[side]
        columns[f"{side}_sentence"] = scanned.all_texts(linked)
        columns[f"{side}_start"] = arrays.numbers(spans.starts[linked], has_offsets)
        columns[f"{side}_end"] = arrays.numbers(spans.ends[linked], has_offsets)
    return _Parts(pairs, columns)


def _owners(lists: pa.Array) -> Ints:
    return arrays.owners(arrays.offsets_in(lists))


def _unnested(lists: pa.Array) -> _Parts:
    """Turn a column of lists of structs into one column for each field."""
    structs = lists.flatten()
    columns = {field.name: column for field, column in zip(structs.type, structs.flatten(), strict=True)}
    columns["similarity"] = as_printed(columns["similarity"])
    return _Parts(_owners(lists), columns)


def _sentence_keys(pairs: Ints, sentences: pa.Array) -> Ints:
    """One number for a pair and a sentence, which ascends as they do."""
    return pairs << 32 | arrays.values_of(sentences, np.int32)


def _kept_spans(rows: pa.RecordBatch, side: str, pairs: Ints, places: Ints) -> tuple[pa.Array, pa.Array]:
    """The start and end of the kept sentence at each place. They are null for lists of sentences."""
    if f"{side}_spans" not in rows.schema.names:
        nulls = pa.nulls(len(pairs), pa.int32())
        return nulls, nulls
    spans = rows[f"{side}_spans"]
    wanted = arrays.numbers(arrays.offsets_in(spans)[pairs] + places, arrays.validity(spans)[pairs])
    starts, ends = spans.values.take(wanted).flatten()
    return starts, ends
