"""The search of `mine` in memory, for one source at a time against a library that does not change."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Hashes, Ints
from opt_prep.base.batch import Background
from opt_prep.corpus.document import Text, as_text
from opt_prep.corpus.fingerprints import fingerprints
from opt_prep.corpus.index import WORD_PAIRS
from opt_prep.matching.embedding import Encoder
from opt_prep.matching.meaning import encoder_for
from opt_prep.matching.models import Vectors
from opt_prep.mining.candidates import (
    FEWEST_HOLDERS,
    LEAST_SHARE,
    MEANING_PENALTY,
    SURE_SCORE,
    are_kept,
    electorates_of,
    unusual_features,
)
from opt_prep.mining.cells import VectorCells
from opt_prep.mining.search import Search
from opt_prep.mining.segments import (
    Indexer,
    documents_of,
    features_of,
    features_of_sums,
    languages_of,
    places_of,
)
from opt_prep.mining.votes import cast_votes, count_votes, least_score
from opt_prep.mining.windows import (
    NEIGHBOUR,
    Windows,
    backgrounds,
    best_hits,
    language_means,
    languages_in,
    look_up,
    neighbours_of,
    windows_of,
)
from opt_prep.text.detection import AUTO


class LibraryPostings:
    """The postings of a search's library, in memory. Threads may share them, since they never change.

    The search has been surveyed. Its one source only holds the place of the texts that are looked up.
    """

    def __init__(self, search: Search) -> None:
        catalogue = search.catalogue
        self._indexer = Indexer(search.settings)
        self._options = search.options
        self._distinct = search.distinct_in_library
        self._word_pairs = catalogue.word_pairs
        self._ignored, self._copied = unusual_features(search)
        self._least = least_score(int(catalogue.current.sum()))
        self._source = search.first_source
        is_target = np.arange(len(catalogue.corpus)) < self._source
        self._electorate = electorates_of(search)[0] if self._source else None
        self._features, self._places = catalogue.gather(WORD_PAIRS, catalogue.current)
        # The places of the stand-in would count as those of every text.
        is_of_target = documents_of(self._places) < self._source
        self._features = self._features[is_of_target]
        self._places = self._places[is_of_target]
        self._is_distinct = catalogue.is_distinct & is_target
        self._number_by_hash = {
            catalogue.hashes[number].tobytes(): number
            for number in np.flatnonzero(self._is_distinct).tolist()
        }

    def look_up(self, text: Text, neighbours: NDArray[Any]) -> tuple[Ints, Background]:
        """Returns the text's candidates, the likeliest first, and what the library says about chance.

        `neighbours` are its `NEIGHBOUR`s by meaning. A pair's record must be its place among the candidates.
        """
        lang = self._indexer.settings.lang
        contents = self._indexer.contents([text], languages_of([text]) if lang == AUTO else [lang])
        features = features_of(contents.features)
        word_pairs = int(contents.word_pairs[0])
        targets, scores = self._votes(contents.features, word_pairs)

        data = arrays.read_only(as_text(text))
        equal = self._number_by_hash.get(fingerprints(data, np.array([0, len(data)])).tobytes())
        if equal is not None:
            scores = np.append(max(word_pairs, SURE_SCORE), scores[targets != equal])
            targets = np.append(equal, targets[targets != equal])

        only_by_meaning = neighbours[~np.isin(neighbours["target"], targets)]
        scores = np.append(scores, only_by_meaning["score"] - MEANING_PENALTY)
        targets = np.append(targets, only_by_meaning["target"])

        order = np.lexsort((targets, -scores))
        targets = targets[order]
        shorter = np.minimum(word_pairs, self._word_pairs[targets])
        targets = targets[are_kept(np.zeros_like(targets), scores[order], shorter, self._options.top)]
        margin_of = dict(neighbours[["target", "margin"]].tolist())
        margins = np.array([margin_of.get(target, 0) for target in targets.tolist()], np.float32)
        holders = functools.partial(self._holders, features)
        return targets, _LibraryBackground(holders, self._distinct, self._options.min_words or 0, margins)

    def _postings_of(self, features: Hashes) -> tuple[Ints, Ints]:
        """Lists the library's postings of these features: which of them each has, and its place."""
        firsts = np.searchsorted(self._features, features)
        ends = np.searchsorted(self._features, features, "right")
        owners, postings = arrays.ranges(firsts, ends)
        return owners, self._places[postings]

    def _votes(self, postings: Hashes, word_pairs: int) -> tuple[Ints, Floats]:
        """Returns the documents that a source with these postings gives enough votes, and their scores."""
        if self._electorate is None:
            return np.empty(0, np.int64), np.empty(0)
        source_features = features_of(postings)
        distinct_features = np.unique(source_features)
        owners, places = self._postings_of(distinct_features)
        features = np.append(distinct_features[owners], source_features)
        places = np.append(places, places_of(postings, self._source))
        order = np.argsort(features, kind="stable")
        votes, _ = cast_votes(features[order], places[order], self._ignored, self._copied, self._electorate)
        sizes = np.append(self._word_pairs[: self._source], word_pairs)
        _, targets, scores = count_votes(votes, np.minimum(self._least, LEAST_SHARE * sizes), self._source)
        return targets, scores

    def _holders(self, source_features: Hashes, word_pairs: Hashes) -> Ints:
        """Counts as `_count_holders` does, so the source is among the holders."""
        features, positions = np.unique(features_of_sums(word_pairs), return_inverse=True)
        owners, places = self._postings_of(features)
        counts = np.bincount(owners[self._is_distinct[documents_of(places)]], minlength=len(features))
        counts += _is_in(features, source_features)
        counts[_is_in(features, self._copied)] = FEWEST_HOLDERS
        return counts.clip(FEWEST_HOLDERS)[positions]


