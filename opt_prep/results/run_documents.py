"""The documents of a run, and which two each row has, from whatever its folder can tell."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opt_prep.core.arrays import Ints, values_of
from opt_prep.core.batch import Documents
from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES, Row
from opt_prep.documents.document import as_text, as_texts
from opt_prep.documents.fingerprints import fingerprints, hex_digits
from opt_prep.results.record import CANDIDATES_FILE, CUT_SHORT, DOCUMENTS, DOCUMENTS_FILE, read_table
from opt_prep.results.texts import MissingTextsError, SelectedTexts, require_ids
from opt_prep.shards import layout
from opt_prep.shards.reading import Shards
from opt_prep.storage.buckets import BucketFile


class RunDocuments(NamedTuple):
    """`table` has the columns of `DOCUMENTS`, and `of_rows[side, row]` is a row of it."""

    table: pa.Table
    of_rows: Ints
    # How many were read, and for how many `--top` cut the list of candidates short.
    read: int
    cut_short: int = 0


def mined_documents(shards: Shards) -> RunDocuments:
    if not shards.store.exists(DOCUMENTS_FILE) and shards.store.exists(f"{layout.MINING}/survey"):
        return _of_first_release(shards)
    table = pa.Table.from_batches(read_table(shards.store, DOCUMENTS_FILE), DOCUMENTS)
    cut_short = pc.list_flatten(table["notes"]).to_pylist().count(CUT_SHORT)
    return RunDocuments(table, documents_of_rows(shards), table["skipped"].null_count, cut_short)


def skipped_pairs(shards: Shards) -> Iterator[tuple[int, int, str]]:
    """The two documents of each candidate that `mine` could not compare, and why it could not."""
    lines = (line for name in shards.store.entries(layout.REJECTS) for line in _lines_of(shards, name))
    reasons = {reject["row"] - 1: reject["reason"] for reject in map(json.loads, lines)}
    if reasons and shards.store.exists(CANDIDATES_FILE):
        records = np.array(sorted(reasons))
        for record, (source, target) in zip(
            records.tolist(), _documents_of(shards, records).T.tolist(), strict=True
        ):
            yield source, target, reasons[record]


def _lines_of(shards: Shards, name: str) -> list[bytes]:
    return (shards.store.read(name) or b"").splitlines()


def documents_of_rows(shards: Shards) -> Ints:
    """A shard's footer says which candidates gave its rows."""
    footers = (group.footer.metadata for group in shards.row_groups() if group.number == 0)
    records = np.concatenate(
        [np.empty(0, np.int64), *(json.loads(each[layout.ROW_RECORDS]) for each in footers)]
    )
    return _documents_of(shards, records)


def _documents_of(shards: Shards, records: Ints) -> Ints:
    """By side, the documents of these candidates, which ascend."""
    found, first = np.empty((2, len(records)), np.int64), 0
    for candidates in read_table(shards.store, CANDIDATES_FILE):
        rows = slice(*np.searchsorted(records, [first, first + len(candidates)]))
        found[:, rows] = [values_of(candidates[side], np.int64)[records[rows] - first] for side in SIDES]
        first += len(candidates)
    return found


def selected_documents(shards: Shards, moved: Iterable[str]) -> RunDocuments:
    """A document is an id with a text. Once the inputs are gone, it is only an id."""
    require_ids(shards)
    lang = shards.settings.lang
    try:
        beside = SelectedTexts(shards, list(moved)).beside_rows(None, ["id"])
        return _numbered(
            pair
            for rows, batch in beside
            for pair in zip(
                _described(rows, 0, batch.source, lang), _described(rows, 1, batch.target, lang), strict=True
            )
        )
    except MissingTextsError as error:
        batches = shards.batches(columns=[f"{side}_id" for side in SIDES])
        rows = (row.values() for batch in batches for row in batch.to_pylist())
        return _numbered([{"id": name, "notes": [str(error)]} for name in row] for row in rows)


def _described(rows: pa.RecordBatch, side: int, documents: Documents, lang: str) -> Iterator[Row]:
    names, hashes = rows[f"{SIDES[side]}_id"], hex_digits(fingerprints(*documents.content()))
    from opt_prep.text.detection import AUTO, UNDETERMINED, detect_languages

    found = detect_languages(documents.text) if lang == AUTO else [lang] * len(rows)
    for name, digits, text, own in zip(
        names.to_pylist(), hashes.to_pylist(), as_texts(documents.text), found, strict=True
    ):
        yield {
            "id": name,
            "hash": digits,
            "lang": own or UNDETERMINED,
            "length": len(as_text(text).decode()),
            "notes": [],
        }


def _numbered(pairs: Iterable[Iterable[Row]]) -> RunDocuments:
    known: dict[tuple[str, str | None], tuple[int, Row]] = {}
    numbers = []
    for pair in pairs:
        for side, document in zip(SIDES, pair, strict=True):
            number, first = known.setdefault((document["id"], document.get("hash")), (len(known), document))
            first["side"] = side if first.get("side", side) == side else "both"
            numbers.append(number)
    table = pa.Table.from_pylist([document for _, document in known.values()], DOCUMENTS)
    return RunDocuments(table, np.array(numbers, np.int64).reshape(-1, 2).T, len(table))


def _of_first_release(shards: Shards) -> RunDocuments:
    """It recorded only the documents of its candidates, and those that it skipped, in its working files."""
    require_ids(shards)
    store, known, candidates, cut_short = shards.store, dict[int, Row](), [], 0
    among = json.loads(store.read(f"{layout.MINING}/plan.json") or b"{}").get("among")
    names = [name for name in store.entries(layout.MINING) if name.endswith(".candidates")]
    for file in (BucketFile(store, name) for name in sorted(names, key=lambda name: (len(name), name))):
        cut_short += json.loads(file.read(0))[1]
        for pair in pa.ipc.open_stream(file.read(1)).read_all().to_pylist():
            candidates.append((f"{pair['source_id']}:{pair['target_id']}", pair["source"], pair["target"]))
            for side in SIDES:
                own = {"id": pair[f"{side}_id"], "hash": f"{pair[f'{side}_hash']:016x}", "notes": []}
                known[pair[side]] = own | {"side": "both" if among else side, "lang": shards.settings.lang}
    numbers, remaining, of_rows = sorted(known), iter(candidates), []
    for name in (name for rows in shards.batches(columns=["id"]) for name in rows["id"].to_pylist()):
        if (found := next((each for each in remaining if each[0] == name), None)) is None:
            raise InputError(f"{store.locate(layout.MINING)} does not list the pair {name}")
        of_rows.append(found[1:])
    read, rejected, *_ = json.loads(BucketFile(store, f"{layout.MINING}/survey").read(0))
    skipped = [{"id": name, "notes": [], "skipped": cause} for name, cause in rejected.items()]
    table = pa.Table.from_pylist([*map(known.get, numbers), *skipped], DOCUMENTS)
    return RunDocuments(table, np.searchsorted(numbers, np.reshape(of_rows, (-1, 2)).T), read, cut_short)
