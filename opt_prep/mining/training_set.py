"""`pairs`: positive pairs become a labelled set, with negatives and with splits that share no document."""

import itertools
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
from opt_prep.base.schema import SIDES, SPLITS
from opt_prep.corpus.document import as_text
from opt_prep.corpus.pair_files import DOCUMENT_FILES, SET_FORMAT_VERSION, SET_MANIFEST, SPLIT_FILES
from opt_prep.files.row_writer import write_rows
from opt_prep.files.table import CHUNK_BYTES
from opt_prep.files.values import joined
from opt_prep.files.writing import write_whole
from opt_prep.mining.options import SetOptions
from opt_prep.mining.pool import DocumentPool, NegativeDraw, Pair
from opt_prep.mining.segments import in_segments
from opt_prep.mining.splitting import split_graph

_log = logging.getLogger(__name__)
_HARD_SHARES = {"random": 0.0, "mixed": 0.5, "hard": 1.0}
_PAIRS = pa.schema(
    [
        *((name, pa.string()) for name in ("id", "source_id", "target_id")),
        ("label", pa.int64()),
        ("kind", pa.string()),
        *((f"{side}_gold", pa.list_(pa.int32())) for side in SIDES),
    ]
)
_DOCUMENTS = pa.schema([("id", pa.string()), ("text", pa.large_string())])
# With fewer of the negatives that were asked for, the user is warned.
_ENOUGH = 0.9


