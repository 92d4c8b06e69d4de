"""Candidates by meaning: each window's nearest neighbours, and how far they stand out from the next ones."""

import functools
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Ints
from opt_prep.base.cache import digest
from opt_prep.base.errors import require
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import as_text
from opt_prep.corpus.index import VECTORS, Segment
from opt_prep.files.folder import BucketFile
from opt_prep.files.values import joined
from opt_prep.matching.embedding import Encoder, units
from opt_prep.matching.meaning import encoder_for, sentence_sums
from opt_prep.matching.models import Vectors
from opt_prep.mining.search import Search
from opt_prep.mining.segments import in_segments
from opt_prep.runs.description import MINING
from opt_prep.runs.stages import NOTHING, Stage
from opt_prep.text.detection import AUTO, ENGLISH, detect_languages
from opt_prep.text.pair_languages import CODE, Codes, foreign_stretches, sentence_languages
from opt_prep.text.scanner import scanner_for

# For the search by meaning, documents are cut into windows of a few sentences, and each gets a vector.

# A window is the sentences whose middles lie in a stretch of about so many tokens.
_WINDOW_TOKENS, _SCANNED_BYTES = 64, 1 << 20
_STORED = "int64", "bool", "int8", CODE
# Rises when the files that an index keeps for this search would differ.
_REVISION = 3
# A language's mean is taken away as far as it is known, so less with fewer than so many windows.
_CENTRING_WINDOWS = 10


class Windows(NamedTuple):
    documents: Ints
    # Those that lie across two others are only looked up.
    is_shifted: Flags
    vectors: np.ndarray
    languages: Codes


def find_languages(search: Search) -> Stage:
    """Each task takes one segment. A single stretch that is not English calls for the multilingual model."""
    if has_neighbours(search):
        return NOTHING
    require("meaning", "usearch")
    tasks = [(segment, _languages_file(search, segment)) for segment in search.catalogue.segments]
    return Stage("document", functools.partial(_list_languages, search.settings), tasks)


def embed_documents(search: Search) -> Stage:
    """Each task takes one segment. A kept index gets the vectors of its own."""
    if has_neighbours(search):
        return NOTHING
    segments = [*search.catalogue.segments, *(search.addition.index.segments() if search.addition else ())]
    settings = replace(search.settings, ignore_text=(*search.settings.ignore_text, *search.survey().ignored))
    languages = _all_languages(search)
    encoder = encoder_for(settings, languages)
    files = [(segment, _vectors_file(search, segment, encoder)) for segment in segments]
    tasks = {file.store.locate(file.name): (segment, file) for segment, file in files}
    return Stage("document", functools.partial(_embed, settings, languages), list(tasks.values()))


def neighbours_file(search: Search) -> BucketFile:
    """A bucket for each segment of sources."""
    return BucketFile(search.store, f"{MINING}/neighbours")


def has_neighbours(search: Search) -> bool:
    """Whether the search by meaning is done, or not wanted."""
    return search.settings.meaning == "off" or neighbours_file(search).exists()


def _languages_file(search: Search, segment: Segment) -> BucketFile:
    return _file_of(search, segment, f"{_REVISION}.languages")


def _vectors_file(search: Search, segment: Segment, encoder: Encoder) -> BucketFile:
    key = digest([_REVISION, encoder.revision, search.settings.ignore_text, search.survey().ignored])[:12]
    return _file_of(search, segment, f"{key}.vectors")


def _file_of(search: Search, segment: Segment, ending: str) -> BucketFile:
    """In the segment's index if that has it or is being written, and else in the run's folder."""
    name = f"{segment.name.rpartition('/')[2]}-{ending}"
    kept, is_ours = (
        BucketFile(segment.store, f"{VECTORS}/{name}"),
        segment.store.location == search.store.location,
    )
    is_written = search.addition and search.addition.index.store.location == segment.store.location
    if not is_ours and (is_written or kept.exists()):
        return kept
    return BucketFile(
        search.store, f"{MINING}/{'' if is_ours else digest([segment.store.location])[:8]}{name}"
    )


