"""The different documents of some pairs, and what a training set must know of them.

It finds the near copies, which must stay in one split, draws negative pairs, and tells the mined pairs that
are no true positives.
"""

import collections
import contextlib
import functools
import os
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Floats, Hashes, Ints
from opt_prep.base.batch import Documents, PairBatch
from opt_prep.base.cache import digest
from opt_prep.base.resources import ordered_map
from opt_prep.base.schema import MATCHED, SIDES, Row
from opt_prep.base.settings import Settings
from opt_prep.corpus.corpus import Corpus
from opt_prep.corpus.document import Document, as_text, as_texts
from opt_prep.corpus.fingerprints import document_ids, fingerprints
from opt_prep.files.backends import scratch_folder, using_temporary_folder
from opt_prep.files.folder import FolderStore
from opt_prep.files.table import CHUNK_BYTES
from opt_prep.files.values import joined
from opt_prep.matching.passages.equal_runs import equal_runs
from opt_prep.matching.passages.finder import PassageFinder
from opt_prep.matching.rows import gold_sentences
from opt_prep.mining.cleaning.words import split_words
from opt_prep.mining.options import MiningOptions
from opt_prep.mining.run import find_candidates
from opt_prep.mining.search import CANDIDATE, Search
from opt_prep.mining.segments import Indexer, in_segments
from opt_prep.mining.splitting import components
from opt_prep.runs.options import RunOptions
from opt_prep.text.pair_languages import by_languages, scan_pairs
from opt_prep.text.scanner import scanner_for

# The numbers of a source and a target.
Pair = tuple[int, int]

# Near copies have so much of one document, and so much of the other, in runs of so many equal words.
_COPY_OF_ONE = 0.8
_COPY_OF_OTHER = 0.5
_SHORTEST_RUN = 3
# No near copy has a lower score as a candidate, unless it is very short.
_COPY_SCORE = 15.0
# So many bytes are the opening of a document. One that has no more is short.
_OPENING_BYTES = 8000
_NO_LETTERS = re.compile(r"[\W_]+")
_STEM_BITS = np.uint64(32)
_STEM_MASK = np.uint64(2**32 - 1)

# Targets are grouped by length into at most so many bands, of at least so many different ones.
_MOST_BANDS = 16
_TARGETS_PER_BAND = 24
# One shared pair of words makes a hard candidate, and from the second score on it has a passage anyway.
_LEAST_HARD_SCORE = 0.4
_PASSAGE_SCORE = 20.0
# A neighbour by meaning comes with its cosine less 1. A cosine of 1 counts as this score.
_COSINE_SCORE = 8.0
_HARD_ROUNDS = 4
_RANDOM_ROUNDS = 10
_SHUFFLES = 6

# In code points: a site's banner is no longer, and lies no further from the start or the end.
_LONGEST_BANNER = 600
_BANNER_MARGIN = 200
_BANNER_SIMILARITY = 0.9


@contextlib.contextmanager
def document_pool(settings: Settings, jobs: int | None) -> Iterator["DocumentPool"]:
    with using_temporary_folder():
        folder = Path(tempfile.gettempdir(), f"opt-prep-{os.urandom(8).hex()}")
        with scratch_folder(folder, 0o700):
            yield DocumentPool(str(folder), settings, jobs)


