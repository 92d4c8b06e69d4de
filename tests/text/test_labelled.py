import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from opt_prep.base.schema import SPAN
from opt_prep.text.scanned import labelled_sentences
from opt_prep.text.sentences import Sentences

SPANS = [(0, 10), (11, 14), (16, 40), (41, 60)]


@given(st.lists(st.tuples(st.integers(0, 70), st.integers(0, 30)), max_size=4))
def test_labelled_sentences_equal_a_plain_twin(passages):
    expected = set()
    for start, length in passages:
        shared = [min(b, start + length) - max(a, start) for a, b in SPANS]
        if length:
            expected |= {i for i, (a, b) in enumerate(SPANS) if 2 * shared[i] >= min(length, b - a)}
        else:
            expected |= set([i for i, (_, b) in enumerate(SPANS) if b > start][:1])
    column = pa.array([[], [{"start": s, "end": s + n} for s, n in passages]], pa.list_(SPAN))
    starts, ends = np.array([(0, 99), *SPANS]).T.copy()
    flags = labelled_sentences(column, Sentences(starts, ends, np.array([0, 1, 5])))
    assert set(np.flatnonzero(flags) - 1) == expected