def _batches_of(segment: Segment, settings: Settings) -> Iterator[tuple[pa.Array, list[str]]]:
    """Its texts, a few at a time, with their languages. One that tells none is searched as English."""
    texts = map(as_text, segment.texts(len(segment.documents())))
    for part in in_segments(((text, len(text)) for text in texts), _SCANNED_BYTES):
        documents = joined(part)
        languages = detect_languages(documents) if settings.lang == AUTO else [settings.lang] * len(part)
        yield documents, [language or ENGLISH for language in languages]


def _list_languages(settings: Settings, task: tuple[Segment, BucketFile]) -> int:
    segment, file = task
    if not file.exists():
        present = set()
        for documents, languages in _batches_of(segment, settings):
            present.update(languages)
            for stretches in foreign_stretches(documents, languages):
                present.update(stretch.language for stretch in stretches)
        file.write([json.dumps(sorted(present)).encode()])
    return len(segment.documents())


def _all_languages(search: Search) -> list[str]:
    lists = (json.loads(_languages_file(search, segment).read(0)) for segment in search.catalogue.segments)
    return sorted(set().union(*lists))


def _embed(settings: Settings, all_languages: list[str], task: tuple[Segment, BucketFile]) -> int:
    segment, file = task
    if not file.exists():
        encoder = encoder_for(settings, all_languages)
        parts = []
        first = 0
        for documents, languages in _batches_of(segment, settings):
            scanned = scanner_for(settings).scan(documents, "document")
            vectors, lengths = sentence_sums(scanned, encoder)
            codes = sentence_languages(documents, scanned, languages)
            for windows in _windows(vectors, lengths, codes, scanned.sentences.bounds):
                parts.append(windows._replace(documents=windows.documents + first))
            first += len(documents)
        file.write([np.concatenate(column).tobytes() for column in zip(*parts, strict=True)])
    return len(segment.documents())


def _windows(vectors: Vectors, lengths: Ints, languages: Codes, bounds: Ints) -> Iterator[Windows]:
    """Takes these by sentence. A window ends where the language changes."""
    documents = arrays.owners(bounds)
    sums = arrays.offsets_of(lengths)
    totals = np.diff(sums[bounds])[documents] + 1
    counts = np.maximum(np.rint(totals / _WINDOW_TOKENS), 1)
    places = (sums[1:] - lengths / 2 - sums[bounds][documents]) / totals * counts
    opens = (np.diff(documents, prepend=-1) != 0) | (languages != np.roll(languages, 1))
    for shift in (0.0, 0.5):
        numbers = np.floor(places + shift)
        firsts = np.flatnonzero(opens | (np.diff(numbers, prepend=-1) != 0))
        kept = (numbers[firsts] > 0) & (numbers[firsts] < counts[firsts]) | (not shift)
        summed = units(np.add.reduceat(vectors, firsts)[kept]) if len(firsts) else vectors
        is_shifted = np.full(len(summed), bool(shift))
        yield Windows(documents[firsts][kept], is_shifted, as_bytes(summed), languages[firsts][kept])


def as_bytes(vectors: Vectors) -> np.ndarray:
    """A cosine does not depend on the length."""
    return np.rint(vectors * (127 / np.abs(vectors).max(axis=1, initial=1e-9))[:, None]).astype(np.int8)


