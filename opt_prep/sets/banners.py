"""Mined pairs that share only a site's banner, which too few pages had for `mine` to ignore it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opt_prep.core.arrays import Flags
from opt_prep.core.batch import PairBatch
from opt_prep.core.schema import SIDES, Row

# In code points: a banner is no longer, and lies no further from the start or the end.
_LONGEST, _MARGIN = 600, 200


def share_only_banners(rows: pa.RecordBatch, batch: PairBatch) -> Flags:
    """Whether all passages are short copies at the same end of both documents, and under half of each."""
    if "passages" not in rows.schema.names or any(
        pa.types.is_nested(each.text.type) for each in (batch.source, batch.target)
    ):
        return np.zeros(len(rows), np.bool_)
    lengths = zip(
        *(pc.utf8_length(each.text).to_pylist() for each in (batch.source, batch.target)), strict=True
    )
    pairs = zip(rows["passages"].to_pylist(), lengths, strict=True)
    return np.array(
        [bool(own) and all(_is_banner(each, sizes) for each in own) for own, sizes in pairs], np.bool_
    )


def _is_banner(passage: Row, lengths: tuple[int, ...]) -> bool:
    starts, ends = (np.array([passage[f"{side}_{edge}"] for side in SIDES]) for edge in ("start", "end"))
    is_short = (ends - starts <= np.minimum(np.array(lengths) / 2, _LONGEST)).all()
    is_outermost = min(starts.max(), (np.array(lengths) - ends).max()) <= _MARGIN
    return bool(passage["similarity"] >= 0.9 and is_short and is_outermost)
