"""`pairs`: positive pairs become a labelled set, with negatives and with splits that share no document."""

import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Ints
from opt_prep.base.batch import PairBatch
from opt_prep.base.errors import InputError
from opt_prep.base.schema import SPLITS
from opt_prep.corpus.document import as_text
from opt_prep.corpus.pair_files import DOCUMENT_FILES, SET_FORMAT_VERSION, SET_MANIFEST, SPLIT_FILES
from opt_prep.corpus.pair_input import PairInput
from opt_prep.files.row_writer import write_rows
from opt_prep.files.table import CHUNK_BYTES
from opt_prep.files.values import joined
from opt_prep.files.writing import write_whole
from opt_prep.mining.options import SetOptions
from opt_prep.mining.pool import DocumentPool, NegativeDraw, Pair
from opt_prep.mining.segments import in_segments
from opt_prep.mining.splitting import split_graph

_log = logging.getLogger(__name__)
# For each `--negative-kind`, the share of the negatives that is to be hard.
_HARD_SHARES = {"random": 0.0, "mixed": 0.5, "hard": 1.0}
# The user is warned if a split gets less than this share of the negatives that were asked for.
_ENOUGH_NEGATIVES = 0.9
_PAIR_FIELDS = [
    ("id", pa.string()),
    ("source_id", pa.string()),
    ("target_id", pa.string()),
    ("label", pa.int64()),
    ("kind", pa.string()),
]
_GOLD_FIELDS = [("source_gold", pa.list_(pa.int32())), ("target_gold", pa.list_(pa.int32()))]
_DOCUMENT_SCHEMA = pa.schema([("id", pa.string()), ("text", pa.large_string())])


@dataclass(frozen=True)
class SetSummary:
    """What became of the pairs. Each one that was `read` is in a split, `not_positive`, `repeated` or `cut`.

    Those `without_label`, and those that share only `banners`, are among the ones that are not positive.
    """

    read: int
    without_label: int
    banners: int
    not_positive: int
    repeated: int
    # Dropped because their documents lie in two splits.
    cut: int
    documents: int
    near_copies: int
    # By split: how many pairs are `positive`, `hard` and `random`.
    splits: dict[str, dict[str, int]]


