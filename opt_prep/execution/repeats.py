"""Notices when the same sentences keep being chosen, as those of a template are."""

import collections
import logging
import math
from collections.abc import Iterable

import pyarrow as pa

from opt_prep.core.options import PathName
from opt_prep.core.schema import SIDES
from opt_prep.core.wording import shortened
from opt_prep.shards.reading import Shards

_log = logging.getLogger(__name__)
COLUMNS = [f"{side}_{name}" for side in SIDES for name in ("id", "sentences")]
# The rows that are looked at: so many at each of a few places.
_PLACES, _ROWS_A_PLACE = 3, 200
SAMPLED_ROWS = _PLACES * _ROWS_A_PLACE
_SHORTEST_BYTES = 30


def least_documents(documents: int) -> int:
    """In how many of so many documents a sentence must stand to be common, and not merely copied.

    From about the square root on, those documents form more pairs than there are documents.
    """
    return max(6, math.ceil(1.6 * math.sqrt(documents)))


def warn_of_repeats(batches: Iterable[pa.RecordBatch]) -> None:
    holders, documents = collections.defaultdict(set), set()
    for rows in batches:
        for side in SIDES:
            for name, sentences in zip(
                rows[f"{side}_id"].to_pylist(), rows[f"{side}_sentences"].to_pylist(), strict=True
            ):
                documents.add(name)
                for sentence in sentences:
                    holders[sentence].add(name)
    long = (sentence for sentence in holders if len(sentence.encode()) >= _SHORTEST_BYTES)
    most = max(long, key=lambda sentence: len(holders[sentence]), default=None)
    if most and len(holders[most]) >= least_documents(len(documents)):
        _log.warning(
            "the sentence %r was chosen in %d of %d documents looked at. If it is part of a template, "
            "find such text with 'opt-prep common' and leave it out with --ignore",
            shortened(most),
            len(holders[most]),
            len(documents),
        )


def warn_of_repeats_in(folder: PathName) -> None:
    shards = Shards(folder)

    def sample(place: int) -> Iterable[pa.RecordBatch]:
        return shards.batches(
            None, COLUMNS, part=lambda rows: rows[len(rows) * place // _PLACES :][:_ROWS_A_PLACE]
        )

    warn_of_repeats(rows for place in range(_PLACES) for rows in sample(place))
