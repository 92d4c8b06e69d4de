import json
import math

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from opt_prep.files.row_writer import csv_line, row_lines

TEXTS = st.text('=+-@＝;,"\\\t\r\n\x00\x85\xa0\u1680\u2003\u3000\ufeff  aé', max_size=6)
ROWS = st.lists(
    st.fixed_dictionaries(
        {
            name: st.none() | values
            for name, values in {
                "text": TEXTS,
                "count": st.integers(-(2**63), 2**63 - 1),
                "share": st.floats() | st.floats(-2, 2) | st.floats(1e-5, 1e-3) | st.floats(1e5, 1e7),
                "flag": st.booleans(),
            }.items()
        }
    ),
    min_size=1,
    max_size=6,
)
SCHEMA = pa.schema({"text": pa.string(), "count": pa.int64(), "share": pa.float64(), "flag": pa.bool_()})


@settings(max_examples=100)
@given(ROWS, st.integers(0, 1))
def test_lines_equal_those_of_python(rows, skipped):
    batch = pa.RecordBatch.from_pylist(rows, SCHEMA)[skipped:]
    plain = [
        row | {"share": row["share"] if math.isfinite(row["share"] or 0) else None}
        for row in batch.to_pylist()
    ]
    assert row_lines("csv", batch).to_pylist() == [csv_line(row.values()) for row in plain]
    assert list(map(json.loads, row_lines("jsonl", batch).to_pylist())) == plain


@settings(max_examples=300)
@given(st.lists(st.none() | TEXTS | st.text('a;; "=', max_size=6), max_size=20), st.integers(1, 2))
def test_every_cell_that_could_run_is_guarded(texts, columns):
    batch = pa.record_batch({str(name): pa.array(texts, pa.string()) for name in range(columns)})
    assert row_lines("csv", batch).to_pylist() == [csv_line([text] * columns) for text in texts]