@dataclass(frozen=True)
class SetSummary:
    """The pairs `read` are the positives of the `splits`, and those `not_positive`, `repeated` and `cut`.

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
    def __init__(
        self, pool: DocumentPool, batches: Iterable[PairBatch], options: SetOptions, seed: int
    ) -> None:
        self._pool, self._options, self._seed = pool, options, seed
        self._read = self._positive = 0
        # Each different pair of documents, with its id.
        self._ids: dict[Pair, str] = {}
        self._gold: dict[Pair, tuple[list[int] | None, ...]] = {}
        self._blank, self._has_labels = 0, False
        for batch in batches:
            self._add(batch)
        if not self._ids:
            raise InputError(
                f"none of the {self._read:,} pairs is positive, which needs a label above 0 or no labels"
            )

    def write(self, folder: Path, banners: int = 0) -> SetSummary:
        pool, options = self._pool, self._options
        positives, copies = np.array(list(self._ids), np.int64), pool.near_copies()
        groups = copies[positives]
        splits = split_graph(len(pool), groups[:, 0], groups[:, 1], options.shares(), self._seed)[groups]
        barred, rng = set(map(frozenset, groups.tolist())), np.random.default_rng(self._seed)
        names, counts, used = _distinct_ids(list(pool.corpus.ids())), {}, np.zeros(len(pool), np.bool_)
        for number, split in enumerate(SPLITS):
            if len(own := positives[(splits == number).all(axis=1)]):
                draw = NegativeDraw(pool, own, options.negatives, copies, barred, rng)
                hard = draw.hard(round(draw.wanted * _HARD_SHARES[options.negative_kind]))
                kinds = {"positive": list(map(tuple, own.tolist())), "hard": hard, "random": draw.random()}
                counts[split], used[own] = {kind: len(pairs) for kind, pairs in kinds.items()}, True
                _check_negatives(split, len(hard) + len(kinds["random"]), draw.wanted)
                rows = self._rows(kinds, names, rng)
                write_rows(folder / SPLIT_FILES[split], rows.schema, [rows])
            elif options.shares()[number]:
                _log.warning("the pairs are too few, or too closely linked, to give a %s split", split)
        if not counts:
            raise InputError("no pair is left once the splits share no document; give --splits 100,0,0")
        cut, near = int((splits[:, 0] != splits[:, 1]).sum()), int((copies != np.arange(len(pool))).sum())
        summary = SetSummary(
            self._read + banners,
            self._blank if self._has_labels else 0,
            banners,
            self._read + banners - self._positive,
            self._positive - len(positives),
            cut,
            int(used.sum()),
            near,
            counts,
        )
        dropped = [self._ids[pair] for pair in map(tuple, positives[splits[:, 0] != splits[:, 1]].tolist())]
        manifest = {
            "format_version": SET_FORMAT_VERSION,
            "documents_file": self._write_documents(folder, np.flatnonzero(used), names),
        }
        manifest |= {
            "options": options.to_dict() | {"seed": self._seed},
            "summary": asdict(summary),
            "cut_ids": dropped,
        }
        write_whole(folder / SET_MANIFEST, [json.dumps(manifest, indent=1).encode()])
        return summary

    def _add(self, batch: PairBatch) -> None:
        if batch.labels.type == pa.string():
            raise InputError(
                "pairs needs labels that are numbers; give --label-col '' if every pair is positive"
            )
        self._read += len(batch)
        self._blank += batch.labels.null_count
        if batch.labels.null_count < len(batch) and not self._has_labels:
            # Where some pairs have a label, one without has not been judged.
            self._has_labels, self._positive, self._ids = True, 0, {}
        positive = [(label or 0) > 0 or not self._has_labels for label in batch.labels.to_pylist()]
        if len(batch := batch.take(np.flatnonzero(positive))):
            self._positive += len(batch)
            pairs = zip(
                self._pool.add(batch.source).tolist(), self._pool.add(batch.target).tolist(), strict=True
            )
            for pair, name, gold in zip(pairs, batch.ids.to_pylist(), self._pool.gold(batch), strict=True):
                self._ids.setdefault(pair, name)
                if any(gold):
                    self._gold.setdefault(pair, gold)

    def _rows(
        self, kinds: dict[str, list[Pair]], names: list[str], rng: np.random.Generator
    ) -> pa.RecordBatch:
        """Shuffled, so that a trainer that reads them in order sees both labels."""
        rows = [
            (
                self._ids.get((source, target)) or f"{names[source]}:{names[target]}",
                names[source],
                names[target],
                int(kind == "positive"),
                kind,
                *self._gold.get((source, target), (None, None)),
            )
            for kind, pairs in kinds.items()
            for source, target in pairs
        ]
        rng.shuffle(rows)
        found = pa.record_batch(list(map(list, zip(*rows, strict=True))), schema=_PAIRS)
        return found if self._gold else found.select(_PAIRS.names[:-2])

    def _write_documents(self, folder: Path, numbers: Ints, names: list[str]) -> str:
        """A column of Parquet cannot hold both texts and lists of sentences."""
        pool, name = self._pool, DOCUMENT_FILES[self._pool.has_lists]
        if pool.has_lists:
            records = ({"id": names[each], "text": pool.corpus.text(each)} for each in numbers.tolist())
            write_whole(
                folder / name, (json.dumps(each, default=bytes.decode).encode() + b"\n" for each in records)
            )
        else:
            write_rows(folder / name, _DOCUMENTS, self._texts(numbers, names))
        return name

    def _texts(self, numbers: Ints, names: list[str]) -> Iterator[pa.RecordBatch]:
        for part in in_segments(
            ((each, self._pool.corpus.sizes[each]) for each in numbers.tolist()), CHUNK_BYTES
        ):
            texts = joined([as_text(self._pool.corpus.text(each)) for each in part])
            yield pa.record_batch([arrays.strings([names[each] for each in part]), texts], schema=_DOCUMENTS)


def _distinct_ids(given: list[str]) -> list[str]:
    """Sources and targets may each have counted from 1."""
    taken, seen, found = set(given), set(), []
    for name in given:
        if name in seen:
            name = next(other for count in itertools.count(2) if (other := f"{name}#{count}") not in taken)
            taken.add(name)
        seen.add(name)
        found.append(name)
    return found


def _check_negatives(split: str, found: int, wanted: int) -> None:
    advice = (
        "Too many of its sources match too many of its targets. "
        "If they share a template, find it with 'opt-prep common' and give it as --ignore"
    )
    if wanted and not found and split == "train":
        raise InputError(f"the train split allows no negative pair. {advice}")
    if found < _ENOUGH * wanted:
        _log.warning(
            "the %s split allows only %s of %s negative pairs. %s", split, f"{found:,}", f"{wanted:,}", advice
        )
