"""The shard format: one explicit schema, and what its metadata records."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from opt_prep.base.settings import Settings

FORMAT_VERSION = 1
# Rises whenever the same settings would give other rows.
ALGORITHM_REVISION = 4
METADATA_KEY = b"opt_prep"

# One row as Python objects.
Row = dict[str, Any]

SIDES = ("source", "target")
PAIR_COLUMNS = ["id", "source_id", "target_id", "split", "label"]
PAIR_SCORES = ["score", "source_coverage", "target_coverage", "cosine"]
MATCHED = ("source_matched", "target_matched")
SPLITS = ("train", "validation", "test")
LABEL_TYPES = {"int": pa.int64(), "float": pa.float64(), "string": pa.string()}

SPAN = pa.struct([("start", pa.int32()), ("end", pa.int32())])
ALIGNMENT = pa.struct(
    [("source", pa.int32()), ("target", pa.int32()), ("mass", pa.float32()), ("similarity", pa.float32())]
)
# The offsets of a list of sentences are those of its sentences joined by blank lines.
_OFFSETS = [(name, pa.int32()) for name in ("source_start", "source_end", "target_start", "target_end")]
_SENTENCES = [(name, pa.int32()) for name in ("source_first", "source_last", "target_first", "target_last")]
PIECE = pa.struct([*_OFFSETS, ("kind", pa.string())])
# A passage counts from this evidence. A weaker one is only a possible match.
LEAST_EVIDENCE = 1.0
PASSAGE = pa.struct(
    [
        *_OFFSETS,
        *_SENTENCES,
        ("similarity", pa.float32()),
        ("kind", pa.string()),
        ("evidence", pa.float32()),
        ("pieces", pa.list_(PIECE)),
    ]
)
LINK = pa.struct([("source", pa.int32()), ("target", pa.int32()), ("similarity", pa.float32())])
# The columns that a shard has only under a setting, by that setting.
OPTIONAL_FIELDS = {
    "passages": [
        pa.field("passages", pa.list_(PASSAGE)),
        *(pa.field(name, pa.float32()) for name in MATCHED),
    ],
    "links": [pa.field("links", pa.list_(LINK))],
}


def optional_fields(settings: Settings) -> list[pa.Field]:
    """The columns that these settings add to a shard."""
    added = []
    for setting, fields in OPTIONAL_FIELDS.items():
        if getattr(settings, setting):
            added += fields
    return added


def row_schema(label_type: str = "int", kept: Iterable[pa.Field] = ()) -> pa.Schema:
    """The columns of every shard, followed by those that were asked for or kept from the input."""

    def both(name: str, kind: pa.DataType) -> list[tuple[str, pa.DataType]]:
        return [(f"{side}_{name}", kind) for side in SIDES]

    return pa.schema(
        [
            ("id", pa.string()),
            *both("id", pa.string()),
            ("split", pa.string()),
            ("label", LABEL_TYPES[label_type]),
            *both("text", pa.string()),
            *both("sentences", pa.list_(pa.string())),
            *both("indices", pa.list_(pa.int32())),
            *both("scores", pa.list_(pa.float32())),
            *both("spans", pa.list_(SPAN)),
            *both("count", pa.int32()),
            ("alignments", pa.list_(ALIGNMENT)),
            ("score", pa.float32()),
            *both("coverage", pa.float32()),
            ("cosine", pa.float32()),
            ("converged", pa.bool_()),
            *both("gold", pa.list_(pa.int32())),
            *kept,
        ]
    )
