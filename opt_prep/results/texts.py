"""The way back from a run's rows to its whole documents, and to the files that it read."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.batch import PairBatch
from opt_prep.core.errors import InputError
from opt_prep.core.options import PathName
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import SIDES
from opt_prep.documents.archives import outermost
from opt_prep.documents.document import Text, as_text
from opt_prep.documents.fingerprints import document_ids, fingerprints, hex_digits
from opt_prep.documents.store import DocumentStore
from opt_prep.pairing.bundles import bundled
from opt_prep.pairing.discovery import open_inputs
from opt_prep.pairing.input import PairInput
from opt_prep.results.record import DOCUMENTS_FILE, read_table
from opt_prep.shards.description import RunDescription
from opt_prep.shards.reading import Shards
from opt_prep.storage.content import FileContent
from opt_prep.storage.fence import ANYWHERE

_log = logging.getLogger(__name__)
IDS = ("id", "source_id", "target_id")
_REMEMBERED_TEXTS = 128
# Rows, and the pairs that gave them.
RowsWithTexts = Iterator[tuple[pa.RecordBatch, PairBatch]]
# Takes a document's id and hash, and gives the texts that it may be.
_Finder = Callable[[str, str], Iterable[Text]]


class MissingTextsError(InputError):
    """The inputs are not recorded, or have moved or changed."""


def require_ids(shards: Shards) -> None:
    if missing := [name for name in IDS if name not in shards.schema.names]:
        raise MissingTextsError(
            f"{shards.store.location} was written without {', '.join(missing)}, which name its pairs"
        )


class SelectedTexts:
    """For a run of `select`. `moved` names the inputs in place of those that it recorded."""

    def __init__(self, shards: Shards, moved: Sequence[str]) -> None:
        self._shards, run, folder = shards, shards.run, shards.store.location
        require_ids(shards)
        if not moved and run.origin is None:
            raise MissingTextsError(f"{folder} does not record where its inputs are")
        try:
            self.inputs = _open_again(run, moved)
            now = [each.fingerprint() for each in self.inputs]
        except InputError as error:
            raise MissingTextsError(f"the inputs of {folder} cannot be read again ({error})") from None
        if now != [each.fingerprint for each in run.inputs]:
            if not moved:
                raise MissingTextsError(f"the inputs of {folder} have changed since it was written")
            if run.origin:
                _log.warning(
                    "these inputs may differ from those of %s; if a text does, its offsets are wrong", folder
                )

    def beside_rows(self, split: str | None, columns: Sequence[str] | None) -> RowsWithTexts:
        """Pairs that were rejected or left out are passed over."""
        batches = (
            batch
            for pair_input in self.inputs
            if split in (None, pair_input.split or "train")
            for chunk in pair_input.chunks(2**62)
            for batch in pair_input.load_what_fits(chunk).batches
        )
        pairs = ((ids, batch, place) for batch in batches for place, ids in enumerate(_ids_of(batch)))
        for rows in self._shards.batches(split, columns and [*IDS, *columns]):
            last, places = None, list[int]()
            for row, wanted in enumerate(zip(*(rows[name].to_pylist() for name in IDS), strict=True)):
                _, batch, place = next((each for each in pairs if each[0] == wanted), (None, None, 0))
                if batch is None:
                    folder = self._shards.store.location
                    raise MissingTextsError(f"the inputs of {folder} no longer hold the pair {wanted[0]}")
                if last and batch is not last:
                    yield rows.slice(row - len(places), len(places)), last.take(np.array(places))
                    places = []
                last = batch
                places.append(place)
            if last:
                yield rows.slice(len(rows) - len(places)), last.take(np.array(places))


def _open_again(run: RunDescription, moved: Sequence[str]) -> list[PairInput]:
    paths = run.origin.paths if run.origin else {}
    reading = ReadOptions.from_dict(run.reading | paths | {"dataset": None, "keep": (), "on_error": "skip"})
    # Only the documents that the rows name are passed on, and the run was allowed to read those.
    reading = replace(reading, allow_paths=ANYWHERE)
    opened = open_inputs(moved or (run.origin.inputs if run.origin else ()), reading)
    # Earlier releases gave each file its own units.
    opened = opened if len(opened) == len(run.inputs) else bundled(opened)
    if len(opened) != len(run.inputs):
        raise InputError(f"they are {len(opened):,} and were {len(run.inputs):,}")
    for pair_input, recorded in zip(opened, run.inputs, strict=True):
        # Ids are made from these.
        pair_input.name, pair_input.split = recorded.name, recorded.split
    return opened


def _ids_of(batch: PairBatch) -> Iterator[tuple[str, ...]]:
    columns = batch.ids, document_ids(batch.source), document_ids(batch.target)
    return zip(*(column.to_pylist() for column in columns), strict=True)


class MinedTexts:
    """For a run of `mine`. A text counts as found only if it has the hash that it had then."""

    def __init__(self, shards: Shards, moved: Sequence[str]) -> None:
        self._folder, origin = shards.store.location, shards.run.origin
        assert origin
        reading = ReadOptions.from_dict(shards.run.reading | {"on_error": "skip"})
        self._finders = [_by_hash(DocumentStore([each], reading)) for each in moved]
        for location in (*origin.paths["indexes"], *origin.paths["tables"]):
            with contextlib.suppress(InputError):
                self._finders.append(_by_id(DocumentStore([location], reading)))
        self._finders.append(_by_id(DocumentStore([], reading, origin.mined_in or "")))
        self.text = functools.lru_cache(_REMEMBERED_TEXTS)(self._find)

    def _find(self, name: str, digits: str | None) -> Text:
        """Folders of an earlier release know only the first half of the hash's digits."""
        if digits is None:
            raise MissingTextsError(f"{name} was skipped when {self._folder} was mined")
        cause = "is no longer where it was"
        for find in self._finders:
            with contextlib.suppress(InputError):
                for text in find(name, digits):
                    if _hash_of(text).startswith(digits):
                        return text
                    cause = "has changed since"
        raise MissingTextsError(f"{name}, from which {self._folder} was mined, {cause}")


