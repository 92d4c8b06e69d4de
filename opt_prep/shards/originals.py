"""The whole documents behind a folder's rows, read again from the run's inputs."""

import functools
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.core.batch import PairBatch
from opt_prep.core.errors import InputError
from opt_prep.core.options import PathName
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.fingerprints import document_ids
from opt_prep.pairing.discovery import open_inputs
from opt_prep.pairing.input import PairInput
from opt_prep.shards.description import RunDescription
from opt_prep.shards.reading import read_shards

_log = logging.getLogger(__name__)
KEY = ("id", "source_id", "target_id")
# Gives a row's two documents as texts or lists of sentences, or else why they are missing.
TextsOf = Callable[[int], list[Any] | str]


class OriginalsError(InputError):
    """The inputs are not recorded, or have moved or changed."""


class Originals(ABC):
    """Raises `OriginalsError`, when it is made or when it comes to a row."""

    def __init__(self, folder: PathName, run: RunDescription) -> None:
        self._folder = os.fspath(folder)
        if missing := [name for name in KEY if name not in (run.columns or KEY)]:
            raise OriginalsError(f"{folder} was written without {', '.join(missing)}, which name its pairs")

    @abstractmethod
    def beside_rows(
        self, split: str | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[tuple[pa.RecordBatch, PairBatch]]:
        """All rows in order, in batches, each with the pairs that gave it."""

    def lazily(self, split: str | None, columns: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, TextsOf]]:
        """The same, for a caller that needs the documents of only some rows."""

        def texts(batch: PairBatch, row: int) -> list[Any]:
            return [side.text[row].as_py() for side in (batch.source, batch.target)]

        return ((rows, functools.partial(texts, batch)) for rows, batch in self.beside_rows(split, columns))


class InputPairs(Originals):
    """For the shards of `select`. `moved` names the inputs in place of those that the run recorded."""

    def __init__(self, folder: PathName, run: RunDescription, moved: Sequence[str]) -> None:
        super().__init__(folder, run)
        if not moved and run.origin is None:
            raise OriginalsError(f"{folder} does not record where its inputs are")
        try:
            self._inputs = _open_again(run, moved)
            unchanged = [each.fingerprint() for each in self._inputs] == [
                each.fingerprint for each in run.inputs
            ]
        except InputError as error:
            raise OriginalsError(f"the inputs of {folder} cannot be read again ({error})") from None
        if not unchanged and not moved:
            raise OriginalsError(f"the inputs of {folder} have changed since it was written")
        if not unchanged and run.origin:
            _log.warning(
                "these inputs may differ from those of %s; if a text does, its offsets are wrong", folder
            )

    def beside_rows(
        self, split: str | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[tuple[pa.RecordBatch, PairBatch]]:
        pairs = _pairs_of(each for each in self._inputs if split in (None, each.split or "train"))
        keys: list[tuple[str, ...]] = []
        batch, place = None, 0
        for rows in read_shards(self._folder, split, columns=columns and [*KEY, *columns]):
            found: list[int] = []
            for row, key in enumerate(zip(*(rows[name].to_pylist() for name in KEY), strict=True)):
                # Pairs that were rejected or left out are passed over.
                while place == len(keys) or keys[place] != key:
                    if place < len(keys):
                        place += 1
                        continue
                    if batch and found:
                        yield rows.slice(row - len(found), len(found)), batch.take(np.array(found))
                    if (batch := next(pairs, None)) is None:
                        raise OriginalsError(f"the inputs of {self._folder} no longer hold the pair {key[0]}")
                    keys, place, found = _keys(batch), 0, []
                found.append(place)
                place += 1
            if batch and found:
                yield rows.slice(len(rows) - len(found)), batch.take(np.array(found))


def _open_again(run: RunDescription, moved: Sequence[str]) -> list[PairInput]:
    paths = run.origin.paths if run.origin else {}
    reading = ReadOptions.from_dict(run.reading | paths | {"dataset": None, "keep": (), "on_error": "skip"})
    opened = open_inputs(moved or (run.origin.inputs if run.origin else ()), reading)
    if len(opened) != len(run.inputs):
        raise InputError(f"they are {len(opened):,} and were {len(run.inputs):,}")
    for pair_input, recorded in zip(opened, run.inputs, strict=True):
        # Ids are made from these.
        pair_input.name, pair_input.split = recorded.name, recorded.split
    return opened


def _pairs_of(inputs: Iterable[PairInput]) -> Iterator[PairBatch]:
    for pair_input in inputs:
        for chunk in pair_input.chunks(2**62):
            yield from pair_input.load_what_fits(chunk).batches


def _keys(batch: PairBatch) -> list[tuple[str, ...]]:
    columns = batch.ids, document_ids(batch.source), document_ids(batch.target)
    return list(zip(*(column.to_pylist() for column in columns), strict=True))
