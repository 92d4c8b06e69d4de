"""The stages that find candidates by meaning.

Documents are cut into *windows* of a few sentences, and each window gets a vector. The documents that hold a
window's nearest neighbours become candidates. A pair's *margin* says how far its nearest windows stand out
from their next neighbours.
"""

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
from opt_prep.mining.search import Search, pair_keys
from opt_prep.mining.segments import in_segments
from opt_prep.runs.description import MINING
from opt_prep.runs.stages import NOTHING, Stage
from opt_prep.text.detection import AUTO, ENGLISH, detect_languages
from opt_prep.text.pair_languages import CODE, Codes, foreign_stretches, sentence_languages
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
# The types in which the fields of `_Windows` are stored.
_STORED_TYPES = ("int64", "bool", "int8", CODE)
# Rises when the files that an index keeps for this search would differ.
_REVISION = 3
# A language's mean is taken away as far as it is known, so less with fewer than so many windows.
_CENTRING_WINDOWS = 10


class _Windows(NamedTuple):
    documents: Ints
    # Those that lie across two others are only looked up.
    is_shifted: Flags
    vectors: np.ndarray
    languages: Codes


class _Near(NamedTuple):
    """`[window, n]` is a window's nth nearest neighbour. A place that none fills has the cosine -1."""

    windows: Ints
    cosines: Floats


class _NearWindows(NamedTuple):
    """Windows whose neighbours make candidates. Windows are numbered through the search."""

    windows: Ints
    others: Ints
    cosines: Floats

    def take(self, chosen: Ints | Flags) -> "_NearWindows":
        return _NearWindows(self.windows[chosen], self.others[chosen], self.cosines[chosen])


def find_languages(search: Search) -> Stage:
    """Each task takes one segment. A single stretch that is not English calls for the multilingual model."""
    if _has_neighbours(search):
        return NOTHING
    require("meaning", "usearch")
    tasks = [(segment, _languages_file(search, segment)) for segment in search.catalogue.segments]
    return Stage("document", functools.partial(_list_languages, search.settings), tasks)


def embed_documents(search: Search) -> Stage:
    """Each task takes one segment. A kept index gets the vectors of its own."""
    if _has_neighbours(search):
        return NOTHING
    segments = list(search.catalogue.segments)
    if search.addition:
        segments += search.addition.index.segments()
    settings = replace(search.settings, ignore_text=(*search.settings.ignore_text, *search.survey().ignored))
    languages = _all_languages(search)
    encoder = encoder_for(settings, languages)
    # By file, since a segment may be both searched and in the index.
    tasks = {}
    for segment in segments:
        file = _vectors_file(search, segment, encoder)
        tasks[file.store.locate(file.name)] = (segment, file)
    return Stage("document", functools.partial(_embed, settings, languages), list(tasks.values()))


def find_neighbours(search: Search) -> Stage:
    """One task builds a graph of all windows, and looks the sources' windows up in it."""
    return NOTHING if _has_neighbours(search) else Stage(None, _store_neighbours, [search])


def neighbours_file(search: Search) -> BucketFile:
    """The file has a bucket of `NEIGHBOUR`s for each segment of sources."""
    return BucketFile(search.store, f"{MINING}/neighbours")


def _has_neighbours(search: Search) -> bool:
    """Whether the search by meaning is done, or not wanted."""
    return search.settings.meaning == "off" or neighbours_file(search).exists()


def _languages_file(search: Search, segment: Segment) -> BucketFile:
    return _file_of(search, segment, f"{_REVISION}.languages")


def _vectors_file(search: Search, segment: Segment, encoder: Encoder) -> BucketFile:
    key = digest([_REVISION, encoder.revision, search.settings.ignore_text, search.survey().ignored])[:12]
    return _file_of(search, segment, f"{key}.vectors")


def _file_of(search: Search, segment: Segment, ending: str) -> BucketFile:
    """It lies in the segment's index if that has it or is being written, and else in the run's folder."""
    name = f"{segment.name.rpartition('/')[2]}-{ending}"
    if segment.store.location == search.store.location:
        return BucketFile(search.store, f"{MINING}/{name}")
    in_index = BucketFile(segment.store, f"{VECTORS}/{name}")
    is_being_written = search.addition and search.addition.index.store.location == segment.store.location
    if is_being_written or in_index.exists():
        return in_index
    return BucketFile(search.store, f"{MINING}/{digest([segment.store.location])[:8]}{name}")


