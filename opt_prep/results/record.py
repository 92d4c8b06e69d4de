"""What `mine` records beside its shards. None of it is the text of a document, unless many have that text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from opt_prep.core.errors import InputError
from opt_prep.core.schema import SIDES
from opt_prep.shards import layout
from opt_prep.storage.folder import FolderStore

DOCUMENTS_FILE, CANDIDATES_FILE = (f"{layout.RESULTS}/{name}.parquet" for name in ("documents", "candidates"))
# The tally, which is written once the shards are finished.
SHARES_FILE, OWN_FILE = (f"{layout.RESULTS}/{name}.parquet" for name in ("shares", "own-matched"))
# Every document that was read. Its row is its number.
DOCUMENTS = pa.schema(
    [
        ("id", pa.string()),
        # The table, index or folder, as the user spelled it.
        ("collection", pa.string()),
        # "source", "target", or "both" when the documents were compared with each other.
        ("side", pa.string()),
        # Of its text, as `fingerprints.hex_digits` gives it.
        ("hash", pa.string()),
        ("lang", pa.string()),
        # These two are in code points.
        ("length", pa.int64()),
        ("page_starts", pa.list_(pa.int32())),
        ("notes", pa.list_(pa.string())),
        # Why it could not be read, or null.
        ("skipped", pa.string()),
    ]
)
# The numbers of the documents of each pair that was compared, by record.
CANDIDATES = pa.schema([(side, pa.int64()) for side in SIDES])
GROUPS = pa.schema([("kind", pa.string()), ("text", pa.string()), ("documents", pa.list_(pa.string()))])
CUT_SHORT = "--top cut its list of candidates short"


class DocumentGroup(NamedTuple):
    """Documents that are equal, or that all hold one text, which was ignored if it is `common`."""

    kind: Literal["duplicates", "common", "copied"]
    text: str | None
    documents: list[str]


def record_run(
    store: FolderStore,
    documents: Iterable[pa.RecordBatch],
    candidates: Iterable[pa.RecordBatch],
    groups: Iterable[DocumentGroup],
    ignored: Sequence[str],
) -> None:
    """Every rank may do this, since all write the same."""
    store.put(layout.COMMON, "".join(f"{line}\n" for line in ignored).encode())
    store.put(layout.GROUPS, "".join(json.dumps(group._asdict()) + "\n" for group in groups).encode())
    write_table(store, CANDIDATES_FILE, CANDIDATES, candidates)
    write_table(store, DOCUMENTS_FILE, DOCUMENTS, documents)


def write_table(store: FolderStore, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with store.draft() as draft:
        with pq.ParquetWriter(pa.PythonFile(draft, mode="w"), schema, write_page_checksum=True) as writer:
            for batch in filter(len, batches):
                writer.write_batch(batch.select(schema.names).cast(schema))
        store.publish(draft, name)


def read_table(
    store: FolderStore, name: str, columns: Sequence[str] | None = None
) -> Iterator[pa.RecordBatch]:
    damaged = InputError(
        f"{store.locate(name)} is missing or damaged; run 'opt-prep mine' again with --overwrite"
    )
    if not store.exists(name):
        raise damaged
    with store.open(name) as stream:
        try:
            yield from pq.ParquetFile(stream, page_checksum_verification=True).iter_batches(columns=columns)
        except (OSError, pa.ArrowException):
            raise damaged from None
