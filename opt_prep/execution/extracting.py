"""The texts of a collection as rows, extracted on all cores."""

import json
import logging
from collections.abc import Callable, Iterator

import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.errors import InputError
from opt_prep.core.schema import METADATA_KEY
from opt_prep.core.threads import ordered_map
from opt_prep.documents.document import as_text
from opt_prep.documents.extraction.kinds import extractor_version
from opt_prep.documents.store import UNREAD, DocumentStore
from opt_prep.formats.values import joined

_log = logging.getLogger(__name__)
_BATCH_BYTES = 8 << 20


class TextTable:
    """The table of `opt-prep extract`. `batches` does the work; `rejected` then says what was skipped."""

    def __init__(self, store: DocumentStore, skip: bool) -> None:
        self._store, self._skip = store, skip
        metadata = {METADATA_KEY: json.dumps({"extractor": extractor_version()})}
        self.schema = pa.schema([("id", pa.string()), ("text", pa.large_string())], metadata)
        self.rejected: dict[str, str] = {}

    def batches(self, jobs: int | None, progress: Callable[[int], object]) -> Iterator[pa.RecordBatch]:
        held, size = list[tuple[str, bytes]](), 0
        for name, text in zip(
            self._store.ids(), ordered_map(self._text, range(len(self._store)), jobs), strict=True
        ):
            progress(1)
            if text is None:
                self.rejected[name] = f"{name} {UNREAD}"
                continue
            if isinstance(text, InputError):
                self._reject(name, text)
                continue
            held.append((name, text))
            if (size := size + len(text)) >= _BATCH_BYTES:
                yield self._batch(held)
                held, size = [], 0
        if held:
            yield self._batch(held)

    def _text(self, number: int) -> bytes | InputError | None:
        try:
            document = self._store.load(self._store.members[number])
            return None if UNREAD in document.notes else as_text(document.text)
        except InputError as error:
            return error

    def _reject(self, name: str, error: InputError) -> None:
        if not self._skip:
            raise InputError(f"{error}. With --on-error skip, the other documents are written")
        self.rejected[name] = str(error)
        _log.warning("skipped: %s", error)

    def _batch(self, held: list[tuple[str, bytes]]) -> pa.RecordBatch:
        columns = [arrays.strings([name for name, _ in held]), joined([text for _, text in held])]
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)