def read_windows(search: Search, means: dict[str, Vectors]) -> Iterator[Windows]:
    """By segment: the windows of its current documents, by their numbers, less their languages' means."""
    catalogue = search.catalogue
    encoder = encoder_for(search.settings, _all_languages(search))
    for segment, first in zip(catalogue.segments, catalogue.bounds.tolist(), strict=False):
        parts = _vectors_file(search, segment, encoder).read_each(0, len(_STORED))
        stored = Windows._make(np.frombuffer(part, kind) for part, kind in zip(parts, _STORED, strict=True))
        kept = catalogue.current[first + stored.documents]
        if kept.any():
            languages = stored.languages[kept]
            vectors = units(stored.vectors.reshape(len(kept), -1)[kept].astype(np.float32))
            for language, mean in means.items():
                vectors[languages == language] -= mean
            yield Windows(first + stored.documents[kept], stored.is_shifted[kept], vectors, languages)


def language_means(search: Search) -> dict[str, Vectors]:
    sums: dict[str, Any] = {}
    counts: dict[str, int] = {}
    for windows in read_windows(search, {}):
        for language in np.unique(windows.languages).tolist():
            vectors = windows.vectors[windows.languages == language]
            sums[language] = sums.get(language, 0) + vectors.sum(axis=0)
            counts[language] = counts.get(language, _CENTRING_WINDOWS) + len(vectors)
    return {language: sums[language] / counts[language] for language in sums}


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


class _Near(NamedTuple):
    """`[window, n]` is a window's nth nearest neighbour. A place that none fills has the cosine -1."""

    windows: Ints
    cosines: Floats


class _Hits(NamedTuple):
    """Windows whose neighbours make candidates. Windows are numbered through the search."""

    windows: Ints
    others: Ints
    cosines: Floats


def find_neighbours(search: Search) -> Stage:
    return Stage(None, functools.partial(_find, search), [] if has_neighbours(search) else [None])


def _find(search: Search, _task: None) -> int:
    means = language_means(search)
    pairs = _pairs(search, means) if means else np.empty(0, NEIGHBOUR)
    bounds = np.searchsorted(pairs["source"], search.catalogue.bounds[len(search.targets) + 1 : -1])
    neighbours_file(search).write([of_segment.tobytes() for of_segment in np.split(pairs, bounds)])
    return 1


