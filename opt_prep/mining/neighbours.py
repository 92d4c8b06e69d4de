"""The stages that find candidates by meaning, and their files. `windows` has the method."""

import functools
import json
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Ints
from opt_prep.base.cache import digest
from opt_prep.base.settings import Settings
from opt_prep.corpus.index import VECTORS, Segment
from opt_prep.files.folder import BucketFile
from opt_prep.matching.embedding import Encoder
from opt_prep.matching.meaning import encoder_for
from opt_prep.mining.cells import VectorCells
from opt_prep.mining.search import Search
from opt_prep.mining.windows import (
    WindowHits,
    Windows,
    backgrounds,
    best_hits,
    language_means,
    languages_in,
    look_up,
    neighbours_of,
    windows_of,
)
from opt_prep.runs.description import MINING
from opt_prep.runs.stages import NOTHING, Stage
from opt_prep.text.pair_languages import CODE

# The types in which the fields of `Windows`, `WindowHits` and `VectorCells` are stored.
_WINDOW_TYPES = ("int64", "bool", "int8", CODE)
_HIT_TYPES = ("int64", "int64", "float64")
_CELL_TYPES = ("int8", "int64", "int64", "int8")
# Rises when the files that an index keeps for this search would differ.
_REVISION = 3
_loading_cells = threading.Lock()


class _Outline(NamedTuple):
    """The first bucket of the file of cells. Each window's document follows, and then the cells."""

    means: dict[str, list[float]]
    # The number of each segment's first window.
    firsts: list[int]

    def dimensions(self) -> int:
        return max(map(len, self.means.values()), default=1)


def find_languages(search: Search) -> Stage:
    """Each task takes one segment."""
    if _has_neighbours(search):
        return NOTHING
    tasks = [(segment, _languages_file(search, segment)) for segment in search.catalogue.segments]
    return Stage("document", functools.partial(_list_languages, search.settings), tasks)


def embed_documents(search: Search) -> Stage:
    """Each task takes one segment. A kept index gets the vectors of its own."""
    if _has_neighbours(search):
        return NOTHING
    segments = list(search.catalogue.segments)
    if search.addition:
        segments += search.addition.index.segments()
    settings = search.settings_without_templates()
    languages = _all_languages(search)
    encoder = encoder_for(settings, languages)
    # By file, since a segment may be both searched and in the index.
    tasks = {}
    for segment in segments:
        file = _vectors_file(search, segment, encoder)
        tasks[file.store.locate(file.name)] = (segment, file)
    return Stage("document", functools.partial(_embed, settings, languages), list(tasks.values()))


def sort_into_cells(search: Search) -> Stage:
    """One task sorts the windows that can be found into cells, the library's and the peers' apart."""
    return NOTHING if _has_neighbours(search) else Stage(None, _store_cells, [search])


def look_up_sources(search: Search) -> Stage:
    """Each task finds the hits and the backgrounds of one segment of sources."""
    if _has_neighbours(search):
        return NOTHING
    return Stage(
        "source", _Seeker(search).look_up_sources, range(len(search.targets), _segment_count(search))
    )


def look_up_targets(search: Search) -> Stage:
    """Each task finds the backgrounds of one segment of targets, but only of the windows that were hit."""
    if _has_neighbours(search):
        return NOTHING
    return Stage("target", _Seeker(search).look_up_targets, range(len(search.targets)))


def find_neighbours(search: Search) -> Stage:
    """One task turns the hits of windows into pairs of documents."""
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


def _cells_file(search: Search) -> BucketFile:
    return BucketFile(search.store, f"{MINING}/windows.cells")


def _near_file(search: Search, segment: int) -> BucketFile:
    """Its first bucket has the background of each window. For sources, the columns of `WindowHits` follow."""
    return BucketFile(search.store, f"{MINING}/{segment:05}.near")


def _segment_count(search: Search) -> int:
    return len(search.catalogue.segments)


def _write_arrays(file: BucketFile, columns: Sequence[NDArray[Any]]) -> None:
    file.write([np.ascontiguousarray(column).reshape(-1).view(np.uint8).data for column in columns])


def _read_arrays(file: BucketFile, first: int, types: Sequence[str]) -> list[NDArray[Any]]:
    return [np.frombuffer(file.read(bucket), kind) for bucket, kind in enumerate(types, first)]


def _list_languages(settings: Settings, task: tuple[Segment, BucketFile]) -> int:
    segment, file = task
    count = len(segment.documents())
    if not file.exists():
        file.write([json.dumps(sorted(languages_in(segment.texts(count), settings))).encode()])
    return count


def _all_languages(search: Search) -> list[str]:
    lists = (json.loads(_languages_file(search, segment).read(0)) for segment in search.catalogue.segments)
    return sorted(set().union(*lists))


def _embed(settings: Settings, all_languages: list[str], task: tuple[Segment, BucketFile]) -> int:
    segment, file = task
    count = len(segment.documents())
    if not file.exists():
        _write_arrays(file, windows_of(segment.texts(count), settings, encoder_for(settings, all_languages)))
    return count