class TrainingSet:
    """Reads the positive pairs into the pool. `write` then splits them, and draws the negatives."""

    def __init__(
        self, pool: DocumentPool, batches: Iterable[PairBatch], options: SetOptions, seed: int
    ) -> None:
        self._pool = pool
        self._options = options
        self._seed = seed
        self._read_count = 0
        self._positive_count = 0
        self._unlabelled_count = 0
        self._has_labels = False
        # Each distinct positive pair of documents with its id, and with its labelled sentences if it has any.
        self._ids: dict[Pair, str] = {}
        self._gold: dict[Pair, tuple[list[int] | None, ...]] = {}
        for batch in batches:
            self._add(batch)
        if not self._ids:
            raise InputError(
                f"none of the {self._read_count:,} pairs is positive, "
                "which needs a label above 0 or no labels"
            )

    def write(self, folder: Path, banners: int = 0) -> SetSummary:
        """Write the set. `banners` counts the pairs that the caller left out for sharing only a banner."""
        pool = self._pool
        positives = np.array(list(self._ids), np.int64)
        # Near copies are one node of the graph, so that they stay in one split.
        copies = pool.near_copies()
        nodes = copies[positives]
        split_of_node = split_graph(len(pool), nodes[:, 0], nodes[:, 1], self._options.shares(), self._seed)
        source_splits, target_splits = split_of_node[nodes].T
        is_cut = source_splits != target_splits
        by_split = {
            split: positives[~is_cut & (source_splits == number)] for number, split in enumerate(SPLITS)
        }

        names = _distinct_ids(list(pool.corpus.ids()))
        barred = set(map(frozenset, nodes.tolist()))
        counts = self._write_splits(folder, by_split, names, copies, barred)
        documents = np.unique(positives[~is_cut])
        documents_file = self._write_documents(folder, documents, names)

        summary = SetSummary(
            read=self._read_count + banners,
            without_label=self._unlabelled_count if self._has_labels else 0,
            banners=banners,
            not_positive=self._read_count + banners - self._positive_count,
            repeated=self._positive_count - len(positives),
            cut=int(is_cut.sum()),
            documents=len(documents),
            near_copies=int((copies != np.arange(len(pool))).sum()),
            splits=counts,
        )
        manifest = {
            "format_version": SET_FORMAT_VERSION,
            "documents_file": documents_file,
            "options": self._options.to_dict() | {"seed": self._seed},
            "summary": asdict(summary),
            "cut_ids": [self._ids[source, target] for source, target in positives[is_cut].tolist()],
        }
        write_whole(folder / SET_MANIFEST, [json.dumps(manifest, indent=1).encode()])
        return summary

    def _add(self, batch: PairBatch) -> None:
        if batch.labels.type == pa.string():
            raise InputError(
                "pairs needs labels that are numbers; give --label-col '' if every pair is positive"
            )
        self._read_count += len(batch)
        self._unlabelled_count += batch.labels.null_count
        if batch.labels.null_count < len(batch) and not self._has_labels:
            # Where some pairs have a label, one without has not been judged. So the pairs so far are dropped.
            self._has_labels = True
            self._positive_count = 0
            self._ids = {}
        is_positive = [(label or 0) > 0 or not self._has_labels for label in batch.labels.to_pylist()]
        positives = batch.take(np.flatnonzero(is_positive))
        if not len(positives):
            return
        self._positive_count += len(positives)
        sources = self._pool.add(positives.source).tolist()
        targets = self._pool.add(positives.target).tolist()
        pairs = zip(sources, targets, strict=True)
        for pair, pair_id, gold in zip(
            pairs, positives.ids.to_pylist(), self._pool.gold(positives), strict=True
        ):
            self._ids.setdefault(pair, pair_id)
            if any(gold):
                self._gold.setdefault(pair, gold)

    def _write_splits(
        self,
        folder: Path,
        by_split: dict[str, Ints],
        names: list[str],
        copies: Ints,
        barred: set[frozenset[int]],
    ) -> dict[str, dict[str, int]]:
        """Write each split's positives with new negatives, and return how many pairs it has of each kind."""
        options = self._options
        rng = np.random.default_rng(self._seed)
        counts = {}
        for (split, positives), share in zip(by_split.items(), options.shares(), strict=True):
            if not len(positives):
                if share:
                    _log.warning("the pairs are too few, or too closely linked, to give a %s split", split)
                continue
            draw = NegativeDraw(self._pool, positives, options.negatives, copies, barred, rng)
            hard = draw.hard(round(draw.wanted * _HARD_SHARES[options.negative_kind]))
            random = draw.random()
            _check_negatives(split, len(hard) + len(random), draw.wanted)
            by_kind = {"positive": list(map(tuple, positives.tolist())), "hard": hard, "random": random}
            counts[split] = {kind: len(pairs) for kind, pairs in by_kind.items()}
            rows = self._rows(by_kind, names, rng)
            write_rows(folder / SPLIT_FILES[split], rows.schema, [rows])
        if not counts:
            raise InputError("no pair is left once the splits share no document; give --splits 100,0,0")
        return counts

    def _rows(
        self, by_kind: dict[str, list[Pair]], names: list[str], rng: np.random.Generator
    ) -> pa.RecordBatch:
        """The rows of one split, shuffled so that a trainer that reads in order sees both labels."""
        rows = []
        for kind, pairs in by_kind.items():
            for source, target in pairs:
                source_gold, target_gold = self._gold.get((source, target), (None, None))
                row = {
                    "id": self._ids.get((source, target)) or f"{names[source]}:{names[target]}",
                    "source_id": names[source],
                    "target_id": names[target],
                    "label": int(kind == "positive"),
                    "kind": kind,
                    "source_gold": source_gold,
                    "target_gold": target_gold,
                }
                rows.append(row)
        rng.shuffle(rows)
        schema = pa.schema(_PAIR_FIELDS + _GOLD_FIELDS if self._gold else _PAIR_FIELDS)
        return pa.RecordBatch.from_pylist(rows, schema=schema)

    def _write_documents(self, folder: Path, numbers: Ints, names: list[str]) -> str:
        """Write these documents, and return the file's name.

        A column of Parquet cannot hold both texts and lists of sentences, so lists make it JSON Lines.
        """
        file_name = DOCUMENT_FILES[self._pool.has_lists]
        if self._pool.has_lists:
            write_whole(folder / file_name, self._document_lines(numbers, names))
        else:
            write_rows(folder / file_name, _DOCUMENT_SCHEMA, self._document_batches(numbers, names))
        return file_name

    def _document_lines(self, numbers: Ints, names: list[str]) -> Iterator[bytes]:
        for number in numbers.tolist():
            record = {"id": names[number], "text": self._pool.corpus.text(number)}
            yield json.dumps(record, default=bytes.decode).encode() + b"\n"

    def _document_batches(self, numbers: Ints, names: list[str]) -> Iterator[pa.RecordBatch]:
        corpus = self._pool.corpus
        sized = ((number, corpus.sizes[number]) for number in numbers.tolist())
        for part in in_segments(sized, CHUNK_BYTES):
            ids = arrays.strings([names[number] for number in part])
            texts = joined([as_text(corpus.text(number)) for number in part])
            yield pa.record_batch([ids, texts], schema=_DOCUMENT_SCHEMA)


def refuse_unread_labels(inputs: Iterable[PairInput]) -> None:
    """Without its labels, every pair of an input would count as positive."""
    for pair_input in inputs:
        column = pair_input.unread_labels()
        if column:
            raise InputError(
                f"{pair_input.location}: the column {column!r} may hold labels; name it with --label-col, "
                "or give --label-col '' if every pair is positive"
            )


def _distinct_ids(given: list[str]) -> list[str]:
    """Add `#2` and so on to an id that comes again. Sources and targets may each have been counted from 1."""
    taken = set(given)
    seen = set()
    distinct = []
    for name in given:
        if name in seen:
            count = 2
            while f"{name}#{count}" in taken:
                count += 1
            name = f"{name}#{count}"
            taken.add(name)
        seen.add(name)
        distinct.append(name)
    return distinct


def _check_negatives(split: str, drawn: int, wanted: int) -> None:
    advice = (
        "Too many of its sources match too many of its targets. "
        "If they share a template, find it with 'opt-prep common' and give it as --ignore"
    )
    if wanted and not drawn and split == "train":
        raise InputError(f"the train split allows no negative pair. {advice}")
    if drawn < _ENOUGH_NEGATIVES * wanted:
        _log.warning(
            "the %s split allows only %s of %s negative pairs. %s", split, f"{drawn:,}", f"{wanted:,}", advice
        )
