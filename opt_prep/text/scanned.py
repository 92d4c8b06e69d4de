"""`Scanned`, one side of a batch split into sentences and words, and the ways from it back to the text."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Hashes, Ints, owners
from opt_prep.base.bits import BLOCK, ONE, bytes_between, copy_bytes, lowest_bit
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.text.characters import (
    BLANK,
    FIRST_VISIBLE,
    LAST_VISIBLE,
    SPACE,
    kind_at,
    skip_spaces,
    to_code_points,
    trim_spaces,
)
from opt_prep.text.cleaning import CleanText
from opt_prep.text.sentences import Sentences
from opt_prep.text.words import Words

# The sentences of a list count as if so many characters, a blank line, stood between them.
_LIST_GAP = 2


class SplitBatch(NamedTuple):
    """The sentences and words of a batch of cleaned documents."""

    # The text, with spaces for what is ignored.
    data: Bytes
    # All sentences, the ignored ones too.
    whole: Sentences
    # The sentences that take part, less what is ignored at their edges, and their numbers in `whole`.
    sentences: Sentences
    kept: Ints
    words: Words


class PreparedDocument(NamedTuple):
    """One document's part of a `SplitBatch`, with places and numbers counted from its own start.

    In this form a document passes into other batches, whether it recurs in `select` or lies in a library.
    """

    whole_starts: Ints
    whole_ends: Ints
    starts: Ints
    ends: Ints
    kept: Ints
    word_counts: Ints
    word_ids: Hashes
    # The text with spaces for what is ignored. It is empty if nothing is.
    blanked: Bytes


class AllSentences(NamedTuple):
    """All sentences, the ignored ones too: their spans in each state of the text, and which take part."""

    given: Sentences
    shown: Sentences
    scanned: Sentences
    kept: Ints


@dataclass(frozen=True)
class Scanned:
    """Document d is the bytes `data[offsets[d]:offsets[d + 1]]`.

    `sentences` are those that take part, in the scanned text of `clean`. They are numbered through the batch.
    """

    data: Bytes
    offsets: Ints
    fingerprints: Hashes
    clean: CleanText
    sentences: Sentences
    words: Words
    whole: AllSentences
    from_lists: bool
    kinds: Bytes
    # The language whose rules made the words.
    lang: str
    # The code of the language that each sentence is in. Empty until `with_sentence_languages` finds them.
    languages: np.ndarray = field(default_factory=lambda: np.empty(0, str))

    def take(self, documents: Ints) -> "Scanned":
        """Return these documents as a batch of their own, without scanning them. They must not be lists."""
        split = SplitBatch(self.clean.data, self.whole.scanned, self.sentences, self.whole.kept, self.words)
        prepared = [take_apart(split, split.data, self.clean.offsets, number) for number in documents]
        clean = self.clean.take(documents)
        taken = put_together(prepared, clean.data, clean.offsets)
        shown = clean.in_shown(taken.whole)
        return replace(
            self,
            data=arrays.read_only(arrays.take_runs(self.data, self.offsets, documents)),
            offsets=arrays.offsets_of(np.diff(self.offsets)[documents]),
            fingerprints=self.fingerprints[documents],
            clean=clean,
            sentences=taken.sentences,
            words=taken.words,
            whole=AllSentences(clean.in_given(shown), shown, taken.whole, taken.kept),
        )

    def numbers(self, chosen: Ints, pairs: Ints) -> Ints:
        """Number these sentences as a row does: from 0 in each document, counting the ignored ones."""
        return self.whole.kept[chosen] - self.whole.given.bounds[pairs]

    def counts(self) -> Ints:
        """Count each document's sentences, with the ignored ones."""
        return np.diff(self.whole.given.bounds)

    def texts(self, chosen: Ints | slice = slice(None)) -> pa.Array:
        """Return these sentences as they stand in a shard."""
        return self.all_texts(self.whole.kept[chosen])

    def all_texts(self, chosen: Ints | slice = slice(None)) -> pa.Array:
        """Like `texts`, but the ignored sentences are numbered too."""
        spans = self.whole.shown
        return sentence_texts(self.clean.shown, spans.starts[chosen], spans.ends[chosen], self.kinds)

    def code_point_spans(self, chosen: Ints, bounds: Ints) -> Sentences:
        """Return the spans of ascending sentences in code points. `bounds` groups them by document."""
        return self._spans(self.whole.kept[chosen], bounds)

    def all_spans(self) -> Sentences:
        """Return the spans of all sentences in code points, with the ignored ones."""
        bounds = self.whole.given.bounds
        return self._spans(np.arange(bounds[-1]), bounds)

    def given_places(self, places: Ints, are_ends: bool) -> Ints:
        """Map starts or ends in the scanned text, in any order, to code points of their documents as given.

        A list of sentences counts as if they were joined by blank lines.
        """
        distinct, order = np.unique(places, return_inverse=True)
        # As spans of one byte, each of which lies in one document.
        starts = distinct - are_ends
        spans = Sentences(starts, starts + 1, np.searchsorted(starts, self.clean.offsets))
        spans = self.clean.in_given(self.clean.in_shown(spans))
        given = spans.ends if are_ends else spans.starts
        if not self.from_lists:
            to_code_points(self.data, self.offsets, spans.bounds, given.copy(), given)
            return given[order]
        # Each sentence of a list was cleaned as a text of its own.
        bounds = self.whole.given.bounds
        to_code_points(self.data, self.offsets, spans.bounds[bounds], given.copy(), given)
        earlier_sentences = np.arange(bounds[-1]) - bounds[owners(bounds)]
        return (given + _LIST_GAP * earlier_sentences[owners(spans.bounds)])[order]

    def _spans(self, chosen: Ints, bounds: Ints) -> Sentences:
        spans = Sentences(self.whole.given.starts[chosen], self.whole.given.ends[chosen], bounds)
        to_code_points(self.data, self.offsets, bounds, spans.starts, spans.ends)
        return spans