class DocumentPool:
    """Fills a `corpus` from pairs, and searches it. Equal texts are one document, under their first id."""

    def __init__(self, folder: str, settings: Settings, jobs: int | None) -> None:
        self.corpus = Corpus()
        # A temporary folder for the files of a search.
        self.store = FolderStore(folder)
        # For each document, whether it has any text that is not blank.
        self.filled: list[bool] = []
        # Whether any document is a list of sentences.
        self.has_lists = False
        self._settings = settings
        self._jobs = jobs
        self._number_by_hash: dict[bytes, int] = {}
        # For each document, the first that differs from it only in case, spaces or punctuation.
        self._first_alike: list[int] = []
        self._number_by_letters: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.corpus)

    def add(self, side: Documents) -> Ints:
        """Adds those of these documents that are new, and returns the numbers of all."""
        hashes = fingerprints(*side.content())
        known = self._number_by_hash
        numbers = np.array([known.setdefault(bytes(key), len(known)) for key in hashes], np.int64)
        distinct, first_rows = np.unique(numbers, return_index=True)
        new_rows = arrays.numbers(first_rows[distinct >= len(self)])
        names = document_ids(side, hashes).take(new_rows).to_pylist()
        for name, text in zip(names, as_texts(side.text.take(new_rows)), strict=True):
            number = self.corpus.add(Document(name, text=text))
            whole = as_text(text)
            self._first_alike.append(self._first_with_letters_of(whole, number))
            self.filled.append(bool(whole.strip()))
            self.has_lists |= isinstance(text, list)
        return numbers

    def gold(self, batch: PairBatch) -> list[tuple[list[int] | None, ...]]:
        """Each pair's labelled sentences on each side, which its input may give as spans."""
        labelled: list[tuple[list[int] | None, ...]] = [(None, None)] * len(batch)
        if all(side.gold is None and side.gold_spans is None for side in (batch.source, batch.target)):
            return labelled
        scanner_of = functools.partial(scanner_for, self._settings)
        for part in by_languages(replace(batch, records=np.arange(len(batch)))):
            scanned = scan_pairs(part, self._settings.lang, scanner_of)
            sources, targets = map(gold_sentences, (part.source, part.target), scanned, SIDES)
            for row, source, target in zip(
                part.records, sources.to_pylist(), targets.to_pylist(), strict=True
            ):
                labelled[row] = (source, target)
        return labelled

    def words(self, numbers: Ints) -> tuple[Ints, Hashes]:
        """The different stems in the opening of each of these documents.

        Returns two arrays of one length: the position of a document in `numbers`, and 32 bits of a stem.
        """
        scanner = scanner_for(self._settings)
        sized = ((number, self.corpus.sizes[number]) for number in numbers.tolist())
        owners = []
        stems = []
        first = 0
        for part in in_segments(sized, CHUNK_BYTES):
            scanned = scanner.scan(joined(list(map(self._opening, part))), "document")
            positions = arrays.owners(scanned.words.bounds[scanned.sentences.bounds]).astype(np.uint64)
            packed = np.unique(positions << _STEM_BITS | scanned.words.ids & _STEM_MASK)
            owners.append((packed >> _STEM_BITS).astype(np.int64) + first)
            stems.append(packed & _STEM_MASK)
            first += len(part)
        return np.concatenate(owners), np.concatenate(stems)

    def candidates(
        self, members: Ints, least: float, settings: Settings | None = None
    ) -> tuple[Ints, Ints, Floats]:
        """The sources, targets and scores of the pairs that `mine` would compare among these documents."""
        settings = settings or self._settings
        with tempfile.TemporaryDirectory(dir=self.store.location) as folder:
            store = FolderStore(folder)
            indexer = Indexer(settings, keeps_texts=False)
            search = Search(
                store=store,
                indexer=indexer,
                sources=indexer.plan(self.corpus, store, "documents", members.tolist()),
                settings=settings,
                options=MiningOptions(keep_common=True),
                least=least,
            )
            find_candidates(search, RunOptions(jobs=self._jobs), lambda noun: None)
            parts = [file.pairs() for file in search.candidate_files()]
        pairs = np.concatenate([np.empty(0, CANDIDATE), *parts])
        return members[pairs["source"]], members[pairs["target"]], pairs["score"].astype(np.float64)

    def near_copies(self) -> Ints:
        """For each document, the first of those that a chain of near copies joins it to."""
        everyone = np.arange(len(self))
        edges = [(everyone, np.array(self._first_alike, np.int64))]
        # A set does not record what was ignored, so its copies must also be apart in the whole text.
        for settings in dict.fromkeys([self._settings, replace(self._settings, ignore_text=())]):
            sources, targets, _ = self.candidates(everyone, _COPY_SCORE, settings)
            are_copies = self._judge(sources, targets, functools.partial(_are_copies, settings))
            edges.append((sources[are_copies], targets[are_copies]))
        return components(len(self), *np.concatenate(edges, axis=1))

    def share_a_passage(self, sources: Ints, targets: Ints) -> Flags:
        return self._judge(sources, targets, functools.partial(_have_passages, self._settings))

    def _opening(self, number: int) -> bytes:
        cut = as_text(self.corpus.text(number))[:_OPENING_BYTES]
        return cut.decode(errors="ignore").encode()

    def _first_with_letters_of(self, text: bytes, number: int) -> int:
        # A long text has words enough to be found by its passages.
        if len(text) > _OPENING_BYTES:
            return number
        folded = unicodedata.normalize("NFKC", text.decode()).casefold()
        letters = _NO_LETTERS.sub("", folded) or folded.split()
        return self._number_by_letters.setdefault(digest([letters]), number)

    def _judge(
        self, sources: Ints, targets: Ints, test: Callable[[list[bytes], list[bytes]], Flags]
    ) -> Flags:
        """Runs a test on the texts of these pairs, a few megabytes at a time, on all threads."""

        def judge_part(pairs: list[Pair]) -> Flags:
            source_texts = [as_text(self.corpus.text(source)) for source, _ in pairs]
            target_texts = [as_text(self.corpus.text(target)) for _, target in pairs]
            return test(source_texts, target_texts)

        sizes = self.corpus.sizes
        pairs = zip(sources.tolist(), targets.tolist(), strict=True)
        sized = (((source, target), sizes[source] + sizes[target]) for source, target in pairs)
        verdicts = ordered_map(judge_part, in_segments(sized, CHUNK_BYTES), self._jobs)
        return np.concatenate([np.empty(0, np.bool_), *verdicts])


