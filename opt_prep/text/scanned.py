"""One side of a batch, split into sentences and words."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core.arrays import Bytes, Hashes, Ints, owners
from opt_prep.text.cleaning.passes import CleanText
from opt_prep.text.excerpts import sentence_texts
from opt_prep.text.sentences import Sentences
from opt_prep.text.spans import to_code_points
from opt_prep.text.words import Words


class AllSentences(NamedTuple):
    """The ignored sentences too: in the text as given and as shards show it, and which ones take part."""

    given: Sentences
    shown: Sentences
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

    def numbers(self, chosen: Ints, pairs: Ints) -> Ints:
        """As a row numbers these sentences of these pairs: from 0 in each document, with the ignored ones."""
        return self.whole.kept[chosen] - self.whole.given.bounds[pairs]

    def counts(self) -> Ints:
        """Of each document's sentences, with the ignored ones."""
        return np.diff(self.whole.given.bounds)

    def texts(self, chosen: Ints | slice = slice(None)) -> pa.Array:
        """These sentences as they stand in a shard."""
        return self.all_texts(self.whole.kept[chosen])

    def all_texts(self, chosen: Ints | slice = slice(None)) -> pa.Array:
        spans = self.whole.shown
        return sentence_texts(self.clean.shown, spans.starts[chosen], spans.ends[chosen], self.kinds)

    def code_point_spans(self, chosen: Ints, bounds: Ints) -> Sentences:
        """Offsets of ascending sentences into their documents; `bounds` says which document has which."""
        return self._spans(self.whole.kept[chosen], bounds)

    def all_spans(self) -> Sentences:
        bounds = self.whole.given.bounds
        return self._spans(np.arange(bounds[-1]), bounds)

    def given_places(self, places: Ints, are_ends: bool) -> Ints:
        """Starts or ends in the scanned text, in any order, as code points of their documents as given.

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
        return (given + 2 * earlier_sentences[owners(spans.bounds)])[order]

    def _spans(self, chosen: Ints, bounds: Ints) -> Sentences:
        spans = Sentences(self.whole.given.starts[chosen], self.whole.given.ends[chosen], bounds)
        to_code_points(self.data, self.offsets, bounds, spans.starts, spans.ends)
        return spans
