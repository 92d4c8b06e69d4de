"""How documents are found by meaning, wherever their vectors are kept.

Documents are cut into *windows* of a few sentences, and each window gets a vector. The documents that hold a
window's nearest neighbours become candidates. A pair's *margin* says how far its nearest windows stand out
from their next neighbours.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Ints
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import Text, as_text
from opt_prep.files.values import joined
from opt_prep.matching.embedding import Encoder, units
from opt_prep.matching.meaning import sentence_sums
from opt_prep.matching.models import Vectors
from opt_prep.mining.cells import Near, VectorCells, as_small
from opt_prep.mining.search import pair_keys
from opt_prep.mining.segments import in_segments
from opt_prep.text.detection import AUTO, ENGLISH, detect_languages
from opt_prep.text.pair_languages import Codes, foreign_stretches, sentence_languages
from opt_prep.text.scanner import scanner_for

# The later document of a pair is its source. Its score is the cosine of its two nearest windows.
NEIGHBOUR = np.dtype([("source", "<i8"), ("target", "<i8"), ("score", "<f8"), ("margin", "<f8")])
# So many neighbours of a window may be candidates, of so many that are looked up.
_CANDIDATES_A_WINDOW = 6
_NEIGHBOURS = 12
# A window's background is the mean cosine of so many neighbours in other documents, after the nearest.
_NEXT_NEIGHBOURS = 4
# In a collection in one language, and in several, where a language's mean may be poorly known.
_LEAST_COSINE = 0.3
_LEAST_COSINE_IN_SEVERAL_LANGUAGES = 0.01
# A document keeps so many of its neighbours' documents, and one more for so many of its windows.
_USUAL_CANDIDATES = 3
_WINDOWS_A_CANDIDATE = 8
# A window is the sentences whose middles lie in a stretch of about so many tokens.
_WINDOW_TOKENS = 64
_SCANNED_BYTES = 1 << 20
# A language's mean is taken away as far as it is known, so less with fewer than so many windows.
_CENTRING_WINDOWS = 10


class Windows(NamedTuple):
    documents: Ints
    # Those that lie across two others are only looked up.
    is_shifted: Flags
    vectors: np.ndarray
    languages: Codes

    @classmethod
    def joined(cls, parts: Iterable["Windows"]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: Ints | Flags) -> "Windows":
        return Windows._make(column[chosen] for column in self)

    def centred(self, means: dict[str, Vectors]) -> "Windows":
        """Takes away the mean of each window's language."""
        vectors = units(self.vectors.astype(np.float32))
        for language, mean in means.items():
            vectors[self.languages == language] -= mean
        return self._replace(vectors=as_small(vectors))


class WindowHits(NamedTuple):
    """Windows whose neighbours make candidates. Windows are numbered through the search."""

    windows: Ints
    others: Ints
    cosines: Floats

    @classmethod
    def joined(cls, parts: Iterable["WindowHits"]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: Ints | Flags) -> "WindowHits":
        return WindowHits(self.windows[chosen], self.others[chosen], self.cosines[chosen])


def _batches_of(texts: Iterable[Text], settings: Settings) -> Iterator[tuple[pa.Array, list[str]]]:
    """Yields texts a few at a time, with their languages. One that tells none is taken for English."""
    for part in in_segments(((text, len(text)) for text in map(as_text, texts)), _SCANNED_BYTES):
        documents = joined(part)
        languages = detect_languages(documents) if settings.lang == AUTO else [settings.lang] * len(part)
        yield documents, [language or ENGLISH for language in languages]


def languages_in(texts: Iterable[Text], settings: Settings) -> set[str]:
    """A single stretch that is not English counts, and calls for the multilingual model."""
    present = set()
    for documents, languages in _batches_of(texts, settings):
        present.update(languages)
        for stretches in foreign_stretches(documents, languages):
            present.update(stretch.language for stretch in stretches)
    return present


def windows_of(texts: Iterable[Text], settings: Settings, encoder: Encoder) -> Windows:
    """The documents are numbered from 0, and there is at least one."""
    parts = []
    first = 0
    for documents, languages in _batches_of(texts, settings):
        scanned = scanner_for(settings).scan(documents, "document")
        vectors, lengths = sentence_sums(scanned, encoder)
        codes = sentence_languages(documents, scanned, languages)
        for windows in _cut(vectors, lengths, codes, scanned.sentences.bounds):
            parts.append(windows._replace(documents=windows.documents + first))
        first += len(documents)
    return Windows.joined(parts)


def language_means(parts: Iterable[Windows]) -> dict[str, Vectors]:
    sums: dict[str, Any] = {}
    counts: dict[str, int] = {}
    for windows in parts:
        for language in np.unique(windows.languages).tolist():
            vectors = units(windows.vectors[windows.languages == language].astype(np.float32))
            sums[language] = sums.get(language, 0) + vectors.sum(axis=0)
            counts[language] = counts.get(language, _CENTRING_WINDOWS) + len(vectors)
    return {language: sums[language] / counts[language] for language in sums}