def _read_windows(search: Search, encoder: Encoder, segment: int) -> Windows:
    """Returns the windows of a segment's current documents, which are numbered through the search."""
    catalogue = search.catalogue
    file = _vectors_file(search, catalogue.segments[segment], encoder)
    documents, is_shifted, values, languages = _read_arrays(file, 0, _WINDOW_TYPES)
    vectors = values.reshape(len(documents), len(values) // max(len(documents), 1))
    windows = Windows(catalogue.bounds[segment] + documents, is_shifted, vectors, languages)
    return windows.take(catalogue.current[windows.documents])


def _store_cells(search: Search) -> int:
    file = _cells_file(search)
    if file.exists():
        return 1
    encoder = encoder_for(search.settings, _all_languages(search))
    segments = range(_segment_count(search))
    means = language_means(_read_windows(search, encoder, segment) for segment in segments)
    documents = [_read_windows(search, encoder, segment).documents for segment in segments]
    firsts = arrays.offsets_of(list(map(len, documents))).tolist()
    outline = _Outline({language: mean.tolist() for language, mean in means.items()}, firsts)

    def cells_of(searched: range) -> VectorCells:
        numbers = [np.empty(0, np.int64)]
        vectors = [np.empty((0, outline.dimensions()), np.int8)]
        for segment in searched:
            windows = _read_windows(search, encoder, segment)
            chosen = np.flatnonzero(~windows.is_shifted & search.catalogue.is_distinct[windows.documents])
            if len(chosen):
                numbers.append(firsts[segment] + chosen)
                vectors.append(windows.take(chosen).centred(means).vectors)
        all_vectors = np.concatenate(vectors)
        vectors.clear()
        return VectorCells.of(np.concatenate(numbers), all_vectors)

    library = cells_of(segments[: search.library])
    peers = cells_of(segments[search.library :] if search.among else range(0))
    _write_arrays(
        file, [arrays.read_only(json.dumps(outline).encode()), np.concatenate(documents), *library, *peers]
    )
    return 1


class _Seeker:
    """Looks windows up in the stored cells, which each process reads once."""

    def __init__(self, search: Search) -> None:
        self._search = search

    def __getstate__(self) -> dict[str, Any]:
        return {"_search": self._search}

    def look_up_sources(self, segment: int) -> int:
        file = _near_file(self._search, segment)
        if not file.exists():
            numbers, windows = self._windows_of(segment)
            in_library, in_peers = (look_up(cells, windows) for cells in self._cells)
            window_backgrounds = backgrounds(windows, [in_library, in_peers], self._documents)
            # Of equal documents, only the first meets the peers.
            in_peers.cosines[~self._search.catalogue.is_distinct[windows.documents]] = -1
            languages = len(self._outline.means)
            hits = WindowHits.joined(
                best_hits(numbers, near, self._documents, languages) for near in (in_library, in_peers)
            )
            _write_arrays(file, [window_backgrounds, *hits])
        return self._document_count(segment)

    def look_up_targets(self, segment: int) -> int:
        file = _near_file(self._search, segment)
        if not file.exists():
            numbers, windows = self._windows_of(segment)
            is_hit = self._is_hit[numbers]
            windows = windows.take(is_hit)
            lists = [look_up(cells, windows) for cells in self._cells]
            window_backgrounds = np.zeros(len(numbers))
            window_backgrounds[is_hit] = backgrounds(windows, lists, self._documents)
            _write_arrays(file, [window_backgrounds])
        return self._document_count(segment)

    def _document_count(self, segment: int) -> int:
        return int(np.diff(self._search.catalogue.bounds)[segment])

    def _windows_of(self, segment: int) -> tuple[Ints, Windows]:
        """Returns the numbers of a segment's windows, and the windows less their languages' means."""
        windows = _read_windows(self._search, self._encoder, segment)
        numbers = self._outline.firsts[segment] + np.arange(len(windows.documents))
        if not len(numbers):
            return numbers, windows
        means = {language: np.array(mean, np.float32) for language, mean in self._outline.means.items()}
        return numbers, windows.centred(means)

    @functools.cached_property
    def _encoder(self) -> Encoder:
        return encoder_for(self._search.settings, _all_languages(self._search))

    @functools.cached_property
    def _outline(self) -> _Outline:
        return _Outline(*json.loads(_cells_file(self._search).read(0)))

    @functools.cached_property
    def _documents(self) -> Ints:
        return _documents_of_windows(self._search)

    @property
    def _cells(self) -> list[VectorCells]:
        """Those of the library, and those of the peers."""
        with _loading_cells:
            return self._loaded_cells

    @functools.cached_property
    def _loaded_cells(self) -> list[VectorCells]:
        shape = -1, self._outline.dimensions()
        both = []
        for first in (2, 2 + len(_CELL_TYPES)):
            centres, bounds, numbers, vectors = _read_arrays(_cells_file(self._search), first, _CELL_TYPES)
            both.append(VectorCells(centres.reshape(shape), bounds, numbers, vectors.reshape(shape)))
        return both

    @functools.cached_property
    def _is_hit(self) -> Flags:
        is_hit = np.zeros(len(self._documents), np.bool_)
        is_hit[_all_hits(self._search).others] = True
        return is_hit


def _documents_of_windows(search: Search) -> Ints:
    return np.frombuffer(_cells_file(search).read(1), np.int64)


def _all_hits(search: Search) -> WindowHits:
    files = (_near_file(search, segment) for segment in range(len(search.targets), _segment_count(search)))
    return WindowHits.joined(WindowHits(*_read_arrays(file, 1, _HIT_TYPES)) for file in files)


def _store_neighbours(search: Search) -> int:
    files = (_near_file(search, segment) for segment in range(_segment_count(search)))
    window_backgrounds = np.concatenate([np.frombuffer(file.read(0), np.float64) for file in files])
    pairs = neighbours_of(_all_hits(search), _documents_of_windows(search), window_backgrounds)
    bounds = np.searchsorted(pairs["source"], search.catalogue.bounds[len(search.targets) + 1 : -1])
    neighbours_file(search).write([of_segment.tobytes() for of_segment in np.split(pairs, bounds)])
    return 1
