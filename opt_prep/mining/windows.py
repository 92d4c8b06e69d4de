"""For the search by meaning, documents are cut into windows of a few sentences, and each gets a vector."""

import functools
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Ints
from opt_prep.core.digests import digest
from opt_prep.core.extras import require
from opt_prep.core.settings import Settings
from opt_prep.documents.document import as_text
from opt_prep.documents.index import VECTORS, Segment
from opt_prep.execution.stages import NOTHING, Stage
from opt_prep.formats.values import joined
from opt_prep.mining.search import Search
from opt_prep.mining.segments import in_segments
from opt_prep.shards.layout import MINING
from opt_prep.similarity.embedding import Encoder, units
from opt_prep.similarity.meaning import encoder_for, sentence_sums
from opt_prep.similarity.vector_cache import Vectors
from opt_prep.storage.buckets import BucketFile
from opt_prep.text.detection import AUTO, ENGLISH, detect_languages
from opt_prep.text.scanner import scanner_for
from opt_prep.text.stretches import CODE, Codes, foreign_stretches, sentence_languages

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