class _LibraryBackground(Background):
    """What a library of so many different documents says about chance, for the pairs of one source."""

    def __init__(
        self, holders: Callable[[Hashes], Ints], documents: int, least_words: int, margins: Vectors
    ) -> None:
        self.least_words = least_words
        self._margins = margins.astype(np.float64)
        self._holders = holders
        self._documents = documents

    def holders(self, word_pairs: Hashes) -> Ints:
        return self._holders(word_pairs)

    def searched(self, records: Ints) -> Ints:
        return np.full(len(records), max(self._documents, 2))

    def margins(self, records: Ints) -> Floats:
        return self._margins[records]


class _Embedded(NamedTuple):
    """A library's windows under one model, less the means of their languages."""

    means: dict[str, Vectors]
    # They are in the order of the cells, and know each other by their places in it.
    windows: Windows
    cells: VectorCells


class LibraryWindows:
    """The windows of a library's different documents, in memory. Threads may share them."""

    def __init__(self, search: Search, numbers: Ints, text_of: Callable[[int], Text]) -> None:
        """`numbers` are the documents that `text_of` can give."""
        self._settings = search.settings_without_templates()
        self._source = search.first_source
        self._numbers = numbers[search.catalogue.is_distinct[numbers]]
        self._text_of = text_of
        self._languages = languages_in(self._texts(), self._settings)
        self._by_model: dict[str, _Embedded] = {}
        if len(self._numbers):
            self._under(encoder_for(self._settings, sorted(self._languages)))

    def nbytes(self) -> int:
        return arrays.bytes_held(list(self._by_model.values()))

    def neighbours(self, text: Text) -> NDArray[Any]:
        """Returns the `NEIGHBOUR`s of which this text is the source."""
        if not len(self._numbers):
            return np.empty(0, NEIGHBOUR)
        languages = self._languages | languages_in([text], self._settings)
        encoder = encoder_for(self._settings, sorted(languages))
        library = self._under(encoder)
        source = windows_of([text], self._settings, encoder)
        means = language_means([source]) | library.means
        source = source._replace(documents=source.documents + self._source).centred(means)

        documents = np.append(library.windows.documents, source.documents)
        numbers = np.arange(len(library.windows.documents), len(documents))
        near = look_up(library.cells, source)
        hits = best_hits(numbers, near, documents, len(means))
        hit_numbers = np.unique(hits.others)
        hit = library.windows.take(hit_numbers)
        window_backgrounds = np.zeros(len(documents))
        window_backgrounds[numbers] = backgrounds(source, [near], documents)
        window_backgrounds[hit_numbers] = backgrounds(hit, [look_up(library.cells, hit)], documents)
        return neighbours_of(hits, documents, window_backgrounds)

    def _texts(self) -> Iterator[Text]:
        return map(self._text_of, self._numbers.tolist())

    def _under(self, encoder: Encoder) -> _Embedded:
        """A text in another language may call for a second model. At worst two threads do the same work."""
        if encoder.name not in self._by_model:
            windows = windows_of(self._texts(), self._settings, encoder)
            means = language_means([windows])
            windows = windows.take(~windows.is_shifted).centred(means)
            places = np.arange(len(windows.documents))
            cells = VectorCells.of(places, windows.vectors)
            windows = windows.take(cells.numbers)
            windows = windows._replace(documents=self._numbers[windows.documents], vectors=cells.vectors)
            self._by_model[encoder.name] = _Embedded(means, windows, cells._replace(numbers=places))
        return self._by_model[encoder.name]


def _is_in(values: Hashes, ascending: Hashes) -> Flags:
    """Unlike `np.isin`, it does not go through all of `ascending`."""
    return np.searchsorted(ascending, values, "right") > np.searchsorted(ascending, values)