class _Slot(NamedTuple):
    """A source's need for one target from a band of lengths."""

    source: int
    band: int


class NegativeDraw:
    """Draws, for one split, negative pairs that differ from the positive ones only in being no match.

    The positives' targets are dealt out again among their sources, `per_positive` times. So each document is
    as frequent among the negatives as among the positives, on the same side, and a source gets targets of
    about the lengths that it had.

    `copies` gives each document's group of near copies. `barred` holds the pairs of groups that may not be
    drawn, and grows with each one that is.
    """

    def __init__(
        self,
        pool: DocumentPool,
        positives: Ints,
        per_positive: int,
        copies: Ints,
        barred: set[frozenset[int]],
        rng: np.random.Generator,
    ) -> None:
        self.wanted = len(positives) * per_positive
        self._pool = pool
        self._copies = copies.tolist()
        self._barred = barred
        self._rng = rng
        self._members = np.unique(positives)
        _, targets = positives.T
        self._band_of = _bands_by_length(np.unique(targets), pool.corpus.sizes)
        # How often each slot is still to be filled, and each target still to be dealt.
        slots = [_Slot(source, self._band_of[target]) for source, target in positives.tolist()]
        self._open_slots = collections.Counter(slots * per_positive)
        self._undealt = collections.Counter(targets.tolist() * per_positive)

    def hard(self, count: int) -> list[Pair]:
        """Draws up to so many of the pairs that the index ranks highest."""
        if not count:
            return []
        first, second, scores = self._pool.candidates(self._members, _LEAST_HARD_SCORE)
        scores = np.where(scores < 0, _COSINE_SCORE * (scores + 1), scores)
        # Either document of a candidate may be the source.
        sources = np.append(first, second)
        targets = np.append(second, first)
        scores = np.tile(scores, 2)
        order = np.lexsort((self._rng.random(len(scores)), -scores))
        order = order[scores[order] < _PASSAGE_SCORE]
        drawn: list[Pair] = []
        for _ in range(_HARD_ROUNDS):
            offers = zip(sources[order].tolist(), targets[order].tolist(), strict=True)
            drawn += self._without_matches(self._take(offers, count - len(drawn)))
        return drawn

    def random(self) -> list[Pair]:
        """Draws all that is left, as far as it can be dealt."""
        drawn: list[Pair] = []
        best = drawn
        for _ in range(_RANDOM_ROUNDS):
            taken = []
            for _ in range(_SHUFFLES):
                taken += self._take(self._shuffled())
            drawn = drawn + self._without_matches(taken)
            best = max(best, drawn, key=len)
            left = self._undealt.total()
            if not left:
                break
            # What is left fits nothing that is left, so as many pairs are undone to give it partners.
            drawn = [drawn[position] for position in self._rng.permutation(len(drawn))]
            for source, target in drawn[:left]:
                self._barred.remove(self._groups_of(source, target))
                self._give_back(source, target)
            drawn = drawn[left:]
        return best

    def _shuffled(self) -> Iterable[Pair]:
        """A band has as many open slots as targets, so sorting both by band pairs them within it."""
        slots = list(self._open_slots.elements())
        targets = list(self._undealt.elements())
        self._rng.shuffle(targets)
        order = self._rng.permutation(len(slots))
        slots.sort(key=lambda slot: slot.band)
        targets.sort(key=self._band_of.__getitem__)
        return ((slots[position].source, targets[position]) for position in order.tolist())

    def _take(self, offers: Iterable[Pair], most: float = np.inf) -> list[Pair]:
        taken: list[Pair] = []
        for source, target in offers:
            if len(taken) >= most:
                break
            if not self._undealt[target]:
                continue
            slot = _Slot(source, self._band_of[target])
            groups = self._groups_of(source, target)
            if self._open_slots[slot] and len(groups) == 2 and groups not in self._barred:
                self._barred.add(groups)
                self._open_slots[slot] -= 1
                self._undealt[target] -= 1
                taken.append((source, target))
        return taken

    def _without_matches(self, pairs: list[Pair]) -> list[Pair]:
        """A pair that shares a passage stays barred, and gives its documents back."""
        sources, targets = np.array(pairs, np.int64).reshape(-1, 2).T
        kept = []
        for pair, is_match in zip(pairs, self._pool.share_a_passage(sources, targets), strict=True):
            if is_match:
                self._give_back(*pair)
            else:
                kept.append(pair)
        return kept

    def _groups_of(self, source: int, target: int) -> frozenset[int]:
        return frozenset((self._copies[source], self._copies[target]))

    def _give_back(self, source: int, target: int) -> None:
        self._open_slots[_Slot(source, self._band_of[target])] += 1
        self._undealt[target] += 1