def take_apart(split: SplitBatch, data: Bytes, offsets: Ints, number: int) -> PreparedDocument:
    """Return one document's part of a batch, as a copy, so that it does not hold on to the batch's memory."""
    whole = split.whole
    sentences = split.sentences
    start = offsets[number]
    end = offsets[number + 1]
    in_whole = slice(whole.bounds[number], whole.bounds[number + 1])
    in_kept = slice(sentences.bounds[number], sentences.bounds[number + 1])
    word_bounds = split.words.bounds[in_kept.start : in_kept.stop + 1]
    is_blanked = split.data is not data and not np.array_equal(split.data[start:end], data[start:end])
    return PreparedDocument(
        whole_starts=whole.starts[in_whole] - start,
        whole_ends=whole.ends[in_whole] - start,
        starts=sentences.starts[in_kept] - start,
        ends=sentences.ends[in_kept] - start,
        kept=split.kept[in_kept] - in_whole.start,
        word_counts=word_bounds[1:] - word_bounds[:-1],
        word_ids=split.words.ids[word_bounds[0] : word_bounds[-1]].copy(),
        blanked=split.data[start:end].copy() if is_blanked else np.empty(0, np.uint8),
    )


def put_together(documents: Sequence[PreparedDocument], data: Bytes, offsets: Ints) -> SplitBatch:
    """Make one batch of documents that lie at these offsets of `data`."""
    joined = PreparedDocument._make(np.concatenate(field) for field in zip(*documents, strict=True))
    whole_bounds = arrays.offsets_of([len(document.whole_starts) for document in documents])
    kept_bounds = arrays.offsets_of([len(document.starts) for document in documents])
    whole_origins = offsets[arrays.owners(whole_bounds)]
    kept_owners = arrays.owners(kept_bounds)
    kept_origins = offsets[kept_owners]
    if len(joined.blanked):
        data = data.copy()
        for start, document in zip(offsets.tolist(), documents, strict=False):
            data[start : start + len(document.blanked)] = document.blanked
    return SplitBatch(
        data=arrays.read_only(data),
        whole=Sentences(joined.whole_starts + whole_origins, joined.whole_ends + whole_origins, whole_bounds),
        sentences=Sentences(joined.starts + kept_origins, joined.ends + kept_origins, kept_bounds),
        kept=joined.kept + whole_bounds[kept_owners],
        words=Words(joined.word_ids, arrays.offsets_of(joined.word_counts)),
    )


def sentence_texts(data: Bytes, starts: Ints, ends: Ints, kinds: Bytes) -> pa.Array:
    """Return a string for each byte span, with whitespace and control characters folded to single spaces."""
    out = np.empty(int((ends - starts).sum()), np.uint8)
    offsets = np.zeros(len(starts) + 1, np.int64)
    _copy_sentences(data, Sentences(starts, ends, offsets), kinds, out)
    return arrays.text(out[: offsets[-1]], offsets)