def _hash_of(text: Text) -> str:
    data = as_text(text)
    return str(hex_digits(fingerprints(arrays.read_only(data), np.array([0, len(data)])))[0])


def _by_id(documents: DocumentStore) -> _Finder:
    return lambda name, digits: (each.text for each in documents.versions(name))


def _by_hash(documents: DocumentStore) -> _Finder:
    """Moved files have other ids, so all are read to learn which is which."""
    names: dict[str, str] = {}
    for name in documents.ids():
        with contextlib.suppress(InputError):
            names |= {_hash_of(each.text)[:16]: name for each in documents.versions(name)}
    return lambda name, digits: _by_id(documents)(names.get(digits[:16], name), digits)


def input_paths(shards: Shards, suspect: PathName) -> Iterator[str]:
    """The run's inputs that the existing file `suspect` could be, for `refuse_to_replace`."""
    run, suspect = shards.run, os.fspath(suspect)
    yield from run.tables or ()
    if _is_moved_input(run, suspect):
        yield suspect
    columns = [f"{side}_id" for side in SIDES if f"{side}_id" in shards.schema.names]
    batches = shards.batches(columns=columns) if run.document_folders and columns else iter(())
    if shards.store.exists(DOCUMENTS_FILE):
        batches = read_table(shards.store, DOCUMENTS_FILE, ["id"])
    for batch in batches:
        names = {name for column in batch.columns for name in column.to_pylist()}
        yield from (
            outermost(os.path.join(folder, name)) for folder in run.document_folders for name in names
        )


def _is_moved_input(run: RunDescription, suspect: str) -> bool:
    """Where the recorded paths are gone or were never recorded, the content or the name must tell."""
    if run.tables is None:
        lost = [each.name for each in run.inputs] + [str(run.reading.get("docs"))]
    else:
        lost = [path for path in run.tables if not os.path.exists(path)]
    if os.path.basename(suspect) in map(os.path.basename, lost):
        return True
    known = [each.fingerprint for each in run.inputs]
    return os.path.isfile(suspect) and FileContent(suspect).fingerprint() in known