def share_only_banners(rows: pa.RecordBatch, batch: PairBatch) -> Flags:
    """Which mined pairs share only a site's banner, which too few pages had for `mine` to ignore it.

    All their passages are short copies at the same end of both documents, and under half of each.
    """
    only_banners = np.zeros(len(rows), np.bool_)
    texts = [batch.source.text, batch.target.text]
    if "passages" not in rows.schema.names or any(pa.types.is_nested(text.type) for text in texts):
        return only_banners
    lengths = np.array([pc.utf8_length(text).to_pylist() for text in texts])
    for row, passages in enumerate(rows["passages"].to_pylist()):
        if passages:
            only_banners[row] = all(_is_banner(passage, lengths[:, row]) for passage in passages)
    return only_banners


def _is_banner(passage: Row, lengths: Ints) -> bool:
    starts = np.array([passage[f"{side}_start"] for side in SIDES])
    ends = np.array([passage[f"{side}_end"] for side in SIDES])
    is_short = (ends - starts <= np.minimum(lengths / 2, _LONGEST_BANNER)).all()
    is_at_an_end = min(starts.max(), (lengths - ends).max()) <= _BANNER_MARGIN
    return bool(passage["similarity"] >= _BANNER_SIMILARITY and is_short and is_at_an_end)


def _bands_by_length(targets: Ints, sizes: Sequence[int]) -> dict[int, int]:
    by_length = targets[np.argsort(np.take(sizes, targets), kind="stable")]
    bands = min(max(len(targets) // _TARGETS_PER_BAND, 1), _MOST_BANDS)
    return {target: rank * bands // len(targets) for rank, target in enumerate(by_length.tolist())}


def _have_passages(settings: Settings, sources: list[bytes], targets: list[bytes]) -> Flags:
    have_passages = np.empty(len(sources), np.bool_)
    for batch, columns in PassageFinder(settings).of_texts(sources, targets):
        have_passages[batch.records] = np.diff(arrays.offsets_in(columns["passages"])) > 0
    return have_passages


def _are_copies(settings: Settings, sources: list[bytes], targets: list[bytes]) -> Flags:
    """A copy leaks whatever its order, and with `--meaning` whatever its wording."""
    words = split_words([*sources, *targets], settings).words
    spans = np.stack([words.bounds[:-1], words.bounds[1:]], axis=1)
    # `boxes[pair, side]` is the start and the end of that document's words.
    boxes = spans.reshape(2, -1, 2).swapaxes(0, 1)
    runs = equal_runs(words.keys, boxes, _SHORTEST_RUN)
    equal_words = np.bincount(runs.boxes, runs.lengths, len(sources))
    word_counts = np.maximum(np.diff(words.bounds), 1).reshape(2, -1)
    are_copies = _are_ample(equal_words / word_counts)
    if settings.meaning != "off":
        for batch, columns in PassageFinder(settings).of_texts(sources, targets):
            shares = np.array([arrays.values_of(columns[name], np.float32) for name in MATCHED])
            are_copies[batch.records] |= _are_ample(shares)
    return are_copies


def _are_ample(shares: Floats) -> Flags:
    """Whether the matched shares of each pair, `shares[side, pair]`, make it a near copy."""
    return (shares.max(axis=0) >= _COPY_OF_ONE) & (shares.min(axis=0) >= _COPY_OF_OTHER)