def joined_texts(sentences: pa.Array, bounds: Ints) -> pa.Array:
    """Join each document's sentences by a space. Empty ones add nothing."""
    data = arrays.bytes_in(sentences)
    out = np.empty(len(data) + len(sentences), np.uint8)
    offsets = np.zeros(len(bounds), np.int64)
    _join(data, arrays.offsets_in(sentences), bounds, out, offsets)
    return arrays.text(out[: offsets[-1]], offsets)


def labelled_sentences(passages: pa.Array, spans: Sentences) -> Flags:
    """Flag each sentence that shares half of itself, or half of a passage, with a passage.

    An empty passage flags the sentence that holds the next visible character. Spans are in code points.
    """
    starts = arrays.values_of(passages.values.field(0), np.int32).astype(np.int64)
    ends = arrays.values_of(passages.values.field(1), np.int32).astype(np.int64)
    labelled = np.zeros(len(spans.starts), np.bool_)
    _flag_documents(Sentences(starts, ends, arrays.offsets_in(passages)), spans, labelled)
    return labelled


@kernel
def _copy_sentences(data: Bytes, spans: Sentences, kinds: Bytes, out: Bytes) -> None:
    """Copy the spans to `out`, and write where each ends there into `spans.bounds`."""
    offsets = spans.bounds
    for index in range(len(spans.starts)):
        offsets[index + 1] = _copy_folded(
            data, spans.starts[index], spans.ends[index], kinds, out, offsets[index]
        )


@step
def _copy_folded(data: Bytes, start: int, end: int, kinds: Bytes, out: Bytes, size: int) -> int:
    """Append one span to the `size` bytes of `out`, with single spaces, and return the new size."""
    position = skip_spaces(data, start, end, kinds)
    end = trim_spaces(data, position, end, kinds)
    while position < end:
        after = min(position + _plain_length(data, position), end)
        if after == position:
            kind, after = kind_at(data, position, kinds)
            if kind == SPACE:
                out[size] = BLANK
                size += 1
                position = skip_spaces(data, after, end, kinds)
                continue
        copy_bytes(out, size, data, position, after - position)
        size += after - position
        position = after
    return size


@inlined
def _plain_length(data: Bytes, position: int) -> int:
    """How many of the next 64 bytes are surely visible, or a single space before such a byte."""
    visible = bytes_between(data, position, FIRST_VISIBLE, LAST_VISIBLE) | bytes_between(
        data, position, 0x80, 0xFF
    )
    # The first bytes of the spaces and control characters outside ASCII.
    visible &= ~(bytes_between(data, position, 0xC2, 0xC2) | bytes_between(data, position, 0xEF, 0xEF))
    visible &= ~bytes_between(data, position, 0xE1, 0xE3)
    return min(lowest_bit(~(visible | bytes_between(data, position, BLANK, BLANK) & (visible >> ONE))), BLOCK)


@kernel
def _join(data: Bytes, sentence_offsets: Ints, bounds: Ints, out: Bytes, offsets: Ints) -> None:
    size = 0
    for document in range(len(bounds) - 1):
        for sentence in range(bounds[document], bounds[document + 1]):
            length = sentence_offsets[sentence + 1] - sentence_offsets[sentence]
            if length and size > offsets[document]:
                out[size] = BLANK
                size += 1
            copy_bytes(out, size, data, sentence_offsets[sentence], length)
            size += length
        offsets[document + 1] = size


@kernel
def _flag_documents(passages: Sentences, spans: Sentences, labelled: Flags) -> None:
    for document in range(len(spans.bounds) - 1):
        last = spans.bounds[document + 1]
        for passage in range(passages.bounds[document], passages.bounds[document + 1]):
            start = passages.starts[passage]
            end = passages.ends[passage]
            sentence = _first_ending_after(spans.ends, spans.bounds[document], last, start)
            if start == end and sentence < last:
                labelled[sentence] = True
            while sentence < last and spans.starts[sentence] < end:
                shared = min(end, spans.ends[sentence]) - max(start, spans.starts[sentence])
                if 2 * shared >= min(end - start, spans.ends[sentence] - spans.starts[sentence]):
                    labelled[sentence] = True
                sentence += 1


@step
def _first_ending_after(ends: Ints, low: int, high: int, position: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if ends[middle] <= position:
            low = middle + 1
        else:
            high = middle
    return low
