"""Chosen sentences as text, with whitespace and control characters folded to single spaces."""

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Ints
from opt_prep.jit.bits import BLOCK, ONE, bytes_between
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.jit.intrinsics import copy_bytes, lowest_bit
from opt_prep.text.characters import SPACE
from opt_prep.text.sentences import Sentences
from opt_prep.text.spans import kind_at, skip_spaces, trim_spaces


def sentence_texts(data: Bytes, starts: Ints, ends: Ints, kinds: Bytes) -> pa.Array:
    """One string for each byte span."""
    out, offsets = np.empty(int((ends - starts).sum()), np.uint8), np.zeros(len(starts) + 1, np.int64)
    _copy_sentences(data, Sentences(starts, ends, offsets), kinds, out)
    return arrays.text(out[: offsets[-1]], offsets)


def joined_texts(sentences: pa.Array, bounds: Ints) -> pa.Array:
    """Each document's sentences joined by a space. Empty ones add nothing."""
    data = arrays.bytes_in(sentences)
    out, offsets = np.empty(len(data) + len(sentences), np.uint8), np.zeros(len(bounds), np.int64)
    _join(data, arrays.offsets_in(sentences), bounds, out, offsets)
    return arrays.text(out[: offsets[-1]], offsets)


@inlined
def _plain_length(data: Bytes, position: int) -> int:
    """How many of the next 64 bytes are surely visible, or a single space before such a byte."""
    visible = bytes_between(data, position, 33, 126) | bytes_between(data, position, 0x80, 0xFF)
    # The first bytes of the spaces and control characters outside ASCII.
    visible &= ~(bytes_between(data, position, 0xC2, 0xC2) | bytes_between(data, position, 0xEF, 0xEF))
    visible &= ~bytes_between(data, position, 0xE1, 0xE3)
    return min(lowest_bit(~(visible | bytes_between(data, position, 32, 32) & (visible >> ONE))), BLOCK)


@step
def _copy_folded(data: Bytes, start: int, end: int, kinds: Bytes, out: Bytes, size: int) -> int:
    position = skip_spaces(data, start, end, kinds)
    end = trim_spaces(data, position, end, kinds)
    while position < end:
        after = min(position + _plain_length(data, position), end)
        if after == position:
            kind, after = kind_at(data, position, kinds)
            if kind == SPACE:
                out[size] = 32
                size += 1
                position = skip_spaces(data, after, end, kinds)
                continue
        copy_bytes(out, size, data, position, after - position)
        size += after - position
        position = after
    return size


@kernel
def _copy_sentences(data: Bytes, spans: Sentences, kinds: Bytes, out: Bytes) -> None:
    offsets = spans.bounds
    for index in range(len(spans.starts)):
        offsets[index + 1] = _copy_folded(
            data, spans.starts[index], spans.ends[index], kinds, out, offsets[index]
        )


@kernel
def _join(data: Bytes, sentence_offsets: Ints, bounds: Ints, out: Bytes, offsets: Ints) -> None:
    size = 0
    for document in range(len(bounds) - 1):
        for sentence in range(bounds[document], bounds[document + 1]):
            length = sentence_offsets[sentence + 1] - sentence_offsets[sentence]
            if length and size > offsets[document]:
                out[size] = 32
                size += 1
            copy_bytes(out, size, data, sentence_offsets[sentence], length)
            size += length
        offsets[document + 1] = size
