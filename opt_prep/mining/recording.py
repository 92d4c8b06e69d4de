"""What a search has found, in the form that `results` keeps."""

import itertools
import os
from collections.abc import Iterator, Sequence, Sized

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.schema import SIDES
from opt_prep.documents.document import as_text
from opt_prep.documents.fingerprints import hex_digits
from opt_prep.mining.search import Search
from opt_prep.results.record import CUT_SHORT, record_run
from opt_prep.storage import locations

# What `--candidates` writes.
LISTED = pa.schema([("source_id", pa.string()), ("target_id", pa.string()), ("score", pa.float32())])


def record_search(search: Search) -> None:
    # Earlier versions and vacant places have no row.
    rows, survey = np.cumsum(search.catalogue.current) - 1, search.survey()
    candidates = (
        pa.RecordBatch.from_arrays([arrays.numbers(rows[pairs[side]]) for side in SIDES], list(SIDES))
        for pairs in (file.pairs() for file in search.candidate_files())
    )
    record_run(search.store, _documents(search), candidates, survey.groups, survey.ignored)


def listed_candidates(search: Search) -> Iterator[pa.RecordBatch]:
    for pairs in (file.pairs() for file in search.candidate_files()):
        ids = [arrays.strings(search.catalogue.names(pairs[side])) for side in SIDES]
        yield pa.RecordBatch.from_arrays([*ids, arrays.numbers(pairs["score"])], schema=LISTED)


def _documents(search: Search) -> Iterator[pa.RecordBatch]:
    catalogue = search.catalogue
    cut_short = {number for file in search.candidate_files() for number in file.counts()[1]}
    for segment, first in zip(catalogue.segments, catalogue.bounds.tolist(), strict=False):
        found = {
            number: each
            for number, each in enumerate(segment.documents(), first)
            if catalogue.current[number]
        }
        listed, index = (
            found.values(),
            None if segment.home is None else os.path.basename(segment.home) or "index",
        )
        side = "target" if first < search.first_rival else "both" if search.among else "source"
        # An index of format 1 has neither lengths nor languages.
        lengths = [
            len(as_text(catalogue.text(at)).decode()) if each.length is None else each.length
            for at, each in found.items()
        ]
        pages = [each.page_starts for each in listed]
        notes = [[*each.notes, CUT_SHORT] if at in cut_short else each.notes for at, each in found.items()]
        columns = {
            "id": arrays.strings([catalogue.name(number) for number in found]),
            "collection": arrays.strings([locations.as_unicode(index or each.collection) for each in listed]),
            "side": arrays.repeated(side, len(found)),
            "hash": hex_digits(catalogue.hashes[list(found)]),
            "lang": arrays.strings([each.lang or search.settings.lang for each in listed]),
            "length": arrays.numbers(np.array(lengths, np.int64)),
            "page_starts": _lists(pages, arrays.numbers(np.array([*itertools.chain(*pages)], np.int32))),
            "notes": _lists(notes, arrays.strings([*itertools.chain(*notes)])),
            "skipped": arrays.strings([each.fault and locations.as_unicode(each.fault) for each in listed]),
        }
        yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def _lists(lists: Sequence[Sized], values: pa.Array) -> pa.Array:
    return arrays.lists(values, arrays.offsets_of(list(map(len, lists))))