def _batches_of(segment: Segment, settings: Settings) -> Iterator[tuple[pa.Array, list[str]]]:
    """Yields its texts a few at a time, with their languages. One that tells none is taken for English."""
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


def _windows(vectors: Vectors, lengths: Ints, languages: Codes, bounds: Ints) -> Iterator[_Windows]:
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
        yield _Windows(documents[firsts], np.full(len(sums), is_shifted), _as_bytes(sums), languages[firsts])


def _as_bytes(vectors: Vectors) -> np.ndarray:
    """Scales each vector to fill int8, which changes no cosine."""
    return np.rint(vectors * (127 / np.abs(vectors).max(axis=1, initial=1e-9))[:, None]).astype(np.int8)


def _read_windows(search: Search, means: dict[str, Vectors]) -> Iterator[_Windows]:
    """Yields the windows of each segment's current documents, with their languages' means taken away."""
    catalogue = search.catalogue
    encoder = encoder_for(search.settings, _all_languages(search))
    for segment, first, _ in catalogue.spans():
        parts = _vectors_file(search, segment, encoder).read_each(0, len(_STORED_TYPES))
        stored = _Windows._make(
            np.frombuffer(part, kind) for part, kind in zip(parts, _STORED_TYPES, strict=True)
        )
        kept = catalogue.current[first + stored.documents]
        if kept.any():
            languages = stored.languages[kept]
            vectors = units(stored.vectors.reshape(len(kept), -1)[kept].astype(np.float32))
            for language, mean in means.items():
                vectors[languages == language] -= mean
            yield _Windows(first + stored.documents[kept], stored.is_shifted[kept], vectors, languages)


def _language_means(search: Search) -> dict[str, Vectors]:
    sums: dict[str, Any] = {}
    counts: dict[str, int] = {}
    for windows in _read_windows(search, {}):
        for language in np.unique(windows.languages).tolist():
            vectors = windows.vectors[windows.languages == language]
            sums[language] = sums.get(language, 0) + vectors.sum(axis=0)
            counts[language] = counts.get(language, _CENTRING_WINDOWS) + len(vectors)
    return {language: sums[language] / counts[language] for language in sums}


def _store_neighbours(search: Search) -> int:
    means = _language_means(search)
    pairs = _pairs(search, means) if means else np.empty(0, NEIGHBOUR)
    bounds = np.searchsorted(pairs["source"], search.catalogue.bounds[len(search.targets) + 1 : -1])
    neighbours_file(search).write([of_segment.tobytes() for of_segment in np.split(pairs, bounds)])
    return 1


