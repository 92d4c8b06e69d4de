"""The different documents of some pairs, numbered, and kept on disk for as long as a command needs them."""

import contextlib
import functools
import os
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from opt_prep.cleaning.words import split_words
from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Floats, Hashes, Ints
from opt_prep.core.batch import Documents, PairBatch
from opt_prep.core.digests import digest
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import MATCHED, SIDES
from opt_prep.core.settings import Settings
from opt_prep.core.threads import ordered_map
from opt_prep.documents.document import Document, Text, as_text, as_texts
from opt_prep.documents.fingerprints import document_ids, fingerprints
from opt_prep.documents.store import DocumentStore, Member
from opt_prep.execution.run_options import RunOptions
from opt_prep.formats.chunks import CHUNK_BYTES
from opt_prep.formats.values import joined
from opt_prep.matching.passages.finder import PassageFinder
from opt_prep.matching.pieces.equal_runs import equal_runs
from opt_prep.matching.rows import gold_sentences
from opt_prep.mining.mining_options import MiningOptions
from opt_prep.mining.search import CANDIDATE, Search
from opt_prep.mining.segments import Indexer, in_segments
from opt_prep.mining.stages import find_candidates
from opt_prep.sets.splitting import components
from opt_prep.storage.drafts import passing_folder
from opt_prep.storage.folder import FolderStore
from opt_prep.storage.temporary import using_temporary_folder
from opt_prep.text.pair_languages import by_languages, scan_pairs
from opt_prep.text.scanner import scanner_for

# Near copies have so much of one document, and so much of the other, in runs of so many equal words.
_COPY_OF_ONE = 0.8
_COPY_OF_OTHER = 0.5
_SHORTEST_RUN = 3
# No near copy has a lower score as a candidate, unless it is very short.
_COPY_SCORE = 15.0
_WORDS_BYTES = 8000
_NO_LETTERS = re.compile(r"[\W_]+")


@contextlib.contextmanager
def document_pool(settings: Settings, jobs: int | None) -> Iterator["DocumentPool"]:
    with using_temporary_folder():
        folder = Path(tempfile.gettempdir(), f"opt-prep-{os.urandom(8).hex()}")
        with passing_folder(folder, 0o700):
            yield DocumentPool(str(folder), settings, jobs)


