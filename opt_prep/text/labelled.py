"""Labelled passages to sentence numbers."""

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Ints
from opt_prep.jit.decorators import kernel, step
from opt_prep.text.sentences import Sentences


def labelled_sentences(passages: pa.Array, spans: Sentences) -> Flags:
    """Flag each sentence that shares half of itself, or half of a passage, with a passage.

    An empty passage flags the sentence that holds the next visible character. Spans are in code points.
    """
    starts, ends = (arrays.values_of(passages.values.field(n), np.int32).astype(np.int64) for n in (0, 1))
    labelled = np.zeros(len(spans.starts), np.bool_)
    _flag_documents(Sentences(starts, ends, arrays.offsets_in(passages)), spans, labelled)
    return labelled


@step
def _first_ending_after(ends: Ints, low: int, high: int, position: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if ends[middle] <= position:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _flag_documents(passages: Sentences, spans: Sentences, labelled: Flags) -> None:
    for document in range(len(spans.bounds) - 1):
        last = spans.bounds[document + 1]
        for passage in range(passages.bounds[document], passages.bounds[document + 1]):
            start, end = passages.starts[passage], passages.ends[passage]
            sentence = _first_ending_after(spans.ends, spans.bounds[document], last, start)
            if start == end and sentence < last:
                labelled[sentence] = True
            while sentence < last and spans.starts[sentence] < end:
                shared = min(end, spans.ends[sentence]) - max(start, spans.starts[sentence])
                if 2 * shared >= min(end - start, spans.ends[sentence] - spans.starts[sentence]):
                    labelled[sentence] = True
                sentence += 1