def _pairs(search: Search, means: dict[str, Vectors]) -> NDArray[Any]:
    """Returns `NEIGHBOUR`s, sorted by source and target.

    The margin is that of Artetxe and Schwenk (2019), as a difference.
    """
    library, peers, documents = _graphs(search, means)
    least = _LEAST_COSINE if len(means) == 1 else _LEAST_COSINE_IN_SEVERAL_LANGUAGES
    backgrounds = np.zeros(len(documents))
    is_hit = np.zeros(len(documents), np.bool_)
    hits = [_NearWindows(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    # The sources come first, since of the others only those that they hit are needed.
    for of_sources in (True, False):
        first = 0
        for windows in _read_windows(search, means):
            numbers = np.arange(first, first + len(windows.documents))
            first += len(numbers)
            is_source = windows.documents >= search.first_source
            is_wanted = is_source if of_sources else is_hit[numbers] & ~is_source
            is_wanted = is_wanted & windows.vectors.any(axis=1)
            if not is_wanted.any():
                continue
            numbers = numbers[is_wanted]
            vectors = _as_bytes(windows.vectors[is_wanted])
            in_library = _look_up(library, vectors)
            in_peers = _look_up(peers, vectors)
            backgrounds[numbers] = _backgrounds(documents[numbers], [in_library, in_peers], documents)
            if of_sources:
                # Of equal documents, only the first meets the peers.
                in_peers.cosines[~search.catalogue.is_distinct[documents[numbers]]] = -1
                for near in (in_library, in_peers):
                    hits.append(_best_hits(numbers, near, documents, least))
                    is_hit[hits[-1].others] = True

    windows_hit, others, cosines = map(np.concatenate, zip(*hits, strict=True))
    sources = np.maximum(documents[windows_hit], documents[others])
    targets = np.minimum(documents[windows_hit], documents[others])
    _, firsts, numbers = np.unique(pair_keys(sources, targets), return_index=True, return_inverse=True)
    pairs = np.zeros(len(firsts), NEIGHBOUR)
    pairs["source"] = sources[firsts]
    pairs["target"] = targets[firsts]
    np.maximum.at(pairs["score"], numbers, cosines)
    np.maximum.at(pairs["margin"], numbers, cosines - (backgrounds[windows_hit] + backgrounds[others]) / 2)
    return pairs


def _graphs(search: Search, means: dict[str, Vectors]) -> tuple[Any, Any, Ints]:
    """Returns a graph of the library's windows, one of the peers', and the document of every window."""
    from usearch.index import Index

    def new_graph() -> Any:
        size = len(next(iter(means.values())))
        return Index(
            ndim=size, metric="cos", dtype="i8", connectivity=12, expansion_add=40, expansion_search=48
        )

    library = new_graph()
    peers = new_graph()
    documents = []
    first = 0
    for windows in _read_windows(search, means):
        is_target = ~windows.is_shifted & search.catalogue.is_distinct[windows.documents]
        in_library = windows.documents < search.first_peer
        for graph, is_added in (
            (library, is_target & in_library),
            (peers, is_target & ~in_library & search.among),
        ):
            if is_added.any():
                # On more threads the graph, and so what is found, would differ from run to run.
                graph.add(first + np.flatnonzero(is_added), _as_bytes(windows.vectors[is_added]), threads=1)
        documents.append(windows.documents)
        first += len(windows.documents)
    return library, peers, np.concatenate(documents)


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
    """Returns how near each window's next neighbours in other documents are, on average.

    One that lies beyond the end of a list is at most as near as the last in it.
    """
    foreign = [
        np.where(documents[near.windows] == own_documents[:, None], -1, near.cosines) for near in lists
    ]
    nearest = -np.sort(-np.hstack(foreign), axis=1)[:, 1 : 1 + _NEXT_NEIGHBOURS]
    unlisted = np.max([near.cosines[:, -1] for near in lists], axis=0).clip(0)
    return np.maximum(nearest, unlisted[:, None]).mean(axis=1)


def _best_hits(windows: Ints, near: _Near, documents: Ints, least: float) -> _NearWindows:
    """Returns all hits of these windows in the few documents that are nearest to their own."""
    others = near.windows[:, :_CANDIDATES_A_WINDOW]
    cosines = near.cosines[:, :_CANDIDATES_A_WINDOW]
    rows, places = np.nonzero((cosines >= least) & (documents[others] != documents[windows, None]))
    hits = _NearWindows(windows[rows], others[rows, places], cosines[rows, places])
    hits = hits.take(np.argsort(-hits.cosines, kind="stable"))
    pair_of_hit = pair_keys(documents[hits.windows], documents[hits.others])

    # The pairs of documents, by source and then from the nearest on.
    _, best_hits = np.unique(pair_of_hit, return_index=True)
    best_hits = best_hits[np.lexsort((best_hits, documents[hits.windows[best_hits]]))]
    sources = documents[hits.windows[best_hits]]
    place_in_list = np.arange(len(sources)) - np.searchsorted(sources, sources)

    distinct, window_counts = np.unique(documents[windows], return_counts=True)
    allowed = _USUAL_CANDIDATES + window_counts[np.searchsorted(distinct, sources)] // _WINDOWS_A_CANDIDATE
    kept_pairs = pair_of_hit[best_hits[place_in_list < allowed]]
    return hits.take(np.isin(pair_of_hit, kept_pairs))