class DocumentPool:
    """Equal texts are one document, under the first id that it had. Memory holds some bytes for each."""

    def __init__(self, folder: str, settings: Settings, jobs: int | None) -> None:
        self.store, self._settings, self._jobs = FolderStore(folder), settings, jobs
        self._numbers: dict[bytes, int] = {}
        self.documents = DocumentStore((), ReadOptions())
        self.ids: list[str] = []
        # In bytes, and whether it has any text that is not blank.
        self.sizes = self.documents.sizes
        self.filled: list[bool] = []
        self.has_lists = False
        # For each document: the first that differs from it only in case, spaces or punctuation.
        self._alike: list[int] = []
        self._by_letters: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, side: Documents) -> Ints:
        """The numbers of these documents."""
        hashes = fingerprints(*side.content())
        found = np.array(
            [self._numbers.setdefault(bytes(key), len(self._numbers)) for key in hashes], np.int64
        )
        numbers, firsts = np.unique(found, return_index=True)
        new = arrays.numbers(firsts[numbers >= len(self)])
        names = document_ids(side, hashes).take(new).to_pylist()
        for name, text in zip(names, as_texts(side.text.take(new)), strict=True):
            self.documents.add(Member(str(len(self)), None, Document(text)), len(whole := as_text(text)))
            self._alike.append(self._first_alike(whole))
            self.ids.append(name)
            self.filled.append(bool(whole.strip()))
            self.has_lists |= isinstance(text, list)
        return found

    def gold(self, batch: PairBatch) -> list[tuple[list[int] | None, ...]]:
        """Each pair's labelled sentences on each side, which its input may give as spans."""
        found: list[tuple[list[int] | None, ...]] = [(None, None)] * len(batch)
        if any(each.gold is not None or each.gold_spans is not None for each in (batch.source, batch.target)):
            for part in by_languages(replace(batch, records=np.arange(len(batch)))):
                scanned = scan_pairs(
                    part, self._settings.lang, functools.partial(scanner_for, self._settings)
                )
                sides = map(gold_sentences, (part.source, part.target), scanned, SIDES)
                for place, *own in zip(part.records, *(each.to_pylist() for each in sides), strict=True):
                    found[place] = tuple(own)
        return found

    def get(self, number: int) -> Text:
        return self.documents.load(self.documents.members[number]).text

    def words(self, numbers: Ints) -> tuple[Ints, Hashes]:
        """The different stems at the start of these documents, each with its document's place among them."""
        scanner, owners, words, first = scanner_for(self._settings), [], [], 0
        for part in in_segments(((each, self.sizes[each]) for each in numbers.tolist()), CHUNK_BYTES):
            scanned = scanner.scan(
                joined(
                    [as_text(self.get(each))[:_WORDS_BYTES].decode(errors="ignore").encode() for each in part]
                ),
                "document",
            )
            places = arrays.owners(scanned.words.bounds[scanned.sentences.bounds]).astype(np.uint64)
            keys = np.unique(places << np.uint64(32) | scanned.words.ids & np.uint64(2**32 - 1))
            owners.append((keys >> np.uint64(32)).astype(np.int64) + first)
            words.append(keys & np.uint64(2**32 - 1))
            first += len(part)
        return np.concatenate(owners), np.concatenate(words)

    def candidates(
        self, members: Ints, least: float, settings: Settings | None = None
    ) -> tuple[Ints, Ints, Floats]:
        """As `mine` finds them among these documents, each pair once, with their scores."""
        settings = settings or self._settings
        with tempfile.TemporaryDirectory(dir=self.store.location) as folder:
            store, indexer = FolderStore(folder), Indexer(settings, keeps_texts=False)
            search = Search(
                store=store,
                indexer=indexer,
                sources=indexer.plan(self.documents, store, "documents", members.tolist()),
                settings=settings,
                options=MiningOptions(keep_common=True),
                least=least,
            )
            find_candidates(search, RunOptions(jobs=self._jobs), lambda noun: None)
            found = np.concatenate(
                [np.empty(0, CANDIDATE), *(file.pairs() for file in search.candidate_files())]
            )
        return members[found["source"]], members[found["target"]], found["score"].astype(np.float64)

    def near_copies(self) -> Ints:
        """For each document, the first of those that are linked to it by a chain of near copies."""
        everyone = np.arange(len(self))
        links = [(everyone, np.array(self._alike, np.int64))]
        # A set does not record what was ignored, so its copies must also be apart in the whole text.
        for settings in dict.fromkeys([self._settings, replace(self._settings, ignore_text=())]):
            sources, targets, _ = self.candidates(everyone, _COPY_SCORE, settings)
            copies = self._judged(sources, targets, functools.partial(_are_copies, settings))
            links.append((sources[copies], targets[copies]))
        return components(len(self), *np.concatenate(links, axis=1))

    def share_a_passage(self, sources: Ints, targets: Ints) -> Flags:
        return self._judged(sources, targets, functools.partial(_have_passages, self._settings))

    def _first_alike(self, text: bytes) -> int:
        """A long text has words enough to be found by its passages."""
        if len(text) > _WORDS_BYTES:
            return len(self)
        folded = unicodedata.normalize("NFKC", text.decode()).casefold()
        return self._by_letters.setdefault(digest([_NO_LETTERS.sub("", folded) or folded.split()]), len(self))

    def _judged(
        self, sources: Ints, targets: Ints, judge: Callable[[list[bytes], list[bytes]], Flags]
    ) -> Flags:
        def judged(pairs: list[tuple[int, int]]) -> Flags:
            source_texts = [as_text(self.get(source)) for source, _ in pairs]
            target_texts = [as_text(self.get(target)) for _, target in pairs]
            return judge(source_texts, target_texts)

        pairs = zip(sources.tolist(), targets.tolist(), strict=True)
        parts = in_segments(
            ((pair, self.sizes[pair[0]] + self.sizes[pair[1]]) for pair in pairs), CHUNK_BYTES
        )
        return np.concatenate([np.empty(0, np.bool_), *ordered_map(judged, parts, self._jobs)])


def _have_passages(settings: Settings, sources: list[bytes], targets: list[bytes]) -> Flags:
    have_passages = np.empty(len(sources), np.bool_)
    for batch, columns in PassageFinder(settings).of_texts(sources, targets):
        have_passages[batch.records] = np.diff(arrays.offsets_in(columns["passages"])) > 0
    return have_passages


def _are_copies(settings: Settings, sources: list[bytes], targets: list[bytes]) -> Flags:
    """A copy leaks whatever its order, and with `--meaning` whatever its wording."""
    words = split_words([*sources, *targets], settings).words
    boxes = np.stack([words.bounds[:-1], words.bounds[1:]], axis=1).reshape(2, -1, 2).swapaxes(0, 1)
    runs = equal_runs(words.keys, boxes, _SHORTEST_RUN)
    equal_words = np.bincount(runs.boxes, runs.lengths, len(sources))
    are_copies = _are_ample(equal_words / np.maximum(np.diff(words.bounds), 1).reshape(2, -1))
    if settings.meaning != "off":
        for batch, columns in PassageFinder(settings).of_texts(sources, targets):
            shares = np.array([arrays.values_of(columns[name], np.float32) for name in MATCHED])
            are_copies[batch.records] |= _are_ample(shares)
    return are_copies


def _are_ample(shares: Floats) -> Flags:
    """Takes `shares[side, pair]`."""
    return (shares.max(axis=0) >= _COPY_OF_ONE) & (shares.min(axis=0) >= _COPY_OF_OTHER)