def look_up(cells: VectorCells, windows: Windows) -> Near:
    """A window without a vector has no neighbour."""
    near = cells.nearest(windows.vectors, _NEIGHBOURS)
    near.cosines[~windows.vectors.any(axis=1)] = -1
    return near


def backgrounds(windows: Windows, lists: Sequence[Near], documents: Ints) -> Floats:
    """Returns how near each window's next neighbours in other documents are, on average.

    One that lies beyond the end of a list is at most as near as the last in it. `documents` is by window.
    """
    foreign = [
        np.where(documents[near.numbers] == windows.documents[:, None], -1, near.cosines) for near in lists
    ]
    nearest = -np.sort(-np.hstack(foreign), axis=1)[:, 1 : 1 + _NEXT_NEIGHBOURS]
    unlisted = np.max([near.cosines[:, -1] for near in lists], axis=0).clip(0)
    return np.maximum(nearest, unlisted[:, None]).mean(axis=1)


def best_hits(windows: Ints, near: Near, documents: Ints, language_count: int) -> WindowHits:
    """Returns all hits of these windows in the few documents that are nearest to their own."""
    least = _LEAST_COSINE if language_count == 1 else _LEAST_COSINE_IN_SEVERAL_LANGUAGES
    others = near.numbers[:, :_CANDIDATES_A_WINDOW]
    cosines = near.cosines[:, :_CANDIDATES_A_WINDOW]
    rows, places = np.nonzero((cosines >= least) & (documents[others] != documents[windows, None]))
    hits = WindowHits(windows[rows], others[rows, places], cosines[rows, places])
    hits = hits.take(np.argsort(-hits.cosines, kind="stable"))
    pair_of_hit = pair_keys(documents[hits.windows], documents[hits.others])

    # The pairs of documents, by source and then from the nearest on.
    _, best = np.unique(pair_of_hit, return_index=True)
    best = best[np.lexsort((best, documents[hits.windows[best]]))]
    sources = documents[hits.windows[best]]
    place_in_list = np.arange(len(sources)) - np.searchsorted(sources, sources)

    distinct, window_counts = np.unique(documents[windows], return_counts=True)
    allowed = _USUAL_CANDIDATES + window_counts[np.searchsorted(distinct, sources)] // _WINDOWS_A_CANDIDATE
    kept_pairs = pair_of_hit[best[place_in_list < allowed]]
    return hits.take(np.isin(pair_of_hit, kept_pairs))


def neighbours_of(hits: WindowHits, documents: Ints, window_backgrounds: Floats) -> NDArray[Any]:
    """Returns `NEIGHBOUR`s, sorted by source and target. The other two arrays are by window.

    The margin is that of Artetxe and Schwenk (2019), as a difference.
    """
    sources = np.maximum(documents[hits.windows], documents[hits.others])
    targets = np.minimum(documents[hits.windows], documents[hits.others])
    _, firsts, numbers = np.unique(pair_keys(sources, targets), return_index=True, return_inverse=True)
    pairs = np.zeros(len(firsts), NEIGHBOUR)
    pairs["source"] = sources[firsts]
    pairs["target"] = targets[firsts]
    margins = hits.cosines - (window_backgrounds[hits.windows] + window_backgrounds[hits.others]) / 2
    np.maximum.at(pairs["score"], numbers, hits.cosines)
    np.maximum.at(pairs["margin"], numbers, margins)
    return pairs


def _cut(vectors: Vectors, lengths: Ints, languages: Codes, bounds: Ints) -> Iterator[Windows]:
    """Yields the windows of some documents, and then the shifted ones.

    `vectors`, `lengths` (in tokens) and `languages` are by sentence, and `bounds` divides the sentences into
    documents. A document is cut into equal stretches, and a window also ends where the language changes.
    """
    documents = arrays.owners(bounds)
    tokens_before = arrays.offsets_of(lengths)
    # These four are by sentence too.
    document_tokens = np.diff(tokens_before[bounds])[documents] + 1
    stretches = np.maximum(np.rint(document_tokens / _WINDOW_TOKENS), 1)
    middles = tokens_before[1:] - lengths / 2 - tokens_before[bounds][documents]
    places = middles / document_tokens * stretches
    must_open = (np.diff(documents, prepend=-1) != 0) | (languages != np.roll(languages, 1))
    for is_shifted in (False, True):
        stretch = np.floor(places + 0.5 * is_shifted)
        firsts = np.flatnonzero(must_open | (np.diff(stretch, prepend=-1) != 0))
        # The first and last shifted windows are only halves.
        is_inside = (stretch[firsts] > 0) & (stretch[firsts] < stretches[firsts])
        is_kept = is_inside | (not is_shifted)
        sums = units(np.add.reduceat(vectors, firsts)[is_kept]) if len(firsts) else vectors
        firsts = firsts[is_kept]
        yield Windows(documents[firsts], np.full(len(sums), is_shifted), as_small(sums), languages[firsts])
