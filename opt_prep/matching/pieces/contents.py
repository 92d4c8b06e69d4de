"""What one side's passages hold: their sentences, exact words and stems, numbered through them all."""

from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Flags, Hashes, Ints
from opt_prep.jit.decorators import kernel
from opt_prep.jit.utf8 import previous
from opt_prep.matching.pieces.exact_words import ExactWords, exact_words
from opt_prep.text.characters import SPACE
from opt_prep.text.scanned import Scanned
from opt_prep.text.spans import kind_at
from opt_prep.text.words import Lexicon, place_words


class Stems(NamedTuple):
    """Sentence s has the stems `bounds[s]:bounds[s + 1]`. `words` gives the exact word that each is of."""

    ids: Hashes
    words: Ints
    bounds: Ints


class PassageText(NamedTuple):
    """Passage p has the sentences `bounds[p]:bounds[p + 1]`, of which the outer two may be cut.

    A sentence that lies in two passages is here twice. `numbers` says which of the batch's sentences each is.
    """

    bounds: Ints
    numbers: Ints
    words: ExactWords
    stems: Stems
    # By word: its bytes together with the punctuation around it, and whether ignored text stands before it.
    wide_starts: Ints
    wide_ends: Ints
    follows_ignored: Flags
    # By word: the kind of its first character, as `text.characters` has them.
    first_kinds: Bytes

    def word_bounds(self) -> Ints:
        """Passage p has the words `word_bounds()[p]:word_bounds()[p + 1]`."""
        return self.words.bounds[self.bounds]


def contents_of(side: Scanned, spans: Ints, lexicon: Lexicon) -> PassageText:
    """`spans[passage]` is a start and an end in the scanned text."""
    data = side.clean.data
    firsts = np.searchsorted(side.sentences.ends, spans[:, 0], "right")
    passages, numbers = arrays.ranges(firsts, np.searchsorted(side.sentences.starts, spans[:, 1]))
    bounds = np.searchsorted(passages, np.arange(len(spans) + 1))
    starts = np.maximum(side.sentences.starts[numbers], spans[passages, 0])
    ends = np.minimum(side.sentences.ends[numbers], spans[passages, 1])

    words = exact_words(data, starts, ends, lexicon.language.characters)
    wide_starts, wide_ends = _with_punctuation(side, words)
    for word_bounds, edges in ((words.bounds, (starts, ends)), (words.bounds[bounds], spans.T)):
        has_words = np.diff(word_bounds) > 0
        wide_starts[word_bounds[:-1][has_words]] = edges[0][has_words]
        wide_ends[word_bounds[1:][has_words] - 1] = edges[1][has_words]

    # Ignored sentences have no number here, but they have one in the whole document.
    ignored_before = (side.whole.kept[numbers] - numbers)[arrays.owners(words.bounds)]
    follows_ignored = np.diff(ignored_before, prepend=ignored_before[:1]) != 0
    stems = _stems_of(data, starts, ends, words, lexicon)
    first_kinds = np.empty(len(words.keys), np.uint8)
    _look_up_kinds(data, side.kinds, words.starts, first_kinds)
    return PassageText(bounds, numbers, words, stems, wide_starts, wide_ends, follows_ignored, first_kinds)


def _stems_of(data: Bytes, starts: Ints, ends: Ints, words: ExactWords, lexicon: Lexicon) -> Stems:
    stems, stem_starts, _ = place_words(data, starts, ends, lexicon)
    word_places = arrays.owners(words.bounds) << 32 | words.starts
    stem_places = arrays.owners(stems.bounds) << 32 | stem_starts
    return Stems(stems.ids, np.searchsorted(word_places, stem_places, "right") - 1, stems.bounds)


def _with_punctuation(side: Scanned, words: ExactWords) -> tuple[Ints, Ints]:
    starts = words.starts.copy()
    ends = words.ends.copy()
    _share_out_gaps(side.clean.data, side.kinds, words.bounds, starts, ends)
    return starts, ends


@kernel
def _share_out_gaps(data: Bytes, kinds: Bytes, bounds: Ints, starts: Ints, ends: Ints) -> None:
    """Between two words of a sentence, each takes the punctuation that touches it."""
    for sentence in range(len(bounds) - 1):
        for word in range(bounds[sentence], bounds[sentence + 1] - 1):
            end = ends[word]
            start = starts[word + 1]
            while end < start and kind_at(data, end, kinds)[0] != SPACE:
                end = kind_at(data, end, kinds)[1]
            while end < start and kind_at(data, previous(data, start), kinds)[0] != SPACE:
                start = previous(data, start)
            ends[word] = end
            starts[word + 1] = start


@kernel
def _look_up_kinds(data: Bytes, kinds: Bytes, places: Ints, found: Bytes) -> None:
    for index in range(len(places)):
        found[index] = kind_at(data, places[index], kinds)[0]