def _pairs(search: Search, means: dict[str, Vectors]) -> NDArray[Any]:
    """Sorted by source and target. The margin is that of Artetxe and Schwenk (2019), as a difference."""
    library, rivals, documents = _graphs(search, means)
    least = _LEAST_COSINE if len(means) == 1 else _LEAST_COSINE_IN_SEVERAL_LANGUAGES
    backgrounds = np.zeros(len(documents))
    is_hit = np.zeros(len(documents), np.bool_)
    hits = [_Hits(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    # The sources come first, since of the others only those that they hit are needed.
    for of_sources in (True, False):
        first = 0
        for windows in read_windows(search, means):
            numbers = np.arange(first, first + len(windows.documents))
            first += len(numbers)
            is_source = windows.documents >= search.first_source
            is_wanted = (is_source if of_sources else is_hit[numbers] & ~is_source) & windows.vectors.any(
                axis=1
            )
            if not is_wanted.any():
                continue
            numbers = numbers[is_wanted]
            vectors = as_bytes(windows.vectors[is_wanted])
            in_library = _look_up(library, vectors)
            in_rivals = _look_up(rivals, vectors)
            backgrounds[numbers] = _backgrounds(documents[numbers], [in_library, in_rivals], documents)
            if of_sources:
                # Of equal documents, only the first meets the rivals.
                in_rivals.cosines[~search.catalogue.is_distinct[documents[numbers]]] = -1
                for near in (in_library, in_rivals):
                    hits.append(_best_hits(numbers, near, documents, least))
                    is_hit[hits[-1].others] = True

    windows_hit, others, cosines = map(np.concatenate, zip(*hits, strict=True))
    sources = np.maximum(documents[windows_hit], documents[others])
    targets = np.minimum(documents[windows_hit], documents[others])
    _, firsts, numbers = np.unique(sources << 32 | targets, return_index=True, return_inverse=True)
    pairs = np.zeros(len(firsts), NEIGHBOUR)
    pairs["source"] = sources[firsts]
    pairs["target"] = targets[firsts]
    np.maximum.at(pairs["score"], numbers, cosines)
    np.maximum.at(pairs["margin"], numbers, cosines - (backgrounds[windows_hit] + backgrounds[others]) / 2)
    return pairs


def _graphs(search: Search, means: dict[str, Vectors]) -> tuple[Any, Any, Ints]:
    """One of the library's windows, one of the other targets', and the document of every window."""
    from usearch.index import Index

    size = len(next(iter(means.values())))
    library, rivals = (
        Index(ndim=size, metric="cos", dtype="i8", connectivity=12, expansion_add=40, expansion_search=48)
        for _ in range(2)
    )
    documents = []
    first = 0
    for windows in read_windows(search, means):
        is_target = ~windows.is_shifted & search.catalogue.is_distinct[windows.documents]
        in_library = windows.documents < search.first_rival
        for graph, is_added in (
            (library, is_target & in_library),
            (rivals, is_target & ~in_library & search.among),
        ):
            if is_added.any():
                # On more threads the graph, and so what is found, would differ from run to run.
                graph.add(first + np.flatnonzero(is_added), as_bytes(windows.vectors[is_added]), threads=1)
        documents.append(windows.documents)
        first += len(windows.documents)
    return library, rivals, np.concatenate(documents)


def _look_up(graph: Any, vectors: np.ndarray) -> _Near:
    near = _Near(np.zeros((len(vectors), _NEIGHBOURS), np.int64), np.full((len(vectors), _NEIGHBOURS), -1.0))
    if len(graph):
        # A single vector would be answered in another shape.
        matches = graph.search(np.concatenate([vectors, vectors[:1]]), _NEIGHBOURS)
        rows, places = np.nonzero(np.arange(_NEIGHBOURS) < matches.counts[:-1, None])
        near.windows[rows, places] = matches.keys[rows, places]
        near.cosines[rows, places] = 1 - matches.distances[rows, places]
    return near


def _backgrounds(own_documents: Ints, lists: list[_Near], documents: Ints) -> Floats:
    """How near each window's next neighbours are. One beyond a list's end is at most as near as its last."""
    foreign = [
        np.where(documents[near.windows] == own_documents[:, None], -1, near.cosines) for near in lists
    ]
    nearest = -np.sort(-np.hstack(foreign), axis=1)[:, 1 : 1 + _NEXT_NEIGHBOURS]
    unlisted = np.max([near.cosines[:, -1] for near in lists], axis=0).clip(0)
    return np.maximum(nearest, unlisted[:, None]).mean(axis=1)


def _best_hits(windows: Ints, near: _Near, documents: Ints, least: float) -> _Hits:
    """All hits of these windows in the few documents that are nearest to their own."""
    others = near.windows[:, :_CANDIDATES_A_WINDOW]
    cosines = near.cosines[:, :_CANDIDATES_A_WINDOW]
    rows, places = np.nonzero((cosines >= least) & (documents[others] != documents[windows, None]))
    order = np.argsort(-cosines[rows, places], kind="stable")
    rows = rows[order]
    places = places[order]
    keys = documents[windows[rows]] << 32 | documents[others[rows, places]]

    pairs, best_hits = np.unique(keys, return_index=True)
    pairs = pairs[np.lexsort((best_hits, pairs >> 32))]
    sources = pairs >> 32
    distinct, window_counts = np.unique(documents[windows], return_counts=True)
    sizes = window_counts[np.searchsorted(distinct, sources)]
    ranks = np.arange(len(pairs)) - np.searchsorted(sources, sources)
    is_kept = np.isin(keys, pairs[ranks < _USUAL_CANDIDATES + sizes // _WINDOWS_A_CANDIDATE])
    return _Hits(windows[rows][is_kept], others[rows, places][is_kept], cosines[rows, places][is_kept])
